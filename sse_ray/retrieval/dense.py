"""The paper's retrieval: triplets ranked by cosine to the information gap."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from sse_ray.domain import Pattern
from sse_ray.errors import SseRayError
from sse_ray.knowledge.arrays import Ints
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.schema import Schema
from sse_ray.retrieval.encoder import Encoder, Vectors
from sse_ray.retrieval.vectors import TripletVectors, VectorFile, encode_missing
from sse_ray.storage import cache_dir

Search = Callable[[Vectors, int], tuple[NDArray[np.float32], Ints]]
"""From one query and a count to the best cosines and their rows, padded with the row -1."""


def kinds_searched(schema: Schema, pattern: Pattern) -> set[int]:
    """The kinds of edge that `pattern` follows, or every kind if it is empty."""
    return {number // 2 for hop in pattern for number in schema.hops[hop]} or set(range(len(schema.groups)))


class TripletIndex:
    """Each kind of edge is searched apart, so the schema filters before the cut and unused kinds cost nothing."""

    def __init__(self, linker: Linker, encoder: Encoder) -> None:
        self._graph, self._encoder, self._vectors = linker.graph, encoder, TripletVectors(linker, encoder)
        self._searches: dict[int, Search] = {}
        self._nearest = lru_cache(1 << 14)(self._search_kind)  # A tree's branches search for the same gaps.

    def search(self, gap: str, pattern: Pattern, most: int, held: Sequence[int] = ()) -> list[int]:
        """The best edges not yet `held`, of the kinds that `pattern` follows, or of any kind if it is empty."""
        kinds = kinds_searched(self._graph.schema, pattern)
        if unopened := kinds - self._searches.keys():
            encode_missing([self._vectors.file(kind) for kind in unopened], self._vectors.encode)
        # Within a kind, a pair of entities has at most two edges: one each way.
        hits = [hit for kind in kinds for hit in self._nearest(gap, kind, 2 * (most + len(held)))]
        ranked = self._one_for_each_pair([*held, *(edge for _, edge in sorted(hits))])
        return [edge for edge in ranked if edge not in held][:most]

    def rank(self, gap: str, edges: Sequence[int], most: int) -> list[int]:
        """The best of a few given edges, which needs no index."""
        if len(edges) <= most:
            return self._one_for_each_pair(edges)
        cosines = self._encoder.encode([self._vectors.text(edge) for edge in edges]) @ self._encoder.encode([gap])[0]
        return self._one_for_each_pair(edges[position] for position in np.argsort(-cosines, kind="stable"))[:most]

    def _search_kind(self, gap: str, kind: int, most: int) -> list[tuple[float, int]]:
        query, start = self._encoder.encode([gap]).astype(np.float32), self._graph.schema.groups[kind].start
        if kind not in self._searches:
            self._searches[kind] = self._open(self._vectors.file(kind))
        cosines, rows = self._searches[kind](query, most)
        return [(-cosine, start + int(row)) for cosine, row in zip(cosines[0], rows[0], strict=True) if row >= 0]

    def _open(self, file: VectorFile) -> Search:
        import faiss

        vectors, visible = file.mapped(), self._graph.visible
        shown = np.ones(len(vectors), bool) if visible is None else visible[file.rows.start : file.rows.stop]
        if not faiss.get_num_gpus():
            return partial(_search_in_place, vectors, np.packbits(shown, bitorder="little"))
        index = faiss.IndexIDMap(faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(vectors.shape[1])))
        index.add_with_ids(vectors[shown], np.flatnonzero(shown))
        return index.search

    def _one_for_each_pair(self, edges: Iterable[int]) -> list[int]:
        first: dict[frozenset[int], int] = {}
        for edge in edges:
            first.setdefault(frozenset(self._graph.ends_of([edge])[0].tolist()), edge)
        return list(first.values())


def _search_in_place(
    vectors: Vectors, shown_bits: NDArray[np.uint8], query: Vectors, most: int
) -> tuple[NDArray[np.float32], Ints]:
    """What a flat faiss index does, without the copy of the vectors that it would hold."""
    from faiss import IDSelectorBitmap, knn_inner_product, swig_ptr

    (count, width), shown = vectors.shape, IDSelectorBitmap(shown_bits)
    if query.shape != (1, width):  # faiss is handed bare pointers.
        raise SseRayError(f"the cached index is not this encoder's; delete {cache_dir() / 'indexes'}")
    cosines, rows = np.empty((1, most), np.float32), np.empty((1, most), np.int64)
    knn_inner_product(swig_ptr(query), swig_ptr(vectors), width, 1, count, most, *map(swig_ptr, (cosines, rows)), shown)
    return cosines, rows
