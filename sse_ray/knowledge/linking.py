"""From a name in a question to the graph's entities. A near spelling never links; it is only offered."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from sse_ray.knowledge.arrays import Ints, map_array, map_table, save_arrays, save_table
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.words import GENERIC, SUFFIX, common_key, fold, name_key, short_name

Match = Literal["name", "alias", "id", "common name", "model"]
MATCHES: tuple[Match, ...] = ("name", "alias", "id", "common name")
PREFIXED_ID = re.compile(r"[A-Za-z][\w.]*:[A-Za-z]*\d[\w.-]*")
PLURAL = re.compile(r"(^| )[a-z]{5,}[a-rt-z]s$")
TUMOUR = re.compile(r"\b(carcinoma|neoplasm|tumou?r|malignancy)\b")


class Link(NamedTuple):
    """What a mention names: no node, one, or several that fit equally."""

    mention: str
    nodes: tuple[int, ...] = ()
    match: Match = "name"


def index_names(graph: Graph, alias_files: Iterable[Iterable[tuple[str, str, str]]], folder: Path) -> None:
    names, ids, types, sources = (graph.nodes[field].to_pylist() for field in ("name", "id", "type", "source"))
    # Compound::DB00014 is also DB00014, and MONDO's 4979 is also MONDO:4979.
    codes = [
        (node, form)
        for node, (code, source) in enumerate(zip(ids, sources, strict=True))
        if code != names[node] or "::" in code
        for form in {code, code.rpartition("::")[2], f"{source}:{code}"}
    ]
    keys, named = [name_key(name) for name in names], defaultdict(set)
    for node, name in chain(enumerate(names), codes):
        named[fold(name)].add(node)
    called = {type_name: {"", fold(type_name), *nouns} for type_name, nouns in graph.schema.vocabulary.types.items()}
    others, counts = list[tuple[int, str]](), []
    for aliases in alias_files:
        matches = [
            [(node, alias) for node in named[fold(name)] if fold(type_name) in called[types[node]]]
            for type_name, name, alias in aliases
        ]
        others += chain.from_iterable(matches)
        counts.append((sum(map(bool, matches)), len(matches)))
    (folder / "alias_counts.json").write_text(json.dumps(counts))
    others += [(row["node"], row["name"]) for row in map_table(graph.folder / "other_names.arrow").to_pylist()]
    codes += [(node, alias) for node, alias in others if PREFIXED_ID.fullmatch(alias)]
    others = [(node, alias) for node, alias in dict.fromkeys(others) if not PREFIXED_ID.fullmatch(alias)]
    entries = {(key, node, 0) for node, key in enumerate(keys)}
    entries |= {(name_key(alias), node, 1) for node, alias in others}
    spelt_nodes, spellings = zip(*sorted({(node, _spelling(key.split())) for key, node, _ in entries}), strict=True)
    save_table(folder / "spellings.arrow", pa.table({"node": spelt_nodes, "spelling": spellings}))
    entries |= {(common_key(key.split()), node, 3) for key, node, _ in entries}
    entries |= {(common_key(short), node, 4) for node, key in enumerate(keys) if (short := short_name(key.split()))}
    entries |= {(name_key(code), node, 2) for node, code in codes}
    table = np.array(sorted((_hash(key), node, rank) for key, node, rank in entries if key), np.int64).reshape(-1, 3)
    save_arrays(folder, hashes=table[:, 0].copy(), entries=table[:, 1:].copy())
    save_table(folder / "keys.arrow", pa.table({"key": [TUMOUR.sub("cancer", key) for key in keys]}))
    save_table(folder / "aliases.arrow", pa.table({"node": [n for n, _ in others], "alias": [a for _, a in others]}))


class Linker:
    def __init__(self, graph: Graph, folder: Path, alias_files: Sequence[Path]) -> None:
        self.graph, self.fingerprint, self._folder = graph, folder.name, folder
        self._hashes, self._entries = map_array(folder, "hashes").data, map_array(folder, "entries")
        self.alias_counts = dict(zip(alias_files, json.loads((folder / "alias_counts.json").read_text()), strict=True))
        """For each alias file, how many of its aliases are of an entity in the graph, and how many it has."""
        self._by_word: dict[str, dict[str, list[int]]] = {}

    @property
    def warnings(self) -> list[str]:
        """What the files fail to say, of which whoever uses them must be told."""
        return [
            f"No name in {file.name} matches an entity of {self.graph.name}, so none of its aliases is used. "
            "The column `name` holds the graph's names, and `alias` the others."
            for file, (matched, _) in self.alias_counts.items()
            if not matched
        ] + [
            f"{self.graph.name} has lost the direction of {name}: its rows run both ways, in no known order. "
            "Give each edge once, or keep the published file's order."
            for name, relation in self.graph.schema.vocabulary.relations.items()
            if relation.lost_direction
        ]

    def knows(self, key: str) -> bool:
        return bool(self._lookup(key))

    def recognises(self, words: list[str]) -> bool:
        """Whether `link` would find anything, of any type."""
        return bool(self._lookup(" ".join(words)) or self._common(words))

    def link(self, mention: str, type_name: str | None = None) -> Link:
        """Link among entities of type `type_name`, in the order of `MATCHES`, and the closest spelling first."""
        wanted, key = self.graph.types[type_name] if type_name else range(len(self.graph.nodes)), name_key(mention)
        found = [(node, rank) for node, rank in self._lookup(key) if node in wanted]
        found = found or [(node, rank) for node, rank in self._common(key.split()) if node in wanted]
        if not found:
            return Link(mention)
        best = min(rank for _, rank in found)
        nodes, match = list(dict.fromkeys(node for node, rank in found if rank == best)), MATCHES[min(best, 3)]
        if len(nodes) > 1:
            names = self.graph.names(nodes)
            for same in (str.strip, fold, lambda text: fold(SUFFIX.sub("", text))):
                if literal := [node for node, name in zip(nodes, names, strict=True) if same(name) == same(mention)]:
                    return Link(mention, tuple(literal), match)
        return Link(mention, tuple(nodes), match)

    def types_of(self, mention: str) -> list[str]:
        key = name_key(mention)
        return sorted({self.graph.entity(node).type for node, _ in self._lookup(key) + self._common(key.split())})

    def also_called(self, link: Link) -> list[int]:
        """Entities of the same type that have this one's name as an alias: COX2 is a gene, and a name for PTGS2."""
        if link.match != "name" or not link.nodes:
            return []
        peers = self.graph.types[self.graph.entity(link.nodes[0]).type]
        found = self._lookup(name_key(link.mention))
        return [node for node, rank in found if MATCHES[rank] == "alias" and node in peers and node not in link.nodes]

    def with_rivals(self, link: Link) -> Link:
        """A name gives way to doubt when the graph holds at least as much on an entity that has it as an alias."""
        if not (others := self.also_called(link)):
            return link
        hops = self.graph.schema.hops_from(self.graph.entity(others[0]).type)
        sizes = {
            node: sum(self.graph.degrees(np.array([node]), hop)[0] for hop in hops if not hop.subtype)
            for node in (link.nodes[0], *others)
        }
        return link._replace(nodes=(*link.nodes, *(node for node in others if sizes[node] >= sizes[link.nodes[0]])))

    def alike(self, mention: str, type_name: str | None, most: int) -> list[int]:
        """The entities with a name or an alias that is spelt most like an unknown one, or holds all its words."""
        wanted = self.graph.types[type_name] if type_name else range(len(self.graph.nodes))
        nodes, spellings = self._spellings
        start, stop = nodes.searchsorted([wanted.start, wanted.stop])
        said = [next(iter(get_close_matches(word, GENERIC, 1, 0.85)), word) for word in name_key(mention).split()]
        cutoff = 80 if len(mention) > 4 else 75  # One wrong letter is a larger share of a short name.
        closest = _closest(_spelling(said), spellings[start:stop], cutoff)
        return list(dict.fromkeys(nodes[start:stop][closest].tolist()))[:most]

    def namesakes(self, node: int) -> list[int]:
        """Entities of the same type with nearly the same name. Each shares one of its two rarest words."""
        type_name = self.graph.entity(node).type
        if type_name not in self._by_word:
            self._by_word[type_name] = defaultdict(list)
            for other in self.graph.types[type_name]:
                for word in self._keys[other].split():
                    self._by_word[type_name][word].append(other)
        rarest = sorted((self._by_word[type_name][word] for word in self._keys[node].split()), key=len)[:2]
        others = sorted(set(chain(*rarest)) - {node})
        return [others[at] for at in _closest(self._keys[node], [self._keys[other] for other in others], 90)]

    @cached_property
    def aliases(self) -> dict[int, list[str]]:
        by_node: dict[int, list[str]] = {}
        for row in map_table(self._folder / "aliases.arrow").to_pylist():
            by_node.setdefault(row["node"], []).append(row["alias"])
        return by_node

    @cached_property
    def _keys(self) -> list[str]:
        return map_table(self._folder / "keys.arrow")["key"].to_pylist()

    @cached_property
    def _spellings(self) -> tuple[Ints, list[str]]:
        table = map_table(self._folder / "spellings.arrow")
        return table["node"].to_numpy(), table["spelling"].to_pylist()

    def _lookup(self, key: str) -> list[list[int]]:
        # "Seizures" names Seizure. A short word or one with a digit may be a symbol whose last letter matters.
        return self._entries_of(key) or (self._entries_of(key[:-1]) if PLURAL.search(key) else [])

    def _common(self, words: list[str]) -> list[list[int]]:
        return self._entries_of(common_key(words))

    def _entries_of(self, key: str) -> list[list[int]]:
        start = stop = bisect_left(self._hashes, hashed := _hash(key))
        while stop < len(self._hashes) and self._hashes[stop] == hashed:
            stop += 1
        return self._entries[start:stop].tolist() if stop > start else []


def _spelling(said: list[str]) -> str:
    """A name's own words. That both end in "syndrome" does not make Bartter's like Rett's."""
    return TUMOUR.sub("cancer", " ".join([word for word in said if word not in GENERIC] or said))


def _closest(key: str, keys: list[str], cutoff: int) -> list[int]:
    """The positions of the keys that are most like `key`, the closest first."""
    from rapidfuzz import fuzz, process

    close = process.extract(key, keys, scorer=fuzz.token_set_ratio, score_cutoff=cutoff, limit=None)
    close.sort(key=lambda hit: -hit[1] - fuzz.ratio(key, hit[0]))
    return [int(position) for _, _, position in close]


def _hash(key: str) -> int:
    return xxhash.xxh3_64_intdigest(key.encode(errors="replace")) >> 1
