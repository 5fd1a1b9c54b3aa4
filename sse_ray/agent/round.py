"""The one round function. Training calls it four times a state; evaluation and serving call it once."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial

from sse_ray.agent.episode import Episode, Evidence, Reading, Refusal, Round, reading_of, unread
from sse_ray.agent.support import check
from sse_ray.agent.world import World
from sse_ray.domain import MAX_QUESTION, Action, Policy, Request, Scores, State, best_action
from sse_ray.errors import InputError
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import Entities, hops_in, names_in
from sse_ray.knowledge.query_data import read_query

NOTHING = "nothing"
QUICK_HOPS = 2


async def begin(request: Request, world: World) -> Episode:
    if len(request.text) > MAX_QUESTION:
        raise InputError(f"the question has {len(request.text):,} characters, and the limit is {MAX_QUESTION:,}")
    if bool(request.text.strip()) == (request.query is not None):
        raise InputError("give a question, or else a query, or else an entity and a path")
    if request.offset < 0:
        raise InputError("the offset must be 0 or more")
    if world.settings.retrieval.retriever == "closed_book":
        request = replace(request, passages=())
    reading = await world.roles.read(request) if request.text.strip() else _read_data(request, world.linker)
    matches = [len(named.link.nodes) for named in reading.names]
    is_ambiguous = max(matches, default=0) > 1 or bool(reading.refusal and reading.refusal.status == "ambiguous")
    is_beyond_the_graph = bool(reading.refusal) or (world.roles.needs_link and 0 in matches)
    hopeless = is_ambiguous or (is_beyond_the_graph and not world.retriever.corpus)
    state = State(str(reading.task_type), reading.information_gap, "", NOTHING)
    if world.settings.state == "free":
        state = State(notes=request.text or reading.information_gap)
    return Episode(request, reading, state, reading.lookups, finished=hopeless)


async def play_round(episode: Episode, action: Action, world: World, probabilities: Scores | None = None) -> Episode:
    """Retrieval, the Manager's plan, Dev's answer and the Critic's review."""
    state, held = episode.state, episode.evidence
    is_last = len(episode.rounds) + 1 >= world.settings.rounds
    retrieve = partial(world.retriever.retrieve, episode, action, world.memory)
    in_thread = world.retrieves_in_threads and sum(len(hops_in(lookup)) for lookup in episode.lookups) > QUICK_HOPS
    episode = replace(episode, evidence=await asyncio.to_thread(retrieve) if in_thread else retrieve())
    if episode.rounds and _spares_calls(world) and _shows_the_same(episode.evidence, held):
        plan, review = "Nothing new was retrieved, so the answer stands.", episode.rounds[-1].review
    else:
        episode, plan = await _answer(episode, action, world)
        review = await world.roles.review(episode, is_last)

    retrieved = summary(episode, world)
    rounds = (*episode.rounds, Round(state, action, probabilities, retrieved, plan, review))
    if state.notes:
        state = State(notes=" ".join(filter(None, (state.notes, review.feedback, review.information_gap))))
    else:
        state = State(state.task_type, review.information_gap or state.information_gap, review.feedback, retrieved)
    episode = replace(episode, state=state, finished=is_last or review.verdict != "incomplete", rounds=rounds)
    return episode if episode.finished else episode.with_lookups(review.lookups)


async def _answer(episode: Episode, action: Action, world: World) -> tuple[Episode, str]:
    """A lookup that a role asks for runs at once if this round's action includes the graph, and otherwise waits."""

    def look_up(episode: Episode, lookups: tuple[Entities, ...]) -> Episode:
        episode = episode.with_lookups(lookups)
        return replace(episode, evidence=world.retriever.look_up(episode)) if lookups and action.uses_graph else episode

    plan = await world.roles.plan(episode, action.uses_graph and bool(episode.evidence.tried))
    episode = look_up(episode, plan.lookups)
    selection = await world.roles.carry_out(episode, plan.text)
    episode = look_up(episode, selection.lookups)
    if (
        action.uses_graph
        and world.settings.roles == "llm"
        and not (episode.is_answered_by_walk and _spares_calls(world))
    ):
        ruled_out = frozenset(world.retriever.ruled_out(episode))
        episode = replace(episode, evidence=replace(episode.evidence, ruled_out=ruled_out))
    draft = check(selection, episode, world.linker)
    if episode.draft.claims and not draft.is_backed:  # A later round must not lose a sound answer.
        earlier = check(episode.draft.selection, episode, world.linker)
        draft = earlier if earlier.is_backed or (earlier.claims and not draft.claims) else draft
    return replace(episode, draft=draft), plan.text


def _spares_calls(world: World) -> bool:
    return world.settings.roles != "graph" and not world.settings.llm.every_role


def _shows_the_same(now: Evidence, before: Evidence) -> bool:
    return replace(now, searched=before.searched, consulted=before.consulted) == before


async def choose(episode: Episode, policy: Policy, world: World) -> tuple[Action, Scores | None]:
    if len(episode.rounds) >= world.settings.branching_rounds and world.settings.later_rounds == "both":
        return Action.BOTH, None
    probabilities = await policy.probabilities(episode.state)
    return best_action(probabilities), probabilities


async def play(request: Request, policy: Policy, world: World) -> AsyncGenerator[Episode, None]:
    """Yield the episode as it begins, and after each round."""
    yield (episode := await begin(request, world))
    while not episode.finished:
        action, probabilities = await choose(episode, policy, world)
        yield (episode := await play_round(episode, action, world, probabilities))


async def finish(request: Request, policy: Policy, world: World) -> Episode:
    return [episode async for episode in play(request, policy, world)][-1]


def summary(episode: Episode, world: World) -> str:
    """The retrieval state: what has been retrieved, not which actions did it."""
    evidence, reading, own, parts = episode.evidence, episode.reading, episode.own_trail, []
    if evidence.passages and world.settings.roles != "graph":  # Rules make no use of them.
        parts.append(f"{len(evidence.passages)} passages")
    if evidence.searched and not (parts and episode.request.passages):
        if own and own.answers:
            parts.append(f"graph {len(own.answers)} found")
        elif evidence.edges and world.settings.retrieval.retriever == "dense":
            parts.append(_partial_path(evidence))
        else:
            parts.append("graph empty")
        parts += [f"{len(trail.answers)} inferred" for trail in evidence.trails if trail.inferred]
        if looked_up := sum(len(trail.answers) for trail in evidence.trails if trail is not own and not trail.inferred):
            parts.append(f"{looked_up} by other lookups")
    if evidence.template:
        # Stored Proxies have learnt these words, so they stay, though the fallback is now a set of weighted paths.
        parts.append("template with fallback" if evidence.paths_for(reading.task_type) else "template")
    return ", ".join(parts) or NOTHING


def _partial_path(evidence: Evidence) -> str:
    """How far dense triplets lead when they reach no answer. Unlike a walk, another search can take them further."""
    steps = [step for trail in evidence.trails for step in trail.reached.steps()]
    bridges = {node for step in steps for earlier in step.parts if earlier.crossing for node in earlier.nodes}
    return f"graph {len(bridges)} bridges" if bridges else f"graph {len(evidence.edges)} triplets off the path"


def _read_data(request: Request, linker: Linker) -> Reading:
    """A program's query, which needs no reading."""
    first, *others = queries = read_query(request.query or {}, linker)
    if others and all(named.link.nodes for named in names_in(first.entities)):
        return unread(Refusal("ambiguous", "A name fits entities of several types; give its type."), *queries)
    return reading_of(linker.graph, first)
