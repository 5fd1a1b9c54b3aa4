"""A rehearsal of collection: a few questions through each role, by calls that the run itself will need.

The run's templates are not known yet. So it plays only what no template touches: the actions `none` and `kg` in the
branching rounds, and the first wave of the memory's evolution, which runs on an empty memory.
"""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import chain
from statistics import fmean, median
from typing import NamedTuple, TypeVar

from sse_ray.actors.indexing import complete_index
from sse_ray.actors.workers import WorkerPool, start_workers
from sse_ray.agent.environment import AgentEnv
from sse_ray.agent.round import begin, play_round
from sse_ray.config import Config
from sse_ray.domain import Action, FixedPolicy, State
from sse_ray.errors import CallError
from sse_ray.evaluation.coverage import check_coverage
from sse_ray.experiments.forecast import (
    CALLS_A_ROUND,
    CollectCost,
    SplitSizes,
    TreeCalls,
    assumed_collection,
    spares_calls,
)
from sse_ray.llm.calls import Completion, logged_calls
from sse_ray.llm.settings import ROLES
from sse_ray.memory.memory import Memory
from sse_ray.progress import say
from sse_ray.questions.question import Question
from sse_ray.questions.splits import Splits
from sse_ray.retrieval.encoder import encoder_named
from sse_ray.rollout.episodes import find_lesson, write_template
from sse_ray.storage import StoragePath
from sse_ray.training.collect import grow_trees

QUESTIONS = 8
T = TypeVar("T")


class MeasuredQuestion(NamedTuple):
    tree: TreeCalls
    states: list[State]
    """Those in which an action was chosen."""
    states_a_tree: int
    replies: list[Completion]
    seconds: float


async def try_roles(config: Config, splits: Splits, run: StoragePath) -> tuple[CollectCost, list[State], float]:
    """Return the measured figures, some states that the Proxy will read, and how many such a tree has."""
    # Where code settles most questions, it takes more of them to meet the dear ones.
    questions = splits.train[: 4 * QUESTIONS if spares_calls(config) else QUESTIONS]
    say(f"Questions: {splits}")
    for line in check_coverage(list(chain(*splits)), config).lines(config):
        say(line)
    may_miss_a_model = spares_calls(config) and len({config.llm.of(role) for role in ROLES}) > 1
    if may_miss_a_model or ((config.retrieval.retriever == "dense" or config.passages) and config.roles != "graph"):
        llm = config.llm.model_copy(update={"every_role": True}) if may_miss_a_model else config.llm
        async with _workers(config.model_copy(update={"llm": llm}), run) as pool:  # Before the index takes hours.
            _succeeded(await pool.map(_play_without_evidence, questions[:3]))
    await complete_index(config, say, config.learner.ranks * (config.learner.gpus or 0), list(chain(*splits)))
    async with _workers(config, run) as pool:
        samples = _succeeded(await pool.map(_explore, questions, config))
        say(f"Roles: {len(samples)} of {len(questions)} questions were played")
        if first_wave := splits.train[: min(round(config.memory.share * len(splits.train)), config.memory.wave)]:
            await _write_first_template(config, first_wave, pool)
        else:  # The memory stays empty, so whole trees can be reused. They bring in the matching of answers.
            await grow_trees(config, questions, pool, FixedPolicy(Action.BOTH))
    states = [state for sample in samples for state in sample.states]
    return _measured(config, splits, samples), states, fmean(sample.states_a_tree for sample in samples)


@asynccontextmanager
async def _workers(config: Config, run: StoragePath) -> AsyncIterator[WorkerPool]:
    async with start_workers(config, Memory(), run) as pool:
        yield pool
    if config.roles != "graph":
        say(f"Model calls: {pool.usage.calls:,} made and kept for the run, ${pool.spent:.4f} spent in all")
        if not pool.usage.calls:
            say("Not checked: that the providers answer, since every call was cached or needless")


async def _play_without_evidence(env: AgentEnv, question: Question) -> None:
    if not (episode := await begin(question.request, env)).finished:
        await play_round(episode, Action.NONE, env)


async def _explore(env: AgentEnv, question: Question, config: Config) -> MeasuredQuestion:
    """At the least, templates change no prompt and one later round ends each path. At the most, neither holds."""
    began, branching = time.monotonic(), min(config.branching_rounds, config.rounds)
    states, states_a_tree, rounds, most_rounds = list[State](), 0, 0, 0

    def variants(depth: int) -> int:
        """An episode stands for several: a template may first come in any of its rounds, or never."""
        return depth + 1 if config.memory.share else 1

    with logged_calls() as calls:
        start = await begin(question.request, env)
        episodes, calls_to_read = [] if start.finished else [start], len(calls)
        needs_no_model = spares_calls(config) and (start.finished or (await play_round(start, Action.KG, env)).finished)
        needs_no_model &= len(calls) == calls_to_read
        for depth in range(branching):
            states += [episode.state for episode in episodes]
            states_a_tree += len(episodes) * variants(depth)
            played = [await play_round(one, action, env) for one in episodes for action in (Action.NONE, Action.KG)]
            distinct = [episode for at, episode in enumerate(played) if played.index(episode) == at]
            rounds, most_rounds = rounds + len(distinct), most_rounds + len(distinct) * variants(depth + 1)
            episodes = [episode for episode in distinct if not episode.finished]

    least = len(calls) if spares_calls(config) else 1 + CALLS_A_ROUND * (rounds + len(episodes))
    tree = TreeCalls(least, 1 + CALLS_A_ROUND * most_rounds, len(episodes) * variants(branching))
    if needs_no_model:  # Dev and the Critic are called only on paths of `none` and `template`, once for each.
        tree = TreeCalls(least, calls_to_read + 2 * 2 ** (config.rounds if config.is_proxy_led else branching), 0)
    return MeasuredQuestion(tree, states, states_a_tree, list(calls.values()), time.monotonic() - began)


async def _write_first_template(config: Config, wave: Sequence[Question], pool: WorkerPool) -> None:
    encoder = encoder_named(config.retrieval.encoder)
    for start in range(0, len(wave), QUESTIONS):
        lessons = _succeeded(await pool.map(find_lesson, wave[start : start + QUESTIONS], config.matching))
        if lesson := next(filter(None, lessons), None):
            await Memory().learn(lesson, lambda *what: pool.run(write_template, *what), encoder, config.memory)
            say("Memory: the first template was written")
            return
    say(f"Not checked: writing a template, since none of the first {len(wave)} questions was answered rightly")


def _succeeded(outcomes: Sequence[T | CallError]) -> list[T]:
    if failures := [outcome for outcome in outcomes if isinstance(outcome, CallError)]:
        summary = f"{len(failures)} of {len(outcomes)} questions failed: {failures[0]}"
        if 2 * len(failures) > len(outcomes):  # A run stops at the same share.
            raise CallError(summary)
        say(summary)
    return [outcome for outcome in outcomes if not isinstance(outcome, CallError)]


def _measured(config: Config, splits: Splits, samples: Sequence[MeasuredQuestion]) -> CollectCost:
    assumed = assumed_collection(config, SplitSizes(*map(len, splits)))
    trees = [assumed.tree if config.roles == "direct" else sample.tree for sample in samples]
    if spares_calls(config):  # The sample may have missed the questions that code cannot settle.
        trees.append(assumed.tree)
    measured = assumed._replace(tree=TreeCalls(*map(fmean, zip(*trees, strict=True))))
    if not (replies := [reply for sample in samples for reply in sample.replies]):
        # Rules make no calls, so their rounds are timed as if they had.
        return measured._replace(seconds_a_call=median(one.seconds / max(one.tree.least, 1) for one in samples))
    seconds = [reply.seconds for reply in replies if reply.seconds]
    return measured._replace(
        usd_a_call=fmean(reply.usd for reply in replies) or assumed.usd_a_call,
        tokens_a_call=fmean(reply.input_tokens + reply.output_tokens for reply in replies),
        seconds_a_call=median(seconds) if seconds else None,
    )
