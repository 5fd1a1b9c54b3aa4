"""The object that `ask` and the service return."""

from functools import lru_cache
from itertools import islice
from typing import Literal

from pydantic import BaseModel, ConfigDict

from sse_ray.agent.episode import Claim, Episode, Lookup, Round, Support
from sse_ray.agent.world import World
from sse_ray.domain import ACTIONS, NOTICE, Action, describe
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Linker, Match
from sse_ray.knowledge.words import name_key
from sse_ray.llm.calls import Usage

Status = Literal["answered", "inferred", "not_found", "ambiguous", "declined"]
OFFERED = 5


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Named(Part):
    name: str
    id: str
    type: str


class Linked(Named):
    mention: str
    match: Match


class Similar(Named):
    edges: int
    """How many edges it has along the question's first hop."""


class Edge(Part):
    head: str
    relation: str
    tail: str
    subtype: str
    head_id: str
    tail_id: str
    attributes: dict[str, str]


class Item(Part):
    name: str
    id: str | None
    support: Support
    paths: list[list[Edge]]
    passages: list[str]


class RoundReport(Part):
    action: Action
    probabilities: dict[Action, float] | None
    information_gap: str
    retrieved: str
    plan: str
    feedback: str
    accepted: bool


class Answer(Part):
    status: Status
    reason: str
    graph: str
    roles: str
    policy: str
    task_type: str
    linked: list[Linked]
    candidates: list[Named]
    similar: list[Similar]
    answers: list[Item]
    truncated: bool
    rounds: list[RoundReport]
    usage: Usage
    notes: list[str]
    notice: str = NOTICE


def report_round(played: Round) -> RoundReport:
    return RoundReport(
        action=played.action,
        probabilities=dict(zip(ACTIONS, played.probabilities, strict=True)) if played.probabilities else None,
        information_gap=played.state.information_gap or played.state.notes,
        retrieved=played.retrieved,
        plan=played.plan,
        feedback=played.review.feedback,
        accepted=played.review.accepted,
    )


def report(episode: Episode, world: World, usage: Usage, policy: str, notes: list[str]) -> Answer:
    linker, graph = world.linker, world.linker.graph
    linked = [lookup for lookup in episode.lookups if len(lookup.link.nodes) == 1]
    status, reason = verdict(episode, graph)
    return Answer(
        status=status,
        reason=reason,
        graph=graph.name,
        roles=world.settings.roles,
        policy=policy,
        task_type=str(episode.reading.task_type),
        linked=[
            Linked(mention=link.mention, match=link.match, **graph.entity(link.nodes[0])._asdict())
            for link in dict.fromkeys(lookup.link for lookup in linked)
        ],
        candidates=[each for lookup in episode.lookups if lookup not in linked for each in _candidates(linker, lookup)],
        similar=[each for lookup in linked if lookup.pattern for each in _similar(linker, lookup)],
        answers=[_item(claim, episode, graph) for claim in episode.draft.claims],
        truncated=episode.draft.truncated
        or (not episode.draft.claims and any(t.truncated for t in episode.evidence.trails)),
        rounds=[report_round(played) for played in episode.rounds],
        usage=usage,
        notes=notes,
    )


def verdict(episode: Episode, graph: Graph) -> tuple[Status, str]:
    supports = {claim.support for claim in episode.draft.claims}
    doubt = " The Critic did not accept it." if episode.rounds and not episode.rounds[-1].review.accepted else ""
    if supports & {"graph", "passage"}:
        return "answered", (
            "Some answers are not backed by the evidence." if len(supports) > 1 else "Backed by the evidence."
        ) + doubt
    if supports:
        source = "another chain of relations" if "inferred" in supports else "the model's own knowledge"
        return "inferred", f"No retrieved evidence states this; it comes from {source}.{doubt}"
    if episode.reading.declined:
        return "declined", episode.reading.declined
    for link, pattern in episode.reading.lookups:
        if len(link.nodes) > 1:
            return "ambiguous", f'"{link.mention}" names {len(link.nodes)} entities; ask again with one\'s name or id.'
        if not link.nodes:
            return (
                "not_found",
                f'{graph.name} has no {pattern[0].source if pattern else "entity"} named "{link.mention}".',
            )
    if not episode.evidence.searched:
        return "not_found", "The graph was not searched."
    first = next(iter(episode.evidence.trails), None)
    if first and first.start is not None and not first.answers:
        return (
            "not_found",
            f"No path {describe(first.pattern)} was found from {graph.entity(first.start).name} in {graph.name}.",
        )
    return "not_found", "The evidence that was retrieved gives no answer."


def _item(claim: Claim, episode: Episode, graph: Graph) -> Item:
    if (node := claim.node) is None:
        quoted = [text for text in episode.evidence.passages if f" {name_key(claim.name)} " in f" {name_key(text)} "]
        return Item(name=claim.name, id=None, support=claim.support, paths=[], passages=quoted)
    trails = [episode.evidence.trails[at] for at in episode.draft.groups]
    backing = [trail for trail in trails if trail.inferred == (claim.support == "inferred")] or trails
    paths = [[_edge(graph, edge) for edge in path] for trail in backing for path in trail.paths(node)]
    return Item(name=claim.name, id=graph.entity(node).id, support=claim.support, paths=paths, passages=[])


@lru_cache(1 << 16)
def _edge(graph: Graph, number: int) -> Edge:
    triplet = graph.triplet(number)
    sources = {
        f"{end}_source": entity.source
        for end, entity in (("head", triplet.head), ("tail", triplet.tail))
        if entity.source
    }
    return Edge(
        head=triplet.head.name,
        relation=triplet.relation,
        tail=triplet.tail.name,
        subtype=triplet.subtype,
        head_id=triplet.head.id,
        tail_id=triplet.tail.id,
        attributes=sources | triplet.attributes,
    )


def _candidates(linker: Linker, lookup: Lookup) -> list[Named]:
    mention, kind = lookup.link.mention, lookup.pattern[0].source if lookup.pattern else None
    nodes = lookup.link.nodes or dict.fromkeys([*linker.link(mention).nodes, *linker.alike(mention, kind, OFFERED)])
    return [Named(**linker.graph.entity(node)._asdict()) for node in nodes]


@lru_cache(1 << 12)
def _similar(linker: Linker, lookup: Lookup) -> list[Similar]:
    """Closely named entities that have answers of their own, which this answer leaves out."""
    graph, own, hop = linker.graph, lookup.link.nodes[0], lookup.pattern[0]
    counts = ((node, count) for node in linker.namesakes(own) if (count := len(graph.neighbours(node, hop))))
    return [Similar(edges=count, **graph.entity(node)._asdict()) for node, count in islice(counts, OFFERED)]
