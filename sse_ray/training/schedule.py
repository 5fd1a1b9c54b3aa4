"""Which training trees each step reads. It is worked out from an index, so a run can resume at any step."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil, cos, pi

import numpy as np

from sse_ray.domain import ACTIONS, Action
from sse_ray.errors import SseRayError
from sse_ray.knowledge.arrays import Ints
from sse_ray.learner.settings import GrpoSettings, SftSettings
from sse_ray.rollout.advantages import labels
from sse_ray.rollout.dataset import TreeSplit
from sse_ray.rollout.reward import Group
from sse_ray.rollout.settings import RewardSettings


@dataclass(frozen=True)
class Schedule:
    rows: Ints
    """The trees that have paths to train on."""
    label_counts: Ints
    """How many SFT labels each of those has."""
    labels_by_action: Counter[Action]
    seed: int

    def sft_steps(self, settings: SftSettings) -> int:
        return count_steps(int(self.label_counts.sum()), settings)

    def grpo_steps(self, settings: GrpoSettings) -> int:
        return count_steps(len(self.rows), settings)

    def sft_batches(self, settings: SftSettings) -> Iterator[tuple[Ints, slice]]:
        """Each step's trees, and its share of their labels. A tree's states stay together, as they share a prefix."""

        def batches() -> Iterator[tuple[Ints, slice]]:
            for order in map(self._shuffled, range(settings.epochs)):
                labelled = order[self.label_counts[order] > 0]
                bounds = np.append(0, self.label_counts[labelled].cumsum())
                for start in range(0, bounds[-1], settings.batch):
                    first, last = bounds.searchsorted(start, "right") - 1, bounds.searchsorted(start + settings.batch)
                    skipped = start - bounds[first]
                    yield self.rows[labelled[first:last]], slice(skipped, skipped + settings.batch)

        return islice(batches(), settings.max_steps)

    def grpo_batches(self, settings: GrpoSettings) -> Iterator[Ints]:
        batches = (
            self.rows[order[start : start + settings.batch]]
            for order in map(self._shuffled, range(settings.epochs))
            for start in range(0, len(order), settings.batch)
        )
        return islice(batches, settings.max_steps)

    def _shuffled(self, epoch: int) -> Ints:
        return np.array(random.Random(f"{self.seed}/{epoch}").sample(range(len(self.rows)), len(self.rows)))


def plan_schedule(train: TreeSplit, reward: RewardSettings, seed: int) -> Schedule:
    """Read the training trees once, and refuse them if they have nothing to teach."""
    counts, by_action, has_signal, first_row = np.full(len(train), -1, np.int32), Counter[Action](), False, 0
    for batch in train.in_order():
        row_of = {tree.id: row for row, tree in enumerate(batch.trees, first_row)}
        first_row += len(batch.trees)
        for group in batch.groups(reward):
            actions = [ACTIONS[term.action] for term in labels(group)]
            counts[row_of[group.tree.id]] = len(actions)
            by_action.update(actions)
            has_signal = has_signal or _has_signal(group)
    if not has_signal:
        raise SseRayError(
            f"there is nothing to learn: in all {len(train):,} training trees every branch earns the same reward, "
            "or none. See with `sse-ray ask` whether the graph and the roles can answer these questions"
        )
    rows = np.flatnonzero(counts >= 0)
    return Schedule(rows, counts[rows], by_action, seed)


def cosine(peak: float, step: int, steps: int) -> float:
    """The learning rate."""
    return peak * (1 + cos(pi * step / steps)) / 2


def _has_signal(group: Group) -> bool:
    """Where no path earns anything, prices alone would only teach the Proxy never to retrieve."""
    earns = any(path.outcome or path.support for path in group.paths)
    return earns and len({path.reward for path in group.paths}) > 1


def count_steps(items: float, settings: SftSettings | GrpoSettings) -> int:
    """`items` are states for SFT, and trees for GRPO."""
    steps = settings.epochs * ceil(items / settings.batch)
    return steps if settings.max_steps is None else min(steps, settings.max_steps)
