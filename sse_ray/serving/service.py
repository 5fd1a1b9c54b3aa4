"""The one call behind every endpoint: admission, the time limit, and what a failure means over HTTP."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from starlette.exceptions import HTTPException

from sse_ray.agent.agent import Agent, Events, final_answer
from sse_ray.agent.answer import Answer, Item
from sse_ray.config import ServeSettings
from sse_ray.domain import Request
from sse_ray.errors import BudgetError, InputError, PluginError, SseRayError
from sse_ray.llm.calls import Usage
from sse_ray.serving.metrics import ServedRequest

CLIENT_LEFT, DAY_S = 499, 86_400


class Service:
    def __init__(self, agent: Agent, settings: ServeSettings, observe: Callable[[ServedRequest], None]) -> None:
        # The walk only reads, so several can run at once. A plug-in or a GPU's index may not allow that.
        threads = ThreadPoolExecutor(None if agent.env.settings.retrieval.retriever == "walk" else 1)
        env = replace(agent.env, retrieval_threads=threads)
        self.agent, self.settings, self._observe = replace(agent, env=env), settings, observe
        self._slots, self._admitted = asyncio.Semaphore(settings.concurrency), 0

    def request_for(self, question: str, offset: int) -> Request:
        """Ask for the whole page of answers that holds `offset`, for `excerpt` to cut."""
        return Request(question, offset=offset - offset % self.agent.env.settings.retrieval.max_answers)

    async def to_json(self, answer: Answer) -> str:
        """A hub's answers are megabytes, so they are written a slice at a time."""
        items = await self.agent.env.slicer.collect(map(Item.model_dump_json, answer.answers))
        return f'{answer.model_dump_json(exclude={"answers"})[:-1]},"answers":[{",".join(items)}]}}'

    async def answer(self, request: Request) -> Answer:
        return await final_answer(self.stream(request))

    async def stream(self, request: Request) -> Events:
        """Yield rounds and then the answer, or raise `HTTPException`. Closing it stops all further model calls."""
        start, usage, actions, code = time.monotonic(), Usage(), list[str](), CLIENT_LEFT
        deadline = asyncio.get_running_loop().time() + self.settings.timeout_s
        self._admitted += 1
        try:
            if (length := len(request.text)) > (limit := self.settings.max_question):
                raise InputError(f"the question has {length:,} characters, and the limit is {limit:,}")
            if self._admitted > self.settings.concurrency + self.settings.queue:
                raise HTTPException(429, "the service is at capacity; try again shortly", {"Retry-After": "1"})
            async with AsyncExitStack() as held:
                async with asyncio.timeout_at(deadline):
                    await asyncio.sleep(0)  # Rules may never wait, so those behind must be let in to be counted.
                    await held.enter_async_context(self._slots)
                events = await held.enter_async_context(aclosing(self.agent.stream(request, usage)))
                while code != 200:
                    async with asyncio.timeout_at(deadline):
                        event = await anext(events)
                    if isinstance(event, Answer):
                        code = 200
                    else:
                        actions.append(event.action)
                    yield event
        except (SseRayError, TimeoutError, HTTPException) as error:
            code = (refusal := self.refusal(error)).status_code
            raise refusal from None
        finally:
            self._admitted -= 1
            self._observe(ServedRequest(code, time.monotonic() - start, actions, usage))

    def refusal(self, error: Exception) -> HTTPException:
        if isinstance(error, HTTPException):
            return error
        if isinstance(error, TimeoutError):
            return HTTPException(504, f"no answer within {self.settings.timeout_s:g} s")
        if isinstance(error, InputError):
            return HTTPException(422, str(error))
        if isinstance(error, BudgetError):
            wait = {"Retry-After": str(DAY_S - int(time.time()) % DAY_S), "X-Should-Retry": "false"}
            return HTTPException(429, "this question needs a model, and today's spending cap (UTC) is reached", wait)
        source = "retriever" if isinstance(error, PluginError) else "model provider"
        return HTTPException(502, f"the {source} failed: {error}")
