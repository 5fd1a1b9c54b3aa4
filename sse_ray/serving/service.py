"""The one call behind every endpoint: admission, the time limit, and what a failure means over HTTP."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing

from fastapi import HTTPException

from sse_ray.agent.agent import Agent, Events, final_answer
from sse_ray.agent.answer import Answer, RoundReport
from sse_ray.config import ServeSettings
from sse_ray.domain import Request
from sse_ray.errors import AccessError, CallError, InputError, PluginError
from sse_ray.llm.calls import Usage
from sse_ray.serving.metrics import Observation

CLIENT_LEFT = 499


class Service:
    def __init__(self, agent: Agent, settings: ServeSettings, observe: Callable[[Observation], None]) -> None:
        self.agent, self.settings, self._observe = agent, settings, observe
        self._slots, self._admitted = asyncio.Semaphore(settings.concurrency), 0

    async def answer(self, request: Request) -> Answer:
        return await final_answer(self.stream(request))

    async def stream(self, request: Request) -> Events:
        """Yield rounds and then the answer, or raise `HTTPException`. Closing it stops all further model calls."""
        start, usage, actions, code = time.monotonic(), Usage(), list[str](), CLIENT_LEFT
        try:
            async with aclosing(self._admit(request, usage)) as events:
                async for event in events:
                    if isinstance(event, RoundReport):
                        actions.append(event.action)
                    else:
                        code = 200
                    yield event
        except (InputError, CallError, AccessError, PluginError, TimeoutError, HTTPException) as error:
            refusal = self._refusal(error)
            code = refusal.status_code
            raise refusal from None
        finally:
            self._observe(Observation(code, time.monotonic() - start, actions, usage))

    async def _admit(self, request: Request, usage: Usage) -> Events:
        settings = self.settings
        if (length := len(request.text)) > settings.max_question:
            raise InputError(f"the question has {length:,} characters, and the limit is {settings.max_question:,}")
        if self._admitted >= settings.concurrency + settings.queue:
            raise HTTPException(429, "the service is at capacity; try again shortly", {"Retry-After": "1"})
        self._admitted += 1
        deadline = asyncio.get_running_loop().time() + settings.timeout_s
        try:
            async with asyncio.timeout_at(deadline):
                await asyncio.sleep(0)  # Rule-based roles never wait, so those behind must be let in to be counted.
                await self._slots.acquire()
            events = self.agent.stream(request, usage)
            try:
                while True:
                    async with asyncio.timeout_at(deadline):
                        event = await anext(events, None)
                    if event is None:
                        return
                    yield event
            finally:
                self._slots.release()
                await events.aclose()
        finally:
            self._admitted -= 1

    def _refusal(self, error: Exception) -> HTTPException:
        if isinstance(error, HTTPException):
            return error
        if isinstance(error, TimeoutError):
            return HTTPException(504, f"no answer within {self.settings.timeout_s:g} s")
        if isinstance(error, InputError):
            return HTTPException(422, str(error))
        return HTTPException(
            502, f"the {'retriever' if isinstance(error, PluginError) else 'model provider'} failed: {error}"
        )
