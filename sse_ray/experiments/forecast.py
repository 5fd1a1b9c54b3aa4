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


class SplitSizes(NamedTuple):
    train: int
    validation: int
    held_out: int


class TreeCalls(NamedTuple):
    """The calls that a question's tree takes, on average."""

    least: float
    most_early: float
    """To read the question and play the branching rounds."""
    open_paths: float
    """The most paths that go on after those, and still need calls."""


class CollectCost(NamedTuple):
    sizes: SplitSizes
    tree: TreeCalls
    usd_a_call: float | None
    tokens_a_call: float = INPUT_TOKENS + OUTPUT_TOKENS
    seconds_a_call: float | None = None


class TrainingSpeed(NamedTuple):
    """The Proxy's training, as a rehearsal timed it. Times are in seconds."""

    tokens_a_state: float
    start_and_export: float
    update: float
    """What an update takes however few its tokens."""
    train_a_token: float
    score_a_token: float
    sync: float
    save: float


class TrainCost(NamedTuple):
    shape: ModelShape
    memory: RankMemory
    checkpoint: CheckpointBytes
    hours: float | None = None


@dataclass(frozen=True)
class Forecast:
    """A part is None for a stage that the run does not have, or of which nothing is known."""

    config: Config
    collection: CollectCost | None = None
    training: TrainCost | None = None

    @property
    def calls(self) -> tuple[float, float]:
        """The fewest and the most. At the fewest, the Proxy chooses later rounds as the stored trees did."""
        if not self.collection or self.config.roles == "graph":
            return 0, 0
        least, most = _calls_to_collect(self.config, self.collection)
        return least, most + _calls_to_replay(self.config, self.collection)

    @property
    def dollars(self) -> list[float]:
        return [calls * (self.collection.usd_a_call or 0) if self.collection else 0 for calls in self.calls]

    @property
    def disk_bytes(self) -> float:
        """The calls, the latest checkpoint, the next one or the agent being written, and the best one's weights."""
        size = BYTES_A_CALL * self.calls[1]
        if training := self.training:
            exported = training.shape.parameters * self.config.learner.weight_bytes()
            size += training.checkpoint.whole + max(training.checkpoint.whole, exported) + training.checkpoint.weights
        return size

    def check_disk(self) -> None:
        """An object store is taken to have room."""
        if "://" not in self.config.run_dir:
            run = Path(self.config.run_dir)
            disk = next(folder for folder in (run, *run.parents) if folder.exists())
            if (free := shutil.disk_usage(disk).free + folder_bytes(run / "checkpoints")) < self.disk_bytes:
                needed = gigabytes(self.disk_bytes)
                raise InputError(f"run_dir: the run needs up to {needed}, and {disk} has {gigabytes(free)} free")

    def describe(self) -> Iterator[str]:
        """All but the dollars, which a study adds up over its runs."""
        config, hours_waiting = self.config, 0.0
        counted = f"{_span(self.calls, '{:,.0f}'.format)}, less any that repeat or are cached"
        yield f"Model calls: {counted if self.calls[1] else 'none, $0'}"
        if collection := self.collection:
            again, call_hours = _calls_to_replay(config, collection), _seconds_between_calls(config, collection) / 3600
            hours_waiting = again * call_hours
            if again and self.calls[1]:
                yield f"  Up to {again:,.0f} of them replay later rounds as the Proxy changes, wasted guesses included."
            if collection.seconds_a_call is not None:
                yield f"Hours to collect: {_span([end * call_hours for end in _calls_to_collect(config, collection)])}"
        if self.training:
            yield from _describe_training(config, self.training, hours_waiting)
        if self.disk_bytes:
            yield f"Disk: up to {gigabytes(self.disk_bytes)} in run_dir"


def describe_dollars(forecasts: Sequence[Forecast]) -> Iterator[str]:
    """The bill of one run, or of a study's runs under its one cap."""
    paid = [forecast for forecast in forecasts if forecast.calls[1]]
    if any(forecast.collection and forecast.collection.usd_a_call is None for forecast in paid):
        yield "Dollars: unknown, since a model has no known price; set llm.usd_per_million=[IN,OUT]"
    elif paid:
        least, most = map(sum, zip(*(forecast.dollars for forecast in paid), strict=True))
        capped = "no cap is set" if (cap := paid[0].config.budget.usd) is None else f"the cap is ${cap:,.2f}"
        yield f"Dollars: {_span((least, most), '${:,.2f}'.format)}; {capped}"
        if cap is not None and most > cap:
            end = "Even the low" if least > cap else "The high"
            yield f"  {end} estimate exceeds the cap. A run stops at the cap, and resumes under a higher budget.usd."
        if len(paid) > 1:
            yield "  Each run is priced alone. A call that several of them make is paid for once."


def spares_calls(config: Config) -> bool:
    """Whether a model is called only for what code cannot settle."""
    return config.roles == "llm" and not config.llm.every_role


def assumed_collection(config: Config, sizes: SplitSizes) -> CollectCost:
    """From every first round being accepted, to every path going on to the round limit with no two alike."""
    branching, width = min(config.branching_rounds, config.rounds), len(ACTIONS)
    first_round = later_round = width * CALLS_A_ROUND
    least = 1 + first_round
    if spares_calls(config):
        # Only the two actions that read the graph call the Manager, and a later `none` calls nobody.
        first_round, later_round = 3 + 3 + 2 + 2, 3 + 3 + 2
        # Dev answers once with no evidence. A walk settles the rest, and dense triplets need Dev and the Critic.
        least = 3 if config.retrieval.retriever == "dense" else 1
    most_early = 1 + first_round + later_round * sum(width**depth for depth in range(1, branching))
    tree = TreeCalls(1, 1, 0) if config.roles == "direct" else TreeCalls(least, most_early, width**branching)
    return CollectCost(sizes, tree, _assumed_price(config))


def assumed_training(config: Config, shape: ModelShape) -> TrainCost:
    memory = rank_memory(shape, config.learner, bool(config.learner.activation_checkpointing))
    return TrainCost(shape, memory, checkpoint_bytes(shape, config.learner))


def training_hours(config: Config, sizes: SplitSizes, states_a_tree: float, speed: TrainingSpeed) -> float:
    sft, grpo, every = config.sft, config.grpo, config.learner.checkpoint_every
    states, grpo_steps = sizes.train * states_a_tree, count_steps(sizes.train, grpo)
    sft_steps = count_steps(states, sft)
    grpo_states = grpo_steps * min(grpo.batch, sizes.train) * states_a_tree
    trained = sft_steps * min(sft.batch, states) + grpo_states * grpo.updates
    # A batch is scored under the reference and the current policy, and the held-out trees three times.
    scored = 2 * grpo_states + (3 * sizes.held_out + (1 + grpo_steps / every) * sizes.validation) * states_a_tree

    seconds = (sft_steps + grpo_steps * grpo.updates) * speed.update + (grpo_steps + 2) * speed.sync
    seconds += (trained * speed.train_a_token + scored * speed.score_a_token) * speed.tokens_a_state
    saves = max(ceil(sft_steps / every) + ceil(grpo_steps / every), seconds / 60 / config.learner.checkpoint_minutes)
    return (speed.start_and_export + seconds + (saves + 1) * speed.save) / 3600


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def gigabytes(size: float) -> str:
    return f"{_rounded(size / 1e9)} GB"


def _assumed_price(config: Config) -> float | None:
    if not (models := [config.llm.of(role) for role in roles_called(config)]):
        return 0.0
    from sse_ray.llm.prices import price, thinks

    prices = [
        price(model, INPUT_TOKENS, min(OUTPUT_TOKENS + THINKING_TOKENS * thinks(model), model.max_tokens))
        for model in models
    ]
    return None if None in prices else fmean(usd or 0 for usd in prices)


def _calls_to_collect(config: Config, collection: CollectCost) -> tuple[float, float]:
    """The fewest and the most, to grow each tree once. At the most, the memory's questions take calls of their own."""
    sizes, tree = collection.sizes, collection.tree
    later = tree.open_paths * max(config.rounds - config.branching_rounds, 0) * CALLS_A_ROUND
    lessons = 0 if config.roles == "direct" else round(config.memory.share * sizes.train)
    most = sum(sizes) * (tree.most_early + later) + lessons * (CALLS_A_ROUND * config.rounds + 1)
    return sum(sizes) * tree.least, most


def _calls_to_replay(config: Config, collection: CollectCost) -> float:
    """Where the Proxy chooses later rounds, each pass over a question may choose anew. No choice is paid for twice."""
    if not config.is_proxy_led:
        return 0
    steps = count_steps(collection.sizes.train, config.grpo)
    visits = min(config.grpo.epochs, steps * config.grpo.batch / collection.sizes.train)
    passes = (
        visits * 2 * (2 if config.reward.outcome == "pair" else 1),  # A guess and its correction, with the partner.
        1 + ceil(steps / config.learner.checkpoint_every),
        len(ACTIONS) - 1 + 3,  # The other fixed actions, and the Proxy untrained, after SFT and after GRPO.
    )
    rounds = sum(
        count * min(times, len(ACTIONS) ** depth - 1)
        for count, times in zip(collection.sizes, passes, strict=True)
        for depth in range(1, config.rounds - config.branching_rounds + 1)
    )
    return CALLS_A_ROUND * collection.tree.open_paths * rounds


def _seconds_between_calls(config: Config, collection: CollectCost) -> float:
    llm, seconds = config.llm, collection.seconds_a_call or 0
    if config.roles == "graph":
        return seconds / (config.cluster.workers or 1)
    limits = ((1, llm.requests_per_minute), (collection.tokens_a_call, llm.tokens_per_minute))
    return max([seconds / llm.concurrency, *(60 * size / limit for size, limit in limits if limit)])


def _describe_training(config: Config, training: TrainCost, hours_waiting: float) -> Iterator[str]:
    learner, is_measured = config.learner, training.hours is not None
    if training.hours is not None:
        hours = training.hours, training.hours + hours_waiting
        gpus = learner.ranks * (learner.gpus or 0) + (config.proxy.gpus or 0)
        yield f"Hours to train: {_span(hours)}"
        yield f"GPU-hours: {_span([gpus * end for end in hours])}, on {gpus:g} GPUs" if gpus else "GPU-hours: none"
    gpu, host = map(gigabytes, training.memory)
    held = f"{gpu} on its GPU and {host} in main memory" if learner.gpus else host
    yield f"Proxy: {_rounded(training.shape.parameters / 1e9)}B parameters"
    who = "the learner" if learner.ranks == 1 else f"each of the learner's {learner.ranks} ranks"
    yield f"Memory: {who} {'held' if is_measured else 'holds about'} {held}"
    if config.proxy.scorer != "learner":
        weights = gigabytes(training.shape.parameters * learner.weight_bytes())
        yield f"  The scorer holds {weights} of weights in all, and its cache."


def _rounded(number: float) -> str:
    """To three significant figures, or to a whole number."""
    return f"{number:,.{max(2 - floor(log10(number or 100)), 0)}f}"


def _span(ends: Sequence[float], text: Callable[[float], str] = _rounded) -> str:
    return " to ".join(dict.fromkeys(map(text, ends)))
