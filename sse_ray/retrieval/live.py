"""The user's own retriever, such as a live database, as a source of edges for a walk.

It is called as `retriever(entities, relation)`, and gives the triplets of that relation that touch those entities.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from sse_ray.domain import Entity, Hop, Triplet
from sse_ray.knowledge.arrays import Ints
from sse_ray.knowledge.graph import Crossing, Graph
from sse_ray.knowledge.words import spoken
from sse_ray.plugins import Plugin


class ExtendedGraph(Graph):
    """The graph file, and what a retriever has returned, numbered after the file's own entities and edges."""

    def __init__(self, graph: Graph, retriever: Plugin) -> None:
        vars(self).update(vars(graph))
        self.name, self.has_sources = f"{retriever.name} over {graph.name}", False
        self.retriever, self._file = retriever, graph
        self._entities, self._triplets = list[Entity](), list[Triplet]()
        self._nodes, self._edges = dict[tuple[str, str], int](), dict[str, int]()
        self._by_name: dict[tuple[str, str], int] = {}
        columns = (graph.nodes[field].to_pylist() for field in ("type", "id", "name"))
        for node, (kind, code, called) in enumerate(zip(*columns, strict=True)):
            self._nodes[kind, code], self._by_name[kind, called] = node, node
        self.entity = self._any_entity  # type: ignore[assignment]

    def _any_entity(self, node: int) -> Entity:
        return self._file.entity(node) if node < len(self.nodes) else self._entities[node - len(self.nodes)]

    def names(self, nodes: Sequence[int]) -> list[str]:
        return [self.entity(node).name for node in nodes]

    def ends_of(self, edges: list[int]) -> Ints:
        return np.array([[self.node_of(end) for end in (fact.head, fact.tail)] for fact in map(self.triplet, edges)])

    def triplet(self, edge: int) -> Triplet:
        return self._file.triplet(edge) if edge < len(self.ends) else self._triplets[edge - len(self.ends)]

    def node_of(self, entity: Entity) -> int:
        """By its id. Where it has none, or the file has none, by its name."""
        name, code, kind = entity.name, entity.id or entity.name, entity.type
        if (kind, code) not in self._nodes:
            namesake = self._by_name.get((kind, name))
            if namesake is not None and name in (code, self.entity(namesake).id):
                return namesake
            self._nodes[kind, code] = len(self.nodes) + len(self._entities)
            self._entities.append(entity._replace(id=code))
        return self._nodes[kind, code]

    def edge_of(self, triplet: Triplet) -> int:
        if (key := repr(triplet)) not in self._edges:
            self._edges[key] = len(self.ends) + len(self._triplets)
            self._triplets.append(triplet)
        return self._edges[key]


class LiveEdges:
    """Only a triplet that makes the very step that was asked for is kept, so no retriever can back a wrong answer."""

    def __init__(self, graph: ExtendedGraph) -> None:
        self._graph, self._unhidden = graph, copy(graph)
        self._unhidden.visible = None
        self._types = {spoken(kind): kind for kind in graph.types}

    def follow(self, nodes: Ints, hop: Hop, limit: int | None = None) -> tuple[Crossing, bool]:
        found, hidden, cut = dict[tuple[int, int, str], Triplet](), self._hidden(nodes, hop), False
        for source, target, triplet in self._steps(nodes.tolist(), hop):
            if (source, target) in hidden:
                continue
            if cut := len(found) == limit and (source, target, triplet.subtype) not in found:
                break
            held = found.setdefault((source, target, triplet.subtype), triplet).attributes
            for name, text in triplet.attributes.items():  # As in a file, rows that state one edge pool their sources.
                held[name] = "; ".join(dict.fromkeys([*held.get(name, text).split("; "), *text.split("; ")]))
        rows = [(source, target, self._graph.edge_of(triplet)) for (source, target, _), triplet in found.items()]
        return Crossing(*np.array(sorted(rows), int).reshape(-1, 3).T), cut

    def degrees(self, nodes: Ints, hop: Hop) -> Ints:
        """They are not known in advance."""
        return np.zeros(len(nodes), int)

    def _steps(self, nodes: list[int], hop: Hop) -> Iterator[tuple[int, int, Triplet]]:
        graph, asked = self._graph, {node: self._graph.entity(node) for node in nodes}
        by_name = {(entity.type, entity.name): entity for entity in asked.values()}  # The file may have namesakes.
        subtypes = graph.schema.vocabulary.relations[hop.relation].subtypes
        for triplet in self._returned(list(asked.values()), hop.relation) if nodes else ():
            subtype = triplet.subtype if triplet.subtype in subtypes else ""
            if triplet.relation != hop.relation or hop.subtype not in ("", subtype):
                continue
            ends = (end if end.id else by_name.get((end.type, end.name), end) for end in (triplet.head, triplet.tail))
            head, tail = map(graph.node_of, ends)
            kept = replace(triplet, head=graph.entity(head), tail=graph.entity(tail), subtype=subtype)
            ways = [(head, tail), (tail, head)]
            for source, target in [ways[hop.backward]] if graph.schema.is_directed(hop) else ways:
                if source in asked and graph.entity(target).type == hop.target:
                    yield source, target, kept

    def _returned(self, entities: list[Entity], relation: str) -> Iterator[Triplet]:
        with self._graph.retriever.running() as retrieve:
            for triplet in retrieve(entities, relation):
                if not (isinstance(triplet, Triplet) and {type(triplet.head), type(triplet.tail)} == {Entity}):
                    raise TypeError(f"expected a Triplet of two Entity objects, and got {triplet!r:.80}")
                head, tail = (self._as_in_file(end) for end in (triplet.head, triplet.tail))
                if not (head.name and tail.name):
                    raise ValueError(f"an entity has no name, in {triplet.head!r:.80} and {triplet.tail!r:.80}")
                cells = {str(name): text for name, cell in triplet.attributes.items() if (text := _text(cell))}
                yield replace(triplet, head=head, tail=tail, attributes=cells)

    def _as_in_file(self, entity: Entity) -> Entity:
        """The file's reader takes "drug" and "biolink:Drug" for one type, too."""
        name, code, kind, source = map(_text, entity)
        return Entity(name, code, kind if kind in self._graph.types else self._types.get(spoken(kind), kind), source)

    def _hidden(self, nodes: Ints, hop: Hop) -> set[tuple[int, int]]:
        """What `hidden_edges` takes from the file is taken from the retriever too."""
        if self._graph.visible is None:
            return set()
        own = nodes[nodes < len(self._graph.nodes)]
        every, shown = (graph.follow(own, hop)[0] for graph in (self._unhidden, self._graph))
        return set(zip(*every[:2], strict=True)) - set(zip(*shown[:2], strict=True))


def _text(cell: object) -> str:
    """A database's NULL, or a frame's missing value, is no text."""
    is_missing = not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")
    return "" if is_missing else str(cell).strip()
