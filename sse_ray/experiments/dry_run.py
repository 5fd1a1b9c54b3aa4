"""`--dry-run`: a forecast from assumed figures, and every check that needs no download. Nothing is spent."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from sse_ray.actors.placement import describe_fit, place_on_cluster
from sse_ray.agent.environment import ROUND_VERSION
from sse_ray.config import Config
from sse_ray.errors import InputError, InputErrors
from sse_ray.evaluation.coverage import check_coverage
from sse_ray.experiments import forecast
from sse_ray.experiments.forecast import Forecast, SplitSizes
from sse_ray.knowledge.formats.datasets import DATA_SETS, is_downloaded, locate
from sse_ray.knowledge.sources import open_graph
from sse_ray.proxy.models import ModelShape, model_shape
from sse_ray.questions.readers import read_questions
from sse_ray.questions.sources import load_questions
from sse_ray.questions.splits import split
from sse_ray.rollout.dataset import read_manifest, trees_in
from sse_ray.storage import StoragePath
from sse_ray.training.preflight import (
    KNOWN_MODELS,
    Check,
    check_proxy,
    connected_if_named,
    encoders,
    offline_checks,
    problems_in,
)
from sse_ray.training.resuming import check_same_release, check_unused, count_to_retry, read_run, resume
from sse_ray.training.run import stages_left

PUBLISHED_QUESTIONS = {"biohopr": 4 * 7633}
"""Each of BioHopR's rows is a 1-hop and a 2-hop question, asked for one answer and for all."""
ASSUMED_CALL = (
    f"  A call is taken to be {forecast.INPUT_TOKENS} tokens in and {forecast.OUTPUT_TOKENS} out, "
    f"and {forecast.THINKING_TOKENS:,} more of thinking where the model thinks."
)


def dry_run_report(runs: Mapping[str, Config], more_checks: Iterable[Check] = ()) -> Iterator[str]:
    """Yield the whole report on `runs`, which are by heading. Then raise one error that names every problem."""
    found, forecasts = Findings(), list[Forecast]()
    with ExitStack() as stack:
        with found.noting():
            stack.enter_context(connected_if_named())
        has_cluster = not found.problems
        for heading, config in runs.items():
            if config.trees and all(config.trees != other.run_dir for other in runs.values()):
                with found.noting():
                    read_manifest(trees_in(StoragePath(config.trees)))
            found.lines = ["", heading] if heading else []
            forecasts.append(found.examine(config, has_cluster))
            yield from (*found.lines, *forecasts[-1].describe())

    if len(runs) > 1:
        yield from ("", f"Disk: up to {forecast.gigabytes(sum(run.disk_bytes for run in forecasts))} for all the runs")
    if dollars := list(forecast.describe_dollars(forecasts)):
        yield from (*dollars, ASSUMED_CALL)
    yield from ("", f"Cluster: {os.environ.get('RAY_ADDRESS') or 'this machine, since RAY_ADDRESS is not set'}")
    yield from dict.fromkeys(found.fits)
    yield from (f"Not checked: {what}" for what in dict.fromkeys(found.unchecked))
    yield "Nothing was spent. `train --rehearse` tries what was not checked, and forecasts the hours."
    if problems := [*dict.fromkeys(found.problems), *problems_in(more_checks)]:
        raise InputErrors(*problems)


class Findings:
    def __init__(self) -> None:
        self.lines, self.problems, self.unchecked, self.fits = list[str](), list[str](), list[str](), list[str]()

    @contextmanager
    def noting(self) -> Iterator[None]:
        """A problem ends the block, and not the dry run."""
        try:
            yield
        except (InputError, OSError) as error:
            self.problems.append(str(error))

    def examine(self, config: Config, has_cluster: bool) -> Forecast:
        """A run that has begun is priced for the stages that it has left."""
        folder, collects, trains = StoragePath(config.run_dir), not config.trees, not config.stop_after
        with self.noting():
            if folder.is_remote:
                self.unchecked.append("what run_dir holds, and that it can be written and has room")
            elif stored := read_run(folder):
                config = resume(stored, config)
                collects, trains = stages_left(config, folder)
                if collects:
                    check_same_release(stored, stored.record.made_by | {"rules": str(ROUND_VERSION)})
                elif count := count_to_retry(folder):
                    self.unchecked.append(f"the calls for {count:,} questions that were left out, and are tried again")
            else:
                check_unused(folder)
        self.problems += problems_in(offline_checks(config, collects, trains))
        if has_cluster and (collects or trains):
            with self.noting():
                self.fits.append(describe_fit(config))
                config = place_on_cluster(config)

        collection = forecast.assumed_collection(config, self._sizes(config)) if collects else None
        shape = self._shape(config) if trains else None
        result = Forecast(config, collection, forecast.assumed_training(config, shape) if shape else None)
        with self.noting():
            result.check_disk()
        return result

    def _sizes(self, config: Config) -> SplitSizes:
        """Count and check the questions if they are here, or else work from their published number."""
        absent = [name for name in (config.graph, config.questions) if name in DATA_SETS and not is_downloaded(name)]
        self.unchecked += [f"{name}, which is not downloaded yet" for name in absent]
        self.unchecked += [f"that the encoder {name} can be loaded" for name in encoders(config)]
        if config.roles != "graph":
            self.unchecked.append("that the providers accept the keys and the models' names")
        linker = None
        with self.noting():
            linker = None if config.graph in absent else open_graph(config)
        with self.noting():
            if config.questions not in absent and (linker or config.questions):
                if config.questions and not linker:
                    questions = read_questions(locate(config.questions))
                else:
                    questions = load_questions(config.questions, config, config.split, config.seed)
                splits = split(questions, config.split, config.seed)
                self.lines.append(f"Questions: {splits}")
                self.lines += check_coverage(list(chain(*splits)), config).lines(config) if linker else ()
                return SplitSizes(*map(len, splits))

        shares, total = config.split, PUBLISHED_QUESTIONS.get(config.questions or "", config.split.drawn)
        train = min(total * (1 - shares.held_out) * (1 - shares.validation), shares.max_train or total)
        held_out = min(total * shares.held_out, shares.max_held_out or total)
        sizes = SplitSizes(
            max(round(train), 1), round(train * shares.validation / (1 - shares.validation)), round(held_out)
        )
        counts = "Questions: {:,} to train on, {:,} to validate, {:,} held out".format(*sizes)
        self.lines.append(f"{counts} (not counted: the set is assumed to have {total:,} questions)")
        return sizes

    def _shape(self, config: Config) -> ModelShape | None:
        name = config.proxy.model
        self.unchecked.append("that the nodes have the memory")
        with self.noting():
            if Path(name).is_dir():
                check_proxy(config)
                return model_shape(name)
            self.unchecked.append(f"that {name} can be downloaded and loaded")
            if name in KNOWN_MODELS:
                return KNOWN_MODELS[name]
            if isinstance(file := try_to_load_from_cache(name, "config.json"), str):
                return model_shape(str(Path(file).parent))
            self.unchecked.append(f"the memory and disk that {name} needs, since its shape is not known here")
        return None
