"""The endpoints."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, Header, Query, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, ConfigDict, Field, StrictBool
from starlette.exceptions import HTTPException

from sse_ray.agent.answer import Answer, RoundReport
from sse_ray.domain import NOTICE, Request
from sse_ray.errors import InputError, first_fault
from sse_ray.knowledge.query_data import QueryData, as_query
from sse_ray.serving.about import complete_name, describe
from sse_ray.serving.chat import chat_routes
from sse_ray.serving.guard import Guard
from sse_ray.serving.replies import error_response, event, event_stream
from sse_ray.serving.service import Service
from sse_ray.serving.tool import tool_app

Accept = Annotated[str, Header(include_in_schema=False)]
PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
RESPONSES: dict[int | str, Any] = {
    200: {"content": {"text/event-stream": {}}},
    400: {"description": "The body cannot be read."},
    401: {"description": "The API key is missing or wrong."},
    403: {"description": "The request comes from another site."},
    413: {"description": "The body is too large."},
    422: {"description": "The question is missing, malformed or too long."},
    429: {"description": "The service is at capacity, or has reached the day's spending cap."},
    502: {"description": "The model provider failed."},
    504: {"description": "The time limit was reached."},
}


class Ask(BaseModel):
    """A question, or in its place a query, or an entity and a path."""

    model_config = ConfigDict(extra="forbid")

    question: str = ""
    query: QueryData | None = None
    entity: str = ""
    entity_type: str = ""
    path: list[str] = []
    offset: int = Field(0, ge=0, strict=True, description="How many answers to pass over.")
    paths_of: list[str] = Field([], max_length=2000, description="The ids of answers to give all the paths of.")
    stream: StrictBool = False


def build_api(
    service: Service, key: str, scrape: Callable[[], Awaitable[bytes]], probe: Callable[[], Awaitable[object]]
) -> FastAPI:
    tool, about = tool_app(service), describe(service.agent)
    options: dict[str, Any] = {"static_url": "/docs/files", "swagger_ui_parameters": {"validatorUrl": None}}
    options |= {"title": "sse-ray", "version": version("sse-ray"), "description": NOTICE}
    api = FastAPIOffline(redoc_url=None, lifespan=tool.router.lifespan_context, **options)
    api.add_middleware(Guard, key=key, settings=service.settings)
    keyed = [Depends(HTTPBearer(auto_error=False))] if key else []  # It only declares the key, which the guard checks.
    v1 = APIRouter(prefix="/v1", dependencies=keyed, responses=RESPONSES)
    examples = [{"question": question} for question in about["examples"]]

    async def as_event(part: RoundReport | Answer) -> str:
        if isinstance(part, Answer):
            return event(await service.to_json(part), "answer")
        return event(part.model_dump_json(), "round")

    @v1.post("/answer", response_model=Answer)
    async def answer(ask: Annotated[Ask, Body(examples=examples)], accept: Accept = "") -> Response:
        """Answer with evidence. With `stream`, send each `round` as it ends and then the `answer`, as events."""
        data = ask.query.model_dump(by_alias=True, exclude_unset=True) if ask.query else None
        query = as_query(data, ask.entity, ask.entity_type, ask.path)
        request = Request(ask.question, query=query, offset=ask.offset, paths_of=frozenset(ask.paths_of))
        if ask.stream or accept.startswith("text/event-stream"):
            return await event_stream(service.stream(request), as_event)
        return Response(await service.to_json(await service.answer(request)), media_type="application/json")

    @v1.get("/about")
    async def description() -> dict[str, Any]:
        """What is loaded, what its graph holds, and some questions that it can answer."""
        return about

    @v1.get("/names")
    def names(text: Annotated[str, Query(max_length=200)]) -> list[dict[str, str]]:
        """Entities whose names begin with the last words of `text`, which are given as `typed`."""
        return complete_name(service.agent.env.linker.graph, text)

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/readyz", responses={503: {"description": "The Proxy does not answer."}})
    async def readiness() -> dict[str, str]:
        """Ready when the Proxy answers too."""
        try:
            await probe()
        except Exception:  # Whatever went wrong, the answer is the same.
            raise HTTPException(503, "the Proxy does not answer") from None
        return {"status": "ready"}

    @api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}, dependencies=keyed)
    async def metrics() -> Response:
        return Response(await scrape(), media_type="text/plain; version=0.0.4")

    @api.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    @api.exception_handler(HTTPException)
    @api.exception_handler(InputError)
    @api.exception_handler(RequestValidationError)
    async def refuse(_: object, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            error = InputError(first_fault(error.errors()))
        return error_response(service.refusal(error))

    v1.include_router(chat_routes(service))
    api.include_router(v1)
    api.mount("/page", StaticFiles(directory=PAGE))
    api.router.routes.extend(tool.routes)
    return api
