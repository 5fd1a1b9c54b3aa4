"""A run's calls, dollars, hours, memory and disk, from figures that a dry run assumes or a rehearsal measures."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from sse_ray.config import Config
from sse_ray.domain import ACTIONS
from sse_ray.errors import InputError
from sse_ray.learner.batch import RankMemory
from sse_ray.learner.settings import CheckpointBytes, checkpoint_bytes, rank_memory
from sse_ray.proxy.models import ModelShape
from sse_ray.training.preflight import roles_called
from sse_ray.training.schedule import count_steps

INPUT_TOKENS, OUTPUT_TOKENS, THINKING_TOKENS = 600, 100, 1000
"""Assumed for each call."""
CALLS_A_ROUND = 3
BYTES_A_CALL = 4096
"""A finished call is a small file, which takes a whole block."""


class Sizes(NamedTuple):
    train: int
    validation: int
    held_out: int


class TreeShape(NamedTuple):
    """How much one question takes to play, on average."""

    early_rounds: float
    """Over all of its tree's branches, in the branching rounds."""
    open_paths: float
    """The paths that go on after those."""
    later_rounds: int
    """What each of them then plays."""
    lesson_calls: float
    """What the question takes besides, if it also evolves the memory."""


@dataclass(frozen=True)
class Collection:
    sizes: Sizes
    least: TreeShape
    most: TreeShape
    usd_a_call: float | None
    tokens_a_call: float = INPUT_TOKENS + OUTPUT_TOKENS
    seconds_a_call: float | None = None


@dataclass(frozen=True)
class Pace:
    """The Proxy's training, as a rehearsal timed it. Times are in seconds."""

    sizes: Sizes
    states_a_tree: float
    tokens_a_state: float
    start_and_export: float
    update: float
    """What an update takes however few its tokens."""
    train_a_token: float
    score_a_token: float
    sync: float
    save: float


@dataclass(frozen=True)
class Training:
    shape: ModelShape
    memory: RankMemory
    checkpoint: CheckpointBytes
    pace: Pace | None = None


@dataclass(frozen=True)
class Figures:
    """Each is None for a stage that the run does not have, or of which nothing is known."""

    collection: Collection | None = None
    training: Training | None = None


def assumed_collection(config: Config, sizes: Sizes) -> Collection:
    """From every first round being accepted, to every path going on to the round limit with no two alike."""
    branching, width = min(config.branching_rounds, config.rounds), len(ACTIONS)
    early = sum(width**depth for depth in range(1, branching + 1))
    most = TreeShape(early, width**branching, config.rounds - branching, CALLS_A_ROUND * config.rounds + 1)
    return Collection(sizes, TreeShape(width, 0, 0, 0), most, _assumed_price(config))


def assumed_training(config: Config, shape: ModelShape) -> Training:
    memory = rank_memory(shape, config.learner, bool(config.learner.activation_checkpointing))
    return Training(shape, memory, checkpoint_bytes(shape, config.learner))


def describe(config: Config, figures: Figures) -> Iterator[str]:
    """One run's forecast, but for its dollars."""
    if (collection := figures.collection) and config.roles != "graph":
        count = _span(call_range(config, collection), "{:,.0f}".format)
        yield f"Model calls: {count}, less any that repeat or are cached"
        if again := _replayed_calls(config, collection.sizes, collection.most):
            yield f"  Up to {again:,.0f} of them play later rounds again as the Proxy changes, wasted guesses included."
    else:
        yield "Model calls: none, $0"
    if collection and collection.seconds_a_call is not None:
        calls = [_first_calls(config, collection.sizes, shape) for shape in (collection.least, collection.most)]
        yield f"Hours to collect: {_span([_hours_of_calls(config, collection, end) for end in calls])}"
    if training := figures.training:
        yield from _describe_hours(config, collection, training.pace) if training.pace else ()
        yield from _describe_memory(config, training)
    if size := disk_bytes(config, figures):
        yield f"Disk: up to {gigabytes(size)} in run_dir"


def describe_dollars(runs: Sequence[tuple[Config, Figures]]) -> Iterator[str]:
    """The bill of one run, or of a study's runs under its one cap."""
    paid = [(config, each.collection) for config, each in runs if each.collection and config.roles != "graph"]
    if any(collection.usd_a_call is None for _, collection in paid):
        yield "Dollars: unknown, since a model has no known price; set llm.usd_per_million=[IN,OUT]"
    elif paid:
        bills = [[calls * (each.usd_a_call or 0) for calls in call_range(config, each)] for config, each in paid]
        (least, most), cap = map(sum, zip(*bills, strict=True)), paid[0][0].budget.usd
        capped = "no cap is set" if cap is None else f"the cap is ${cap:,.2f}"
        yield f"Dollars: {_span((least, most), '${:,.2f}'.format)}; {capped}"
        if cap is not None and most > cap:
            end = "Even the low" if least > cap else "The high"
            yield f"  {end} estimate exceeds the cap. A run stops at the cap, and resumes under a higher budget.usd."
        if len(paid) > 1:
            yield "  Each run is priced alone. A call that several of them make is paid for once."


def call_range(config: Config, collection: Collection) -> tuple[float, float]:
    """At the least, the Proxy chooses later rounds as the stored trees did, and nothing is played again."""
    least, most = (_first_calls(config, collection.sizes, shape) for shape in (collection.least, collection.most))
    return least, most + _replayed_calls(config, collection.sizes, collection.most)


def disk_bytes(config: Config, figures: Figures) -> float:
    """The calls, the latest checkpoint, the next one or the agent being written, and the best one's weights."""
    size = 0.0
    if figures.collection and config.roles != "graph":
        size += BYTES_A_CALL * call_range(config, figures.collection)[1]
    if training := figures.training:
        exported = training.shape.parameters * config.learner.weight_bytes()
        size += training.checkpoint.whole + max(training.checkpoint.whole, exported) + training.checkpoint.weights
    return size


def check_disk(config: Config, figures: Figures) -> None:
    """An object store is taken to have room."""
    if "://" not in config.run_dir:
        run, needed = Path(config.run_dir), disk_bytes(config, figures)
        disk = next(folder for folder in (run, *run.parents) if folder.exists())
        if (free := shutil.disk_usage(disk).free + folder_bytes(run / "checkpoints")) < needed:
            raise InputError(f"run_dir: the run needs up to {gigabytes(needed)}, and {disk} has {gigabytes(free)} free")


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _assumed_price(config: Config) -> float | None:
    if not (models := [config.llm.of(role) for role in roles_called(config)]):
        return 0.0
    from sse_ray.llm.prices import price, thinks

    prices = [
        price(model, INPUT_TOKENS, min(OUTPUT_TOKENS + THINKING_TOKENS * thinks(model), model.max_tokens))
        for model in models
    ]
    return None if None in prices else fmean(usd or 0 for usd in prices)


def _first_calls(config: Config, sizes: Sizes, shape: TreeShape) -> float:
    """Evolving the memory, and collecting each tree once."""
    if config.roles == "direct":  # Every branch sends the same prompt.
        return sum(sizes)
    rounds = shape.early_rounds + shape.open_paths * shape.later_rounds
    return sum(sizes) * (1 + CALLS_A_ROUND * rounds) + round(config.memory.share * sizes.train) * shape.lesson_calls


def _replayed_calls(config: Config, sizes: Sizes, shape: TreeShape) -> float:
    """Where the Proxy chooses later rounds, each pass over a question may choose anew. No choice is paid for twice."""
    if not config.is_proxy_led or config.roles == "direct":
        return 0
    steps = count_steps(sizes.train, config.grpo)
    visits = min(config.grpo.epochs, steps * config.grpo.batch / sizes.train)
    passes = (
        visits * 2 * (2 if config.reward.outcome == "pair" else 1),  # A guess and its correction, with the partner.
        1 + ceil(steps / config.learner.checkpoint_every),
        len(ACTIONS) - 1 + 3,  # The other fixed actions, and the Proxy untrained, after SFT and after GRPO.
    )
    rounds = sum(
        count * min(times, len(ACTIONS) ** depth - 1)
        for count, times in zip(sizes, passes, strict=True)
        for depth in range(1, shape.later_rounds + 1)
    )
    return CALLS_A_ROUND * shape.open_paths * rounds


def _hours_of_calls(config: Config, collection: Collection, calls: float) -> float:
    llm, seconds = config.llm, collection.seconds_a_call or 0
    if config.roles == "graph":
        return calls * seconds / (config.cluster.workers or 1) / 3600
    limits = ((1, llm.requests_per_minute), (collection.tokens_a_call, llm.tokens_per_minute))
    return calls * max([seconds / llm.concurrency, *(60 * size / limit for size, limit in limits if limit)]) / 3600


def _training_hours(config: Config, pace: Pace) -> float:
    sft, grpo, sizes, every = config.sft, config.grpo, pace.sizes, config.learner.checkpoint_every
    states, grpo_steps = sizes.train * pace.states_a_tree, count_steps(sizes.train, config.grpo)
    sft_steps = count_steps(states, sft)
    grpo_states = grpo_steps * min(grpo.batch, sizes.train) * pace.states_a_tree
    trained = sft_steps * min(sft.batch, states) + grpo_states * grpo.updates
    # A batch is scored under the reference and the current policy, and the held-out trees three times.
    scored = 2 * grpo_states + (3 * sizes.held_out + (1 + grpo_steps / every) * sizes.validation) * pace.states_a_tree

    seconds = (sft_steps + grpo_steps * grpo.updates) * pace.update + (grpo_steps + 2) * pace.sync
    seconds += (trained * pace.train_a_token + scored * pace.score_a_token) * pace.tokens_a_state
    saves = max(ceil(sft_steps / every) + ceil(grpo_steps / every), seconds / 60 / config.learner.checkpoint_minutes)
    return (pace.start_and_export + seconds + (saves + 1) * pace.save) / 3600


def _describe_hours(config: Config, collection: Collection | None, pace: Pace) -> Iterator[str]:
    hours, waiting = _training_hours(config, pace), 0.0
    if collection:
        waiting = _hours_of_calls(config, collection, _replayed_calls(config, collection.sizes, collection.most))
    gpus = config.learner.ranks * (config.learner.gpus or 0) + (config.proxy.gpus or 0)
    yield f"Hours to train: {_span((hours, hours + waiting))}"
    yield (
        f"GPU-hours: {_span((gpus * hours, gpus * (hours + waiting)))}, on {gpus:g} GPUs" if gpus else "GPU-hours: none"
    )


def _describe_memory(config: Config, training: Training) -> Iterator[str]:
    gpu, host = map(gigabytes, training.memory)
    held = f"{gpu} on its GPU and {host} in main memory" if config.learner.gpus else host
    yield f"Proxy: {_rounded(training.shape.parameters / 1e9)}B parameters"
    yield f"Memory: each of {config.learner.ranks} rank(s) {'held' if training.pace else 'holds about'} {held}"
    if config.proxy.scorer != "learner":
        weights = gigabytes(training.shape.parameters * config.learner.weight_bytes())
        yield f"  The scorer holds {weights} of weights in all, and its cache."


def _rounded(number: float) -> str:
    """To three significant figures, or to a whole number."""
    return f"{number:,.{max(2 - floor(log10(number or 100)), 0)}f}"


def _span(ends: Sequence[float], text: Callable[[float], str] = _rounded) -> str:
    return " to ".join(dict.fromkeys(map(text, ends)))


def gigabytes(size: float) -> str:
    return f"{_rounded(size / 1e9)} GB"
