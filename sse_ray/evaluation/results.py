"""A run's held-out results: each policy's on every question, and a few trees to look at."""

from collections.abc import Sequence
from functools import cache
from itertools import chain, zip_longest
from typing import Any

from pydantic import BaseModel, TypeAdapter

from sse_ray.domain import ACTIONS, Scores
from sse_ray.evaluation.metrics import averages
from sse_ray.evaluation.statistics import Observation, estimate
from sse_ray.rollout.replay import Result
from sse_ray.rollout.tree import Tree
from sse_ray.storage import Place

BEFORE, SFT, AFTER, PPO, BEST = "untrained", "sft", "grpo", "ppo", "best"
SHOWN_TREES = 24
TITLES = {BEFORE: "Untrained Proxy", SFT: "SFT", AFTER: "GRPO", PPO: "PPO, no LLM"}
TITLES |= {action.value: f"Fixed {action}" for action in ACTIONS} | {BEST: "Per-state best"}


class Shown(BaseModel):
    trees: list[Tree]
    probabilities: dict[str, list[Scores]]
    """By stage, for each branching node of each tree in turn."""


def sample_trees(trees: Sequence[Tree]) -> list[Tree]:
    """Small and large trees in turn, since the large ones are where the first retrieval fell short."""
    by_size: dict[int, list[Tree]] = {}
    for tree in trees:
        if tree.nodes:
            by_size.setdefault(len(tree.nodes), []).append(tree)
    return [tree for tree in chain.from_iterable(zip_longest(*by_size.values())) if tree][:SHOWN_TREES]


def write_results(run: Place, policy: str, results: list[Result]) -> None:
    (run / "results" / f"{policy}.json").write(_results().dump_json(results))


def read_results(run: Place) -> dict[str, list[Result]]:
    files = {policy: run / "results" / f"{policy}.json" for policy in TITLES}
    return {policy: _results().validate_json(file.read()) for policy, file in files.items() if file.exists()}


def write_shown(run: Place, shown: Shown) -> None:
    (run / "results" / "shown.json").write(shown.model_dump_json())


def read_shown(run: Place) -> Shown:
    return Shown.model_validate_json((run / "results" / "shown.json").read())


def table(results: dict[str, list[Result]]) -> list[dict[str, Any]]:
    rows = []
    for policy, each in results.items():
        margin = estimate({one.id: Observation(one.cluster, one.reward) for one in each}).margin if each else None
        rows.append(
            {"policy": policy, "title": TITLES[policy], "questions": len(each), **averages(each), "margin": margin}
        )
    return rows


def about_line(about: dict[str, Any]) -> str:
    """What every result must name."""
    return "Setting: {setting}; graph: {graph}; roles: {roles}; matching encoder: {matching_encoder}".format_map(about)


def takeaway(rows: list[dict[str, Any]], about: dict[str, Any]) -> list[str]:
    """What the table shows, in words."""
    by_policy = {row["policy"]: row for row in rows}
    fixed = max((by_policy[action] for action in ACTIONS), key=lambda row: row["reward"])
    lines = [f"{len(about['failed']):,} trees had a call that failed, and are left out."] if about["failed"] else []
    for row in rows:
        if missing := about["held_out"] - row["questions"]:
            lines.append(f"{row['title']} leaves out {missing:,} more questions, where a call or a partner failed.")
    if by_policy[BEST]["reward"] - fixed["reward"] < 1e-9:
        lines.append(
            f"Always choosing {fixed['policy']} is the best that any policy can do here, so a Proxy can only match it."
        )
    elif AFTER in by_policy:
        gain, room = (by_policy[name]["reward"] - fixed["reward"] for name in (AFTER, BEST))
        lines.append(
            f"Against the best fixed action, {fixed['policy']}, GRPO gains {gain:+.4f}; hindsight, {room:+.4f}."
        )
    return lines


@cache
def _results() -> TypeAdapter[list[Result]]:
    return TypeAdapter(list[Result])
