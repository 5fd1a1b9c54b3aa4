"""The endpoints."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Header, Response
from fastapi import Request as HttpRequest
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from sse_ray.agent.answer import Answer, RoundReport
from sse_ray.domain import NOTICE, Request
from sse_ray.errors import InputError, first_fault
from sse_ray.knowledge.query_data import QueryData, as_query
from sse_ray.questions.drawing import draw_questions
from sse_ray.serving.chat import chat_routes
from sse_ray.serving.events import event, event_stream
from sse_ray.serving.guard import Guard
from sse_ray.serving.service import Service
from sse_ray.serving.tool import tool_app

PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
EXAMPLES = 4


class Ask(BaseModel):
    """A question, or in its place a query, or an entity and a path."""

    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"question": "Which genes cause Marfan syndrome?"}]}
    )

    question: str = ""
    query: QueryData | None = None
    entity: str = ""
    entity_type: str = ""
    path: list[str] = []
    offset: int = Field(0, ge=0, strict=True, description="How many answers to pass over.")
    stream: StrictBool = False


class Refusal(BaseModel):
    detail: str


class About(BaseModel):
    graph: str
    roles: str
    policy: str
    notes: list[str]
    examples: list[str]


RESPONSES: dict[int | str, Any] = {
    200: {"content": {"text/event-stream": {}}},
    **{
        code: {"model": Refusal, "description": meaning}
        for code, meaning in {
            400: "The body cannot be read.",
            401: "The API key is missing or wrong.",
            403: "The request comes from another site.",
            413: "The body is too large.",
            422: "The question is missing, malformed or too long.",
            429: "The service is at capacity.",
            502: "The model provider failed.",
            504: "The time limit was reached.",
        }.items()
    },
}


def build_api(
    service: Service, key: str, scrape: Callable[[], Awaitable[bytes]], probe: Callable[[], Awaitable[object]]
) -> FastAPI:
    tool = tool_app(service)
    api = FastAPI(
        title="sse-ray",
        version=version("sse-ray"),
        description=NOTICE,
        redoc_url=None,
        lifespan=tool.router.lifespan_context,
    )
    api.add_middleware(Guard, key=key, max_body_bytes=service.settings.max_body_bytes)
    agent, examples = service.agent, list[str]()
    with suppress(InputError):
        examples = [
            each.request.text
            for each in draw_questions(agent.world.linker, 10 * EXAMPLES, seed=0)
            if len(each.answers) > 2
        ]
    about = About(
        graph=agent.world.linker.graph.name,
        roles=agent.world.settings.roles,
        policy=agent.policy_name,
        notes=agent.notes,
        examples=sorted(dict.fromkeys(text for text in examples if " every " in text), key=len)[::3][:EXAMPLES],
    )

    @api.post("/v1/answer", response_model=Answer, responses=RESPONSES)
    async def answer(ask: Ask, accept: Annotated[str, Header(include_in_schema=False)] = "") -> Response:
        """Answer with evidence. With `stream`, send each `round` as it ends and then the `answer`, as events."""
        query = ask.query.model_dump(by_alias=True, exclude_unset=True) if ask.query else None
        request = Request(ask.question, query=as_query(query, ask.entity, ask.entity_type, ask.path), offset=ask.offset)
        if ask.stream or accept.startswith("text/event-stream"):
            return await event_stream(service.stream(request), _event)
        return Response((await service.answer(request)).model_dump_json(), media_type="application/json")

    @api.get("/v1/about")
    async def describe() -> About:
        """What is loaded, and some questions that its graph can answer."""
        return about

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/readyz", responses={503: {"model": Refusal}})
    async def readiness() -> Response:
        """Ready when the Proxy answers too."""
        try:
            await probe()
        except Exception:  # Whatever went wrong, the answer is the same.
            return JSONResponse({"detail": "the Proxy does not answer"}, 503)
        return JSONResponse({"status": "ready"})

    @api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        return Response(await scrape(), media_type="text/plain; version=0.0.4")

    @api.exception_handler(RequestValidationError)
    async def invalid(_: HttpRequest, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": ascii(first_fault(error.errors()))[1:-1]}, 422)

    @api.exception_handler(InputError)
    async def unusable(_: HttpRequest, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    api.include_router(chat_routes(service, RESPONSES))
    for path, (name, kind) in PAGE.items():
        api.add_route(
            path, _file((Path(__file__).with_name("page") / name).read_bytes(), kind), include_in_schema=False
        )
    api.router.routes.extend(tool.routes)
    return api


def _event(each: RoundReport | Answer) -> str:
    return event(each.model_dump_json(), "answer" if isinstance(each, Answer) else "round")


def _file(content: bytes, kind: str) -> Callable[[HttpRequest], Awaitable[Response]]:
    async def send(_: HttpRequest) -> Response:
        return Response(content, media_type=kind, headers=PAGE_HEADERS)

    return send
