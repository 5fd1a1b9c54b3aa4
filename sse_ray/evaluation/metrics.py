"""BioHopR's four metrics and those reported beside them, in percent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from sse_ray.domain import Cardinality
from sse_ray.questions.matching import AnswerScores
from sse_ray.rollout.replay import Result

KINDS = {"single": Cardinality.ONE, "multi": Cardinality.ALL}
Pair = tuple[Result, Result]
PAIR_METRICS: dict[str, Callable[[Result, Result], float]] = {
    "prec_h1": lambda near, far: near.scores.precision,
    "prec_h2": lambda near, far: far.scores.precision,
    "both_cor": lambda near, far: near.scores.precision * far.scores.precision,
    "both_wr": lambda near, far: (1 - near.scores.precision) * (1 - far.scores.precision),
    "recall_h1": lambda near, far: near.scores.recall,
    "recall_h2": lambda near, far: far.scores.recall,
    "f1_h1": lambda near, far: near.scores.f1,
    "f1_h2": lambda near, far: far.scores.f1,
    "exact_h1": lambda near, far: near.scores.exact,
    "exact_h2": lambda near, far: far.scores.exact,
}


def pairs(results: Iterable[Result], cardinality: Cardinality) -> list[Pair]:
    """Each 1-hop result with its 2-hop partner. A pair with a failed episode has no value."""
    by_id = {result.id: result for result in results if result.cardinality is cardinality}
    return [(near, by_id[near.partner]) for near in by_id.values() if near.hops == 1 and near.partner in by_id]


def summarise(results: Sequence[Result]) -> dict[str, Any]:
    by_pattern = defaultdict(list)
    for result in results:
        by_pattern[result.pattern].append(result)
    figures = _figures(results)
    if any(result.without_predicted for result in results):
        plain = [replace(result, scores=result.without_predicted or result.scores) for result in results]
        figures["without_predicted"] = {kind: part for kind, part in _figures(plain).items() if kind != "single"}
    return figures | {"by_pattern": {name: _figures(by_pattern[name]) for name in sorted(by_pattern) if name}}


def averages(results: Sequence[Result]) -> dict[str, float]:
    """What a policy earned and what it cost, for the average question."""
    columns: dict[str, Callable[[Result], float]] = {
        "reward": lambda result: result.reward,
        "correct": lambda result: result.correct,
        "correct_without_predicted": lambda result: (
            result.without_predicted.f1 if result.without_predicted else result.correct
        ),
        "retrievals": lambda result: sum(action.sources for action in result.actions),
        "rounds": lambda result: len(result.actions),
        "tokens": lambda result: result.tokens,
    }
    return {name: fmean(map(column, results)) if results else 0.0 for name, column in columns.items()}


def mean_scores(scores: Sequence[AnswerScores]) -> dict[str, float]:
    """Accuracy is the mean precision."""
    means = map(_percent, zip(*scores, strict=True))
    return dict(zip(("accuracy", "recall", "f1", "exact"), means, strict=True), questions=len(scores))


def _figures(results: Sequence[Result]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for kind, cardinality in KINDS.items():
        if both := pairs(results, cardinality):
            figures[kind] = {name: _percent(metric(*pair) for pair in both) for name, metric in PAIR_METRICS.items()}
            figures[kind]["pairs"] = len(both)
    if unpaired := [result.scores for result in results if not result.partner]:
        figures["unpaired"] = mean_scores(unpaired)
    return figures


def _percent(values: Iterable[float]) -> float:
    return round(100 * fmean(values), 2)
