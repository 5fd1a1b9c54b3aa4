"""`--rehearse`: each risky step of a run once, on its own cluster, and a forecast from what the steps took."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from pydantic import BaseModel

from sse_ray.config import Config
from sse_ray.config.stages import TrainStage
from sse_ray.domain import State
from sse_ray.errors import InputError
from sse_ray.experiments import forecast
from sse_ray.experiments.forecast import Collection, Figures, Sizes
from sse_ray.experiments.proxy_trial import try_proxy
from sse_ray.experiments.roles_trial import try_roles
from sse_ray.rollout.dataset import TreeDataset
from sse_ray.storage import StoragePath, digest
from sse_ray.training.preflight import proxy_shape
from sse_ray.training.resuming import read_run
from sse_ray.training.run import Run, open_run

RECORD, SCRATCH = "rehearsal.json", "rehearsal"
SAMPLED_TREES = 64


class Record(BaseModel):
    passed_with: str = ""
    """A hash of the settings. It is empty until every step has passed."""
    collection: Collection | None = None
    forecast: list[str] = []


def run_rehearsal(config: Config) -> Iterator[str]:
    """Yield the forecast, or raise the first failure."""
    folder = StoragePath(config.run_dir)
    if (stored := read_run(folder)) and stored.stage_begun is TrainStage:
        (folder / SCRATCH).delete()
        yield f"{folder} has begun training, so there is nothing to rehearse."
        return
    record, settings = Record(), digest(config.model_dump(mode="json", exclude={"budget", "serve"}))
    with suppress(FileNotFoundError, InputError):
        record = (folder / RECORD).parsed(Record.model_validate_json)
    if record.passed_with == settings:
        yield from _report(config, record)
        yield f"The rehearsal has passed with these settings. To hold it again, delete {folder / RECORD}."
        return
    with open_run(config) as run:
        (folder / SCRATCH).delete()  # One that was killed has left its checkpoint.
        try:
            figures = asyncio.run(_measure(run, record.collection))
        finally:
            (folder / SCRATCH).delete()
        record = Record(collection=figures.collection, forecast=list(forecast.describe(run.config, figures)))
        yield from _report(config, record)
        forecast.check_disk(run.config, figures)
        (folder / RECORD).write(record.model_copy(update={"passed_with": settings}).model_dump_json(indent=1))
    yield "The rehearsal passed."


async def _measure(run: Run, earlier: Collection | None) -> Figures:
    config, collection, training = run.config, None, None
    if run.trains:
        training = forecast.assumed_training(config, proxy_shape(config.proxy.model))
        forecast.check_disk(config, Figures(training=training))
    if run.splits:
        collection, states, states_a_tree = await try_roles(config, run.splits, run.folder)
        if collection.seconds_a_call is None and earlier:  # That rehearsal made the calls which this one found cached.
            collection = replace(collection, seconds_a_call=earlier.seconds_a_call)
        (run.folder / RECORD).write(Record(collection=collection).model_dump_json(indent=1))
        sizes = collection.sizes
    else:
        sizes, states, states_a_tree = _sample_stored_trees(run)
    if training:
        training = await try_proxy(config, training, run.folder / SCRATCH, sizes, states, states_a_tree)
    return Figures(collection, training)


def _sample_stored_trees(run: Run) -> tuple[Sizes, list[State], float]:
    dataset = TreeDataset(run.trees, run.config.reward)
    trees = list(islice(dataset.train, SAMPLED_TREES))
    states = [node.state for tree in trees for at, node in enumerate(tree.nodes) if tree.branches_at(at)]
    return Sizes(**{part: len(split) for part, split in dataset.splits.items()}), states, len(states) / len(trees)


def _report(config: Config, record: Record) -> Iterator[str]:
    yield from ("", "Forecast, from what the rehearsal measured:", *record.forecast)
    yield from forecast.describe_dollars([(config, Figures(record.collection))])
    if StoragePath(config.run_dir).is_remote:
        yield "Not checked: that run_dir has room"
