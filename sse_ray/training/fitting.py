"""The two stages that train the Proxy: SFT, then GRPO."""

import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from math import exp
from threading import Event

from sse_ray.config import Config
from sse_ray.domain import ACTIONS, FixedPolicy, Policy, Scores
from sse_ray.errors import SseRayError
from sse_ray.evaluation.metrics import averages
from sse_ray.evaluation.results import AFTER, BEFORE, SFT, Shown, sample_trees, write_results, write_shown
from sse_ray.proxy.prompt import Tokens
from sse_ray.rollout.advantages import labels
from sse_ray.rollout.replay import Result, fixed, replay
from sse_ray.rollout.reward import Group, groups
from sse_ray.rollout.tree import Tree
from sse_ray.storage import StoragePath
from sse_ray.training.checkpoints import Checkpoints, Progress
from sse_ray.training.collecting import Forest
from sse_ray.training.export import export_agent
from sse_ray.training.progress import say
from sse_ray.training.proxy import Proxy
from sse_ray.training.steps import Metrics, cosine, decision_prompts, grpo_step, schedule, sft_step
from sse_ray.training.tensorboard import write_events

Regrow = Callable[[Sequence[Tree], Policy], Awaitable[list[Tree]]]
"""Collects the same questions again with a policy choosing the later rounds. The early rounds' calls are cached."""


class Interrupted(SseRayError):
    """The run was asked to stop, and has saved a checkpoint."""


def check_signal(train: Sequence[Group]) -> None:
    """Where no path earns anything, prices alone would only teach the Proxy never to retrieve."""
    earning = (group.paths for group in train if any(each.outcome or each.support for each in group.paths))
    if not any(len({each.reward for each in paths}) > 1 for paths in earning):
        raise SseRayError(
            f"there is nothing to learn: in all {len(train):,} training trees every branch earns the same reward, "
            "or none. See with `sse-ray ask` whether the graph and the roles can answer these questions"
        )


@dataclass
class Fitting:
    config: Config
    forest: Forest
    run: StoragePath
    proxy: Proxy
    regrow: Regrow | None
    stop: Event
    progress: Progress = field(default_factory=Progress)

    async def fit(self) -> None:
        self._checkpoints = Checkpoints(self.run)
        train = [group for group in groups(self.forest.train, self.config.reward) if group.paths]
        if latest := self._checkpoints.latest():
            self.progress = latest
            await self.proxy.restore(self._checkpoints.at(latest.step))
            say(f"Resumed after step {latest.step}")
        else:
            for action in ACTIONS if self.regrow else ():
                trees = await self._trees(self.forest.held_out, FixedPolicy(action))
                write_results(self.run, action.value, await replay(trees, fixed(action), self.config.reward))
            await self._evaluate(BEFORE)
        done = await self._sft(train)
        await self._grpo(train, done, await self._reference(train))
        if self.progress.best_step not in (None, self.progress.step):
            await self.proxy.restore(self._checkpoints.at(self.progress.best_step))
        await self._evaluate(AFTER)
        write_shown(
            self.run, Shown(trees=sample_trees(self.forest.held_out), probabilities=self.progress.probabilities)
        )
        await export_agent(self.proxy, self.config, self.forest, self.run / "agent")

    async def _sft(self, train: Sequence[Group]) -> int:
        settings = self.config.sft
        examples = [[(each.tree.nodes[term.state].state, term.action) for term in labels(each)] for each in train]
        batches = schedule(examples, settings.batch, settings.epochs, settings.max_steps, self.config.seed)
        if not self.progress.step:
            counts = Counter(action for family in examples for _, action in family)
            say(f"SFT labels: {', '.join(f'{action} {counts[at]:,}' for at, action in enumerate(ACTIONS))}")
        for step in range(self.progress.step, len(batches)):
            await self._step(
                "sft",
                step,
                len(batches),
                sft_step(self.proxy, batches[step], cosine(settings.learning_rate, step, len(batches))),
            )
            if step + 1 == len(batches) or self._is_due(step):
                await self._checkpoint()
        return len(batches)

    async def _reference(self, train: Sequence[Group]) -> dict[Tokens, Scores]:
        """The frozen SFT policy is four numbers a state, computed once. No second model stays in memory."""
        batches, stored = self._grpo_batches(train), self._checkpoints.folder / "reference.json"
        prompts = sorted(
            {
                each
                for batch in batches
                for group in batch
                for each in decision_prompts(group, self.proxy.prompt).values()
            }
        )
        if not stored.exists() or SFT not in self.progress.probabilities:
            await self._evaluate(SFT)
            stored.write(json.dumps(await self.proxy.score(prompts)))
            await self.proxy.reset_optimizer()
        return dict(zip(prompts, map(tuple, json.loads(stored.read())), strict=True))

    async def _grpo(self, train: Sequence[Group], done: int, reference: dict[Tokens, Scores]) -> None:
        batches, by_id = self._grpo_batches(train), {tree.id: tree for tree in self.forest.train}
        for step in range(self.progress.step - done, len(batches)):
            batch = batches[step]
            if self.regrow:
                ids = {group.tree.id for group in batch}
                partners = {
                    group.tree.partner for group in batch if self.config.reward.outcome == "pair"
                } & by_id.keys()
                fresh = groups(await self._trees([by_id[each] for each in sorted(ids | partners)]), self.config.reward)
                batch = [
                    each
                    for each in fresh
                    if each.tree.id in ids and each.paths and self._has_reference(each, reference)
                ] or batch
            await self._step(
                "grpo",
                step,
                len(batches),
                grpo_step(self.proxy, batch, reference, self.config.grpo, step, len(batches)),
            )
            if step + 1 == len(batches) or (step + 1) % self.config.learner.checkpoint_every == 0:
                await self._validate()
            if step + 1 == len(batches) or self._is_due(step):
                await self._checkpoint()

    def _grpo_batches(self, train: Sequence[Group]) -> list[list[Group]]:
        settings = self.config.grpo
        return schedule(
            [[group] for group in train], settings.batch, settings.epochs, settings.max_steps, self.config.seed
        )

    def _has_reference(self, group: Group, reference: dict[Tokens, Scores]) -> bool:
        """A call that failed the first time and succeeds now can open states that the SFT policy never scored."""
        return all(prompt in reference for prompt in decision_prompts(group, self.proxy.prompt).values())

    async def _step(self, stage: str, step: int, steps: int, work: Awaitable[Metrics]) -> None:
        start, metrics = time.monotonic(), await work
        self.progress.step += 1
        self._record({"stage": stage, **metrics, "seconds": time.monotonic() - start})
        shown = "  ".join(
            f"{name} {metrics[name]:.4f}" for name in ("loss", "reward", "kl", "entropy", "clipped") if name in metrics
        )
        say(f"{stage.upper()} {step + 1}/{steps}  {shown}")

    def _record(self, metrics: dict[str, object]) -> None:
        # Rewritten whole, so that a resumed run's file has no step twice.
        self.progress.metrics.append({"step": self.progress.step, **metrics})
        (self.run / "metrics.jsonl").write("".join(json.dumps(row) + "\n" for row in self.progress.metrics))

    def _is_due(self, step: int) -> bool:
        return self.stop.is_set() or (step + 1) % self.config.learner.checkpoint_every == 0

    async def _checkpoint(self) -> None:
        await self._checkpoints.save(self.proxy, self.progress)
        write_events(self.run / "tensorboard", self.progress.metrics, self.progress.step)
        if self.stop.is_set():
            raise Interrupted(f"stopped at a checkpoint after step {self.progress.step}; run again to resume")

    async def _validate(self) -> None:
        if self.forest.validation:
            reward = averages(await self._replay(self.forest.validation))["reward"]
            if self.progress.best_reward is None or reward >= self.progress.best_reward - 1e-9:
                self.progress.best_step, self.progress.best_reward = self.progress.step, reward
            self._record({"stage": "validation", "reward": reward})
            say(f"Validation reward {reward:.4f}")

    async def _evaluate(self, name: str) -> None:
        say(f"Scoring {len(self.forest.held_out):,} held-out questions")
        results = await self._replay(self.forest.held_out)
        write_results(self.run, name, results)
        states = [
            node.state for tree in sample_trees(self.forest.held_out) for node in tree.nodes if len(node.branches) > 1
        ]
        self.progress.probabilities[name] = [
            tuple(map(exp, scores)) for scores in await self.proxy.score_states(states)
        ]
        say(f"Held-out reward, {name}: {averages(results)['reward']:.4f}")

    async def _replay(self, trees: Sequence[Tree]) -> list[Result]:
        return await replay(await self._trees(trees), self.proxy.score_states, self.config.reward)

    async def _trees(self, trees: Sequence[Tree], tail: Policy | None = None) -> Sequence[Tree]:
        return await self.regrow(trees, tail or await self.proxy.policy()) if self.regrow else trees
