"""What goes on around the steps of both stages: metrics, validation, checkpoints and held-out results."""

import json
from bisect import insort
from functools import partial
from math import inf
from threading import Event
from time import monotonic

from sse_ray.config.stages import TrainStage
from sse_ray.errors import Interrupted
from sse_ray.evaluation.metrics import averages
from sse_ray.evaluation.results import AFTER, BEFORE, SFT, StoredResults, write_results
from sse_ray.progress import Countdown, now_doing, say
from sse_ray.rollout.dataset import TreeDataset, replay_all
from sse_ray.storage import StoragePath
from sse_ray.training.checkpoints import OPTIMIZER, VALIDATION, Checkpoints, Progress
from sse_ray.training.dashboards import Log, Row
from sse_ray.training.sources import BatchSource
from sse_ray.training.trainer import Trainer

Metrics = dict[str, float]
PRINTED = ("reward", "kl", "entropy", "clipped", "loss")
METRICS_EVERY_S = 2
WORK_FOR_EACH_SAVE = 10
"""A checkpoint by the clock waits this many times as long as the last one took to write."""


class Tracker:
    def __init__(
        self,
        config: TrainStage,
        run: StoragePath,
        dataset: TreeDataset,
        trainer: Trainer,
        source: BatchSource,
        stop: Event,
        log: Log,
    ) -> None:
        self._config, self._run, self._dataset = config, run, dataset
        self._trainer, self._source, self._stop, self._log = trainer, source, stop, log
        self.checkpoints = Checkpoints(run)
        self.progress = Progress()
        self._step_began = self._saved_at = monotonic()
        self._save_took, self._metrics_written_at = 0.0, -inf

    async def start(self) -> None:
        """Go on from the last checkpoint, if there is one. Call while the weights are still the base model's."""
        self.checkpoints.discard_unfinished()
        self.progress = (latest := self.checkpoints.latest()) or self.progress
        self._log(self.progress.metrics)
        if BEFORE not in self.progress.evaluated:
            await self.evaluate(BEFORE)
        if latest:
            now_doing("loading the checkpoint")
            await self._trainer.restore(folder := self.checkpoints.at(latest.step))
            is_trimmed = (folder / "weights").exists() and not (folder / OPTIMIZER).exists()
            say(f"Resumed after step {latest.step}" + (", with a new optimizer" if is_trimmed else ""))

    def begin_steps(self, remaining: int) -> None:
        """Call before a stage's first step."""
        self._countdown = Countdown(remaining)
        self._begin_step()

    async def end_step(self, stage: str, step: int, steps: int, metrics: Metrics) -> None:
        """Record the `step`-th of a stage's `steps`, counted from 1, and save a checkpoint if one is due."""
        self.progress.step += 1
        seconds = monotonic() - self._step_began
        pace = {"tokens_per_second": metrics["tokens"] / seconds} if "tokens" in metrics else {}
        self._record(self.progress.step, stage, metrics | pace | {"seconds": seconds})
        shown = "  ".join(f"{name} {metrics[name]:.4f}" for name in PRINTED if name in metrics)
        say(f"{stage.upper()} {step}/{steps}  {shown or 'skipped'}{self._countdown.advance()}")
        is_candidate = self.is_validation_step(stage, step, steps)
        is_due = step % self._config.learner.checkpoint_every == 0 or self._is_time_to_save()
        if is_candidate or is_due or self._stop.is_set():
            if stage == "grpo":  # SFT's weights are validated as GRPO begins.
                await self._trainer.finish_jobs()  # A resumed run would lack the weights to do them again.
                if is_candidate:
                    await self.validate()
            await self.checkpoint(with_optimizer=step < steps)  # The next stage, if any, starts Adam anew.
            if self._stop.is_set():
                raise Interrupted(f"stopped at a checkpoint after step {self.progress.step}; run again to resume")
        self._begin_step()

    def is_validation_step(self, stage: str, step: int, steps: int) -> bool:
        """These do not depend on the clock, so that a run picks the same agent however it was interrupted."""
        return step == steps or (stage == "grpo" and step % self._config.learner.checkpoint_every == 0)

    async def checkpoint(self, with_optimizer: bool = False) -> None:
        now_doing("saving a checkpoint")
        began = monotonic()
        await self._trainer.learners.save(self.checkpoints.at(self.progress.step), with_optimizer)
        self.checkpoints.commit(self.progress)
        self._saved_at = monotonic()
        self._save_took = self._saved_at - began
        self._write_metrics()

    async def validate(self) -> None:
        """Make the present weights a candidate for the agent. The scorer judges them while the learner goes on."""
        if not self.progress.is_validated:
            now_doing("scoring the validation questions")
            await self._trainer.in_background(partial(self._validate, self.progress.step))

    async def evaluate(self, policy: str) -> None:
        """Write the present weights' held-out results, under the name `policy`."""
        now_doing("scoring the held-out questions")
        await self._trainer.in_background(partial(self._evaluate, policy))

    async def restore_best(self) -> None:
        """Wait for the last validation, keep its result, and give the learner the best weights."""
        await self._trainer.finish_jobs()
        self.checkpoints.commit(self.progress)
        if self.progress.best_step not in (None, self.progress.step):
            await self._trainer.restore(self.checkpoints.at(self.progress.best_step))

    def _begin_step(self) -> None:
        now_doing("taking the next step")
        self._step_began = monotonic()

    def _is_time_to_save(self) -> bool:
        interval = max(60 * self._config.learner.checkpoint_minutes, WORK_FOR_EACH_SAVE * self._save_took)
        return monotonic() - self._saved_at >= interval

    async def _validate(self, step: int) -> None:
        progress = self.progress
        if results := await replay_all(self._source.split(VALIDATION), self._trainer.score_states, self._config.reward):
            reward = averages(results)["reward"]
            if progress.best_reward is None or reward >= progress.best_reward - 1e-9:
                progress.best_step, progress.best_reward = step, reward
            self._record(step, VALIDATION, {"reward": reward})
            say(f"Validation reward {reward:.4f}, after step {step}")
        self._write_metrics()

    async def _evaluate(self, policy: str) -> None:
        if policy == AFTER and self.progress.sft_is_best:  # These weights were scored as GRPO began.
            results = StoredResults(self._run)[SFT]
        else:
            say(f"Scoring {len(self._dataset.held_out):,} held-out questions")
            results = await replay_all(self._source.split("held_out"), self._trainer.score_states, self._config.reward)
        write_results(self._run, policy, results)
        self.progress.evaluated.add(policy)
        say(f"Held-out reward, {policy}: {averages(results)['reward']:.4f}")

    def _record(self, step: int, stage: str, metrics: Metrics) -> None:
        row: Row = {"step": step, "stage": stage, **metrics}
        insort(self.progress.metrics, row, key=lambda row: row["step"])
        self._log([row])
        if monotonic() - self._metrics_written_at >= METRICS_EVERY_S:
            self._write_metrics()

    def _write_metrics(self) -> None:
        # Rewritten whole, so that a resumed run's file has no step twice.
        (self._run / "metrics.jsonl").write("".join(json.dumps(row) + "\n" for row in self.progress.metrics))
        self._metrics_written_at = monotonic()
