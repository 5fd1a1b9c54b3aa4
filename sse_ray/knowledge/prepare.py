"""From batches of edge rows to the arrays that a graph maps into memory."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sse_ray.errors import InputError
from sse_ray.knowledge.arrays import Ints, save_arrays, save_table
from sse_ray.knowledge.edges import EdgeGroup
from sse_ray.knowledge.formats.readers import UNTYPED, EdgeBatch
from sse_ray.knowledge.vocabulary import is_shipped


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
    node_numbers, label_numbers = None, Numbering(("relation", "subtype"))
    parts, attributes, spellings = [], [], []
    for batch in batches:
        # Without types, a head and a tail can have one id and be different things.
        untyped = batch.heads["type"][0].as_py() == UNTYPED
        node_numbers = node_numbers or Numbering(("name" if untyped else "type", "id"))
        ends = node_numbers.number(batch.heads), node_numbers.number(batch.tails)
        parts.append(np.stack([*ends, label_numbers.number(batch.labels)]))
        attributes.append(batch.attributes)
        first_names = node_numbers.rows()["name"].combine_chunks()
        for numbers, end in zip(ends, (batch.heads, batch.tails), strict=True):
            differs = pc.not_equal(end["name"], first_names.take(numbers))
            spellings.append(pa.table({"node": numbers, "name": end["name"]}).filter(differs))
    if not node_numbers:
        raise InputError(f"{source}: no edges")
    heads, tails, labels = np.concatenate(parts, axis=1)
    del parts

    # Sorted nodes make each type one range, and make results independent of the order of rows.
    order = pc.sort_indices(node_numbers.rows(), [(field, "ascending") for field in ("type", "name", "id")])
    nodes, place = node_numbers.rows().take(order), np.argsort(order.to_numpy()).astype(np.int32)
    heads, tails = place[heads], place[tails]
    types = nodes["type"].combine_chunks().dictionary_encode()
    type_names, type_of = types.dictionary.to_pylist(), types.indices.to_numpy()

    groups, edges, edge_of_row = [], [], np.empty(len(heads), np.int32)
    label_names, count = label_numbers.rows().to_pylist(), 0
    row_groups = [
        part
        for rows in _rows_by_group(labels, type_of[heads], type_of[tails], len(type_names))
        for part in (
            [rows]
            if is_shipped(label_names[labels[rows[0]]]["relation"])
            else _by_direction(rows, heads, tails, type_of)
        )
    ]
    for rows in row_groups:
        head, tail = heads[rows], tails[rows]
        head_type, tail_type = type_of[head[0]], type_of[tail[0]]
        flipped = type_of[head] != head_type
        head, tail = np.where(flipped, tail, head), np.where(flipped, head, tail)
        first, inverse, mirrored = _distinct(head, tail, same_type=bool(head_type == tail_type))
        edges.append(np.stack([head[first], tail[first]], axis=1))
        edge_of_row[rows] = count + inverse
        label = label_names[labels[rows[0]]]
        pair = type_names[head_type], type_names[tail_type]
        groups.append(EdgeGroup(label["relation"], label["subtype"], *pair, mirrored, count, count + len(first)))
        count += len(first)

    save_table(folder / "nodes.arrow", nodes)
    others = pa.concat_tables(spellings).group_by(["node", "name"], use_threads=False).aggregate([])
    save_table(
        folder / "other_names.arrow", pa.table({"node": place[others["node"].to_numpy()], "name": others["name"]})
    )
    by_edge = np.argsort(edge_of_row, kind="stable") if attributes[0].num_columns else np.empty(0, np.int64)
    save_table(folder / "attributes.arrow", pa.concat_tables(attributes).take(by_edge))
    save_arrays(folder, ends=np.concatenate(edges), attribute_edges=edge_of_row[by_edge])
    _save_adjacency(folder, groups, edges, len(nodes))
    bounds = np.searchsorted(type_of, np.arange(len(type_names) + 1)).tolist()
    ranges = {name: bounds[index : index + 2] for index, name in enumerate(type_names)}
    (folder / "schema.json").write_text(json.dumps({"types": ranges, "kinds": groups}))


def _rows_by_group(labels: Ints, head_types: Ints, tail_types: Ints, types: int) -> list[Ints]:
    """Group rows by label and pair of types, whichever way round, keeping the file's order in each group."""
    codes = (labels.astype(np.int64) * types + np.minimum(head_types, tail_types)) * types
    codes += np.maximum(head_types, tail_types)
    order = np.argsort(codes, kind="stable").astype(np.int32)
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _by_direction(rows: Ints, heads: Ints, tails: Ints, type_of: Ints) -> list[Ints]:
    """Rows that run both ways between two types are two groups of edge, unless one way mostly mirrors the other."""
    flipped = type_of[heads[rows]] != type_of[heads[rows[0]]]
    there, back = rows[~flipped], rows[flipped]
    mirrors = np.intersect1d(_pairs(heads[there], tails[there]), _pairs(tails[back], heads[back]))
    return [rows] if not len(back) or 2 * len(mirrors) > min(len(there), len(back)) else [there, back]


def _pairs(head: Ints, tail: Ints) -> Ints:
    return head.astype(np.int64) << 32 | tail


def _distinct(head: Ints, tail: Ints, same_type: bool) -> tuple[Ints, Ints, bool]:
    """Find each edge's first row. Within one type, rows are mirrors only if every row has one."""
    pairs, reverse = _pairs(head, tail), _pairs(tail, head)
    ordered = np.sort(pairs)
    mirrored = same_type and bool(
        (ordered.take(ordered.searchsorted(wanted := np.sort(reverse)), mode="clip") == wanted).all()
    )
    _, first, inverse = np.unique(
        np.minimum(pairs, reverse) if mirrored else pairs, return_index=True, return_inverse=True
    )
    return first, inverse, mirrored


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
