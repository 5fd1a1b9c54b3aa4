"""From batches of edge rows to the arrays that a graph maps into memory."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sse_ray.errors import InputError
from sse_ray.knowledge.arrays import Ints, save_arrays, save_table
from sse_ray.knowledge.edges import EdgeGroup
from sse_ray.knowledge.formats.labels import LAYOUTS, NEGATED, Spellings, relation_of, types_of
from sse_ray.knowledge.formats.readers import JOIN_FILES, LABEL_FIELDS, NODE_FIELDS, UNTYPED, EdgeBatch
from sse_ray.knowledge.formats.tables import ROW
from sse_ray.knowledge.vocabulary import has_fixed_ends
from sse_ray.knowledge.words import spoken

NEARLY_ALL = 0.9
"""PrimeKG merges diseases, which leaves a few of its hierarchy's edges running both ways."""


class Numbering:
    """Gives each distinct key a number, and keeps the first row that had it."""

    def __init__(self, key: Sequence[str]) -> None:
        self._key, self._numbers = key, dict[str, int]()
        self._rows: list[pa.Table] = []

    def number(self, table: pa.Table) -> Ints:
        keys = pc.binary_join_element_wise(*(table[field] for field in self._key), "\x1f").combine_chunks()
        encoded, known = keys.dictionary_encode(), len(self._numbers)
        distinct = (unicodedata.normalize("NFC", key) for key in encoded.dictionary.to_pylist())
        numbers = np.array([self._numbers.setdefault(key, len(self._numbers)) for key in distinct])
        found, first = np.unique(numbers, return_index=True)
        self._rows.append(table.take(pc.index_in(encoded.dictionary.take(first[found >= known]), keys)))
        return numbers.astype(np.int32)[encoded.indices.to_numpy()]

    def rows(self) -> pa.Table:
        return pa.concat_tables(self._rows)


def prepare(batches: Iterable[EdgeBatch], source: Path, folder: Path) -> None:
    node_numbers, label_numbers = Numbering(("type", "id", "name")), Numbering((*LABEL_FIELDS, "negated"))
    parts, attributes = [], []
    for batch in batches:
        numbers = node_numbers.number(batch.heads), node_numbers.number(batch.tails), label_numbers.number(batch.labels)
        parts.append(np.stack(numbers))
        large = dict.fromkeys(batch.attributes.column_names, pa.large_string())  # One may pass 2 GB.
        attributes.append(batch.attributes.cast(pa.schema(large | {ROW: pa.int32()})))
    if not parts:
        raise InputError(f"{source}: no edges. {JOIN_FILES}")
    heads, tails, labels = np.concatenate(parts, axis=1)
    del parts

    types, renumbered = _save_nodes(folder, node_numbers.rows(), batch.synonyms)
    type_names, type_of = types.dictionary.to_pylist(), types.indices.to_numpy()
    relations, relation_of_label, is_inverse = _relations(label_numbers.rows())
    turned = is_inverse[labels]
    heads[turned], tails[turned] = tails[turned], heads[turned]
    heads, tails, labels = renumbered[heads], renumbered[tails], relation_of_label[labels]
    negated = np.array([relation == NEGATED for relation in relations])[labels]
    if negated.all():
        raise InputError(f"{source}: no edges, since every row is negated")
    row_groups = [
        part
        for rows in _rows_by_group(labels, type_of[heads], type_of[tails], len(type_names))
        if not negated[rows[0]]
        for part in _by_direction(relations[labels[rows[0]]][0], rows, heads, tails, type_of)
    ]
    is_sorted = cache(lambda: any(all(_is_grouped(end[rows]) for rows in row_groups) for end in (heads, tails)))

    groups, edges, edge_of_row, count = [], [], np.full(len(heads), -1, np.int32), 0
    for rows in row_groups:
        head, tail = heads[rows], tails[rows]
        head_type, tail_type = type_of[head[0]], type_of[tail[0]]
        flipped = type_of[head] != head_type
        head, tail = np.where(flipped, tail, head), np.where(flipped, head, tail)
        first, inverse, mirrored, oriented = _distinct(head, tail, is_sorted)
        edges.append(np.stack([head[first], tail[first]], axis=1))
        edge_of_row[rows] = count + inverse
        (relation, subtype), pair = relations[labels[rows[0]]], (type_names[head_type], type_names[tail_type])
        mirrored |= bool(flipped.any())
        groups.append(EdgeGroup(relation, subtype, *pair, mirrored, oriented, count, count + len(first)))
        count += len(first)

    cells = pa.concat_tables(attributes, promote_options="default").drop_columns(ROW)
    by_edge = np.argsort(edge_of_row, kind="stable")[negated.sum() :] if cells.num_columns else np.empty(0, np.int64)
    save_table(folder / "attributes.arrow", cells.take(by_edge))
    save_arrays(folder, ends=np.concatenate(edges), attribute_edges=edge_of_row[by_edge])
    save_arrays(folder, negated=np.stack([heads[negated], tails[negated]], axis=1))
    _save_adjacency(folder, groups, edges, len(type_of))
    bounds = np.searchsorted(type_of, np.arange(len(type_names) + 1)).tolist()
    ranges = {name: bounds[index : index + 2] for index, name in enumerate(type_names)}
    (folder / "schema.json").write_text(json.dumps({"types": ranges, "groups": groups, "rows": len(heads)}))


def _save_nodes(folder: Path, found: pa.Table, synonyms: pa.Array | None) -> tuple[pa.DictionaryArray, Ints]:
    """Merge the rows that are one node, and keep their other names. Return each node's type, and each row's node."""
    found = found.set_column(0, "type", types_of(found["type"]))
    # An id alone can mean two things: in a table of nodes, whose keys decide, and in a graph without types.
    is_listed = ROW in found.column_names
    merged = Numbering(("type", "id", "name") if is_listed or found["type"][0].as_py() == UNTYPED else ("type", "id"))
    numbers = merged.number(found if is_listed else _with_shared_ids(_with_whole_ids(found)))
    # Sorted nodes make each type one range, and make results independent of the order of rows.
    order = pc.sort_indices(merged.rows(), [(field, "ascending") for field in ("type", "name", "id")])
    nodes, renumbered = merged.rows().take(order), np.argsort(order.to_numpy()).astype(np.int32)[numbers]
    others = pa.table({"node": renumbered, "name": found["name"]})
    others = others.filter(pc.not_equal(found["name"], nodes["name"].take(renumbered)))
    if is_listed and synonyms:
        lists = synonyms.take(found[ROW].combine_chunks())
        listed = pa.table({"node": renumbered[lists.value_parent_indices().to_numpy()], "name": lists.flatten()})
        others = pa.concat_tables([others, listed], promote_options="permissive")
    save_table(folder / "nodes.arrow", nodes.select(NODE_FIELDS))
    save_table(folder / "other_names.arrow", others)
    return nodes["type"].combine_chunks().dictionary_encode(), renumbered


def _with_whole_ids(found: pa.Table) -> pa.Table:
    """pandas writes 7 as 7.0. Where other ids have decimals, as in ICD-9, those are two codes."""
    if pc.any(pc.match_substring_regex(found["id"], r"\d\.\d*[1-9]")).as_py():
        return found
    return found.set_column(2, "id", pc.replace_substring_regex(found["id"], r"^(\d+)\.0$", r"\1"))


def _with_shared_ids(found: pa.Table) -> pa.Table:
    """A row without an id is the one node that has its name and an id, or else the first that has its name."""
    namesakes, chosen = dict[tuple[str, ...], dict[int, str]](), np.arange(len(found))
    for row, (kind, name, code) in enumerate(zip(*found.select(NODE_FIELDS[:3]).to_pydict().values(), strict=True)):
        key = kind, *(name if _case_matters(kind, name) else name.lower()).split()
        namesakes.setdefault(key, {})[row] = code if code != name else ""
    for id_of_row in namesakes.values():
        if without := [row for row, code in id_of_row.items() if not code]:
            row_of_id = {code: row for row, code in reversed(id_of_row.items()) if code}
            chosen[without] = row_of_id.popitem()[1] if len(row_of_id) == 1 else without[0]
    return found.take(chosen)


def _case_matters(kind: str, name: str) -> bool:
    """Gout is gout. But CAT is no cat, a gene's case tells its species, and miR-21 is made from mir-21."""
    word = "[a-z]{5}" if kind == UNTYPED else "[a-z]{3}"  # Without types, Pten can be told from a word only by length.
    is_symbol = re.search("[a-z][A-Z]", name) or not re.search(word, name)
    return bool(is_symbol or re.search(r"(?i)gene|protein|rnas?\b|transcript", kind))


def _relations(labels: pa.Table) -> tuple[list[tuple[str, str]], Ints, Ints]:
    """The distinct relations with their subtypes, which each label is, and whether it is that one's inverse."""
    names, subtypes, numbers = Spellings(), Spellings(), dict[tuple[str, str], int]()
    pairs = [(names.first(name), subtypes.first(subtype)) for name, subtype in map(relation_of, labels.to_pylist())]
    present = {spoken(name): name for name, _ in pairs}
    kept = [(present.get(LAYOUTS["inverses"].get(spoken(name).removeprefix("is ")), name), sub) for name, sub in pairs]
    found = [numbers.setdefault(pair, len(numbers)) for pair in kept]
    return list(numbers), np.array(found, np.int32), (np.array(kept) != np.array(pairs)).any(axis=1)


def _rows_by_group(labels: Ints, head_types: Ints, tail_types: Ints, types: int) -> list[Ints]:
    """Group rows by label and pair of types, whichever way round, keeping the file's order in each group."""
    codes = (labels.astype(np.int64) * types + np.minimum(head_types, tail_types)) * types
    codes += np.maximum(head_types, tail_types)
    order = np.argsort(codes, kind="stable").astype(np.int32)
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _by_direction(relation: str, rows: Ints, heads: Ints, tails: Ints, type_of: Ints) -> list[Ints]:
    """Rows that run both ways between two types are two groups, unless they mostly mirror each other."""
    flipped = type_of[heads[rows]] != type_of[heads[rows[0]]]
    if has_fixed_ends(relation) or not flipped.any():
        return [rows]
    there, back = rows[~flipped], rows[flipped]
    mirrors = np.intersect1d(_pairs(heads[there], tails[there]), _pairs(tails[back], heads[back]))
    is_mirrored = 2 * len(mirrors) > max(len(there), len(back)) and not relation.startswith("biolink:")
    return [rows] if is_mirrored else [there, back]


def _pairs(head: Ints, tail: Ints) -> Ints:
    return head.astype(np.int64) << 32 | tail


def _distinct(head: Ints, tail: Ints, is_sorted: Callable[[], bool]) -> tuple[Ints, Ints, bool, bool]:
    """Find each edge's first row and each row's edge, and whether they are `mirrored` and `oriented`."""
    pairs, reverse = _pairs(head, tail), _pairs(tail, head)
    has_mirror = np.isin(reverse, pairs)
    keys = np.minimum(pairs, reverse) if has_mirror.all() else pairs
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if not has_mirror.all():
        return first, inverse, False, bool((has_mirror & (pairs != reverse)).mean() < 1 - NEARLY_ALL)
    # PrimeKG's build lists the edges, and then their mirror images in the same order. No other order is trusted.
    last = np.zeros(len(first), int)
    np.maximum.at(last, inverse, np.arange(len(keys)))
    in_order = np.diff(last[np.argsort(first)], prepend=-1) > 0
    is_kept = len(first) > 1 and min((first < len(keys) / 2).mean(), in_order.mean()) >= NEARLY_ALL
    return first, inverse, True, bool(is_kept and not is_sorted())


def _is_grouped(nodes: Ints) -> bool:
    """Whether each node's rows stand together, as sorting would leave them."""
    return np.count_nonzero(np.diff(nodes)) + 1 == len(np.unique(nodes))


def _save_adjacency(folder: Path, groups: list[EdgeGroup], edges: Sequence[Ints], nodes: int) -> None:
    """Write the neighbours of each (group, direction, node) slot as one run of an array."""
    slots, sizes, neighbours, through = [], [], [], []
    for index, (group, ends) in enumerate(zip(groups, edges, strict=True)):
        for side in (0, 1):
            order = np.argsort(ends[:, side], kind="stable")
            sources, counts = np.unique(ends[:, side], return_counts=True)
            slots.append((2 * index + side) * nodes + sources.astype(np.int64))
            sizes.append(counts)
            neighbours.append(ends[order, 1 - side])
            through.append((group.start + order).astype(np.int32))
    save_arrays(
        folder,
        slots=np.concatenate(slots),
        offsets=np.concatenate([[0], *sizes]).cumsum(),
        neighbours=np.concatenate(neighbours),
        through=np.concatenate(through),
    )
