"""`--dry-run`: a forecast from assumed figures, and every check that needs no download. Nothing is spent."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain, starmap
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from sse_ray.actors.placement import describe_fit, place_on_cluster
from sse_ray.agent.world import ROUND_VERSION
from sse_ray.config import Config
from sse_ray.errors import InputError, InputErrors
from sse_ray.evaluation.coverage import check_coverage
from sse_ray.experiments import forecast
from sse_ray.experiments.forecast import Figures, Sizes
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
from sse_ray.training.resuming import check_same_release, check_unused, read_run, resume
from sse_ray.training.run import stages_left

PUBLISHED_QUESTIONS = {"biohopr": 4 * 7633}
"""Each of BioHopR's rows is a 1-hop and a 2-hop question, asked for one answer and for all."""


def dry_run_report(runs: Mapping[str, Config], more_checks: Iterable[Check] = ()) -> Iterator[str]:
    """Yield the whole report on `runs`, which are by heading. Then raise one error that names every problem."""
    findings, priced = _Findings(), list[tuple[Config, Figures]]()
    with ExitStack() as stack:
        with findings.noting():
            stack.enter_context(connected_if_named())
        is_reached = not findings.problems
        for heading, config in runs.items():
            yield from ("", heading) if heading else ()
            if config.trees and all(config.trees != other.run_dir for other in runs.values()):
                with findings.noting():
                    read_manifest(trees_in(StoragePath(config.trees)))
            priced.append((yield from _report_run(config, findings, is_reached)))

    if len(runs) > 1:
        yield from ("", f"Disk: up to {forecast.gigabytes(sum(starmap(forecast.disk_bytes, priced)))} for all the runs")
    if dollars := list(forecast.describe_dollars(priced)):
        yield from dollars
        yield (
            f"  A call is taken to be {forecast.INPUT_TOKENS} tokens in and {forecast.OUTPUT_TOKENS} out, "
            f"and {forecast.THINKING_TOKENS:,} more of thinking where the model thinks."
        )
    yield from ("", f"Cluster: {os.environ.get('RAY_ADDRESS') or 'this machine, since RAY_ADDRESS is not set'}")
    yield from dict.fromkeys(findings.fits)
    yield from (f"Not checked: {what}" for what in dict.fromkeys(findings.unchecked))
    yield "Nothing was spent. `train --rehearse` tries what was not checked, and forecasts the hours."
    if problems := [*dict.fromkeys(findings.problems), *problems_in(more_checks)]:
        raise InputErrors(*problems)


class _Findings:
    def __init__(self) -> None:
        self.problems, self.unchecked, self.fits = list[str](), list[str](), list[str]()

    @contextmanager
    def noting(self) -> Iterator[None]:
        """A problem ends the block, and not the dry run."""
        try:
            yield
        except (InputError, OSError) as error:
            self.problems.append(str(error))


def _report_run(config: Config, findings: _Findings, is_reached: bool) -> Generator[str, None, tuple[Config, Figures]]:
    """A run that has begun is priced for the stages that it has left."""
    folder, collects, trains = StoragePath(config.run_dir), not config.trees, not config.stop_after
    if folder.is_remote:
        findings.unchecked.append("what run_dir holds, and that it can be written and has room")
    else:
        with findings.noting():
            if stored := read_run(folder):
                config = resume(stored, config)
                collects, trains = stages_left(config, folder)
                if collects:
                    check_same_release(stored, stored.record.made_by | {"rules": str(ROUND_VERSION)})
            else:
                check_unused(folder)
    findings.problems += problems_in(offline_checks(config, collects, trains))
    if is_reached and (collects or trains):
        with findings.noting():
            findings.fits.append(describe_fit(config))
            config = place_on_cluster(config)

    collection = training = None
    if collects:
        collection = forecast.assumed_collection(config, (yield from _report_questions(config, findings)))
        findings.unchecked += [f"that the encoder {name} can be loaded" for name in encoders(config)]
        if config.roles != "graph":
            findings.unchecked.append("that the providers accept the keys and the models' names")
    if trains:
        findings.unchecked.append("that the nodes have the memory")
        if shape := _shape(config, findings):
            training = forecast.assumed_training(config, shape)
    yield from forecast.describe(config, figures := Figures(collection, training))
    with findings.noting():
        forecast.check_disk(config, figures)
    return config, figures


def _report_questions(config: Config, findings: _Findings) -> Generator[str, None, Sizes]:
    """Count and check the questions if they are here, or else work from their published number."""
    absent = [name for name in (config.graph, config.questions) if name in DATA_SETS and not is_downloaded(name)]
    findings.unchecked += [f"{name}, which is not downloaded yet" for name in absent]
    linker = None
    with findings.noting():
        linker = None if config.graph in absent else open_graph(config)
    with findings.noting():
        if config.questions not in absent and (linker or config.questions):
            if config.questions and not linker:
                questions = read_questions(locate(config.questions))
            else:
                questions = load_questions(config.questions, config, config.split, config.seed)
            splits = split(questions, config.split, config.seed)
            yield f"Questions: {splits}"
            yield from check_coverage(list(chain(*splits)), config).lines(config) if linker else ()
            return Sizes(*map(len, splits))

    settings, total = config.split, PUBLISHED_QUESTIONS.get(config.questions or "", config.split.drawn)
    held_out, train = total * settings.held_out, total * (1 - settings.held_out) * (1 - settings.validation)
    held_out, train = min(held_out, settings.max_held_out or total), min(train, settings.max_train or total)
    sizes = Sizes(max(round(train), 1), round(train * settings.validation / (1 - settings.validation)), round(held_out))
    counts = "Questions: {:,} to train on, {:,} to validate, {:,} held out".format(*sizes)
    yield f"{counts} (not counted, but assumed to be of {total:,})"
    return sizes


def _shape(config: Config, findings: _Findings) -> ModelShape | None:
    name = config.proxy.model
    with findings.noting():
        if Path(name).is_dir():
            check_proxy(config)
            return model_shape(name)
        findings.unchecked.append(f"that {name} can be downloaded and loaded")
        if name in KNOWN_MODELS:
            return KNOWN_MODELS[name]
        if isinstance(file := try_to_load_from_cache(name, "config.json"), str):
            return model_shape(str(Path(file).parent))
        findings.unchecked.append(f"the memory and disk that {name} needs, since its shape is not known here")
    return None
