"""From a name in a question to the graph's entities. Only an exact name, alias or id links; the rest are offered."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from sse_ray.knowledge.arrays import map_array, map_table, save_arrays, save_table
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.words import SUFFIX, fold, name_key

Match = Literal["name", "alias", "id", "model"]
MATCHES: tuple[Match, ...] = ("name", "alias", "id")
TUMOUR = re.compile(r"\b(carcinoma|neoplasm|tumou?r|malignancy)\b")


class Link(NamedTuple):
    """What a mention names: no node, one, or several that fit equally."""

    mention: str
    nodes: tuple[int, ...] = ()
    match: Match = "name"


def index_names(graph: Graph, aliases: Iterable[tuple[str, str, str]], folder: Path) -> None:
    names, ids, types = (graph.nodes[field].to_pylist() for field in ("name", "id", "type"))
    keys = [name_key(name) for name in names]
    named: dict[str, list[int]] = {}
    for node, name in enumerate(names):
        named.setdefault(fold(name), []).append(node)
    called = {kind: {"", fold(kind), *nouns} for kind, nouns in graph.schema.vocabulary.types.items()}
    others = [
        (node, alias)
        for kind, name, alias in aliases
        for node in named.get(fold(name), ())
        if alias and fold(kind) in called[types[node]]
    ]
    entries = {(key, node, 0) for node, key in enumerate(keys)}
    entries |= {(name_key(alias), node, 1) for node, alias in others}
    entries |= {(name_key(id_), node, 2) for node, id_ in enumerate(ids) if id_ != names[node]}
    table = np.array(sorted((_hash(key), node, rank) for key, node, rank in entries if key), np.int64).reshape(-1, 3)
    save_arrays(folder, hashes=table[:, 0].copy(), entries=table[:, 1:].copy())
    save_table(folder / "keys.arrow", pa.table({"key": [TUMOUR.sub("cancer", key) for key in keys]}))
    save_table(folder / "aliases.arrow", pa.table({"node": [n for n, _ in others], "alias": [a for _, a in others]}))


class Linker:
    def __init__(self, graph: Graph, folder: Path) -> None:
        self.graph, self.fingerprint, self._folder = graph, folder.name, folder
        self._hashes, self._entries = map_array(folder, "hashes"), map_array(folder, "entries")
        self._by_word: dict[str, dict[str, list[int]]] = {}

    def knows(self, key: str) -> bool:
        return bool(self._lookup(key))

    def link(self, mention: str, kind: str | None = None) -> Link:
        """Link among entities of type `kind`: names before aliases before ids, and the closest spelling first."""
        wanted = self.graph.types[kind] if kind else range(len(self.graph.nodes))
        found = [(node, rank) for node, rank in self._lookup(name_key(mention)) if node in wanted]
        if not found:
            return Link(mention)
        best = min(rank for _, rank in found)
        nodes = [node for node, rank in found if rank == best]
        if len(nodes) > 1:
            names = self.graph.names(nodes)
            for same in (str.strip, fold, lambda text: fold(SUFFIX.sub("", text))):
                if literal := [node for node, name in zip(nodes, names, strict=True) if same(name) == same(mention)]:
                    return Link(mention, tuple(literal), MATCHES[best])
        return Link(mention, tuple(nodes), MATCHES[best])

    def alike(self, mention: str, kind: str | None, most: int) -> list[int]:
        """The entities whose names are spelt most like an unknown one, or hold all its words."""
        nodes = self.graph.types[kind] if kind else range(len(self.graph.nodes))
        return self._closest(TUMOUR.sub("cancer", name_key(mention)), nodes, 70)[:most]

    def namesakes(self, node: int) -> list[int]:
        """Entities of the same type with nearly the same name. Each shares one of its two rarest words."""
        kind = self.graph.entity(node).type
        if kind not in self._by_word:
            self._by_word[kind] = defaultdict(list)
            for each in self.graph.types[kind]:
                for word in self._keys[each].split():
                    self._by_word[kind][word].append(each)
        rarest = sorted((self._by_word[kind][word] for word in self._keys[node].split()), key=len)[:2]
        return self._closest(self._keys[node], sorted(set(chain(*rarest)) - {node}), 90)

    def _closest(self, key: str, nodes: Sequence[int], cutoff: int) -> list[int]:
        from rapidfuzz import fuzz, process

        keys = [self._keys[node] for node in nodes]
        close = process.extract(key, keys, scorer=fuzz.token_set_ratio, score_cutoff=cutoff, limit=None)
        close.sort(key=lambda hit: -hit[1] - fuzz.ratio(key, hit[0]))
        return [nodes[int(place)] for _, _, place in close]

    @cached_property
    def aliases(self) -> dict[int, list[str]]:
        by_node: dict[int, list[str]] = {}
        for row in map_table(self._folder / "aliases.arrow").to_pylist():
            by_node.setdefault(row["node"], []).append(row["alias"])
        return by_node

    @cached_property
    def _keys(self) -> list[str]:
        return map_table(self._folder / "keys.arrow")["key"].to_pylist()

    def _lookup(self, key: str) -> list[list[int]]:
        hashed = _hash(key)
        entries = self._entries[self._hashes.searchsorted(hashed) : self._hashes.searchsorted(hashed, "right")].tolist()
        # "Seizures" names Seizure. A short word or one with a digit may be a symbol whose last letter matters.
        return entries or (self._lookup(key[:-1]) if re.search(r"(^| )[a-z]{5,}[a-rt-z]s$", key) else [])


def _hash(key: str) -> int:
    return xxhash.xxh3_64_intdigest(key.encode(errors="replace")) >> 1
