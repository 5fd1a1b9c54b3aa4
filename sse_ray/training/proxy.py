"""The Proxy in training: the learner, and a scorer that always has the learner's weights before it scores."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache

import ray

from sse_ray.actors.cluster import answer_of
from sse_ray.actors.learners import Learners
from sse_ray.actors.scorer import RemoteProxy, start_scorer
from sse_ray.actors.workers import together
from sse_ray.config import Config
from sse_ray.domain import Scores, State
from sse_ray.errors import SseRayError
from sse_ray.learner.batch import Batch, Update
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter, Tokens
from sse_ray.storage import StoragePath
from sse_ray.training.progress import say

CHUNK = 2048
"""Prompts a request, so that each is answered well within `cluster.stall_s`."""
MAX_SKIPS = 3


class Proxy:
    def __init__(self, config: Config) -> None:
        self._config, self._stale, self._skips = config, False, 0
        self.prompt = lru_cache(1 << 18)(
            Prompter(model_folder(config.proxy.model, weights=False), config.proxy.max_tokens)
        )
        self._learners = Learners(config)
        self._shares_weights = config.proxy.scorer == "learner"
        self._scorer = start_scorer(
            config.proxy, config.proxy.model, self._learners.mailbox if self._shares_weights else None
        )

    async def ready(self) -> None:
        await together(
            [
                self._learners.ask("ready"),
                answer_of("scorer", self._scorer.ready.remote(), self._config.cluster.stall_s),
            ]
        )

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        await self.publish()
        distinct, scores = sorted(set(prompts)), dict[Tokens, Scores]()
        for start in range(0, len(distinct), CHUNK):
            some = distinct[start : start + CHUNK]
            if self._shares_weights:
                call = self._learners.ask("score", some)
            else:
                call = answer_of("scorer", self._scorer.score.remote(some), self._config.cluster.stall_s)
            scores.update(zip(some, await call, strict=True))
        return [scores[prompt] for prompt in prompts]

    async def score_states(self, states: Sequence[State]) -> list[Scores]:
        return await self.score([self.prompt(state) for state in states])

    async def policy(self) -> RemoteProxy:
        await self.publish()
        return RemoteProxy(self._scorer, self._config.proxy, self._config.proxy.model)

    async def update(self, batch: Batch, learning_rate: float) -> Update:
        self._stale = True
        update: Update = await self._learners.ask("update", batch, learning_rate)
        self._skips = 0 if update.applied else self._skips + 1
        if self._skips >= MAX_SKIPS:
            raise SseRayError(f"the loss was not finite in {MAX_SKIPS} updates in a row; the last checkpoint is intact")
        if self._skips:
            say("The loss was not finite, so this update was skipped")
        return update

    async def publish(self) -> None:
        """Weights are sent when a score is next needed, so updates in a row send them once."""
        if self._stale and not self._shares_weights:
            await self._learners.ask("publish", self._scorer)
        self._stale = False

    async def reset_optimizer(self) -> None:
        await self._learners.ask("reset_optimizer")

    async def save_state(self, place: StoragePath) -> None:
        await self._learners.ask("save", "state", place)

    async def save_weights(self, place: StoragePath) -> None:
        await self._learners.ask("save", "weights", place)

    async def restore(self, place: StoragePath) -> None:
        self._stale = True
        await self._learners.ask("restore", place)

    async def close(self) -> None:
        ray.kill(self._scorer)
        await self._learners.close()


@asynccontextmanager
async def start_proxy(config: Config) -> AsyncIterator[Proxy]:
    """GPUs are held only inside this block."""
    proxy = Proxy(config)
    try:
        await proxy.ready()
        yield proxy
    finally:
        await proxy.close()
