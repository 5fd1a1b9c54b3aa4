"""The layouts of edge, node and alias tables, each read into one set of column names."""

from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sse_ray.errors import InputError
from sse_ray.knowledge.formats.tables import ROW, column_key, read_table, refuse_rows
from sse_ray.knowledge.settings import Columns

UNTYPED = "entity"
OPEN_QUOTE = "runs over several lines; is a quote left open?"
NODE_FIELDS = ("type", "name", "id", "source")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE = rf"(?i)^(\d\d?[-. ]{MONTH}(-\d+)?|{MONTH}-\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?|\d\d?/\d\d?/\d{{4}})$"


class Layout(NamedTuple):
    """`{}` in a column's name stands for each of the two ends. `key` refers to a table of nodes."""

    ends: tuple[str, str]
    relation: str
    subtype: str = "subtype"
    name: str = "{}"
    id: str = "{}_id"
    type: str = "{}_type"
    source: str = ""
    key: str = ""


LAYOUTS = (
    Layout(("x", "y"), "relation", "display_relation", "{}_name", source="{}_source", key="{}_index"),  # PrimeKG
    Layout(("source", "target"), "metaedge", name="{}_name", id="{}", key="{}"),  # Hetionet
    Layout(("head", "tail"), "relation", name="{}_name"),
    Layout(("source", "target"), "relation", key="{}"),
    Layout(("subject", "object"), "predicate", key="{}"),
)
NODE_LAYOUTS = (
    {"key": "node_index", "name": "node_name", "id": "node_id", "type": "node_type", "source": "node_source"},
    {"key": "id", "name": "name", "id": "id", "type": "kind"},
    {"key": "id", "name": "name", "id": "id", "type": "type"},
)


class EdgeBatch(NamedTuple):
    heads: pa.Table
    tails: pa.Table
    """Both have `NODE_FIELDS`."""
    labels: pa.Table
    """Relation and subtype."""
    attributes: pa.Table


def read_edges(path: Path, columns: Columns, nodes: Path | None) -> Iterator[EdgeBatch]:
    named = {role: column_key(column) for role, column in columns}
    asked = {named[role] for role in named if named[role] != role}
    for end, role in product(("head", "tail"), ("type", "id")):  # Beside a column `source`, look for `source_type`.
        if named[f"{end}_{role}"] not in asked:
            named[f"{end}_{role}"] = f"{named[end].removesuffix('_name')}_{role}"
    own = {"head_key": named["head"], "tail_key": named["tail"], **named}
    own |= {"head_name": own.pop("head"), "tail_name": own.pop("tail")}
    layouts = [own] if asked else [own, *map(_roles, LAYOUTS)]

    def layout_of(headers: Collection[str]) -> dict[str, str] | None:
        for layout in layouts if asked.issubset(headers) else ():
            found = {role: column for role, column in layout.items() if column in headers}
            if "relation" in found and all({f"{end}_name", f"{end}_key"} & found.keys() for end in ("head", "tail")):
                return found
        return None

    wanted = ", ".join(sorted({named["head"], named["relation"], named["tail"], *asked}))
    advice = "" if asked else " (or PrimeKG's or Hetionet's); name yours with columns.head= and so on"
    node_table = read_nodes(nodes) if nodes else None
    spellings: dict[str, str] = {}  # "Drug" and "drug" are one type, spelt as it first was.
    for table in read_table(path, layout_of, f"the columns {wanted}{advice}"):
        layout = layout_of(table.column_names) or {}
        _check_names(path, table, layout["relation"])
        blank, attributes = pa.repeat("", len(table)), table.drop_columns([*set(layout.values()), ROW])
        for name in attributes.column_names:  # A cell that holds whole rows has swallowed them.
            rows = pc.match_substring_regex(table[name], rf"\n([^\n]*[,;|\t]){{{table.num_columns - 2}}}")
            refuse_rows(path, table, name, rows, OPEN_QUOTE)
        for name in {layout[role] for role in ("relation", "subtype", "head_type", "tail_type") if role in layout}:
            encoded = table[name].combine_chunks().dictionary_encode()
            spelt = [spellings.setdefault(text.casefold(), text) for text in encoded.dictionary.to_pylist()]
            table = table.set_column(table.column_names.index(name), name, pa.array(spelt).take(encoded.indices))
        yield EdgeBatch(
            _end(path, table, layout, "head", node_table),
            _end(path, table, layout, "tail", node_table),
            pa.table({role: table[layout[role]] if role in layout else blank for role in ("relation", "subtype")}),
            attributes,
        )


def read_nodes(path: Path) -> pa.Table:
    def layout_of(headers: Collection[str]) -> dict[str, str] | None:
        return next((layout for layout in NODE_LAYOUTS if set(layout.values()) - {"node_source"} <= set(headers)), None)

    tables = list(read_table(path, layout_of, "the columns id, name and type (or PrimeKG's or Hetionet's)"))
    if not tables:
        raise InputError(f"{path}: no nodes")
    table = pa.concat_tables(tables)
    layout = {role: name for role, name in (layout_of(table.column_names) or {}).items() if name in table.column_names}
    for role in ("key", "name", "type"):
        _check_names(path, table, layout[role])
    return pa.table({"source": pa.repeat("", len(table))} | {role: table[name] for role, name in layout.items()})


def read_aliases(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each row's type (empty for any), name and alias."""
    for table in read_table(path, lambda headers: {"name", "alias"} <= set(headers), "the columns name and alias"):
        types = table["type"].to_pylist() if "type" in table.column_names else [""] * len(table)
        for kind, name, cell in zip(types, table["name"].to_pylist(), table["alias"].to_pylist(), strict=True):
            yield from ((kind, name, alias.strip()) for alias in cell.split("|"))


def _roles(layout: Layout) -> dict[str, str]:
    return {"relation": layout.relation, "subtype": layout.subtype} | {
        f"{end}_{role}": getattr(layout, role).format(stem)
        for end, stem in zip(("head", "tail"), layout.ends, strict=True)
        for role in (*NODE_FIELDS, "key")
    }


def _end(path: Path, table: pa.Table, layout: dict[str, str], end: str, nodes: pa.Table | None) -> pa.Table:
    column = {role: layout[f"{end}_{role}"] for role in (*NODE_FIELDS, "key") if f"{end}_{role}" in layout}
    if nodes and "key" in column:
        places = pc.index_in(table[column["key"]], nodes["key"])
        refuse_rows(path, table, column["key"], pc.is_null(places), "is not in the table of nodes")
        return nodes.select(NODE_FIELDS).take(places)
    if "name" not in column:
        raise InputError(f"{path}: its edges refer to nodes by key; give the table of nodes as nodes=FILE")
    for role in column.keys() & {"name", "type"}:
        _check_names(path, table, column[role])
    cells = {role: table[name] for role, name in column.items()}
    ids = pc.if_else(pc.equal(cells["id"], ""), cells["name"], cells["id"]) if "id" in cells else cells["name"]
    if "type" not in cells:  # Hetionet's ids carry it: Compound::DB00014.
        typed = pc.match_substring(ids, "::")
        cells["type"] = pc.if_else(typed, pc.replace_substring_regex(ids, "::.*", ""), UNTYPED)
    return pa.table({"source": pa.repeat("", len(table)), **cells, "id": ids}).select(NODE_FIELDS)


def _check_names(path: Path, table: pa.Table, column: str) -> None:
    distinct = pc.unique(table[column])
    for pattern, fault in (
        ("^$", "is empty"),
        ("[\r\n]", OPEN_QUOTE),
        (DATE, "looks like a name that a spreadsheet turned into a date; restore it and import the column as text"),
    ):
        if pc.any(pc.match_substring_regex(distinct, pattern)).as_py():
            refuse_rows(path, table, column, pc.match_substring_regex(table[column], pattern), fault)
