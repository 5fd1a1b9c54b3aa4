"""The Proxy in training: the learner, and a scorer that always has the learner's weights before it scores."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

from sse_ray.actors.cluster import actor
from sse_ray.actors.learners import LearnerGroup
from sse_ray.actors.placement import start_proxy_actors
from sse_ray.actors.scorer import RemoteProxy, RemoteScorer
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


class RankRelay:
    """Scores for the rollout workers on the learner's ranks."""

    def __init__(self, ranks: list[Any]) -> None:
        self._ranks = ranks

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        calls = [rank.run.remote(lambda learner: learner.score(prompts)) for rank in self._ranks]
        return await calls[0]


class Proxy:
    def __init__(self, config: Config, learners: LearnerGroup, scorer: RemoteScorer | None) -> None:
        self._config, self._stale, self._skips = config, False, 0
        self.prompt = lru_cache(1 << 18)(
            Prompter(model_folder(config.proxy.model, weights=False), config.proxy.max_tokens)
        )
        self._learners, self._scorer = learners, scorer

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        await self.publish()
        distinct, scores = sorted(set(prompts)), dict[Tokens, Scores]()
        for start in range(0, len(distinct), CHUNK):
            some = distinct[start : start + CHUNK]
            scores.update(zip(some, await (self._scorer or self._learners).score(some), strict=True))
        return [scores[prompt] for prompt in prompts]

    async def score_states(self, states: Sequence[State]) -> list[Scores]:
        return await self.score([self.prompt(state) for state in states])

    async def policy(self) -> RemoteProxy:
        await self.publish()
        scorer = self._scorer.actor if self._scorer else actor(RankRelay).remote(self._learners._ranks)
        return RemoteProxy(scorer, self._config.proxy, self._config.proxy.model)

    async def update(self, batch: Batch, learning_rate: float) -> Update:
        self._stale = True
        update = await self._learners.update(batch, learning_rate)
        self._skips = 0 if update.applied else self._skips + 1
        if self._skips >= MAX_SKIPS:
            raise SseRayError(f"the loss was not finite in {MAX_SKIPS} updates in a row; the last checkpoint is intact")
        if self._skips:
            say("The loss was not finite, so this update was skipped")
        return update

    async def publish(self) -> None:
        """Weights are sent when a score is next needed, so updates in a row send them once."""
        if self._stale and self._scorer:
            await self._learners.sync(self._scorer)
        self._stale = False

    async def reset_optimizer(self) -> None:
        await self._learners.reset_optimizer()

    async def save_state(self, place: StoragePath) -> None:
        await self._learners.save(place)

    async def save_weights(self, place: StoragePath) -> None:
        await self._learners.export(place)

    async def restore(self, place: StoragePath) -> None:
        self._stale = True
        await self._learners.restore(place)


@asynccontextmanager
async def start_proxy(config: Config) -> AsyncIterator[Proxy]:
    """GPUs are held only inside this block."""
    async with start_proxy_actors(config) as (learners, scorer):
        yield Proxy(config, learners, scorer)
