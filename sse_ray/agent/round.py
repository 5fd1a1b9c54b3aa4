"""The one round function. Training calls it four times a state; evaluation and serving call it once."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from sse_ray.agent.episode import Episode, Evidence, Lookup, Reading, Round
from sse_ray.agent.support import check
from sse_ray.agent.world import World
from sse_ray.domain import MAX_QUESTION, Action, Cardinality, Policy, Query, Scores, State, best_action
from sse_ray.errors import InputError
from sse_ray.knowledge.linking import Linker
from sse_ray.roles.rules.reader import best_linked, reading_of


async def begin(query: Query, world: World) -> Episode:
    if len(query.text) > MAX_QUESTION:
        raise InputError(f"the question has {len(query.text):,} characters, and the limit is {MAX_QUESTION:,}")
    if bool(query.text.strip()) == bool(query.entity or query.path):
        raise InputError("give a question, or else an entity and a path")
    if world.settings.retrieval.retriever == "closed_book":
        query = replace(query, passages=())
    reading = await world.roles.read(query) if query.text.strip() else _look_up(query, world.linker)
    matches = [len(lookup.link.nodes) for lookup in reading.lookups]
    hopeless = bool(reading.declined) or max(matches, default=0) > 1 or (world.roles.needs_link and 0 in matches)
    state = State(str(reading.task_type), reading.information_gap, "", summary(Evidence(), reading, world))
    if world.settings.state == "free":
        state = State(notes=query.text or reading.information_gap)
    return Episode(query, reading, state, reading.lookups, finished=hopeless)


async def play_round(episode: Episode, action: Action, world: World, probabilities: Scores | None = None) -> Episode:
    """Retrieval, the Manager's plan, Dev's answer and the Critic's review."""
    state, evidence = episode.state, world.retriever.retrieve(episode, action, world.memory)
    episode = replace(episode, evidence=evidence)
    plan = await world.roles.plan(episode)
    episode = replace(episode, draft=check(await world.roles.carry_out(episode, plan), episode, world.linker))
    review = await world.roles.review(episode)

    retrieved = summary(evidence, episode.reading, world)
    rounds = (*episode.rounds, Round(state, action, probabilities, retrieved, plan, review))
    if state.notes:
        state = State(notes=" ".join(filter(None, (state.notes, review.feedback, review.information_gap))))
    else:
        state = State(state.task_type, review.information_gap or state.information_gap, review.feedback, retrieved)
    return replace(
        episode,
        state=state,
        lookups=tuple(dict.fromkeys(episode.lookups + review.lookups)),
        finished=review.accepted or len(rounds) >= world.settings.rounds,
        rounds=rounds,
    )


async def choose(episode: Episode, policy: Policy, world: World) -> tuple[Action, Scores | None]:
    if len(episode.rounds) >= world.settings.branching_rounds and world.settings.later_rounds == "both":
        return Action.BOTH, None
    probabilities = await policy.probabilities(episode.state)
    return best_action(probabilities), probabilities


async def play(query: Query, policy: Policy, world: World) -> AsyncGenerator[Episode, None]:
    """Yield the episode as it begins, and after each round."""
    yield (episode := await begin(query, world))
    while not episode.finished:
        action, probabilities = await choose(episode, policy, world)
        yield (episode := await play_round(episode, action, world, probabilities))


async def finish(query: Query, policy: Policy, world: World) -> Episode:
    return [episode async for episode in play(query, policy, world)][-1]


def summary(evidence: Evidence, reading: Reading, world: World) -> str:
    """The retrieval state: what has been retrieved, not which actions did it."""
    parts = []
    if evidence.passages:
        parts.append(f"{len(evidence.passages)} passages")
    elif evidence.searched:
        found = sum(len(trail.answers) for trail in evidence.trails if not trail.inferred)
        if found:
            parts.append(f"graph {found} found")
        elif evidence.edges and world.settings.retrieval.retriever == "dense":
            parts.append(_partial_path(evidence))
        else:
            parts.append("graph empty")
        parts += [f"{len(trail.answers)} inferred" for trail in evidence.trails if trail.inferred]
    if evidence.template:
        parts.append("template with fallback" if evidence.fallback_for(reading.task_type) else "template")
    return ", ".join(parts) or "nothing"


def _partial_path(evidence: Evidence) -> str:
    """How far dense triplets lead when they reach no answer. Unlike a walk, another search can take them further."""
    bridges = {node for trail in evidence.trails for crossing in trail.crossings[:-1] for node in crossing.targets}
    return f"graph {len(bridges)} bridges" if bridges else f"graph {len(evidence.edges)} triplets off the path"


def _look_up(query: Query, linker: Linker) -> Reading:
    """A program's entity and path, which need no reading."""
    schema, kinds = linker.graph.schema, [query.entity_type] if query.entity_type else list(linker.graph.types)
    if not query.entity or kinds[0] not in linker.graph.types:
        raise InputError(f"give an entity with the path, and optionally its type: {', '.join(linker.graph.types)}")
    lookups, errors = [], []
    for kind in sorted(kinds, key=lambda kind: not linker.link(query.entity, kind).nodes):
        try:
            lookups.append(Lookup(linker.link(query.entity, kind), schema.resolve(kind, query.path)))
        except InputError as error:
            errors.append(error)
    if not lookups:
        raise errors[0]
    return reading_of(linker, best_linked(lookups), Cardinality.ALL)
