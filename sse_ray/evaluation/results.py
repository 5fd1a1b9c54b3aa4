"""A run's held-out results: each policy's on every question, and a few trees to look at."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, TypeAdapter

from sse_ray.domain import ACTIONS, Scores
from sse_ray.evaluation.comparison import ComparedRow, compare
from sse_ray.evaluation.metrics import averages
from sse_ray.memory.memory import Memory
from sse_ray.rollout.dataset import PathRewards, TreeDataset
from sse_ray.rollout.replay import Result
from sse_ray.rollout.settings import RewardSettings
from sse_ray.rollout.tree import Tree
from sse_ray.storage import StoragePath

BEFORE, SFT, AFTER, PPO, BEST = "untrained", "sft", "grpo", "ppo", "best"
SHOWN_TREES, PATH_REWARDS = 24, "path_rewards.parquet"
NOT_SHOWN = {"trees": {"__all__": {"gold", "answer_lists"}}}
TITLES = {BEFORE: "Untrained Proxy", SFT: "SFT", AFTER: "GRPO", PPO: "PPO, no LLM"}
TITLES |= {action.value: f"Fixed {action}" for action in ACTIONS} | {BEST: "Per-state best"}


class Shown(BaseModel):
    trees: list[Tree]
    probabilities: dict[str, list[Scores]]
    """By stage, for each branching node of each tree in turn."""


def sample_trees(trees: Iterable[Tree]) -> list[Tree]:
    """Small and large trees in turn, since the large ones are where the first retrieval fell short."""
    by_size: dict[int, list[Tree]] = {}
    for tree in trees:
        if tree.nodes and len(alike := by_size.setdefault(len(tree.nodes), [])) < SHOWN_TREES:
            alike.append(tree)
    return [tree for tree in chain.from_iterable(zip_longest(*by_size.values())) if tree][:SHOWN_TREES]


def write_results(run: StoragePath, policy: str, results: list[Result]) -> None:
    (run / "results" / f"{policy}.json").write(_results().dump_json(results, by_alias=True))


class StoredResults(Mapping[str, list[Result]]):
    """A run's results by policy. Each policy's are read when asked for, so that they are not all held at once."""

    def __init__(self, run: StoragePath) -> None:
        files = {policy: run / "results" / f"{policy}.json" for policy in TITLES}
        self._files = {policy: file for policy, file in files.items() if file.exists()}

    def __getitem__(self, policy: str) -> list[Result]:
        return self._files[policy].parsed(_results().validate_json)

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def write_shown(run: StoragePath, shown: Shown) -> None:
    (run / "results" / "shown.json").write(shown.model_dump_json(by_alias=True, exclude=NOT_SHOWN))


def write_path_rewards(run: StoragePath, dataset: TreeDataset, reward: RewardSettings) -> None:
    """What the user's function gives every path, so that the run can be read later without running that function."""
    schema = pa.schema({"id": pa.string(), "rewards": pa.list_(pa.float64())})
    with (run / "results" / PATH_REWARDS).writing() as file, pq.ParquetWriter(file, schema) as writer:
        for batch in chain.from_iterable(split.in_order() for split in dataset.splits.values()):
            rewards = batch.path_rewards(reward)
            writer.write_table(pa.table([list(rewards), list(rewards.values())], schema=schema))


def read_path_rewards(run: StoragePath, ids: Iterable[str]) -> PathRewards:
    """There are none if the function has failed."""
    if not (stored := run / "results" / PATH_REWARDS).exists():
        return {}
    with stored.reading() as file:
        table = pq.read_table(file, filters=pc.field("id").isin(pa.array(ids, pa.string())))
    return dict(zip(*table.to_pydict().values(), strict=True))


def read_shown(run: StoragePath) -> Shown:
    return (run / "results" / "shown.json").parsed(Shown.model_validate_json)


def read_about(run: StoragePath) -> dict[str, Any]:
    return {"notes": []} | (run / "results" / "about.json").parsed(json.loads)


def read_templates(run: StoragePath) -> Memory:
    return (run / "results" / "templates.json").parsed(Memory.from_json)


def best_fixed(results: Mapping[str, Sequence[Result]]) -> str:
    return max(ACTIONS, key=lambda action: averages(results[action])["reward"]).value


def compare_policies(results: Mapping[str, Sequence[Result]]) -> dict[str, ComparedRow]:
    """Each policy's reward on one set of trees, against that of the best fixed action."""
    titled, best = ((TITLES.get(policy, policy), {0: results[policy]}) for policy in results), best_fixed(results)
    return dict(zip(results, compare(titled, (TITLES[best], {0: results[best]}), "reward"), strict=True))


def about_line(about: dict[str, Any]) -> str:
    """What every result must name."""
    return "Setting: {setting}; graph: {graph}; roles: {roles}; matching encoder: {matching_encoder}".format_map(about)


def takeaway(rows: Mapping[str, ComparedRow], about: dict[str, Any]) -> list[str]:
    """What the table shows, in words."""
    fixed = max(ACTIONS, key=lambda action: rows[action].per_question["reward"])
    lines = [f"{len(about['failed']):,} trees had a call that failed, and are left out."] if about["failed"] else []
    for row in rows.values():
        if missing := about["held_out"] - row.questions:
            lines.append(f"{row.name} leaves out {missing:,} more questions, where a call or a partner failed.")
    room, gain = rows[BEST].difference, rows[AFTER].difference if AFTER in rows else None
    if room and abs(room.mean) < 1e-9:
        lines.append(f"Always choosing {fixed} is the best that any policy can do here, so a Proxy can only match it.")
    elif room and gain:
        lines.append(
            f"Against the best fixed action, {fixed}, GRPO gains {gain.text('+.4f')}; hindsight, {room.mean:+.4f}."
        )
    return lines + about["notes"]


@cache
def _results() -> TypeAdapter[list[Result]]:
    return TypeAdapter(list[Result])
