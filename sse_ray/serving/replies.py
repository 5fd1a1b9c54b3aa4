"""Errors and server-sent events, as every endpoint sends them."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from sse_ray.agent.agent import Events
from sse_ray.agent.answer import Answer, RoundReport


def _openai_error(error: HTTPException, code: int | str) -> dict[str, object]:
    kind = "server_error" if error.status_code >= 500 else "invalid_request_error"
    return {"error": {"message": error.detail, "type": kind, "param": None, "code": code}}


def error_response(error: HTTPException) -> Response:
    body = {"detail": error.detail} | _openai_error(error, HTTPStatus(error.status_code).name.lower())
    return Response(json.dumps(body), error.status_code, error.headers, "application/json")


def event(data: str, name: str = "") -> str:
    return (f"event: {name}\n" if name else "") + f"data: {data}\n\n"


async def event_stream(events: Events, write: Callable[[RoundReport | Answer], Awaitable[str]]) -> StreamingResponse:
    """Wait for the first event, so that a refusal still has its own status. A later failure is an `error` event."""
    first = await anext(events)

    async def body() -> AsyncIterator[str]:
        async with aclosing(events):
            yield await write(first)
            try:
                async for later in events:
                    yield await write(later)
            except HTTPException as error:
                yield event(json.dumps(_openai_error(error, error.status_code)), "error")

    return StreamingResponse(body(), media_type="text/event-stream", headers={"Cache-Control": "no-store"})
