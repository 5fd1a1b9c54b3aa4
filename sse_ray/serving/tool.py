"""The agent as an MCP tool."""

from fastapi import HTTPException
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette

from sse_ray.agent.answer import Answer
from sse_ray.domain import NOTICE, Request
from sse_ray.serving.service import Service


def tool_app(service: Service) -> Starlette:
    server = MCPServer("sse-ray", instructions=NOTICE, log_level="WARNING")

    @server.tool()
    async def answer(question: str, offset: int = 0) -> Answer:
        """Answer a biomedical question from a knowledge graph, with the evidence paths behind each answer.

        Check `read_as`, which says how the question was read. If there is no answer, ask one of the `suggestions`.
        If `total` is above the number of answers, ask again with `offset` for the rest.
        `predicted` holds guesses, which the graph does not record.
        """
        try:
            return await service.answer(Request(question, offset=offset))
        except HTTPException as error:
            raise ToolError(f"{error.status_code}: {error.detail}") from None

    # Stateless, since any replica may get the next request. The guard in front checks hosts and origins.
    return server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
