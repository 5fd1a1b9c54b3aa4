"""Where a stage's trees come from: the stored shards, or live collection under the policy being trained."""

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

from sse_ray.actors.workers import WorkerPool
from sse_ray.agent.environment import AgentEnv
from sse_ray.config.stages import TrainStage
from sse_ray.domain import Policy, best_action
from sse_ray.errors import SseRayError
from sse_ray.knowledge.arrays import Ints
from sse_ray.llm.calls import Purpose, calls_for, logged_calls
from sse_ray.questions.question import Question
from sse_ray.rollout.dataset import Batches, TreeBatch, TreeDataset, off_the_loop
from sse_ray.rollout.growing import Branching, grow_tree
from sse_ray.rollout.tree import Tree
from sse_ray.training.collect import grow_trees, purpose_of
from sse_ray.training.trainer import Trainer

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


class Guess(NamedTuple):
    tree: Tree
    keys: list[str]
    """Those of the model calls that made it."""


@dataclass(frozen=True)
class Recollector:
    """Plays stored trees' questions again, with a `tail` policy choosing later rounds. The early calls are cached."""

    config: TrainStage
    dataset: TreeDataset
    questions: Mapping[str, Question]
    pool: WorkerPool

    async def play(self, part: str, batch: TreeBatch, tail: Policy, finished: Sequence[Tree] = ()) -> TreeBatch:
        """A tree that cannot be collected again is left out. The stored one never stands in for it."""
        with calls_for(purpose_of(part)):
            shard = await grow_trees(self.config, self._questions_of(batch), self.pool, tail, finished)
        own = batch.ids
        return TreeBatch(
            [tree for tree in shard.trees if tree.id in own], [tree for tree in shard.trees if tree.id not in own]
        )

    async def guess(self, batch: TreeBatch, tail: Policy) -> list[Guess]:
        branching = Branching(tail, self.config.matching, self.config.reward.prune)
        try:
            with calls_for(Purpose.GUESS):
                outcomes = await self.pool.map(_guess_tree, self._questions_of(batch), branching)
        except (SseRayError, OSError):
            return []  # The real collection meets the same fault, and reports it.
        return [outcome for outcome in outcomes if isinstance(outcome, Guess)]

    def _questions_of(self, batch: TreeBatch) -> list[Question]:
        return [self.questions[tree.id] for tree in batch.trees + batch.partners]


@dataclass(frozen=True)
class LiveSource:
    recollector: Recollector
    trainer: Trainer
    tail: Policy
    """Chooses as `trainer.score_states` does, and can be handed to workers."""

    async def batches(self, schedule: Iterable[Ints]) -> Batches:
        """While the learner steps, the next batches are played under the old weights.

        A tree is kept if the new weights make all the same choices in it, and is otherwise played again. So a wrong
        guess costs calls, and changes no result.
        """
        stored = self.recollector.dataset.train.batches(schedule)
        ahead = deque[tuple[TreeBatch, asyncio.Task[list[Guess]]]]()

        async def guess_up_to(count: int) -> None:
            for batch in await asyncio.to_thread(list, islice(stored, count - len(ahead))):
                ahead.append((batch, asyncio.create_task(self.recollector.guess(batch, self.tail))))

        try:
            await self.trainer.sync()
            await guess_up_to(1 + self.batches_ahead)
            while ahead:
                await self.trainer.sync()
                batch, guessing = ahead.popleft()
                fresh = await self.recollector.play("train", batch, self.tail, await self._still_right(await guessing))
                await guess_up_to(self.batches_ahead)  # Only now, so that no guess queues before what is needed.
                yield fresh
        finally:
            for _, guessing in ahead:
                guessing.cancel()

    async def split(self, part: str) -> Batches:
        async for batch in StoredSource(self.recollector.dataset).split(part):
            yield await self.recollector.play(part, batch, self.tail)

    @property
    def batches_ahead(self) -> int:
        """One, or more where one is too small to keep the provider busy. Older guesses are wrong more often."""
        config = self.recollector.config
        return min(max(config.llm.concurrency // config.grpo.batch, 1), MOST_BATCHES_AHEAD)

    async def _still_right(self, guesses: list[Guess]) -> list[Tree]:
        choices = [[node for node in guess.tree.nodes if len(node.branches) == 1] for guess in guesses]
        states = list({node.state for nodes in choices for node in nodes})
        chosen = dict(zip(states, map(best_action, await self.trainer.score_states(states)), strict=True))
        right = [
            guess
            for guess, nodes in zip(guesses, choices, strict=True)
            if all(chosen[node.state] is node.branches[0].action for node in nodes)
        ]
        await self.recollector.pool.count_as_used([key for guess in right for key in guess.keys])
        return [guess.tree for guess in right]


async def _guess_tree(env: AgentEnv, question: Question, branching: Branching) -> Guess:
    with logged_calls() as calls:
        return Guess(await grow_tree(env, question, branching), list(calls))
