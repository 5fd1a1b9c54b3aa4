"""Where a stage's trees come from: the stored shards, or live collection under the policy being trained."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from sse_ray.actors.workers import WorkerPool
from sse_ray.config.stages import TrainStage
from sse_ray.domain import Policy
from sse_ray.errors import SseRayError
from sse_ray.knowledge.arrays import Ints
from sse_ray.llm.calls import Purpose, calls_for
from sse_ray.questions.question import Question
from sse_ray.rollout.dataset import Batches, TreeBatch, TreeDataset, off_the_loop
from sse_ray.training.collect import grow_trees, purpose_of

MOST_BATCHES_AHEAD = 4


class BatchSource(Protocol):
    def batches(self, schedule: Iterable[Ints]) -> Batches:
        """The training trees of each array of rows, as they are under the newest weights."""

    def split(self, part: str) -> Batches:
        """All the validation or held-out trees, as they are under the scorer's weights."""


@dataclass(frozen=True)
class StoredSource:
    dataset: TreeDataset

    def batches(self, schedule: Iterable[Ints]) -> Batches:
        return off_the_loop(self.dataset.train.batches(schedule))

    def split(self, part: str) -> Batches:
        return off_the_loop(self.dataset.splits[part].in_order())


@dataclass(frozen=True)
class LiveSource:
    """Plays the stored trees' questions again, with `tail` choosing the later rounds. The early calls are cached."""

    config: TrainStage
    stored: StoredSource
    questions: Mapping[str, Question]
    pool: WorkerPool
    tail: Policy
    sync: Callable[[], Awaitable[None]] | None = None
    """Gives `tail` the newest weights."""

    async def batches(self, schedule: Iterable[Ints]) -> Batches:
        """While the learner steps, the next batches are played under the old weights, only to have their calls cached.

        Each batch is then played again under the new weights, so a wrong guess costs calls and changes no result.
        """
        stored, ahead = self.stored.dataset.train.batches(schedule), deque[tuple[TreeBatch, asyncio.Task[None]]]()
        batch = await asyncio.to_thread(next, stored, None)
        try:
            while batch:
                if self.sync:
                    await self.sync()
                fresh = await self._play(batch, Purpose.TRAINING)
                for later in await asyncio.to_thread(list, islice(stored, self.batches_ahead - len(ahead))):
                    ahead.append((later, asyncio.create_task(self._guess(later))))
                yield fresh
                if not ahead:
                    return
                batch, guess = ahead.popleft()
                guess.cancel()
        finally:
            for _, guess in ahead:
                guess.cancel()

    async def split(self, part: str) -> Batches:
        async for batch in self.stored.split(part):
            yield await self._play(batch, purpose_of(part))

    @property
    def batches_ahead(self) -> int:
        """One, or more where one is too small to keep the provider busy. Older guesses are wrong more often."""
        return min(max(self.config.llm.concurrency // self.config.grpo.batch, 1), MOST_BATCHES_AHEAD)

    async def _play(self, batch: TreeBatch, purpose: Purpose) -> TreeBatch:
        """A tree that cannot be collected again is left out. The stored one never stands in for it."""
        questions, own = [self.questions[tree.id] for tree in batch.trees + batch.partners], batch.ids
        with calls_for(purpose):
            trees = (await grow_trees(self.config, questions, self.pool, self.tail)).trees
        return TreeBatch([tree for tree in trees if tree.id in own], [tree for tree in trees if tree.id not in own])

    async def _guess(self, batch: TreeBatch) -> None:
        if self.config.roles != "graph":  # Rules make no calls to cache.
            with suppress(SseRayError, OSError):  # The real collection meets the same fault, and reports it.
                await self._play(batch, Purpose.GUESS)
