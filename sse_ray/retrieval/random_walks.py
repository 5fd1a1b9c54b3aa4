"""Random walks along chains of relations, and what they say of each entity that they reach."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from sse_ray.domain import Hop, Pattern
from sse_ray.knowledge.arrays import Ints
from sse_ray.knowledge.graph import Crossing, Graph
from sse_ray.retrieval.walk import Floats, Reached, rival_hops

LEAST_SHARE = 0.002
"""A candidate is where at least this share of some path's walks end."""
HELD_OUT = 0.25
"""The share of a thinned relation's edges that is held out."""


@dataclass
class RandomWalks:
    """Where random walks from many starts end. Node `n`, as reached from the `i`th start, is `i * size + n`."""

    graph: Graph
    read_edges: Callable[[Hop, bool], Crossing]
    """Gives a hop's edges, whole or thinned, in the order of their sources."""
    starts: Ints
    limit: float
    """The most edges that a step reads for one start: it leaves out any that would get a smaller share of the walks."""
    thinned: Collection[str]
    taken: dict[Pattern, Reached] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.graph.nodes)

    def edges(self, hop: Hop) -> Crossing:
        return self.read_edges(hop, hop.relation in self.thinned)

    def along(self, pattern: Pattern) -> Reached:
        if not pattern:
            return Reached(np.arange(len(self.starts)) * self.size + self.starts, np.ones(len(self.starts)))
        if pattern not in self.taken:
            self.taken[pattern] = self._step(self.along(pattern[:-1]), pattern[-1])
        return self.taken[pattern]

    def _step(self, before: Reached, hop: Hop) -> Reached:
        edges, (rows, nodes) = self.edges(hop), np.divmod(before.nodes, self.size)
        first, degrees = runs_of(edges.sources, nodes)
        shares = before.strengths / np.maximum(degrees, 1)
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares * self.limit >= 1)]
        owners, positions = spread(order, first[order], degrees[order])
        onward = edges.targets[positions] != self.starts[rows[owners]]
        owners, positions = owners[onward], positions[onward]
        crossing = Crossing(
            before.nodes[owners], rows[owners] * self.size + edges.targets[positions], edges.edges[positions]
        )
        reached, inverse = np.unique(crossing.targets, return_inverse=True)
        return Reached(reached, np.bincount(inverse, shares[owners]).astype(float), False, (before,), crossing, hop)

    def routes(self, pattern: Pattern, nodes: Ints) -> Ints:
        """By how many edges the pattern's last step comes to each of `nodes`."""
        crossing = self.along(pattern).crossing
        assert crossing
        return runs_of(np.sort(crossing.targets), nodes)[1]

    def ruled_out(self, asked: Pattern, paths: Sequence[Pattern]) -> Ints:
        """What a rival of the last hop reaches, and what the start is tied to by a hop that is not one of `paths`."""
        rivals = rival_hops(self.graph, asked[-1])
        chains = [(*asked[:-1], hop) for hop in rivals]
        for hop in self.graph.schema.hops_from(asked[0].source) if len(asked) > 1 else ():
            if hop.target == asked[-1].target and (hop in rivals or not (hop.subtype or (hop,) in paths)):
                chains.append((hop,))
        return np.concatenate([self.starts[:0], *(self.along(chain).nodes for chain in chains)])

    def features(self, asked: Pattern, paths: Sequence[Pattern], recorded: Ints, barred: Ints) -> tuple[Ints, Floats]:
        """The candidates, and for each a row: the five features that `PathModel` weighs, then four for each path."""
        nodes = np.concatenate([end.nodes[end.strengths >= LEAST_SHARE] for end in map(self.along, paths)])
        nodes = np.setdiff1d(nodes, np.concatenate([recorded, barred]))
        rows, entities = np.divmod(nodes, self.size)
        answers = np.bincount(recorded // self.size, minlength=len(self.starts))[rows]
        degrees = runs_of(self.edges(self.graph.schema.reverse(asked[-1])).sources, entities)[1]
        columns = [np.ones(len(nodes)), *self._counted(answers, asked), *self._counted(degrees, asked[-1:])]
        for path, end in zip(paths, map(self.along, paths), strict=True):
            largest, share = np.full(len(self.starts), LEAST_SHARE), end.at(nodes, end.strengths)
            np.maximum.at(largest, end.nodes // self.size, end.strengths)
            routes = self._counted(self.routes(path, nodes), path)
            columns += [*routes, np.log1p(share / LEAST_SHARE), share / largest[rows]]
        return nodes, np.array(columns).T

    def _counted(self, counts: Ints, pattern: Pattern) -> tuple[Floats, Floats]:
        """Whether there is any, and how many more there would be had the pattern's relations not been thinned."""
        kept = (1 - HELD_OUT) ** sum(hop.relation in self.thinned for hop in pattern)
        return (counts > 0).astype(float), np.log1p(np.maximum(counts - 1, 0) / kept)


def runs_of(keys: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Where each of `wanted` begins in the ascending `keys`, and how often it occurs."""
    first = keys.searchsorted(wanted := wanted.astype(keys.dtype))
    return first, keys.searchsorted(wanted, "right") - first


def spread(owners: Ints, first: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Each position in some runs, beside its run's owner."""
    return np.repeat(owners, sizes), np.repeat(first - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
