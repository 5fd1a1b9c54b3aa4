"""Tables of edges, nodes and aliases in any of the known layouts, each read into one set of column names."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sse_ray.errors import InputError
from sse_ray.knowledge.formats.cells import MISSING, split_list
from sse_ray.knowledge.formats.labels import LAYOUTS, negated_rows
from sse_ray.knowledge.formats.tables import ROW, column_key, map_distinct, read_table, read_text, refuse_rows
from sse_ray.knowledge.settings import Columns

UNTYPED = "entity"
JOIN_FILES = "Join several files first, each after its header: awk 1 a_header.csv a.csv b_header.csv b.csv > all.csv"
NODE_FIELDS = ("type", "name", "id", "source")
LABEL_FIELDS = ("relation", "subtype", *LAYOUTS["qualifiers"])
ENDS = ("head", "tail")

Patterns = Mapping[str, Sequence[str]]
"""For each role, such as `head_name`, regular expressions for its column's name."""
Layout = dict[str, str]
"""For each role, the column that a table has for it."""


class EdgeBatch(NamedTuple):
    heads: pa.Table
    tails: pa.Table
    """Both have `NODE_FIELDS`, and from a table of nodes each node's `ROW` in `synonyms`."""
    labels: pa.Table
    """`LABEL_FIELDS`, and whether the row is `negated`."""
    attributes: pa.Table
    """The other columns, and first `ROW`, without which a batch that has none would lose its length."""
    synonyms: pa.Array


class NodeTable:
    """Nodes by key. Each of Neo4j's id spaces has keys of its own."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.rows: dict[str, dict[str, int]] = {}
        self._names: list[str] = []
        wanted = f"the columns id, name and type (or those of PrimeKG, Hetionet, KGX or Neo4j). {JOIN_FILES}"
        parts = [self._add(path, table) for path in paths for table in read_table(path, _node_layout, wanted)]
        if not parts:
            raise InputError(f"{paths[0]}: no nodes. {JOIN_FILES}")
        table = pa.concat_tables(parts).combine_chunks()
        self.synonyms = table["synonyms"].combine_chunks()
        self._table = table.select(NODE_FIELDS).append_column(ROW, pa.array(range(len(table))))

    def take(self, path: Path, edges: pa.Table, column: str) -> pa.Table:
        rows = map_distinct(edges[column], self.rows.get(_id_space(column), {}).get, pa.int64())
        refuse_rows(path, edges, column, pc.is_null(rows), "is not in the table of nodes")
        return self._table.take(rows)

    def _add(self, path: Path, table: pa.Table) -> pa.Table:
        layout = _node_layout(table.column_names)
        if "_start" in table.column_names:
            table = table.filter(pc.equal(table["_start"], ""))
        # Monarch's nodes have a `type` too, which is finer than their category.
        is_kgx = "category" in table.column_names and pc.any(pc.match_substring(table["category"], "biolink:")).as_py()
        layout |= {"type": "category"} if is_kgx else {}
        _check_names(path, table, layout["key"])
        cells, space = {role: table[column] for role, column in layout.items()}, _id_space(layout["key"])
        cells["id"] = _or_else(cells.get("id", cells["key"]), cells["key"])
        if not is_kgx:  # Its publishers' own files hold genes such as dec-10.
            _check_names(path, table.filter(pc.not_equal(cells["name"], "")), layout["name"])
        cells["name"] = pc.if_else(pc.equal(cells["name"], ""), cells["id"], cells["name"])
        cells["type"] = _or_else(cells.get("type", pa.repeat("", len(table))), space or UNTYPED)
        rows, names, first = self.rows.setdefault(space, {}), cells["name"].to_pylist(), len(self._names)
        self._names += names
        earlier = [self._names[rows.setdefault(key, row)] for row, key in enumerate(cells["key"].to_pylist(), first)]
        clashes = pc.not_equal(pa.array(earlier, pa.string()), cells["name"])
        refuse_rows(path, table, layout["key"], clashes, "is the key of another node too")
        lists = [table[name].to_pylist() for name in table.column_names if re.fullmatch(LAYOUTS["synonyms"], name)]
        synonyms = [list(chain(*map(split_list, row))) for _, *row in zip(names, *lists, strict=True)]
        cells["synonyms"] = pa.array(synonyms, pa.large_list(pa.large_string()))
        return pa.table({"source": pa.repeat("", len(table)), **cells}).select([*NODE_FIELDS, "synonyms"])


def read_edges(path: Path, columns: Columns, node_files: Sequence[Path]) -> Iterator[EdgeBatch]:
    asked = {column_key(column) for role, column in columns if column_key(column) != role}
    wanted = ", ".join(sorted({*map(column_key, (columns.head, columns.relation, columns.tail)), *asked}))
    advice = "" if asked else " (or those of PrimeKG, Hetionet, KGX or Neo4j); name yours with columns.head= and so on"
    if not node_files and ".json" in path.suffixes and re.search(r'"nodes"\s*:\s*\[', read_text(path)):
        node_files = [path]
    layout_of, nodes = partial(_edge_layout, columns, asked), NodeTable(node_files) if node_files else None
    for table in read_table(path, layout_of, f"the columns {wanted}{advice}. {JOIN_FILES}"):
        layout = layout_of(table.column_names)
        if layout["relation"] == "_type":
            nodes, table = nodes or NodeTable([path]), table.filter(pc.equal(table["_id"], ""))
        if pc.any(pc.starts_with(table[layout["relation"]], '"')).as_py():  # Neo4j's Browser quotes text twice.
            for position, name in enumerate(table.column_names[1:], 1):
                table = table.set_column(position, name, pc.replace_substring_regex(table[name], '^"(.*)"$', r"\1"))
        _check_names(path, table, layout["relation"])
        read = {column for role, column in layout.items() if role not in LAYOUTS["qualifiers"]}
        blank, attributes = pa.repeat("", len(table)), table.drop_columns(list(read))
        labels = {role: table[layout[role]] if role in layout else blank for role in LABEL_FIELDS}
        labels["negated"] = negated_rows(path, table).cast(pa.string())
        heads, tails = (_end(path, table, layout, end, nodes) for end in ENDS)
        if len(table):
            yield EdgeBatch(heads, tails, pa.table(labels), attributes, nodes and nodes.synonyms)


def read_aliases(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each row's type (empty for any), name and alias."""
    patterns, wanted = LAYOUTS["aliases"], "the columns name and alias"
    for table in read_table(path, lambda headers: {"name", "alias"} <= _find(patterns, headers).keys(), wanted):
        layout = _find(patterns, table.column_names)
        for row in table.select(list(layout.values())).rename_columns(list(layout)).to_pylist():
            yield from ((row.get("type", ""), row["name"], alias) for alias in split_list(row["alias"]))


def _find(patterns: Patterns, headers: Collection[str]) -> Layout:
    layout = {}
    for role, choices in patterns.items():
        if found := [header for pattern in choices for header in headers if re.fullmatch(pattern, header)]:
            layout[role] = found[0]
    return layout


def _node_layout(headers: Collection[str]) -> Layout:
    layout = _find(LAYOUTS["nodes"], headers)
    return layout if {"key", "name"} <= layout.keys() else {}


def _edge_layout(columns: Columns, asked: set[str], headers: Collection[str]) -> Layout:
    """The layout that `columns` describes, or if that names no column, the first known one that fits."""
    candidates = [_named_patterns(columns)] if asked else map(_patterns, LAYOUTS["edges"])
    for patterns in candidates if asked.issubset(headers) else ():
        layout = _find(patterns, headers)
        has_ends = all({f"{end}_name", f"{end}_key"} & layout.keys() for end in ENDS)
        if has_ends and {"relation", "marker"} & patterns.keys() <= layout.keys():
            return layout | _find(LAYOUTS["qualifiers"], headers)
    return {}


def _patterns(known: Mapping[str, Any]) -> Patterns:
    return {role: known[role] for role in ("relation", "subtype", "marker") if role in known} | {
        f"{end}_{role}": [pattern.replace("{}", stem) for pattern in choices]
        for end, stem in zip(ENDS, known["ends"], strict=True)
        for role, choices in known["end"].items()
    }


def _named_patterns(columns: Columns) -> Patterns:
    patterns = {role: [re.escape(column_key(column))] for role, column in columns}
    for end in ENDS:
        patterns[f"{end}_name"] = patterns[f"{end}_key"] = patterns.pop(end)
        stem = re.escape(re.sub(r"[._]name$", "", column_key(getattr(columns, end))))
        # Beside a column `source`, look for `source_type`, and beside `a.name` for `labels(a)`.
        for role, beside in ((f"{end}_type", rf"{stem}[._]?type|labels\({stem}\)"), (f"{end}_id", rf"{stem}[._]?id")):
            patterns[role] = [beside] if patterns[role] == [role] else patterns[role]
    return patterns


def _end(path: Path, table: pa.Table, layout: Layout, end: str, nodes: NodeTable | None) -> pa.Table:
    column = {role: layout[f"{end}_{role}"] for role in (*NODE_FIELDS, "key") if f"{end}_{role}" in layout}
    if nodes and "key" in column:
        return nodes.take(path, table, column["key"])
    if "name" not in column:
        raise InputError(f"{path}: its edges refer to nodes by key; give the table of nodes as nodes=FILE")
    _check_names(path, table, column["name"])
    cells = {role: table[name] for role, name in column.items()}
    ids = _or_else(cells["id"], cells["name"]) if "id" in cells else cells["name"]
    if "type" in cells:
        refuse_rows(path, table, column["type"], pc.is_in(cells["type"], pa.array(MISSING)), "is empty, or no type")
    else:  # Hetionet's and DRKG's ids carry it: Compound::DB00014.
        typed = pc.match_substring(ids, "::")
        cells["type"] = pc.if_else(typed, pc.replace_substring_regex(ids, "::.*", ""), UNTYPED)
    return pa.table({"source": pa.repeat("", len(table)), **cells, "id": ids}).select(NODE_FIELDS)


def _id_space(column: str) -> str:
    return space[1] if (space := re.search(r"[:_]id\((.*)\)", column)) else ""


def _or_else(cells: pa.ChunkedArray, others: pa.ChunkedArray | str) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), others, cells)


def _check_names(path: Path, table: pa.Table, column: str) -> None:
    distinct = pc.unique(table[column])
    for fault, pattern in LAYOUTS["not_names"].items():
        if pc.any(pc.match_substring_regex(distinct, pattern)).as_py():
            refuse_rows(path, table, column, pc.match_substring_regex(table[column], pattern), fault)
