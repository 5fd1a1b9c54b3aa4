"""`report.html`: one page that holds its own data, styles and script."""

import json
import math
from itertools import zip_longest
from pathlib import Path
from string import Template

from sse_ray.domain import ACTIONS, NOTICE, Scores
from sse_ray.errors import InputError
from sse_ray.evaluation.results import (
    AFTER,
    BEFORE,
    StoredResults,
    compare_policies,
    read_about,
    read_path_rewards,
    read_shown,
    read_templates,
    takeaway,
)
from sse_ray.rollout.reward import path_rewards
from sse_ray.rollout.settings import RewardSettings
from sse_ray.rollout.tree import Path as TreePath
from sse_ray.rollout.tree import Tree
from sse_ray.storage import StoragePath

PAGE = Path(__file__).with_name("page")


def write_report(run: StoragePath) -> None:
    if not (run / "results" / "shown.json").exists():
        raise InputError(f"{run} is not a run, or has no results yet")
    about, rows, shown = read_about(run), compare_policies(StoredResults(run)), read_shown(run)
    lines = (run / "metrics.jsonl").read().splitlines() if (run / "metrics.jsonl").exists() else []
    chances = {stage: iter(shown.probabilities.get(stage, ())) for stage in (BEFORE, AFTER)}
    reward = RewardSettings(**about["reward"]).model_copy(update={"outcome": "own"})
    if reward.function:
        earned = read_path_rewards(run, [tree.id for tree in shown.trees])
    else:
        earned = {tree.id: path_rewards(tree, None, reward) for tree in shown.trees}
    trees = []
    for tree in shown.trees:
        seen = {
            node: {stage: next(each, None) for stage, each in chances.items()}
            for node in range(len(tree.nodes))
            if tree.branches_at(node)
        }
        paths = list(zip_longest(tree.paths(), earned.get(tree.id, ())))
        trees.append({"question": tree.question, "root": _unrolled(tree, paths, 0, seen)})
    data = {
        "name": run.uri.rstrip("/").rsplit("/", 1)[-1],
        "about": about,
        "notice": NOTICE,
        "actions": ACTIONS,
        "table": [{"policy": policy, **row.model_dump()} for policy, row in rows.items()],
        "takeaway": takeaway(rows, about),
        "metrics": [
            {key: value for key, value in json.loads(line).items() if isinstance(value, str) or math.isfinite(value)}
            for line in lines
        ],
        "growth": about["growth"],
        "templates": [
            {
                "id": each.id,
                "task_type": str(each.task_type),
                "fields": each.texts(),
                "history": [vars(change) for change in each.history],
            }
            for each in read_templates(run).templates
        ],
        "trees": trees,
    }
    parts = {name: (PAGE / f"report.{name}").read_text("utf-8") for name in ("html", "css", "js")}
    # With no "<" in it, the data cannot end its script element, whatever a question says.
    (run / "report.html").write(
        Template(parts["html"]).substitute(parts, data=json.dumps(data).replace("<", "\\u003c"))
    )


def _unrolled(
    tree: Tree, paths: list[tuple[TreePath, float | None]], depth: int, chances: dict[int, dict[str, Scores | None]]
) -> dict[str, object]:
    """A node for the viewer. Siblings that share a subtree each get a copy, since their prices differ."""
    node, branches = paths[0][0][depth].node, []
    for branch in tree.nodes[node].branches:
        below = [(path, reward) for path, reward in paths if path[depth].branch.action is branch.action]
        earned = [reward for _, reward in below if reward is not None]
        branches.append(
            {key: getattr(branch, key) for key in ("action", "evidence", "feedback", "answers", "answer_count")}
            | {"reward": max(earned, default=None)}
            | {"next": None if branch.child is None else _unrolled(tree, below, depth + 1, chances)}
        )
    return {"state": vars(tree.nodes[node].state), "chances": chances.get(node, {}), "branches": branches}
