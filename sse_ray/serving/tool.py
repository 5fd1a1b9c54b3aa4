"""The agent as an MCP tool."""

from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import CallToolResult, TextContent
from starlette.applications import Starlette
from starlette.exceptions import HTTPException

from sse_ray.agent.answer import Answer
from sse_ray.domain import NOTICE
from sse_ray.serving.excerpt import excerpt
from sse_ray.serving.service import Service

GO_ON = "For the rest, ask again with offset={}."


def tool_app(service: Service) -> Starlette:
    server = MCPServer("sse-ray", instructions=NOTICE, log_level="WARNING")

    @server.tool()
    async def answer(question: str, offset: int = 0) -> Annotated[CallToolResult, Answer]:
        """Answer a biomedical question from a knowledge graph, with the evidence paths behind each answer.

        Check `read_as`, which says how the question was read. If there is no answer, ask one of the `suggestions`.
        A reply holds what fits in 8,000 characters, of `total` answers. Its `notes` give the `offset` for the rest.
        `predicted` holds guesses, which the graph does not record.
        """
        try:
            whole = await service.answer(service.request_for(question, offset))
        except HTTPException as error:
            raise ToolError(f"{error.status_code}: {error.detail}") from None
        return _result(excerpt(whole, offset, lambda part: len(_result(part).model_dump_json()), GO_ON))

    # Stateless, since any replica may get the next request. The guard in front checks hosts and origins.
    return server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )


def _result(answer: Answer) -> CallToolResult:
    text = TextContent(type="text", text=answer.model_dump_json())
    return CallToolResult(content=[text], structured_content=answer.model_dump(mode="json"))
