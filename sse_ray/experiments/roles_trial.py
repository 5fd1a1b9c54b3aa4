"""A rehearsal of collection: a few questions through each role, by calls that the run itself will need.

The run's templates are not known yet. So it plays only what no template touches: the actions `none` and `kg` in the
branching rounds, and the first wave of the memory's evolution, which runs on an empty memory.
"""

import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import fmean, median
from typing import TypeVar

from sse_ray.actors.indexing import complete_index
from sse_ray.actors.workers import WorkerPool, start_workers
from sse_ray.agent.episode import Episode
from sse_ray.agent.round import begin, play_round
from sse_ray.agent.world import World
from sse_ray.config import Config
from sse_ray.domain import Action, FixedPolicy, State
from sse_ray.errors import CallError
from sse_ray.evaluation.coverage import check_coverage
from sse_ray.experiments.forecast import CALLS_A_ROUND, Collection, Sizes, TreeShape, assumed_collection
from sse_ray.llm.calls import Completion, Usage, metered
from sse_ray.memory.memory import Memory
from sse_ray.questions.question import Question
from sse_ray.questions.splits import Splits
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.rollout.episodes import find_lesson, write_template
from sse_ray.storage import StoragePath
from sse_ray.training.collect import grow_trees
from sse_ray.training.progress import say

QUESTIONS = 8
T = TypeVar("T")


@dataclass
class Sample(Usage):
    """What one question took. As its meter, it keeps every reply, since a cached one tells its price too."""

    by_rules: bool = False
    """Rules make no calls, so their rounds are timed as if they had."""
    replies: list[Completion] = field(default_factory=list)
    seconds_a_call: list[float] = field(default_factory=list)
    states: list[list[State]] = field(default_factory=list)
    """The distinct ones in which an episode goes on: at the start, and after each round."""
    rounds: list[int] = field(default_factory=list)
    """How many distinct first rounds there were, second rounds, and so on."""

    def add(self, completion: Completion) -> None:
        super().add(completion)
        self.replies.append(completion)

    async def timed(self, playing: Awaitable[Episode]) -> Episode:
        began, calls_before, episode = time.monotonic(), self.calls, await playing
        if calls := CALLS_A_ROUND if self.by_rules else self.calls - calls_before:
            self.seconds_a_call.append((time.monotonic() - began) / calls)
        return episode


async def try_roles(config: Config, splits: Splits, run: StoragePath) -> tuple[Collection, list[State], float]:
    """Return the measured figures, some states that the Proxy will read, and how many such a tree has."""
    questions, branching = splits.train[:QUESTIONS], min(config.branching_rounds, config.rounds)
    say(f"Questions: {splits}")
    for line in check_coverage(list(chain(*splits)), config).lines(config):
        say(line)
    if config.retrieval.retriever == "dense" and config.roles != "graph":
        async with start_workers(config, Memory(), run) as pool:  # The index can take hours, so the keys come first.
            _succeeded(await pool.each(_explore, questions, [Action.NONE], 1))
    await complete_index(config, say, config.learner.ranks * (config.learner.gpus or 0), list(chain(*splits)))
    async with start_workers(config, Memory(), run) as pool:
        samples = _succeeded(await pool.each(_explore, questions, [Action.NONE, Action.KG], branching))
        say(f"Roles: {len(samples)} of {len(questions)} questions were played")
        if first_wave := splits.train[: min(round(config.memory.share * len(splits.train)), config.memory.wave)]:
            await _write_first_template(config, first_wave, pool)
        else:  # The memory stays empty, so whole trees can be reused. They bring in the matching of answers.
            await grow_trees(config, questions, pool, FixedPolicy(Action.BOTH))
    if config.roles != "graph":
        say(f"Model calls: {pool.usage.calls:,} made, ${pool.spent:.4f} spent in all. The run will reuse them")
        if not pool.usage.calls:
            say("Not checked: that the providers answer, since every call was cached")

    states = [state for sample in samples for level in sample.states[:branching] for state in level]
    going_on = [
        _with_templates(config, depth, [len(one.states[depth]) for one in samples]) for depth in range(branching)
    ]
    return _measured(config, Sizes(*map(len, splits)), samples), states, sum(going_on)


async def _explore(world: World, question: Question, actions: Sequence[Action], rounds: int) -> Sample:
    """One call at a time, so that each is timed."""
    with metered(sample := Sample(by_rules=world.settings.roles == "graph")):
        episodes = [await sample.timed(begin(question.request, world))]
        while True:
            episodes = [episode for episode in episodes if not episode.finished]
            sample.states.append([episode.state for episode in episodes])
            if len(sample.rounds) == rounds:
                return sample
            played = [await sample.timed(play_round(one, action, world)) for one in episodes for action in actions]
            episodes = [episode for at, episode in enumerate(played) if played.index(episode) == at]
            sample.rounds.append(len(episodes))


async def _write_first_template(config: Config, wave: Sequence[Question], pool: WorkerPool) -> None:
    encoder = encoder_named(config.retrieval.encoder)
    for start in range(0, len(wave), QUESTIONS):
        lessons = _succeeded(await pool.each(find_lesson, wave[start : start + QUESTIONS], config.matching))
        if lesson := next(filter(None, lessons), None):
            await Memory().learn(lesson, lambda *what: pool.run(write_template, *what), encoder, config.memory)
            say("Memory: the first template was written")
            return
    say(f"Not checked: writing a template, since none of the first {len(wave)} questions was answered rightly")


def _succeeded(outcomes: Sequence[T | CallError]) -> list[T]:
    failures = [outcome for outcome in outcomes if isinstance(outcome, CallError)]
    if failures:
        summary = f"{len(failures)} of {len(outcomes)} questions failed: {failures[0]}"
        if 2 * len(failures) > len(outcomes):  # A run stops at the same share.
            raise CallError(summary)
        say(summary)
    return [outcome for outcome in outcomes if not isinstance(outcome, CallError)]


def _measured(config: Config, sizes: Sizes, samples: Sequence[Sample]) -> Collection:
    """At the least, templates change no prompt and one later round ends each path. At the most, neither holds."""
    assumed, branching = assumed_collection(config, sizes), len(samples[0].rounds)
    early = sum(_with_templates(config, at + 1, [one.rounds[at] for one in samples]) for at in range(branching))
    open_paths = [len(sample.states[-1]) for sample in samples]
    least = TreeShape(fmean(sum(sample.rounds) for sample in samples), fmean(open_paths), 1, 0)
    most = assumed.most._replace(early_rounds=early, open_paths=_with_templates(config, branching, open_paths))

    replies = [reply for sample in samples for reply in sample.replies] or [Completion("")]
    seconds = [value for sample in samples for value in sample.seconds_a_call]
    return replace(
        assumed,
        least=least,
        most=most,
        usd_a_call=fmean(reply.usd for reply in replies) or assumed.usd_a_call,
        tokens_a_call=fmean(reply.input_tokens + reply.output_tokens for reply in replies),
        seconds_a_call=median(seconds) if seconds else None,
    )


def _with_templates(config: Config, rounds: int, counts: Sequence[int]) -> float:
    """Each episode that was played stands for several: a template may first come in any of its `rounds`, or never."""
    return fmean(counts) * (rounds + 1 if config.memory.share else 1)
