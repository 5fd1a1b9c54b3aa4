"""A run's held-out results: each policy's on every question, and what made them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from pydantic import ConfigDict, TypeAdapter

from sse_ray.config import Config, Layer, load_config
from sse_ray.domain import ACTIONS
from sse_ray.evaluation.comparison import ComparedRow, compare
from sse_ray.evaluation.metrics import averages
from sse_ray.memory.memory import Memory
from sse_ray.rollout.dataset import MANIFEST, PathRewards, TreeBatch, TreeDataset, TreeSplit, trees_in
from sse_ray.rollout.replay import Result
from sse_ray.rollout.settings import RewardSettings
from sse_ray.storage import StoragePath

BEFORE, SFT, AFTER, PPO, BEST = "untrained", "sft", "grpo", "ppo", "best"
PATH_REWARDS, VERSION = "path_rewards.parquet", "version.txt"
REWARDS_SCHEMA = pa.schema({"id": pa.string(), "rewards": pa.list_(pa.float64())})
TITLES = {BEFORE: "Untrained Proxy", SFT: "SFT", AFTER: "GRPO", PPO: "PPO, no LLM"}
TITLES |= {action.value: f"Fixed {action}" for action in ACTIONS} | {BEST: "Per-state best"}


def write_results(run: StoragePath, policy: str, results: list[Result]) -> None:
    (run / "results" / f"{policy}.json").write(_results().dump_json(results, by_alias=True))
    (run / "results" / VERSION).write(version("sse-ray"))


class StoredResults(Mapping[str, list[Result]]):
    """A run's results by policy. Each policy's are read when they are first asked for."""

    def __init__(self, run: StoragePath) -> None:
        files = {policy: run / "results" / f"{policy}.json" for policy in TITLES}
        self._files = {policy: file for policy, file in files.items() if file.exists()}
        self._read = cache(lambda file: file.parsed(_results().validate_json))

    def __getitem__(self, policy: str) -> list[Result]:
        return self._read(self._files[policy])

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def write_path_rewards(run: StoragePath, dataset: TreeDataset, reward: RewardSettings) -> None:
    """What the user's function gives every path, so that the run can be read later without running that function."""
    with (run / "results" / PATH_REWARDS).writing() as file, pq.ParquetWriter(file, REWARDS_SCHEMA) as writer:
        for batch in chain.from_iterable(split.in_order() for split in dataset.splits.values()):
            rewards = batch.path_rewards(reward)
            writer.write_table(pa.table([list(rewards), list(rewards.values())], schema=REWARDS_SCHEMA))


def with_rewards(run: StoragePath, split: TreeSplit, reward: RewardSettings) -> Iterator[tuple[TreeBatch, PathRewards]]:
    """A few at a time. A user's function is not run: its rewards are those stored, and none if it has failed."""
    if not reward.function:
        yield from ((batch, batch.path_rewards(reward)) for batch in split.in_order())
        return
    file = run / "results" / PATH_REWARDS
    stored = pq.read_table(pa.BufferReader(file.read())) if file.exists() else REWARDS_SCHEMA.empty_table()
    rewards = dict(zip(stored["id"].to_pylist(), stored["rewards"], strict=True))
    for batch in split.in_order():
        yield batch, {tree.id: rewards[tree.id].as_py() for tree in batch.trees if tree.id in rewards}


def read_about(run: StoragePath) -> dict[str, Any]:
    return {"notes": []} | (run / "results" / "about.json").parsed(json.loads)


def read_templates(run: StoragePath) -> Memory:
    return (run / "results" / "templates.json").parsed(Memory.from_json)


def config_of(run: StoragePath, overrides: Layer) -> Config:
    stored = run / "config.yaml"
    return load_config(overrides, stored=yaml.safe_load(stored.read()) if stored.exists() else {})


def trees_of_run(run: StoragePath, config: Config) -> StoragePath:
    """A run's own trees, or those that it was trained on."""
    return trees_in(StoragePath(config.trees) if config.trees and not (run / "trees" / MANIFEST).exists() else run)


def open_trees(run: StoragePath, reward: RewardSettings) -> TreeDataset | None:
    """None if they have been moved or deleted, which leaves the results whole."""
    folder = trees_of_run(run, config_of(run, {}))
    return TreeDataset(folder, reward, with_answers=True) if (folder / MANIFEST).exists() else None


def best_fixed(results: Mapping[str, Sequence[Result]]) -> str:
    return max(ACTIONS, key=lambda action: averages(results[action])["reward"]).value


def compare_policies(results: Mapping[str, Sequence[Result]]) -> dict[str, ComparedRow]:
    """Each policy's reward on one set of trees, against that of the best fixed action."""
    titled, best = ((TITLES.get(policy, policy), {0: results[policy]}) for policy in results), best_fixed(results)
    return dict(zip(results, compare(titled, (TITLES[best], {0: results[best]}), "reward"), strict=True))


def about_line(about: dict[str, Any]) -> str:
    """What every result must name."""
    return "Setting: {setting}; graph: {graph}; roles: {roles}; matching encoder: {matching_encoder}".format_map(about)


@cache
def _results() -> TypeAdapter[list[Result]]:
    return TypeAdapter(list[Result], config=ConfigDict(ser_json_inf_nan="constants"))
