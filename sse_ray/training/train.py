"""A run's stages in order: the dense index, the memory and the trees; then SFT, GRPO and the export."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import chain
from threading import Event

from sse_ray.actors.cluster import ActorFault
from sse_ray.actors.indexing import complete_index
from sse_ray.actors.placement import can_start_beside_workers
from sse_ray.actors.relay import relayed
from sse_ray.actors.workers import start_workers
from sse_ray.concurrency import together
from sse_ray.config.stages import TrainStage
from sse_ray.domain import ACTIONS, FixedPolicy
from sse_ray.evaluation.coverage import check_coverage
from sse_ray.evaluation.results import AFTER, BEST, write_path_rewards, write_results
from sse_ray.llm.budget import SPEND
from sse_ray.progress import counted, now_doing, say
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.rollout.replay import Result, fixed
from sse_ray.storage import StoragePath
from sse_ray.training.checkpoints import Checkpoints
from sse_ray.training.collect import EVOLVING, collect
from sse_ray.training.dashboards import dashboards
from sse_ray.training.export import export_agent
from sse_ray.training.grpo import grpo
from sse_ray.training.reference import Reference
from sse_ray.training.resuming import SHARED
from sse_ray.training.run import TrainingRun
from sse_ray.training.schedule import Schedule, plan_schedule
from sse_ray.training.sft import sft
from sse_ray.training.sources import BatchSource, LiveSource, Recollector, StoredSource
from sse_ray.training.tracker import Tracker
from sse_ray.training.trainer import Trainer, start_trainer

SFT_IS_BEST = "No GRPO checkpoint did as well on validation as SFT, so the agent and the GRPO row are the SFT policy."


async def train(run: TrainingRun, stop: Event) -> TreeDataset:
    """Run or resume. Once `stop` is set, the Proxy's training saves a checkpoint and ends."""
    if not run.trains:
        return await _trees(run)
    starts_early, planning = can_start_beside_workers(run.config), asyncio.create_task(_plan(run))
    if not starts_early:
        await planning
    await together([planning, retry_stage(run, lambda: _train_proxy(run, planning, stop))])
    dataset, _ = planning.result()
    _describe(run, dataset)
    return dataset


async def _trees(run: TrainingRun) -> TreeDataset:
    """The stages that need no Proxy."""
    config = run.config
    if splits := run.splits:
        say(f"Questions: {splits}")
        for line in check_coverage(list(chain(*splits)), config).lines(config):
            say(line)
        say(f"Roles: {config.roles}; retrieval: {config.retrieval.retriever}")
        now_doing("starting the workers")
        gpus = config.learner.ranks * (config.learner.gpus or 0)
        await retry_stage(run, lambda: complete_index(config, say, gpus, list(chain(*splits))))
        await retry_stage(run, lambda: collect(config, splits, run.folder))
    now_doing("replaying the fixed actions")
    dataset = TreeDataset(run.trees, config.reward)
    if config.trees and dataset.failures and dataset.manifest.is_current:
        with suppress(OSError):  # If they are read-only and their own run adds to them, this one refuses to resume.
            (run.trees / SHARED).write("")
    if not Checkpoints(run.folder).latest() and not (run.folder / "agent").exists():
        await retry_stage(run, lambda: _baselines(run, dataset))
    _describe(run, dataset)
    return dataset


async def _plan(run: TrainingRun) -> tuple[TreeDataset, Schedule]:
    config, dataset = run.config, await _trees(run)
    schedule = plan_schedule(dataset.train, config.reward, config.seed)
    ranks = counted(config.learner.ranks, "GPU rank" if config.learner.gpus else "CPU rank")
    say(f"Proxy: {config.proxy.model}; scorer: {config.proxy.scorer}; learner: DeepSpeed ZeRO-3 on {ranks}")
    now_doing("starting the learner and the scorer")
    return dataset, schedule


async def fit(
    config: TrainStage,
    folder: StoragePath,
    dataset: TreeDataset,
    schedule: Schedule,
    source: BatchSource,
    trainer: Trainer,
    stop: Event,
) -> None:
    """SFT and then GRPO, from the last checkpoint if there is one. The learner is left with the best weights."""
    with dashboards(config, folder) as log:
        tracker = Tracker(config, folder, dataset, trainer, source, stop, log)
        reference = Reference(trainer, dataset.train, config, tracker.checkpoints.folder)
        await tracker.start()
        if not schedule.sft_steps(config.sft) and not tracker.checkpoints.latest():
            await tracker.checkpoint()  # The untrained weights are then the first candidate.
        await sft(config, schedule, StoredSource(dataset), trainer, tracker)
        await grpo(config, schedule, source, reference, trainer, tracker)
        await tracker.restore_best()
        await tracker.evaluate(AFTER)
        await trainer.finish_jobs()


async def _train_proxy(run: TrainingRun, plan: Awaitable[tuple[TreeDataset, Schedule]], stop: Event) -> None:
    async with start_trainer(run.config) as trainer, AsyncExitStack() as stack:
        dataset, schedule = await plan
        source: BatchSource = StoredSource(dataset)
        if recollector := await stack.enter_async_context(_recollector(run, dataset)):
            source = LiveSource(recollector, trainer, await stack.enter_async_context(relayed(trainer.score_states)))
        await fit(run.config, run.folder, dataset, schedule, source, trainer, stop)
        now_doing("exporting the agent")
        await export_agent(run.config, dataset, trainer, run.folder)


@asynccontextmanager
async def _recollector(run: TrainingRun, dataset: TreeDataset) -> AsyncIterator[Recollector | None]:
    """There is one only where the Proxy chooses later rounds. Otherwise the stored trees serve any policy."""
    if not (run.config.is_proxy_led and run.trains and run.splits):
        yield None
        return
    pool = None
    try:
        async with start_workers(run.config, dataset.memory, run.folder) as pool:
            yield Recollector(run.config, dataset, {question.id: question for question in chain(*run.splits)}, pool)
    finally:
        if pool and pool.guesses.calls:
            say(str(pool.guesses))


async def _baselines(run: TrainingRun, dataset: TreeDataset) -> None:
    """The results that need no Proxy, and so no GPU."""
    reward, folder, results = run.config.reward, run.folder, {policy: list[Result]() for policy in (*ACTIONS, BEST)}
    if reward.function:
        write_path_rewards(folder, dataset, reward)
    async with _recollector(run, dataset) as recollector:
        async for batch in StoredSource(dataset).split("held_out"):
            results[BEST] += batch.best_paths(reward)
            for action in ACTIONS:
                played = await recollector.play("held_out", batch, FixedPolicy(action)) if recollector else batch
                results[action] += await played.replay(fixed(action), reward)
    for policy, own in results.items():
        write_results(folder, policy, own)


def _describe(run: TrainingRun, dataset: TreeDataset) -> None:
    notes, progress = dataset.caveats(run.config.is_proxy_led), Checkpoints(run.folder).latest()
    if progress and progress.sft_is_best:
        notes.append(SFT_IS_BEST)
    if function := run.config.reward.function:
        notes.append(f"Rewards are those of {function.name}.")
    about = dataset.about | {"reward": run.config.reward.model_dump(mode="json"), "notes": notes}
    (run.folder / "results" / "about.json").write(json.dumps(about))
    (run.folder / "results" / "templates.json").write(dataset.memory.to_json())


async def retry_stage(run: TrainingRun, stage: Callable[[], Awaitable[None]]) -> None:
    """Whichever actor dies or hangs, the remedy is the same: new actors go on from what the stage has stored."""
    failures, reached = 0, _stored_work(run)
    while True:
        try:
            return await stage()
        except ActorFault as fault:
            before, reached = reached, _stored_work(run)
            failures = failures + 1 if reached == before else 1
            if failures > run.config.cluster.restarts:
                raise
            say(f"Starting the stage again, since {fault}")


def _stored_work(run: TrainingRun) -> object:
    """Changes whenever a stage stores more: a shard, a checkpoint, a wave of memory or a paid call."""
    records, progress = (run.folder / SPEND, run.folder / "trees" / EVOLVING), Checkpoints(run.folder).latest()
    return (
        (run.folder / "trees").names(),
        progress and progress.step,
        [file.read() for file in records if file.exists()],
    )
