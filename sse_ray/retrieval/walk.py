"""Running a query over the graph, within a budget."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain as concatenate
from itertools import islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sse_ray.domain import Hop, Pattern
from sse_ray.knowledge.arrays import Ints
from sse_ray.knowledge.graph import Crossing, Graph
from sse_ray.knowledge.query import (
    And,
    Entities,
    Every,
    Follow,
    Most,
    Named,
    Without,
    WithSubtypes,
    chain,
    is_bounded,
    last_steps,
    named_node,
    names_in,
    origins,
    pattern_of,
)
from sse_ray.knowledge.settings import RetrievalSettings

Floats = NDArray[np.floating[Any]]
Path = tuple[int, ...]
PATHS_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Reached:
    """The nodes that one part of a query gave, in ascending order, and how it came to them."""

    nodes: Ints
    strengths: Floats
    cut: bool = False
    """Whether edges were left unread, so that there may be more nodes."""
    parts: tuple["Reached", ...] = ()
    crossing: Crossing | None = None
    hop: Hop | None = None

    def paths(self, node: int, most: int) -> Iterator[Path]:
        """Chains of edges that end at `node`: up to `most` for each condition that it meets."""
        if self.crossing:
            sources, targets, edges = self.crossing
            for position in np.flatnonzero(targets == node)[:most]:
                for before in list(self.parts[0].paths(sources[position], most)) or [()]:
                    yield (*before, int(edges[position]))
        elif self.parts and node in self.nodes:
            yield from concatenate(*(islice(part.paths(node, most), most) for part in self.parts))

    def tally(self, weigh: Callable[[Ints], Ints]) -> Floats:
        """For each node, the sum over its paths of the product of their edges' weights."""
        if not self.crossing:
            return sum((part.at(self.nodes, part.tally(weigh)) for part in self.parts), np.zeros(len(self.nodes)))
        before = np.maximum(self.parts[0].at(self.crossing.sources, self.parts[0].tally(weigh)), 1)
        positions = self.nodes.searchsorted(self.crossing.targets)
        return np.bincount(positions, before * weigh(self.crossing.edges), len(self.nodes)).astype(float)

    @cached_property
    def path_counts(self) -> dict[int, int]:
        return dict(zip(self.nodes.tolist(), self.tally(np.ones_like).astype(int).tolist(), strict=True))

    def at(self, nodes: Ints, values: Floats) -> Floats:
        """Take one value for each of our nodes to `nodes`, with 0 for those that are not ours."""
        positions = self.nodes.searchsorted(nodes)
        return np.append(values, 0)[positions] * (np.append(self.nodes, -1)[positions] == nodes)

    def steps(self) -> Iterator["Reached"]:
        """Each hop that was taken, the last first."""
        yield from [self] if self.crossing else []
        for part in self.parts:
            yield from part.steps()


@dataclass(frozen=True)
class LookupResult:
    """One group of evidence: the answers that a query gave, best first, and the edges that led to them."""

    entities: Entities | None
    answers: tuple[int, ...]
    reached: Reached = field(compare=False)
    bridges: tuple[int, ...] = ()
    """The nodes that the first of a chain's several hops reached."""
    truncated: bool = False
    inferred: bool = False

    @property
    def pattern(self) -> Pattern:
        return pattern_of(self.entities) if self.entities else ()

    @property
    def start(self) -> int:
        """The node that a chain begins with."""
        assert self.entities
        return names_in(self.entities)[0].link.nodes[0]

    @property
    def total(self) -> int:
        return len(self.answers if self.inferred else self.reached.nodes)

    def paths(self, answer: int, most: int = PATHS_SHOWN) -> list[Path]:
        return list(islice(self.reached.paths(answer, most), most if self.reached.crossing else None))


class EdgeSource(Protocol):
    """Where a walk gets its edges: the graph itself, the triplets that dense search has returned, or a plug-in."""

    def follow(self, nodes: Ints, hop: Hop, limit: int | None = None) -> tuple[Crossing, bool]:
        """The edges from `nodes` along `hop`, and whether there may be more."""

    def degrees(self, nodes: Ints, hop: Hop) -> Ints:
        """How many edges `follow` may give for each node."""


@dataclass(frozen=True)
class HeldEdges:
    """A walk within some edges cannot know what it missed, so it is always cut."""

    graph: Graph
    edges: Collection[int]

    def follow(self, nodes: Ints, hop: Hop, limit: int | None = None) -> tuple[Crossing, bool]:
        crossing, _ = self.graph.follow(nodes, hop)
        return crossing.where(np.isin(crossing.edges, list(self.edges))), True

    def degrees(self, nodes: Ints, hop: Hop) -> Ints:
        return self.graph.degrees(nodes, hop)


class Walker:
    def __init__(self, graph: Graph, budget: RetrievalSettings, source: EdgeSource | None = None) -> None:
        self.graph, self.budget, self.source = graph, budget, source or graph

    def run(self, entities: Entities, offset: int = 0, by_sources: bool = True) -> LookupResult:
        """An answer is stronger for each path to it, and a path through a hub counts for less.

        Among equals, those whose edges more of the file's rows state come first.
        """
        reached = self._reach(entities)
        keys = [-reached.strengths.astype(np.float32)]
        if by_sources and self.graph.has_sources:
            keys.insert(0, -reached.tally(self.graph.source_counts))
        best = np.lexsort(keys)[offset : offset + self.budget.max_answers]
        bridges = list(reached.steps())[-1].nodes.tolist() if len(pattern_of(entities)) > 1 else ()
        truncated = reached.cut or offset + len(best) < len(reached.nodes)
        return LookupResult(entities, tuple(reached.nodes[best].tolist()), reached, tuple(bridges), truncated)

    def _reach(self, entities: Entities, among: Ints | None = None) -> Reached:
        """`among` holds the only nodes that matter, which spares a part that names no entity a whole type's edges."""
        if isinstance(entities, Named):
            return Reached(np.array(entities.link.nodes), np.ones(len(entities.link.nodes)))
        if isinstance(entities, Every):
            nodes = np.array(self.graph.types[entities.type]) if among is None else among
            return Reached(nodes, np.ones(len(nodes)))
        if isinstance(entities, WithSubtypes):
            return self._descend(entities)
        if isinstance(entities, Follow):
            return self._follow(entities, among)
        if isinstance(entities, Most):
            return self._most(*entities.parts)
        if isinstance(entities, Without):
            kept = self._reach(entities.parts[0], among)
            removed = self._reach(entities.parts[1], kept.nodes)
            # If the exclusion was not read to its end, no node can be said to lie outside it.
            nodes = kept.nodes[:0] if removed.cut else np.setdiff1d(kept.nodes, removed.nodes, assume_unique=True)
            # No path returns to A, yet A is not among those that "do not share a target with A".
            own = [named.link.nodes[0] for step in last_steps(entities.parts[1]) for named in origins(step)]
            return _gather(nodes[~np.isin(nodes, own)], [kept], removed.cut)
        parts = []
        if isinstance(entities, And):
            for part in sorted(entities.parts, key=is_bounded, reverse=True):
                parts.append(found := self._reach(part, among))
                among = found.nodes if among is None else np.intersect1d(among, found.nodes, assume_unique=True)
            assert among is not None
            return _gather(among, parts)
        parts = [self._reach(part, among) for part in entities.parts]
        return _gather(np.unique(np.concatenate([part.nodes for part in parts])), parts)

    def _follow(self, step: Follow, among: Ints | None) -> Reached:
        if among is None or is_bounded(step.source):
            source = self._reach(step.source)
            crossing, cut = self.source.follow(source.nodes, step.hop, self.budget.max_edges)
        else:
            back, cut = self.source.follow(among, self.graph.schema.reverse(step.hop), self.budget.max_edges)
            source = self._reach(step.source, np.unique(back.targets))
            crossing = Crossing(back.targets, back.sources, back.edges).where(np.isin(back.targets, source.nodes))
        for named in origins(step):
            crossing = crossing.where(crossing.targets != named.link.nodes[0])
        positions = source.nodes.searchsorted(crossing.sources)
        shares = source.strengths / np.sqrt(np.maximum(np.bincount(positions, minlength=len(source.nodes)), 1))
        first = self.graph.types[step.type].start
        totals = np.bincount(crossing.targets - first, shares[positions]).astype(float)
        reached = np.flatnonzero(totals > 0)
        return Reached(reached + first, totals[reached], cut or source.cut, (source,), crossing, step.hop)

    def _descend(self, step: WithSubtypes) -> Reached:
        """Go down a level at a time, so that each subtype keeps the shortest chain of edges to it."""
        levels = [self._reach(step.source)]
        seen = levels[0].nodes
        while len(levels[-1].nodes):
            crossing, cut = self.source.follow(levels[-1].nodes, step.hop, self.budget.max_edges)
            crossing = crossing.where(~np.isin(crossing.targets, seen))
            nodes = np.unique(crossing.targets)
            levels.append(Reached(nodes, np.ones(len(nodes)), cut, (levels[-1],), crossing, step.hop))
            seen = np.union1d(seen, nodes)
        return _gather(seen, levels)

    def _most(self, among: Entities, step: Entities) -> Reached:
        assert isinstance(step, Follow)
        candidates = self._reach(among)
        tried, runner_up = candidates.nodes, 0
        if not is_bounded(step):  # Spend the budget on those with the most edges. The rest cannot beat their number.
            degrees = self.source.degrees(tried, self.graph.schema.reverse(step.hop))
            order = np.argsort(-degrees)
            fits = degrees[order].cumsum() <= self.budget.max_edges
            tried, runner_up = np.sort(tried[order[fits]]), degrees[order[~fits]].max(initial=0)
        counted = self._follow(step, tried)
        assert counted.crossing
        sources, targets, _ = counted.crossing.where(np.isin(counted.crossing.targets, tried))
        nodes, counts = np.unique(np.unique(targets.astype(np.int64) << 32 | sources) >> 32, return_counts=True)
        best = counts.max(initial=0)
        cut = candidates.cut or counted.cut or bool(runner_up and runner_up >= best)
        return _gather(nodes[:0] if cut else nodes[counts == best], [candidates, counted], cut)


def _gather(nodes: Ints, parts: list[Reached], cut: bool = False) -> Reached:
    strengths = sum((part.at(nodes, part.strengths) for part in parts), np.zeros(len(nodes)))
    return Reached(nodes, strengths, cut or any(part.cut for part in parts), tuple(parts))


def walk(graph: Graph, start: int, pattern: Pattern, budget: RetrievalSettings) -> LookupResult:
    """Follow `pattern` from one node. Equally strong answers stay in the order of their names."""
    return Walker(graph, budget).run(chain(named_node(graph, start), pattern), by_sources=False)


def rival_hops(graph: Graph, asked: Hop) -> list[Hop]:
    """The other relations between the same types. A drug that is contraindicated must never be guessed to treat."""
    hops = graph.schema.hops
    alike = (hop for hop in graph.schema.hops_from(asked.source) if hop.target == asked.target)
    return [hop for hop in alike if set(hops[hop]).isdisjoint(hops[asked])]
