"""Policies side by side, each with its interval and its paired test against a baseline."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from sse_ray.domain import Cardinality
from sse_ray.evaluation.metrics import PAIR_METRICS, averages, pairs, summarise
from sse_ray.evaluation.statistics import Estimate, Observation, Sample, estimate, paired
from sse_ray.rollout.replay import Result

Metric = Literal["both_cor", "reward"]
BySeed = Mapping[int, Sequence[Result]]


class ComparedRow(BaseModel):
    """One row. With no seeds, it has not been run."""

    name: str
    seeds: list[int] = []
    questions: int = 0
    failed: int = 0
    """Questions that are left out, of training or of these results, because a call failed."""
    value: Estimate | None = None
    difference: Estimate | None = None
    difference_by_seed: dict[int, float] = {}
    """The intervals speak of the sample of questions. This shows the spread between training runs."""
    per_question: dict[str, float] = {}
    metrics: dict[str, Any] = {}
    fields_an_edit: float | None = None
    paper: float | None = None
    paper_all: float | None = None


class Comparison(BaseModel):
    title: str
    notes: list[str]
    metric: Metric
    baseline: str
    rows: list[ComparedRow]


def compare(policies: Iterable[tuple[str, BySeed]], baseline: tuple[str, BySeed], metric: Metric) -> list[ComparedRow]:
    """Seeds are pooled. A bridge is one cluster in all of them, so asking it again adds no certainty."""
    against = _sample(baseline[1], metric)
    return [_row(name, by_seed, {} if name == baseline[0] else against, metric) for name, by_seed in policies]


def _row(name: str, by_seed: BySeed, against: Sample, metric: Metric) -> ComparedRow:
    gains = {seed: paired(_sample({seed: own}, metric), against) for seed, own in by_seed.items()}
    results, sample = _pooled(by_seed), _sample(by_seed, metric)
    return ComparedRow(
        name=name,
        seeds=list(by_seed),
        questions=len(results),
        value=estimate(sample) if sample else None,
        difference=paired(sample, against),
        difference_by_seed={seed: gain.mean for seed, gain in gains.items() if gain},
        per_question=averages(results) if by_seed else {},
        metrics=summarise(results) if by_seed else {},
    )


def _pooled(by_seed: BySeed) -> Sequence[Result]:
    if len(by_seed) == 1:  # Its ids are already distinct, and copying results is slow.
        return next(iter(by_seed.values()))
    return [
        replace(result, id=f"{seed}/{result.id}", partner=result.partner and f"{seed}/{result.partner}")
        for seed, results in by_seed.items()
        for result in results
    ]


def _sample(by_seed: BySeed, metric: Metric) -> Sample:
    if metric == "reward":
        return {f"{seed}/{one.id}": Observation(one.cluster, one.reward) for seed in by_seed for one in by_seed[seed]}
    return {
        f"{seed}/{near.id}": Observation(near.cluster, 100 * PAIR_METRICS["both_cor"](near, far))
        for seed, results in by_seed.items()
        for near, far in pairs(results, Cardinality.ONE)
    }
