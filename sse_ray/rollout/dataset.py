"""A finished collection of trees, streamed from its Parquet shards. Only an index stays in memory."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from sse_ray.agent.environment import ROUND_VERSION
from sse_ray.errors import InputError
from sse_ray.knowledge.arrays import Ints
from sse_ray.memory.memory import Memory
from sse_ray.questions.question import key_of
from sse_ray.questions.settings import MatchingSettings
from sse_ray.questions.splits import count_seen
from sse_ray.rollout.replay import Result, ScoreStates, best_paths, replay
from sse_ray.rollout.reward import Group, groups, path_rewards, usable
from sse_ray.rollout.settings import RewardSettings
from sse_ray.rollout.store import FORMAT, SCHEMA, WITHOUT_ANSWERS, Provenance, read_table, trees_of
from sse_ray.rollout.tree import Tree
from sse_ray.storage import StoragePath, check_format

MANIFEST, TEMPLATES = "trees.json", "templates.json"
WINDOW, CHUNK = 1024, 256
"""About how many trees are held at once: as Arrow's compact rows, and as Python objects."""
PathRewards = dict[str, list[float | None]]
"""By a tree's id, the reward of each of its paths in order."""
Growth = list[tuple[int, int, int]]
"""After each wave of the memory's evolution: the questions so far, the templates, and the fields edited."""


class TreesManifest(BaseModel):
    """Written last. With it, a folder of trees is all that training needs."""

    format: int = FORMAT
    provenance: Provenance
    settings: dict[str, Any]
    setting: str
    graph_name: str
    graph_fingerprint: str
    trained_on: list[str]
    growth: Growth
    shards: dict[str, list[str]]
    revision: int = Field(0, exclude_if=lambda revision: not revision)
    """Rises when questions that were left out get their trees, which moves other trees' rows."""

    @property
    def is_current(self) -> bool:
        """Whether today's rounds are those that made the trees."""
        return self.provenance.get("rules") == str(ROUND_VERSION)


class TreeBatch(NamedTuple):
    trees: list[Tree]
    partners: list[Tree]
    """The other trees of their pairs, where those are not among them. Only the paired reward reads these."""

    @property
    def ids(self) -> set[str]:
        return {tree.id for tree in self.trees}

    def groups(self, reward: RewardSettings) -> list[Group]:
        """The trees that have paths to train on."""
        own = self.ids
        return [group for group in groups(self.trees + self.partners, reward) if group.paths and group.tree.id in own]

    async def replay(self, score: ScoreStates, reward: RewardSettings) -> list[Result]:
        return self._own(await replay(self.trees + self.partners, score, reward))

    def best_paths(self, reward: RewardSettings) -> list[Result]:
        return self._own(best_paths(self.trees + self.partners, reward))

    def path_rewards(self, reward: RewardSettings) -> PathRewards:
        pairs, own = usable(self.trees + self.partners, reward, whole=False), self.ids
        return {tree.id: path_rewards(tree, partner, reward) for tree, partner in pairs if tree.id in own}

    def _own(self, results: list[Result]) -> list[Result]:
        own = self.ids
        return [result for result in results if result.id in own]


Batches = AsyncGenerator[TreeBatch, None]


class TreeSplit:
    """The training, validation or held-out trees. Each is known by its row, counted across the shards."""

    def __init__(
        self, shards: Sequence[StoragePath], provenance: Provenance, with_partners: bool, with_answers: bool
    ) -> None:
        self._shards, self._provenance, self._columns = shards, provenance, None if with_answers else WITHOUT_ANSWERS
        self.failures: dict[str, str] = {}
        sizes, links = [0], [SCHEMA.empty_table().select(["id", "partner"])]
        for shard in shards:
            table, failures = read_table(shard, provenance, ["id", "partner"])
            sizes.append(len(table))
            links += [table] if with_partners else []
            self.failures |= failures
        self._starts = np.cumsum(sizes)
        self._partners = _partner_rows(pa.concat_tables(links)) if with_partners else np.full(len(self), -1, np.int32)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Tree]:
        for shard in self._shards:
            yield from trees_of(read_table(shard, self._provenance, self._columns)[0])

    def question_keys(self) -> list[str]:
        tables = (read_table(shard, self._provenance, ["question"])[0] for shard in self._shards)
        return [key_of(question) for table in tables for question in table["question"].to_pylist()]

    def in_order(self, rows: Ints | None = None) -> Iterator[TreeBatch]:
        """All the trees, or those of `rows`, a few at a time."""
        chosen = np.arange(len(self)) if rows is None else np.sort(rows)
        return self.batches(chosen[start : start + CHUNK] for start in range(0, len(chosen), CHUNK))

    def batches(self, schedule: Iterable[Ints]) -> Iterator[TreeBatch]:
        """The trees of each array of rows. Small batches are read together, so that a shard is opened once for all."""
        for window in _windows(schedule):
            partners = [np.setdiff1d(self._partners[rows], np.append(rows, -1)) for rows in window]
            wanted = np.unique(np.concatenate(window + partners))
            table = self._read(wanted)
            for own, others in zip(window, partners, strict=True):
                yield TreeBatch(*(trees_of(table.take(wanted.searchsorted(rows))) for rows in (own, others)))

    def _read(self, rows: Ints) -> pa.Table:
        """`rows` are sorted."""
        shard_of_row = self._starts.searchsorted(rows, side="right") - 1

        def read(shard: int) -> pa.Table:
            table, _ = read_table(self._shards[shard], self._provenance, self._columns)
            return table.take(rows[shard_of_row == shard] - self._starts[shard])

        return pa.concat_tables(map(read, np.unique(shard_of_row))).combine_chunks()


class TreeDataset:
    def __init__(self, folder: StoragePath, reward: RewardSettings, with_answers: bool = False) -> None:
        self.folder, self.manifest = folder, read_manifest(folder)
        self.memory = (folder / TEMPLATES).parsed(Memory.from_json)
        provenance = self.manifest.provenance | {"memory": self.memory.fingerprint}
        with_partners, with_answers = reward.outcome == "pair", with_answers or bool(reward.function)
        self.splits = {
            part: TreeSplit([folder / name for name in names], provenance, with_partners, with_answers)
            for part, names in self.manifest.shards.items()
        }
        self.train, self.held_out = self.splits["train"], self.splits["held_out"]
        self.failures = {key: why for split in self.splits.values() for key, why in split.failures.items()}

    @property
    def about(self) -> dict[str, Any]:
        made = self.manifest
        return {
            "setting": made.setting,
            "roles": made.settings["roles"],
            "graph": made.graph_name,
            "matching_encoder": MatchingSettings(**made.settings["matching"]).name,
            "failed": self.failures,
            "held_out": len(self.held_out),
            "growth": made.growth,
        }

    def caveats(self, is_proxy_led: bool) -> list[str]:
        """What a reader of held-out results on these trees must know."""
        made, notes = self.manifest.settings, []
        if made["rounds"] > made["branching_rounds"]:
            who = "Only for PPO and the per-state best" if is_proxy_led else "For every policy"
            notes.append(f"{who}, both sources are retrieved after round {made['branching_rounds']}.")
        if not self.manifest.is_current:
            notes.append("An earlier release made these trees, so the agent may behave a little differently today.")
        if seen := count_seen(self.held_out.question_keys(), self.manifest.trained_on):
            notes.append(f"The split is by row, and {seen:,} held-out questions repeat one that was trained on.")
        return notes


async def off_the_loop(batches: Iterator[TreeBatch]) -> Batches:
    """Read on a thread, so that the scorer's and the workers' requests are answered meanwhile."""
    while batch := await asyncio.to_thread(next, batches, None):
        yield batch


async def replay_all(batches: Batches, score: ScoreStates, reward: RewardSettings) -> list[Result]:
    return [result async for batch in batches for result in await batch.replay(score, reward)]


def trees_in(location: StoragePath) -> StoragePath:
    """Users name a run, or its folder of trees."""
    return location / "trees" if (location / "trees" / MANIFEST).exists() else location


def read_manifest(folder: StoragePath) -> TreesManifest:
    if not (folder / MANIFEST).exists():
        raise InputError(f"trees: {folder} holds no finished collection of trees; name a run that has one")
    stored = (folder / MANIFEST).parsed(json.loads)
    check_format(folder, stored.get("format"), FORMAT)
    return TreesManifest(**stored)


def _partner_rows(links: pa.Table) -> Ints:
    """Each tree's partner's row, or -1."""
    return pc.index_in(links["partner"], links["id"].combine_chunks()).fill_null(-1).to_numpy()


def _windows(schedule: Iterable[Ints]) -> Iterator[list[Ints]]:
    window, size = list[Ints](), 0
    for rows in schedule:
        window.append(rows)
        size += len(rows)
        if size >= WINDOW:
            yield window
            window, size = [], 0
    if window:
        yield window
