"""Following a pattern from an entity, within a budget."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from sse_ray.domain import Pattern
from sse_ray.knowledge.graph import Crossing, Graph
from sse_ray.knowledge.settings import RetrievalSettings


@dataclass(frozen=True)
class Trail:
    """One group of evidence: the answers that a walk reached, best first, and the edges that led to them."""

    start: int | None
    pattern: Pattern
    answers: tuple[int, ...]
    bridges: tuple[int, ...] = ()
    """The nodes that the first of several hops reached."""
    truncated: bool = False
    inferred: bool = False
    crossings: tuple[Crossing, ...] = field(default=(), compare=False)
    strengths: tuple[float, ...] = field(default=(), compare=False)

    def paths(self, answer: int, most: int = 3) -> list[tuple[int, ...]]:
        """Up to `most` chains of edges from the start to `answer`."""

        def into(node: int, depth: int) -> Iterator[tuple[int, ...]]:
            sources, targets, edges = self.crossings[depth]
            for place in np.flatnonzero(targets == node)[:most]:
                for before in into(sources[place], depth - 1) if depth else [()]:
                    yield (*before, int(edges[place]))

        return list(islice(into(answer, len(self.crossings) - 1), most))


def walk(
    graph: Graph, start: int, pattern: Pattern, budget: RetrievalSettings, within: Collection[int] | None = None
) -> Trail:
    """Follow `pattern` from `start`, over all edges or only those `within`.

    An answer is stronger for each path to it, and a path through a hub counts for less.
    """
    nodes, strengths, truncated = np.array([start]), np.array([1.0]), False
    crossings, bridges = [], nodes[:0]
    for depth, hop in enumerate(pattern):
        crossing, cut = graph.follow(nodes, hop, budget.max_edges if within is None else None)
        if within is not None:
            crossing = crossing.where(np.isin(crossing.edges, list(within)))
        if depth and hop.target == pattern[0].source:
            crossing = crossing.where(crossing.targets != start)
        source = nodes.searchsorted(crossing.sources)
        shares = strengths / np.sqrt(np.maximum(np.bincount(source, minlength=len(nodes)), 1))
        first = graph.types[hop.target].start
        totals = np.bincount(crossing.targets - first, shares[source])
        reached = np.flatnonzero(totals > 0)
        nodes, strengths, truncated = reached + first, totals[reached], truncated or cut
        crossings.append(crossing)
        if depth == 0 and len(pattern) > 1:
            bridges = nodes
    best = np.argsort(-strengths.astype(np.float32), kind="stable")[: budget.max_answers]
    return Trail(
        start,
        pattern,
        tuple(nodes[best].tolist()),
        tuple(bridges.tolist()),
        truncated or len(best) < len(nodes),
        crossings=tuple(crossings),
        strengths=tuple(strengths[best].tolist()),
    )


def ruled_out(graph: Graph, start: int, asked: Pattern, followed: Pattern = ()) -> set[int]:
    """Entities of the answers' type that the graph ties to `start` by another relation than the one asked about.

    A drug that is contraindicated in a disease must never be guessed to treat it.
    """
    own = asked[0] if len(asked) == 1 else followed[0] if len(followed) == 1 else None
    lanes, tied = graph.schema.lanes, set[int]()
    for hop in graph.schema.hops_from(asked[0].source):
        if hop.target == asked[-1].target and not (own and set(lanes[hop]) & set(lanes[own])):
            tied |= graph.neighbours(start, hop)
    return tied


def infer(graph: Graph, trail: Trail, asked: Pattern) -> Trail:
    """Take another pattern's trail as a guess at `asked`, keeping the answers at least half as strong as the best."""
    assert trail.start is not None
    barred = ruled_out(graph, trail.start, asked, trail.pattern)
    allowed = [pair for pair in zip(trail.answers, trail.strengths, strict=True) if pair[0] not in barred]
    kept = [pair for pair in allowed if pair[1] >= allowed[0][1] / 2]
    return replace(
        trail,
        answers=tuple(node for node, _ in kept),
        strengths=tuple(strength for _, strength in kept),
        inferred=True,
    )
