"""`--rehearse`: each risky step of a run once, on its own cluster, and a forecast from what the steps took."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from pydantic import BaseModel

from sse_ray.config import Config
from sse_ray.config.stages import TrainStage
from sse_ray.errors import InputError
from sse_ray.experiments.forecast import (
    CollectCost,
    Forecast,
    SplitSizes,
    assumed_training,
    describe_dollars,
    training_hours,
)
from sse_ray.experiments.proxy_trial import try_proxy
from sse_ray.experiments.roles_trial import try_roles
from sse_ray.progress import now_doing
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.storage import StoragePath, digest
from sse_ray.training.preflight import proxy_shape
from sse_ray.training.resuming import read_run
from sse_ray.training.run import TrainingRun, open_run

RECORD, SCRATCH = "rehearsal.json", "rehearsal"
SAMPLED_TREES = 64


class RehearsalRecord(BaseModel):
    passed_with: str
    """A hash of the settings."""
    collection: CollectCost | None
    forecast: list[str]


def run_rehearsal(config: Config) -> Iterator[str]:
    """Yield the forecast, or raise the first failure."""
    folder = StoragePath(config.run_dir)
    if (stored := read_run(folder)) and stored.stage_begun is TrainStage:
        (folder / SCRATCH).delete()
        yield f"{folder} has begun training, so there is nothing to rehearse."
        return
    settings = digest(config.model_dump(mode="json", exclude={"budget", "serve"}))
    with suppress(FileNotFoundError, InputError):
        if (record := (folder / RECORD).parsed(RehearsalRecord.model_validate_json)).passed_with == settings:
            yield from _report(config, record)
            yield f"The rehearsal has passed with these settings. To repeat it, delete {folder / RECORD}."
            return
    with open_run(config) as run:
        (folder / SCRATCH).delete()  # One that was killed has left its checkpoint.
        try:
            measured = asyncio.run(_measure(run))
        finally:
            (folder / SCRATCH).delete()
        record = RehearsalRecord(
            passed_with=settings, collection=measured.collection, forecast=list(measured.describe())
        )
        yield from _report(config, record)
        measured.check_disk()
        (folder / RECORD).write(record.model_dump_json(indent=1))
    yield "The rehearsal passed."


async def _measure(run: TrainingRun) -> Forecast:
    now_doing("rehearsing")
    config, collection = run.config, None
    training = assumed_training(config, proxy_shape(config.proxy.model)) if run.trains else None
    Forecast(config, training=training).check_disk()
    if run.splits:
        collection, states, states_a_tree = await try_roles(config, run.splits, run.folder)
        sizes = collection.sizes
    else:
        dataset = TreeDataset(run.trees, config.reward)
        trees, sizes = list(islice(dataset.train, SAMPLED_TREES)), SplitSizes(*map(len, dataset.splits.values()))
        states = [node.state for tree in trees for at, node in enumerate(tree.nodes) if tree.branches_at(at)]
        states_a_tree = len(states) / len(trees)
    if training:
        training, speed = await try_proxy(config, training, run.folder / SCRATCH, states)
        training = training._replace(hours=training_hours(config, sizes, states_a_tree, speed))
    return Forecast(config, collection, training)


def _report(config: Config, record: RehearsalRecord) -> Iterator[str]:
    yield from ("", "Forecast, from what the rehearsal measured:", *record.forecast)
    yield from describe_dollars([Forecast(config, record.collection)])
    if StoragePath(config.run_dir).is_remote:
        yield "Not checked: that run_dir has room"
