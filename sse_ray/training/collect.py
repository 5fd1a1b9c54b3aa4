"""The two stages that need the roles and no GPU: evolving the memory, and collecting trees."""

import asyncio
import json
from collections.abc import Sequence

from sse_ray.actors.workers import WorkerPool, start_workers
from sse_ray.agent.environment import fingerprints, setting_name
from sse_ray.agent.folder import copy_inputs
from sse_ray.concurrency import together
from sse_ray.config.agents import stored_settings
from sse_ray.config.stages import CollectStage
from sse_ray.domain import Action, FixedPolicy, Policy
from sse_ray.errors import CallError, OutageError
from sse_ray.knowledge.sources import open_graph
from sse_ray.llm.calls import Purpose, calls_for
from sse_ray.memory.memory import Memory
from sse_ray.progress import Countdown, counted, now_doing, say
from sse_ray.prompts import own_prompts
from sse_ray.questions.question import Question
from sse_ray.questions.splits import Splits
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.rollout.dataset import MANIFEST, TEMPLATES, Growth, TreesManifest, read_manifest
from sse_ray.rollout.episodes import find_lesson, write_template
from sse_ray.rollout.growing import Branching, grow_tree
from sse_ray.rollout.store import Provenance, Shard, read_table, trees_of, write_shard
from sse_ray.rollout.tree import Tree
from sse_ray.settings import identity
from sse_ray.storage import StoragePath, digest
from sse_ray.training.resuming import count_to_retry

SHARD = 256
SHARDS_AT_ONCE = 2
TOLERATED_FAILURES = 4
EVOLVING = "evolving.json"
CARRIED = "carried"
"""The folder of files that every agent trained on these trees will carry."""


async def collect(config: CollectStage, splits: Splits, run: StoragePath) -> None:
    folder = run / "trees"
    if (folder / MANIFEST).exists():
        if count := count_to_retry(run):
            say(f"Trying again the {count:,} questions that were left out")
            async with start_workers(config, (folder / TEMPLATES).parsed(Memory.from_json), run) as pool:
                await _fill_shards(config, splits, pool, run, read_manifest(folder).provenance)
        return
    async with start_workers(config, Memory(), run) as pool:
        memory, growth = await _evolve(config, splits.train, pool, folder)
        provenance = fingerprints(config, memory) | {"settings": digest(identity(CollectStage, config))}
        shards = await _fill_shards(config, splits, pool, run, provenance)
    if config.roles != "graph":
        usage = pool.usage
        say(f"Model calls: {usage.calls:,} made, {usage.cached_calls:,} reused, ${pool.spent:.4f} spent in all")
    graph = open_graph(config).graph
    manifest = TreesManifest(
        provenance=provenance,
        settings=stored_settings(config),
        setting=setting_name(config, config.oracle, any(question.request.passages for question in splits.held_out)),
        graph_name=graph.name,
        graph_fingerprint=graph.fingerprint,
        trained_on=splits.trained_on,
        growth=growth,
        shards=shards,
    )
    copy_inputs(manifest.settings, own_prompts(config.prompts), folder / CARRIED)
    (folder / MANIFEST).write(manifest.model_dump_json(indent=1))
    (folder / EVOLVING).delete()


async def grow_trees(
    config: CollectStage,
    questions: Sequence[Question],
    pool: WorkerPool,
    later_policy: Policy,
    finished: Sequence[Tree] = (),
) -> Shard:
    """A tree for each question, or the reason why it has none. Those that are `finished` are not grown again."""
    by_id: dict[str, Tree | CallError] = {tree.id: tree for tree in finished}
    pending = [question for question in questions if question.id not in by_id]
    grown = await pool.map(grow_tree, pending, Branching(later_policy, config.matching, config.reward.prune))
    by_id.update(zip((question.id for question in pending), grown, strict=True))
    outcomes = [by_id[question.id] for question in questions]
    _check_failures(outcomes)
    failures = {
        question.id: str(outcome)
        for question, outcome in zip(questions, outcomes, strict=True)
        if isinstance(outcome, CallError)
    }
    return Shard([tree for tree in outcomes if isinstance(tree, Tree)], failures)


def purpose_of(part: str) -> Purpose:
    return Purpose.EVALUATION if part == "held_out" else Purpose.TRAINING


async def _evolve(
    config: CollectStage, train: Sequence[Question], pool: WorkerPool, folder: StoragePath
) -> tuple[Memory, Growth]:
    """Waves run in parallel on a frozen snapshot, and their lessons are learnt in question order."""
    questions, draft = train[: round(config.memory.share * len(train))], folder / EVOLVING
    growth, text = json.loads(draft.read() if draft.exists() else '[[], "[]"]')
    memory, encoder = Memory.from_json(text), encoder_named(config.retrieval.encoder)
    now_doing("evolving the memory")
    done = growth[-1][0] if growth else 0
    countdown = Countdown(len(questions) - done)
    for start in range(done, len(questions), config.memory.wave):
        await pool.set_memory(memory)
        lessons = await pool.map(find_lesson, questions[start : start + config.memory.wave], config.matching)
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
        left = countdown.advance(len(lessons))
        templates = counted(len(memory.templates), "template")
        say(f"Memory: {start + len(lessons):,}/{len(questions):,} questions, {templates}{left}")
    (folder / TEMPLATES).write(memory.to_json())
    await pool.set_memory(memory)
    return memory, growth


async def _fill_shards(
    config: CollectStage, splits: Splits, pool: WorkerPool, run: StoragePath, provenance: Provenance
) -> dict[str, list[str]]:
    """Grow every tree that is not stored, and return each part's shards."""
    now_doing("collecting trees")
    folder, parts = run / "trees", splits._asdict()
    stored, starts, missing = set(folder.names()), dict[str, dict[str, int]](), dict[str, int]()
    for part, questions in parts.items():
        starts[part] = {f"{part}-{start // SHARD:05}.parquet": start for start in range(0, len(questions), SHARD)}
        for name, start in starts[part].items():
            rows = len(read_table(folder / name, provenance, ["id"])[0]) if name in stored else 0
            missing[name] = len(questions[start : start + SHARD]) - rows
    countdown = Countdown(sum(missing.values()))
    room = asyncio.Semaphore(SHARDS_AT_ONCE)  # The next shard starts while the last trees of one finish.

    async def fill(part: str, name: str, start: int) -> None:
        questions = parts[part][start : start + SHARD]
        async with room:
            finished = trees_of(read_table(folder / name, provenance)[0]) if name in stored else []
            shard = await grow_trees(config, questions, pool, FixedPolicy(Action.BOTH), finished)
            if len(shard.trees) > len(finished):
                _revise_if_finished(run)
            write_shard(folder / name, shard, provenance)
        failed = f"; {len(shard.failures)} failed and are left out" if shard.failures else ""
        say(f"Trees, {part}: {start + len(questions):,}/{len(parts[part]):,}{failed}{countdown.advance(missing[name])}")

    for part in parts:
        with calls_for(purpose_of(part)):
            await together([fill(part, name, start) for name, start in starts[part].items() if missing[name]])
    return {part: list(starts[part]) for part in parts}


def _revise_if_finished(run: StoragePath) -> None:
    """Before trees are added to a finished collection, so that nothing made from the old rows passes for current."""
    if (file := run / "trees" / MANIFEST).exists():
        manifest = read_manifest(file.parent)
        file.write(manifest.model_copy(update={"revision": manifest.revision + 1}).model_dump_json(indent=1))
        (run / "results").delete()


def _check_failures(outcomes: Sequence[object]) -> None:
    """A few failures are left out. To go on through an outage, or through many, would train on too few."""
    failures = [outcome for outcome in outcomes if isinstance(outcome, CallError)]
    outages = [failure for failure in failures if isinstance(failure, OutageError)]
    if len(outages) > 1 or len(failures) > max(len(outcomes) / 2, TOLERATED_FAILURES):
        raise CallError(
            f"{len(failures)} of {len(outcomes)} questions failed, so the run stops and can be resumed: "
            f"{(outages or failures)[0]}"
        )
