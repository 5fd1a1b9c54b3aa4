"""The one round function. Training calls it four times a state; evaluation and serving call it once."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from typing import TypeVar

from sse_ray.agent.environment import AgentEnv
from sse_ray.agent.episode import Episode, Evidence, Reading, Refusal, Round, reading_of, unread
from sse_ray.agent.support import check
from sse_ray.domain import MAX_QUESTION, Action, Policy, Request, Scores, State, best_action
from sse_ray.errors import InputError
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Entities, hops_in, names_in
from sse_ray.knowledge.query_data import read_query

NOTHING = "nothing"
QUICK_HOPS = 2
T = TypeVar("T")


async def begin(request: Request, env: AgentEnv) -> Episode:
    if len(request.text) > MAX_QUESTION:
        raise InputError(f"the question has {len(request.text):,} characters, and the limit is {MAX_QUESTION:,}")
    if bool(request.text.strip()) == (request.query is not None):
        raise InputError("give a question, or else a query, or else an entity and a path")
    if request.offset < 0:
        raise InputError("the offset must be 0 or more")
    if env.settings.retrieval.retriever == "closed_book":
        request = replace(request, passages=())
    reading = await env.roles.read(request) if request.text.strip() else _read_data(request, env.linker)
    matches = [len(named.link.nodes) for named in reading.names]
    is_ambiguous = max(matches, default=0) > 1 or bool(reading.refusal and reading.refusal.status == "ambiguous")
    is_beyond_the_graph = bool(reading.refusal) or (env.roles.needs_link and 0 in matches)
    hopeless = is_ambiguous or (is_beyond_the_graph and not env.retriever.corpus)
    state = State(str(reading.task_type), reading.information_gap, "", NOTHING)
    if env.settings.state == "free":
        state = State(notes=request.text or reading.information_gap)
    return Episode(request, reading, state, reading.lookups, finished=hopeless)


async def play_round(episode: Episode, action: Action, env: AgentEnv, probabilities: Scores | None = None) -> Episode:
    """Retrieval, the Manager's plan, Dev's answer and the Critic's review."""
    state, held = episode.state, episode.evidence
    is_last = len(episode.rounds) + 1 >= env.settings.rounds
    episode = replace(episode, evidence=await _retrieval(env, env.retriever.retrieve, episode, action, env.memory))
    if episode.rounds and _spares_calls(env) and _shows_the_same(episode.evidence, held):
        plan, review = "Nothing new was retrieved, so the answer stands.", episode.rounds[-1].review
    else:
        episode, plan = await _answer(episode, action, env)
        review = await env.roles.review(episode, is_last)

    retrieved = summary(episode, env)
    rounds = (*episode.rounds, Round(state, action, probabilities, retrieved, plan, review))
    if state.notes:
        state = State(notes=" ".join(filter(None, (state.notes, review.feedback, review.information_gap))))
    else:
        state = State(state.task_type, review.information_gap or state.information_gap, review.feedback, retrieved)
    episode = replace(episode, state=state, finished=is_last or review.verdict != "incomplete", rounds=rounds)
    return episode if episode.finished else episode.with_lookups(review.lookups)


async def _answer(episode: Episode, action: Action, env: AgentEnv) -> tuple[Episode, str]:
    """A lookup that a role asks for runs at once if this round's action includes the graph, and otherwise waits."""

    async def look_up(episode: Episode, lookups: tuple[Entities, ...]) -> Episode:
        episode = episode.with_lookups(lookups)
        if not (lookups and action.uses_graph):
            return episode
        return replace(episode, evidence=await _retrieval(env, env.retriever.look_up, episode))

    plan = await env.roles.plan(episode, action.uses_graph and bool(episode.evidence.tried))
    episode = await look_up(episode, plan.lookups)
    selection = await env.roles.carry_out(episode, plan.text)
    episode = await look_up(episode, selection.lookups)
    if action.uses_graph and env.settings.roles == "llm" and not (episode.is_answered_by_walk and _spares_calls(env)):
        ruled_out = frozenset(await _retrieval(env, env.retriever.ruled_out, episode))
        episode = replace(episode, evidence=replace(episode.evidence, ruled_out=ruled_out))
    draft = check(selection, episode, env.linker)
    if episode.draft.claims and not draft.is_backed:  # A later round must not lose a sound answer.
        earlier = check(episode.draft.selection, episode, env.linker)
        draft = earlier if earlier.is_backed or (earlier.claims and not draft.claims) else draft
    return replace(episode, draft=draft), plan.text


async def _retrieval(env: AgentEnv, retrieve: Callable[..., T], episode: Episode, *arguments: object) -> T:
    if not env.retrieval_threads or _is_short_walk(episode, env):
        return retrieve(episode, *arguments)
    return await asyncio.wrap_future(env.retrieval_threads.submit(retrieve, episode, *arguments))


def _is_short_walk(episode: Episode, env: AgentEnv) -> bool:
    """A short walk of the graph file takes less time than handing it to a thread. Anything else may take long."""
    only_walks = env.settings.retrieval.retriever == "walk" and not env.retriever.corpus
    return only_walks and sum(len(hops_in(lookup)) for lookup in episode.lookups) <= QUICK_HOPS


def _spares_calls(env: AgentEnv) -> bool:
    return env.settings.roles != "graph" and not env.settings.llm.every_role


def _shows_the_same(now: Evidence, before: Evidence) -> bool:
    return replace(now, searched=before.searched, consulted=before.consulted) == before


async def choose(episode: Episode, policy: Policy, env: AgentEnv) -> tuple[Action, Scores | None]:
    if len(episode.rounds) >= env.settings.branching_rounds and env.settings.later_rounds == "both":
        return Action.BOTH, None
    probabilities = await policy.probabilities(episode.state)
    return best_action(probabilities), probabilities


async def play(request: Request, policy: Policy, env: AgentEnv) -> AsyncGenerator[Episode, None]:
    """Yield the episode as it begins, and after each round."""
    yield (episode := await begin(request, env))
    while not episode.finished:
        action, probabilities = await choose(episode, policy, env)
        yield (episode := await play_round(episode, action, env, probabilities))


async def finish(request: Request, policy: Policy, env: AgentEnv) -> Episode:
    return [episode async for episode in play(request, policy, env)][-1]


def summary(episode: Episode, env: AgentEnv) -> str:
    """The retrieval state: what has been retrieved, not which actions did it."""
    evidence, reading, own, parts = episode.evidence, episode.reading, episode.own_result, []
    if evidence.passages and env.settings.roles != "graph":  # Rules make no use of them.
        parts.append(f"{len(evidence.passages)} passages")
    if evidence.searched and not (parts and episode.request.passages):
        if own and own.answers:
            parts.append(f"graph {len(own.answers)} found")
        elif evidence.edges and env.settings.retrieval.retriever == "dense":
            parts.append(_partial_path(evidence))
        else:
            parts.append("graph empty")
        parts += [f"{len(result.answers)} inferred" for result in evidence.results if result.inferred]
        others = [result for result in evidence.results if result is not own and not result.inferred]
        if looked_up := sum(len(result.answers) for result in others):
            parts.append(f"{looked_up} by other lookups")
    if evidence.template:
        # Stored Proxies have learnt these words, so they stay, though the fallback is now a set of weighted paths.
        parts.append("template with fallback" if evidence.paths_for(reading.task_type) else "template")
    return ", ".join(parts) or NOTHING


def _partial_path(evidence: Evidence) -> str:
    """How far dense triplets lead when they reach no answer. Unlike a walk, another search can take them further."""
    steps = [step for result in evidence.results for step in result.reached.steps()]
    bridges = {node for step in steps for earlier in step.parts if earlier.crossing for node in earlier.nodes}
    return f"graph {len(bridges)} bridges" if bridges else f"graph {len(evidence.edges)} triplets off the path"


def _read_data(request: Request, linker: Linker) -> Reading:
    """A program's query, which needs no reading."""
    first, *others = queries = read_query(request.query or {}, linker)
    if others and all(named.link.nodes for named in names_in(first.entities)):
        return unread(Refusal("ambiguous", "A name fits entities of several types; give its type."), *queries)
    return reading_of(linker.graph, first)
