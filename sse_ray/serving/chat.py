"""The agent behind OpenAI's chat protocol. The last user message is the question, unless it asks for more."""

import json
import re
import time
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, StrictBool

from sse_ray.agent.answer import Answer, RoundReport
from sse_ray.agent.prose import prose
from sse_ray.serving.excerpt import excerpt
from sse_ray.serving.replies import event, event_stream
from sse_ray.serving.service import Service

MODEL = "sse-ray"
MORE, GO_ON = re.compile(r"\W*more\W*", re.IGNORECASE), 'Say "more" for those after the first {}.'


class ContentPart(BaseModel):
    type: str
    text: str = ""


class Message(BaseModel):
    role: str
    content: str | list[ContentPart] | None = None


class Chat(BaseModel):
    model: str = MODEL
    messages: list[Message]
    stream: StrictBool | None = False
    stream_options: dict[str, Any] | None = None


def chat_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}]}

    @router.post("/chat/completions")
    async def completions(chat: Chat) -> Response:
        """Answer the last user message in under 8,000 characters. The whole answer object comes too, as `sse_ray`."""
        question, offset = _question(chat.messages)
        request = service.request_for(question, offset)
        head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": MODEL}
        head["object"] = "chat.completion.chunk" if chat.stream else "chat.completion"

        async def reply(answer: Answer, key: str) -> str:
            text = _as_text(excerpt(answer, offset, lambda part: len(_as_text(part)), GO_ON))
            choice = {"index": 0, key: {"role": "assistant", "content": text}, "finish_reason": "stop"}
            fields = json.dumps(head | {"choices": [choice], "usage": None if chat.stream else _usage(answer)})
            return f'{fields[:-1]}, "sse_ray": {await service.to_json(answer)}}}'

        async def chunks(part: RoundReport | Answer) -> str:
            if isinstance(part, RoundReport):
                thinking = f"{part.action}: {part.retrieved}. {part.feedback[:300]}\n"
                delta = {"role": "assistant", "reasoning_content": thinking}
                return event(json.dumps(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}))
            usage = event(json.dumps(head | {"choices": [], "usage": _usage(part)}))
            wants_usage = (chat.stream_options or {}).get("include_usage")
            return event(await reply(part, "delta")) + (usage if wants_usage else "") + event("[DONE]")

        if chat.stream:
            return await event_stream(service.stream(request), chunks)
        return Response(await reply(await service.answer(request), "message"), media_type="application/json")

    return router


def _question(messages: list[Message]) -> tuple[str, int]:
    """The question, and how many answers to pass over. Nothing is stored: the last reply says where it stopped."""
    question, offset, stops = "", 0, list[str]()
    for message in messages:
        parts = message.content or ""
        text = parts if isinstance(parts, str) else " ".join(part.text for part in parts)
        if message.role == "assistant":
            stops = re.findall(GO_ON.format(r"(\d{1,9})"), text)
        elif message.role == "user" and stops and MORE.fullmatch(text):
            offset = int(stops[-1])
        elif message.role == "user":
            question, offset = text if isinstance(parts, str) or all(part.type == "text" for part in parts) else "", 0
    if not question:
        raise HTTPException(422, "the last user message must be a question, in text")
    return question, offset


def _as_text(answer: Answer) -> str:
    has_more = answer.offset + len(answer.answers) < answer.total  # A chat has no offset; a note says what to do.
    return "\n".join(prose(answer.model_copy(update={"truncated": False}) if has_more else answer))


def _usage(answer: Answer) -> dict[str, int]:
    total, sent = answer.usage.tokens, answer.usage.input_tokens
    return {"prompt_tokens": sent, "completion_tokens": total - sent, "total_tokens": total}
