"""A policy that rollout workers can be handed, and that the driver answers with whichever weights it means."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import exp
from typing import Any

import ray

from sse_ray.actors.cluster import actor, answer_of
from sse_ray.domain import Policy, Scores, State
from sse_ray.rollout.replay import ScoreStates


class PolicyRelay:
    """States that arrive while one batch is scored become the next."""

    def __init__(self) -> None:
        self._waiting = asyncio.Queue[tuple[State, asyncio.Future[Scores]]]()
        self._taken: list[tuple[State, asyncio.Future[Scores]]] = []

    async def score(self, state: State) -> Scores:
        self._waiting.put_nowait((state, answer := asyncio.get_running_loop().create_future()))
        return await answer

    async def exchange(self, scores: list[Scores]) -> list[State]:
        """Answer the last batch, and wait for the next."""
        for (_, answer), row in zip(self._taken, scores, strict=True):
            answer.set_result(row)
        self._taken = [await self._waiting.get()]
        self._taken += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
        return [state for state, _ in self._taken]


@dataclass(frozen=True)
class RelayedPolicy:
    relay: Any

    async def probabilities(self, state: State) -> Scores:
        return tuple(map(exp, await answer_of("policy's relay", self.relay.score.remote(state))))


@asynccontextmanager
async def relayed(score: ScoreStates) -> AsyncIterator[Policy]:
    relay = actor(PolicyRelay).remote()

    async def serve() -> None:
        scores: list[Scores] = []
        try:
            while True:
                scores = await score(await answer_of("policy's relay", relay.exchange.remote(scores)))
        finally:
            ray.kill(relay)  # So that no worker waits for ever.

    serving = asyncio.create_task(serve())
    try:
        yield RelayedPolicy(relay)
    finally:
        if serving.done():
            serving.result()  # The fault that the workers' own errors came from.
        serving.cancel()
        await asyncio.wait([serving])
