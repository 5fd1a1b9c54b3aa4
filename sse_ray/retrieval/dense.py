"""The paper's retrieval: triplets ranked by cosine to the information gap."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sse_ray.domain import Pattern
from sse_ray.knowledge.arrays import Ints
from sse_ray.knowledge.linking import Linker
from sse_ray.retrieval.encoder import Encoder
from sse_ray.storage import cached, digest

ALIASES_SHOWN = 2
BLOCK = 50_000


class TripletIndex:
    """One faiss index for each kind of edge, so the schema filters before the cut and unused kinds cost nothing."""

    def __init__(self, linker: Linker, encoder: Encoder) -> None:
        self._graph, self._linker, self._encoder = linker.graph, linker, encoder
        self._indexes: dict[int, tuple[Any, Ints]] = {}
        self._nearest = lru_cache(1 << 14)(self._search_kind)  # A tree's branches search for the same gaps.

    def search(self, gap: str, pattern: Pattern, most: int, held: Sequence[int] = ()) -> list[int]:
        """The best edges not yet `held`, of the kinds that `pattern` follows, or of any kind if it is empty."""
        schema = self._graph.schema
        kinds = {lane // 2 for hop in pattern for lane in schema.lanes[hop]} or range(len(schema.kinds))
        # Within a kind, a pair of entities has at most two edges: one each way.
        hits = [hit for kind in kinds for hit in self._nearest(gap, kind, 2 * (most + len(held)))]
        ranked = self._one_for_each_pair([*held, *(edge for _, edge in sorted(hits))])
        return [edge for edge in ranked if edge not in held][:most]

    def rank(self, gap: str, edges: Sequence[int], most: int) -> list[int]:
        """The best of a few given edges, which needs no index."""
        if len(edges) <= most:
            return self._one_for_each_pair(edges)
        cosines = self._encoder.encode([self._text(edge) for edge in edges]) @ self._encoder.encode([gap])[0]
        return self._one_for_each_pair(edges[place] for place in np.argsort(-cosines, kind="stable"))[:most]

    def _search_kind(self, gap: str, kind: int, most: int) -> list[tuple[float, int]]:
        index, edges = self._index(kind)
        cosines, places = index.search(self._encoder.encode([gap]), most)
        return [(-cosine, int(edges[at])) for cosine, at in zip(cosines[0], places[0], strict=True) if at >= 0]

    def _one_for_each_pair(self, edges: Iterable[int]) -> list[int]:
        first: dict[frozenset[int], int] = {}
        for edge in edges:
            first.setdefault(frozenset(self._graph.ends[edge].tolist()), edge)
        return list(first.values())

    def _text(self, edge: int) -> str:
        triplet, ends = self._graph.triplet(edge), self._graph.ends[edge].tolist()
        aliases = dict(zip(self._graph.names(ends), map(self._linker.aliases.get, ends), strict=True))
        head, tail = (
            f"{end.name} ({', '.join(known[:ALIASES_SHOWN])})" if (known := aliases[end.name]) else end.name
            for end in (triplet.head, triplet.tail)
        )
        relation = self._graph.schema.vocabulary.relations[triplet.relation]
        return f"{head} {(relation.subtypes.get(triplet.subtype, relation).forward or relation.forward)[0]} {tail}"

    def _index(self, number: int) -> tuple[Any, Ints]:
        import faiss

        if number not in self._indexes:
            kind = self._graph.schema.kinds[number]
            edges = np.arange(kind.start, kind.stop)

            def build(folder: Path) -> None:
                index = faiss.IndexFlatIP(self._encoder.encode([""]).shape[1])
                for start in range(0, len(edges), BLOCK):
                    index.add(self._encoder.encode_once([self._text(edge) for edge in edges[start : start + BLOCK]]))
                faiss.write_index(index, str(folder / "triplets.faiss"))

            key = digest(self._linker.fingerprint, self._encoder.name, kind, self._text(kind.start))
            index = faiss.read_index(str(cached("indexes", key, build) / "triplets.faiss"), faiss.IO_FLAG_MMAP_IFC)
            if self._graph.visible is not None:
                edges = edges[self._graph.visible[edges]]
                vectors, index = index.reconstruct_batch(edges - kind.start), faiss.IndexFlatIP(index.d)
                index.add(vectors)
            self._indexes[number] = faiss.index_cpu_to_all_gpus(index) if faiss.get_num_gpus() else index, edges
        return self._indexes[number]
