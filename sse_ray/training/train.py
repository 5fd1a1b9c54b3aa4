"""A run: evolve the memory, collect trees, SFT, GRPO."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from itertools import chain
from threading import Event

from sse_ray.actors.cluster import ActorFault, connected
from sse_ray.actors.placement import place_on_cluster
from sse_ray.actors.workers import start_workers
from sse_ray.agent.folder import MANIFEST
from sse_ray.config import Config
from sse_ray.domain import ACTIONS, Policy
from sse_ray.evaluation.report import write_report
from sse_ray.evaluation.results import BEST, Shown, sample_trees, write_results, write_shown
from sse_ray.llm.budget import SPEND
from sse_ray.rollout.replay import best_paths, fixed, replay
from sse_ray.rollout.reward import groups
from sse_ray.rollout.tree import Tree
from sse_ray.storage import StoragePath
from sse_ray.training.collecting import EVOLVING, Forest, collect, grow, read_forest
from sse_ray.training.fitting import Fitting, check_signal
from sse_ray.training.preflight import Inputs, check_inputs
from sse_ray.training.progress import say
from sse_ray.training.proxy import start_proxy
from sse_ray.training.run_folder import leased, settle


def train(
    config: Config, stop: Event | None, baseline: Callable[[Config, Forest, StoragePath], Coroutine[None, None, None]]
) -> None:
    """Run or resume. Once `stop` is set, the Proxy's training saves a checkpoint and ends."""
    inputs, run = check_inputs(config), StoragePath(config.run_dir)
    with leased(run):
        settle(run, config, inputs.data)
        with connected():
            asyncio.run(_stages(place_on_cluster(config), inputs, run, stop or Event()))
            asyncio.run(baseline(config, read_forest(inputs.trees), run))
        write_report(run)


async def _stages(config: Config, inputs: Inputs, run: StoragePath, stop: Event) -> None:
    if splits := inputs.splits:
        say(f"Questions: {splits}")
        say(f"Roles: {config.roles}; retrieval: {config.retrieval.retriever}")
        if config.retrieval.retriever == "dense":
            say("Each relation's triplets are encoded when it is first searched, which can take minutes, and are kept")
        await _persevere(config, lambda: collect(config, splits, run), lambda: _stored(run, "trees"))
    forest = read_forest(inputs.trees)
    _describe(config, forest, run)
    if not (run / "agent" / MANIFEST).exists():
        await _baselines(config, forest, run)
        if not config.stop_after:
            check_signal(groups(forest.train, config.reward))
            device = "GPU" if config.learner.gpus else "CPU"
            say(
                f"Proxy: {config.proxy.model}; scorer: {config.proxy.scorer}; "
                f"learner: DeepSpeed ZeRO-3 on {config.learner.ranks} {device} rank(s)"
            )
            await _persevere(
                config, lambda: _fit(config, inputs, forest, run, stop), lambda: _stored(run, "checkpoints")
            )


async def _fit(config: Config, inputs: Inputs, forest: Forest, run: StoragePath, stop: Event) -> None:
    async with AsyncExitStack() as stack:
        proxy, regrow = await stack.enter_async_context(start_proxy(config)), None
        if config.is_proxy_led and inputs.splits:
            pool = await stack.enter_async_context(start_workers(config, forest.memory, run))
            questions = {question.id: question for question in chain(*inputs.splits)}

            async def regrow(trees: Sequence[Tree], tail: Policy) -> list[Tree]:
                await pool.set_evaluating(trees is forest.held_out)
                return (await grow(config, [questions[tree.id] for tree in trees], pool, tail)).trees

        await Fitting(config, forest, run, proxy, regrow, stop).fit()


async def _baselines(config: Config, forest: Forest, run: StoragePath) -> None:
    for action in ACTIONS if not (run / "checkpoints").names() else ():
        write_results(run, action.value, await replay(forest.held_out, fixed(action), config.reward))
    write_results(run, BEST, best_paths(forest.held_out, config.reward))
    write_shown(run, Shown(trees=sample_trees(forest.held_out), probabilities={}))


def _describe(config: Config, forest: Forest, run: StoragePath) -> None:
    about = forest.about | {"reward": config.reward.model_dump(), "notes": forest.caveats(config.is_proxy_led)}
    (run / "results" / "about.json").write(json.dumps(about))
    (run / "results" / "templates.json").write(forest.memory.to_json())


async def _persevere(config: Config, stage: Callable[[], Awaitable[None]], progress: Callable[[], object]) -> None:
    """Whichever actor dies or hangs, the remedy is the same: new actors go on from what the stage has stored."""
    failures, reached = 0, progress()
    while True:
        try:
            return await stage()
        except ActorFault as fault:
            failures, reached = (failures if progress() == reached else 0) + 1, progress()
            if failures > config.cluster.restarts:
                raise
            say(f"Starting the stage again, since {fault}")


def _stored(run: StoragePath, folder: str) -> object:
    """Changes whenever a stage stores more: a shard, a checkpoint, a wave of memory or a paid call."""
    records = (run / SPEND, run / "trees" / EVOLVING)
    return (run / folder).names(), [record.read() for record in records if record.exists()]
