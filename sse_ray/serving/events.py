"""Server-sent events."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing

from fastapi import HTTPException
from fastapi.responses import StreamingResponse

from sse_ray.agent.agent import Events
from sse_ray.agent.answer import Answer, RoundReport


def event(data: str, name: str = "") -> str:
    return (f"event: {name}\n" if name else "") + f"data: {data}\n\n"


async def event_stream(events: Events, write: Callable[[RoundReport | Answer], str]) -> StreamingResponse:
    """Wait for the first event, so that a refusal still has its own status. A later failure is an `error` event."""
    first = await anext(events)

    async def body() -> AsyncIterator[str]:
        async with aclosing(events):
            yield write(first)
            try:
                async for each in events:
                    yield write(each)
            except HTTPException as error:
                yield event(json.dumps({"error": {"code": error.status_code, "message": error.detail}}), "error")

    return StreamingResponse(body(), media_type="text/event-stream", headers={"Cache-Control": "no-store"})
