"""The Proxy in training: the learner, and a scorer that is sent the learner's weights when it next needs them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from math import exp
from statistics import fmean

from sse_ray.actors.learners import LearnerGroup
from sse_ray.actors.placement import start_proxy_actors
from sse_ray.actors.scorer import RemoteScorer
from sse_ray.config.stages import TrainStage
from sse_ray.domain import Scores, State
from sse_ray.errors import SseRayError
from sse_ray.learner.batch import Batch, Update
from sse_ray.progress import say
from sse_ray.proxy.models import model_folder
from sse_ray.proxy.prompt import Prompter, Tokens
from sse_ray.storage import StoragePath

CHUNK = 2048
"""Prompts a request, so that each is answered well within `cluster.stall_s`."""
MAX_SKIPS = 3
COMPARED_PROMPTS = 16
FP32_TOLERANCE, BF16_TOLERANCE = 2e-3, 0.1
"""For `disagreement`. Two engines round differently in bf16; beyond half of GRPO's clip, that would steer training."""


class Trainer:
    """With no `scorer`, the learner's ranks score between their updates."""

    def __init__(self, config: TrainStage, learners: LearnerGroup, scorer: RemoteScorer | None) -> None:
        self.learners, self._scorer = learners, scorer
        self.prompt = Prompter(model_folder(config.proxy.model, weights=False), config.proxy.max_tokens, config.prompts)
        self._has_own_gpus = bool(scorer and config.proxy.gpus)
        self._tolerance = BF16_TOLERANCE if config.learner.gpus or config.proxy.gpus else FP32_TOLERANCE
        self._recent_prompts = [self.prompt(State("gene > disease; all", "diseases of a gene", "", "nothing"))]
        self._scorer_is_behind, self._was_compared, self._skips = False, False, 0
        self._jobs: list[asyncio.Task[None]] = []
        self._job_turn, self._scorer_turn = asyncio.Lock(), asyncio.Lock()

    async def update(self, batch: Batch, learning_rate: float) -> Update:
        self._scorer_is_behind, self._recent_prompts = True, batch.prompts[:COMPARED_PROMPTS]
        update = await self.learners.update(batch, learning_rate)
        self._skips = 0 if update.applied else self._skips + 1
        if self._skips >= MAX_SKIPS:
            raise SseRayError(
                f"the loss was not finite in {MAX_SKIPS} updates in a row; the last checkpoint is intact. "
                "Try a lower learning rate in a new run_dir"
            )
        if self._skips:
            say("The loss was not finite, so this update was skipped")
        return update

    async def restore(self, checkpoint: StoragePath) -> None:
        self._scorer_is_behind = True
        await self.learners.restore(checkpoint)

    async def score(self, prompts: Sequence[Tokens]) -> list[Scores]:
        """π_old, by the newest weights. The learner gives it while a background job needs the scorer's older ones."""
        if not self._scorer or (self._scorer_is_behind and not all(job.done() for job in self._jobs)):
            return await _in_chunks(partial(self.learners.score, before_update=True), prompts)
        await self.sync()
        return await self.score_as_synced(prompts)

    async def score_as_synced(self, prompts: Sequence[Tokens]) -> list[Scores]:
        """By the weights of the last `sync`, without waiting for the learner."""
        return await _in_chunks(self._ask_scorer if self._scorer else self.learners.score, prompts)

    async def score_states(self, states: Sequence[State]) -> list[Scores]:
        """As `score_as_synced`."""
        return await self.score_as_synced([self.prompt(state) for state in states])

    async def sync(self) -> None:
        """Give the scorer the learner's weights, once the background jobs are done with the old ones."""
        if not (self._scorer and self._scorer_is_behind):
            return
        await self.finish_jobs()
        async with self._scorer_turn:
            await self.learners.sync(self._scorer)
        if not self._was_compared:
            await self._compare()
        self._scorer_is_behind = False

    async def in_background(self, job: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Run `job` on today's weights, which the scorer keeps until it ends. Jobs run in the order given.

        The learner goes on meanwhile if the scorer has GPUs of its own. On shared cores they are faster by turns.
        """

        async def in_turn() -> None:
            async with self._job_turn:
                await job()

        await self.sync()
        self._jobs.append(task := asyncio.create_task(in_turn()))
        if not self._has_own_gpus:
            await self.finish_jobs()
        return task

    async def finish_jobs(self) -> None:
        await asyncio.gather(*self._jobs)
        self._jobs.clear()

    async def cancel_jobs(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    async def _ask_scorer(self, prompts: Sequence[Tokens]) -> list[Scores]:
        assert self._scorer
        async with self._scorer_turn:
            return await self._scorer.score(prompts)

    async def _compare(self) -> None:
        prompts = self._recent_prompts
        gap = disagreement(await self.learners.score(prompts), await self._ask_scorer(prompts))
        if not gap <= self._tolerance:
            raise SseRayError(
                f"after the first transfer of weights, the scorer's log-probabilities differ from the learner's by "
                f"{gap:.3g}, and at most {self._tolerance:g} is allowed; proxy.scorer=learner trains with no transfer"
            )
        self._was_compared = True
        say(f"The scorer agrees with the learner: log-probabilities differ by {gap:.1g}")


def disagreement(learner: Sequence[Scores], scorer: Sequence[Scores]) -> float:
    """The mean gap in log-probability, with each action weighted by its chance, as GRPO's terms are."""
    return fmean(
        sum(exp(max(ours, theirs)) * abs(ours - theirs) for ours, theirs in zip(*rows, strict=True))
        for rows in zip(learner, scorer, strict=True)
    )


async def _in_chunks(
    score: Callable[[Sequence[Tokens]], Awaitable[list[Scores]]], prompts: Sequence[Tokens]
) -> list[Scores]:
    distinct, scores = sorted(set(prompts)), dict[Tokens, Scores]()
    for start in range(0, len(distinct), CHUNK):
        chunk = distinct[start : start + CHUNK]
        scores.update(zip(chunk, await score(chunk), strict=True))
    return [scores[prompt] for prompt in prompts]


@asynccontextmanager
async def start_trainer(config: TrainStage) -> AsyncIterator[Trainer]:
    """GPUs are held only inside this block."""
    async with start_proxy_actors(config) as (learners, scorer):
        trainer = Trainer(config, learners, scorer)
        try:
            yield trainer
        finally:
            await trainer.cancel_jobs()
