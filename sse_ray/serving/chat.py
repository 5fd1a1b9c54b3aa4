"""The agent behind OpenAI's chat protocol. The last user message is the question."""

import json
import time
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, StrictBool

from sse_ray.agent.answer import Answer, RoundReport
from sse_ray.agent.prose import prose
from sse_ray.domain import Request
from sse_ray.serving.events import event, event_stream
from sse_ray.serving.service import Service

MODEL = "sse-ray"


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


def chat_routes(service: Service, responses: dict[int | str, Any]) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}]}

    @router.post("/v1/chat/completions", responses=responses)
    async def completions(chat: Chat) -> Response:
        """Answer the last user message. The whole answer object comes too, as `sse_ray`."""
        content = next((message.content for message in reversed(chat.messages) if message.role == "user"), None)
        if not content or (isinstance(content, list) and any(part.type != "text" for part in content)):
            raise HTTPException(422, "the last user message must be a question, in text")
        request = Request(content if isinstance(content, str) else " ".join(part.text for part in content))
        head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": MODEL}

        def reply(kind: str, key: str, answer: Answer) -> dict[str, Any]:
            message = {"role": "assistant", "content": "\n".join(prose(answer))}
            usage = {"prompt_tokens": 0, "completion_tokens": answer.usage.tokens, "total_tokens": answer.usage.tokens}
            choice = {"index": 0, key: message, "finish_reason": "stop"}
            return head | {
                "object": kind,
                "choices": [choice],
                "usage": usage,
                "sse_ray": answer.model_dump(mode="json"),
            }

        def chunk(each: RoundReport | Answer) -> str:
            if isinstance(each, Answer):
                return event(json.dumps(reply("chat.completion.chunk", "delta", each))) + event("[DONE]")
            thinking = {"role": "assistant", "reasoning_content": f"{each.action}: {each.retrieved}. {each.feedback}\n"}
            choice = {"index": 0, "delta": thinking, "finish_reason": None}
            return event(json.dumps(head | {"object": "chat.completion.chunk", "choices": [choice]}))

        if chat.stream:
            return await event_stream(service.stream(request), chunk)
        return JSONResponse(reply("chat.completion", "message", await service.answer(request)))

    return router
