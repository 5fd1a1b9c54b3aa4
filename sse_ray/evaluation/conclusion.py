"""What a run's results show, in plain words. The terminal and the report both open with them."""

from collections.abc import Mapping, Sequence
from typing import Any

from sse_ray.evaluation.comparison import ComparedRow
from sse_ray.evaluation.metrics import averages
from sse_ray.evaluation.results import AFTER, BEST, best_fixed
from sse_ray.evaluation.statistics import Estimate, Observation, estimate
from sse_ray.rollout.replay import Result

FIXED_IN_WORDS = {
    "none": "never retrieving",
    "kg": "always retrieving from the graph",
    "template": "always retrieving a template",
    "both": "always retrieving both sources",
}
TIE = 1e-9


def conclusion(results: Mapping[str, Sequence[Result]]) -> list[str]:
    """A headline and its figures: the trained policy against the best fixed action, on the questions that both have."""
    action = best_fixed(results)
    fixed, baseline = FIXED_IN_WORDS[action], {result.id: result for result in results[action]}
    if not baseline:
        return ["No held-out question has a result, so this run cannot be judged."]
    if not (ours := [result for result in results.get(AFTER, ()) if result.id in baseline]):
        means = averages(list(baseline.values()))
        figures = "{correct:.1%} correct, with a reward of {reward:.4f}".format_map(means)
        return ["This run has no results for a trained policy yet.", f"The best fixed action is {fixed}: {figures}."]

    own, other = averages(ours), averages([baseline[result.id] for result in ours])
    gain = estimate({one.id: Observation(one.cluster, one.reward - baseline[one.id].reward) for one in ours})
    accuracy = estimate({one.id: Observation(one.cluster, one.correct - baseline[one.id].correct) for one in ours})
    if abs(gain.mean) < TIE:
        headline, reward = "ties with", "the same"
    else:
        outcome, direction = ("beats", "higher") if gain.mean > 0 else ("loses to", "lower")
        headline = outcome if _is_clear(gain) else "shows no clear difference from"
        reward = f"{direction} by {abs(gain.mean):.4f} ({_interval(gain)})"
    if abs(accuracy.mean) < TIE:
        accurate = f"as accurate as {fixed} ({own['correct']:.1%})"
    else:
        accurate = ("" if _is_clear(accuracy) else "not clearly ") + ("more" if accuracy.mean > 0 else "less")
        accurate += f" accurate than {fixed} ({own['correct']:.1%} against {other['correct']:.1%})"
    costs = [_cost(name, own[name], other[name]) for name in ("retrievals", "tokens") if own[name] or other[name]]
    return [
        f"In reward, the trained policy {headline} the best fixed action.",
        f"It is {accurate}, with {' and '.join(costs) or 'no retrievals'}.",
        f"Its reward is {reward}.",
    ]


def caveats(rows: Mapping[str, ComparedRow], about: dict[str, Any]) -> list[str]:
    """What else a reader of the table must know."""
    failed = len(about["failed"])
    lines = [f"Questions left out of the run because a call failed: {failed:,}."] if failed else []
    missing = {row.name: about["held_out"] - row.questions for row in rows.values()}
    if len(counts := set(missing.values())) == 1:
        missing = {"Every policy": counts.pop()}
    for name, count in missing.items():
        if count:
            lines.append(
                f"{name} leaves out {count:,} of {about['held_out']:,} questions, where a call or partner failed."
            )
    if (room := rows[BEST].difference) and abs(room.mean) < TIE:
        lines.append("No policy can beat the best fixed action on these questions, so a Proxy can only match it.")
    return lines + about["notes"]


def _is_clear(difference: Estimate) -> bool:
    return difference.p is not None and difference.p < 0.05


def _interval(gain: Estimate) -> str:
    if gain.margin is None:
        return "too few questions for an interval"
    return f"95% interval {abs(gain.mean) - gain.margin:.4f} to {abs(gain.mean) + gain.margin:.4f}"


def _cost(name: str, own: float, other: float) -> str:
    if not other:
        return f"{own:,.2f} {name} a question against none"
    if not (percent := round(100 * (own / other - 1))):
        return f"as many {name}" if own == other else f"about as many {name}"
    return f"{abs(percent)}% {'more' if percent > 0 else 'fewer'} {name}"
