"""A prepared graph: its entities, its triplets, and the edges that leave a set of nodes."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sse_ray.domain import Entity, Hop, Triplet
from sse_ray.knowledge.arrays import Ints, map_array, map_table
from sse_ray.knowledge.edges import EdgeGroup
from sse_ray.knowledge.schema import Schema
from sse_ray.knowledge.vocabulary import vocabulary_for


class Crossing(NamedTuple):
    """Edges that were followed, as parallel arrays."""

    sources: Ints
    targets: Ints
    edges: Ints

    def where(self, keep: NDArray[np.bool_]) -> "Crossing":
        return Crossing(self.sources[keep], self.targets[keep], self.edges[keep])


class Graph:
    """Nodes and edges are numbers. A share of the edges can be `hidden` from everything that reads the graph."""

    def __init__(
        self, folder: Path, name: str, fingerprint: str, vocabulary: Path | None, hidden: float = 0, seed: int = 0
    ) -> None:
        self.folder, self.name, self.fingerprint = folder, name, fingerprint
        stored = json.loads((folder / "schema.json").read_text())
        self.types = {name: range(*bounds) for name, bounds in stored["types"].items()}
        groups = [EdgeGroup(*group) for group in stored["groups"]]
        self.schema = Schema(groups, vocabulary_for(self.types, groups, vocabulary))
        self.nodes, self._attributes = map_table(folder / "nodes.arrow"), map_table(folder / "attributes.arrow")
        self.ends, self._attribute_edges, self._slots, self._offsets, self._neighbours, self._through = (
            map_array(folder, name) for name in ("ends", "attribute_edges", "slots", "offsets", "neighbours", "through")
        )
        self.rows, self.negated = stored["rows"], map_array(folder, "negated")
        """How many rows the file has, and the two nodes of each that denies its edge."""
        self.visible = np.random.default_rng(seed).random(len(self.ends)) >= hidden if hidden else None
        self._columns = [self.nodes[field].chunk(0) for field in Entity._fields]
        self.entity = lru_cache(1 << 17)(self._entity)
        self._cells = {name: self._attributes[name].chunk(0) for name in self._attributes.column_names}
        self.attribute_names, self.has_sources = list(self._cells), bool(self._cells)
        self._starts = [group.start for group in groups]

    def _entity(self, node: int) -> Entity:
        return Entity(*[column[node].as_py() for column in self._columns])

    def names(self, nodes: Sequence[int]) -> list[str]:
        return [self._names[node] for node in nodes]

    @cached_property
    def _names(self) -> list[str]:
        return self.nodes["name"].to_pylist()

    def ends_of(self, edges: list[int]) -> Ints:
        return self.ends[edges]

    def triplet(self, edge: int) -> Triplet:
        group = self.schema.groups[bisect_right(self._starts, edge) - 1]
        head, tail = self.ends[edge].tolist()[:: -1 if self.schema.is_turned(group) else 1]
        rows = range(*self._attribute_edges.searchsorted(np.array([edge, edge + 1], np.int32)).tolist())
        attributes = {
            name: text
            for name, cells in self._cells.items()
            if (text := "; ".join(dict.fromkeys(filter(None, [cells[row].as_py() for row in rows]))))
        }
        subtype = group.subtype if group.subtype in self.schema.vocabulary.relations[group.relation].subtypes else ""
        return Triplet(self.entity(head), group.relation, self.entity(tail), subtype, attributes)

    def source_counts(self, edges: Ints) -> Ints:
        """How many rows of the file state each edge. It is known only if the file has columns such as a PMID."""
        return self._attribute_edges.searchsorted(edges, "right") - self._attribute_edges.searchsorted(edges)

    def degrees(self, nodes: Ints, hop: Hop) -> Ints:
        """How many edges the index holds for each of `nodes`, which ascend. No edge is read, and hidden ones count."""
        sources, _, sizes = self._runs(nodes, hop)
        return np.bincount(nodes.searchsorted(sources), sizes, len(nodes)).astype(int)

    def _runs(self, nodes: Ints, hop: Hop) -> tuple[Ints, Ints, Ints]:
        """The node, start and size of each run of neighbours."""
        lists = np.array(self.schema.hops[hop])
        slots = (lists[:, None] * len(self.nodes) + nodes).ravel()
        positions = np.minimum(self._slots.searchsorted(slots), len(self._slots) - 1)
        found = self._slots[positions] == slots
        sources, positions = np.tile(nodes, len(lists))[found], positions[found]
        return sources, self._offsets[positions], self._offsets[positions + 1] - self._offsets[positions]

    def follow(self, nodes: Ints, hop: Hop, limit: int | None = None) -> tuple[Crossing, bool]:
        """Return the edges from `nodes` along `hop`, and whether `limit` cut them. Hubs are cut first."""
        sources, starts, sizes = self._runs(nodes, hop)
        if cut := limit is not None and bool(sizes.sum() > limit):
            order = np.argsort(sizes, kind="stable")
            sources, starts, sizes = sources[order], starts[order], sizes[order]
            sizes = np.diff(np.minimum(sizes.cumsum(), limit or 0), prepend=0)
        entries = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
        crossing = Crossing(np.repeat(sources, sizes), self._neighbours[entries], self._through[entries])
        return (crossing if self.visible is None else crossing.where(self.visible[crossing.edges])), cut

    def sources(self, hop: Hop) -> Ints:
        """The nodes that have an edge along `hop`, in ascending order. Hidden edges count."""
        sides = [(self.schema.groups[number // 2], number % 2) for number in self.schema.hops[hop]]
        return np.unique(np.concatenate([self.ends[group.start : group.stop, side] for group, side in sides]))

    def hops_at(self, node: int) -> list[Hop]:
        """The hops of whole relations along which the node has an edge. Hidden edges count."""
        slots = np.arange(2 * len(self.schema.groups)) * len(self.nodes) + node
        lists = np.flatnonzero(self._slots.take(self._slots.searchsorted(slots), mode="clip") == slots)
        return sorted({hop for number in lists.tolist() for hop in self.schema.hops_of_list[number]})

    def denied(self, node: int) -> set[int]:
        """The nodes that a negated row joins to this one."""
        return set(self.negated[:, ::-1][self.negated == node].tolist())

    def neighbours(self, node: int, hop: Hop) -> set[int]:
        return set(self.follow(np.array([node]), hop)[0].targets.tolist())
