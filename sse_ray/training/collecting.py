"""The two stages that need the roles and no GPU: evolving the memory, and collecting trees."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from sse_ray.actors.workers import WorkerPool, start_workers, together
from sse_ray.agent.world import fingerprints, setting_name
from sse_ray.config import Config
from sse_ray.config.agents import stored_settings
from sse_ray.domain import Action, FixedPolicy, Policy
from sse_ray.errors import CallError, InputError, OutageError
from sse_ray.knowledge.sources import open_graph
from sse_ray.memory.memory import Memory
from sse_ray.questions.question import Question, key_of
from sse_ray.questions.settings import MatchingSettings
from sse_ray.questions.splits import Splits, count_seen
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.rollout.episodes import find_lesson, write_template
from sse_ray.rollout.growing import Branching, grow_tree
from sse_ray.rollout.store import FORMAT, Provenance, Shard, read_shard, write_shard
from sse_ray.rollout.tree import Tree
from sse_ray.storage import StoragePath, check_format, digest
from sse_ray.training.progress import say

SHARD = 256
SHARDS_AT_ONCE = 2
FEW = 4
MANIFEST, TEMPLATES, EVOLVING = "trees.json", "templates.json", "evolving.json"
Growth = list[tuple[int, int, int]]
"""After each wave: the questions so far, the templates, and the fields edited."""


class Manifest(BaseModel):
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


@dataclass(frozen=True)
class Forest:
    manifest: Manifest
    memory: Memory
    train: list[Tree]
    validation: list[Tree]
    held_out: list[Tree]
    failures: dict[str, str]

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
            notes.append(f"{who}, both plays the rounds after the first {made['branching_rounds']}.")
        if seen := count_seen([key_of(tree.question) for tree in self.held_out], self.manifest.trained_on):
            notes.append(f"The split is by row, and {seen:,} held-out questions repeat one that was trained on.")
        return notes


async def collect(config: Config, splits: Splits, run: StoragePath) -> None:
    folder = run / "trees"
    if (folder / MANIFEST).exists():
        return
    async with start_workers(config, Memory(), run) as pool:
        memory, growth = await _evolve(config, splits.train, pool, folder)
        provenance = fingerprints(config, memory) | {"gold": digest(config.matching.model_dump(), config.oracle)}
        shards = {}
        for part, questions in splits._asdict().items():
            await pool.set_evaluating(part == "held_out")
            shards[part] = await _collect_part(config, part, questions, pool, folder, provenance)
    if config.roles != "graph":
        usage = pool.usage
        say(f"Model calls: {usage.calls:,} made, {usage.cached_calls:,} reused, ${pool.spent:.4f} spent in all")
    graph = open_graph(config).graph
    manifest = Manifest(
        provenance=provenance,
        settings=stored_settings(config),
        setting=setting_name(config, config.oracle, any(question.query.passages for question in splits.held_out)),
        graph_name=graph.name,
        graph_fingerprint=graph.fingerprint,
        trained_on=splits.trained_on,
        growth=growth,
        shards=shards,
    )
    (folder / MANIFEST).write(manifest.model_dump_json(indent=1))
    (folder / EVOLVING).delete()


async def grow(config: Config, questions: Sequence[Question], pool: WorkerPool, tail: Policy) -> Shard:
    outcomes = await pool.each(grow_tree, questions, Branching(tail, config.matching, config.reward.prune))
    _check_failures(outcomes)
    failures = {
        question.id: str(each)
        for question, each in zip(questions, outcomes, strict=True)
        if isinstance(each, CallError)
    }
    return Shard([each for each in outcomes if isinstance(each, Tree)], failures)


def trees_in(place: StoragePath) -> StoragePath:
    """Users name a run, or its folder of trees."""
    return place / "trees" if (place / "trees" / MANIFEST).exists() else place


def read_manifest(folder: StoragePath) -> Manifest:
    if not (folder / MANIFEST).exists():
        raise InputError(f"trees: {folder} holds no finished collection of trees")
    stored = (folder / MANIFEST).parsed(json.loads)
    check_format(folder, stored.get("format"), FORMAT)
    return Manifest(**stored)


def read_forest(folder: StoragePath) -> Forest:
    manifest, memory = read_manifest(folder), (folder / TEMPLATES).parsed(Memory.from_json)
    provenance = manifest.provenance | {"memory": memory.fingerprint}
    parts = {part: [read_shard(folder / name, provenance) for name in names] for part, names in manifest.shards.items()}
    failures = {key: why for shards in parts.values() for shard in shards for key, why in shard.failures.items()}
    trees = {part: [tree for shard in shards for tree in shard.trees] for part, shards in parts.items()}
    return Forest(manifest, memory, failures=failures, **trees)


async def _evolve(
    config: Config, train: Sequence[Question], pool: WorkerPool, folder: StoragePath
) -> tuple[Memory, Growth]:
    """Waves run in parallel on a frozen snapshot, and their lessons are learnt in question order."""
    questions, draft = train[: round(config.memory.share * len(train))], folder / EVOLVING
    growth, text = json.loads(draft.read() if draft.exists() else '[[], "[]"]')
    memory, encoder = Memory.from_json(text), encoder_named(config.retrieval.encoder)
    for start in range(growth[-1][0] if growth else 0, len(questions), config.memory.wave):
        await pool.remember(memory)
        lessons = await pool.each(find_lesson, questions[start : start + config.memory.wave], config.matching)
        _check_failures(lessons)
        for lesson in lessons:
            if lesson and not isinstance(lesson, CallError):
                try:
                    memory = await memory.learn(
                        lesson, lambda *what: pool.run(write_template, *what), encoder, config.memory
                    )
                except OutageError:
                    raise
                except CallError as error:
                    say(f"A template was not written: {error}")
        growth.append((start + len(lessons), len(memory.templates), sum(memory.edit_sizes)))
        draft.write(json.dumps([growth, memory.to_json()]))
        say(f"Memory: {start + len(lessons):,}/{len(questions):,} questions, {len(memory.templates)} templates")
    (folder / TEMPLATES).write(memory.to_json())
    await pool.remember(memory)
    return memory, growth


async def _collect_part(
    config: Config,
    part: str,
    questions: Sequence[Question],
    pool: WorkerPool,
    folder: StoragePath,
    provenance: Provenance,
) -> list[str]:
    """The next shard starts while the last trees of one finish, and no more than that wait in memory."""
    starts, room = (
        {f"{part}-{at // SHARD:05}.parquet": at for at in range(0, len(questions), SHARD)},
        asyncio.Semaphore(SHARDS_AT_ONCE),
    )

    async def fill(name: str, start: int) -> None:
        async with room:
            shard = await grow(config, questions[start : start + SHARD], pool, FixedPolicy(Action.BOTH))
            write_shard(folder / name, shard, provenance)
        failed = f"; {len(shard.failures)} failed and are left out" if shard.failures else ""
        say(f"Trees, {part}: {min(start + SHARD, len(questions)):,}/{len(questions):,}{failed}")

    stored = set(folder.names())
    await together([fill(name, start) for name, start in starts.items() if name not in stored])
    return list(starts)


def _check_failures(outcomes: Sequence[object]) -> None:
    """A few failures are left out. To go on through an outage, or through many, would lose questions for good."""
    failures = [each for each in outcomes if isinstance(each, CallError)]
    outages = [each for each in failures if isinstance(each, OutageError)]
    if len(outages) > 1 or len(failures) > max(len(outcomes) / 2, FEW):
        raise CallError(
            f"{len(failures)} of {len(outcomes)} questions failed, so the run stops and can be resumed: "
            f"{(outages or failures)[0]}"
        )
