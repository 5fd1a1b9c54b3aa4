"""What a table's cells say of an edge's relation and a node's type: negation, qualifiers and several labels."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from sse_ray.knowledge.formats.cells import MISSING
from sse_ray.knowledge.formats.tables import map_distinct, refuse_rows
from sse_ray.knowledge.vocabulary import drkg_relations, is_known_type
from sse_ray.knowledge.words import fold, spoken

LAYOUTS: dict[str, Any] = yaml.load(Path(__file__).with_name("layouts.yaml").read_bytes(), yaml.CBaseLoader)
NEGATED = ("", "")
"""The relation and subtype of a row that denies its edge."""


class Spellings(dict[str, str]):
    """MAY_TREAT and "may treat" are one label, spelt as it first was."""

    def first(self, label: str) -> str:
        return self.setdefault(re.sub(r"^biolink:|[\s_]|\b-\b|\.$", "", fold(label)), label)


def negated_rows(path: Path, table: pa.Table) -> pa.Array:
    negated = pa.repeat(False, len(table))
    for column, rule in product(table.column_names, LAYOUTS["negation"]):
        if re.fullmatch(rule["column"], column):
            verdicts = map_distinct(table[column], partial(_is_denial, rule), pa.bool_())
            refuse_rows(path, table, column, pc.is_null(verdicts), "is neither true nor false, and may negate its row")
            negated = pc.or_(negated, verdicts)
    return negated


def relation_of(cells: Mapping[str, str]) -> tuple[str, str]:
    """An edge's relation and subtype. A qualifier never leaves an edge stating what the file does not."""
    cells = {role: "" if role in LAYOUTS["qualifiers"] and cell in MISSING else cell for role, cell in cells.items()}
    relation, subtype, direction, aspect = (cells[role] for role in ("relation", "subtype", "direction", "aspect"))
    is_denied = any(re.search(LAYOUTS["negated_relation"], spoken(label)) for label in (relation, subtype))
    if cells["negated"] == "true" or is_denied or relation.startswith(("!", "¬")):
        return NEGATED
    if relation in drkg_relations():
        return drkg_relations()[relation], relation
    if not (direction or aspect or cells["subject_direction"]):
        return relation, subtype
    if spoken(relation) in ("affects", "regulates") and not cells["subject_direction"]:
        # What "decreases activity of" a gene still affects it.
        verb = re.sub("d$", "s", spoken(direction)) or spoken(relation)
        return relation, f"{verb} {spoken(aspect)} of" if aspect else verb
    parts = (cells["subject_direction"], cells["subject_aspect"], cells["predicate"] or relation, direction, aspect)
    return " ".join(map(spoken, filter(None, parts))) + (" of" if aspect else ""), subtype


def types_of(cells: pa.ChunkedArray) -> pa.Array:
    """One type for each node, whose cell may list several: `[A,B]`, `:A:B` or `biolink:Gene|biolink:Protein`."""
    sizes = Counter(cells.to_pylist())
    labels = {cell: _labels(cell) for cell in sizes}
    nodes_with = Counter[str]()
    for cell, size in sizes.items():
        nodes_with.update(dict.fromkeys(labels[cell], size))
    families, spellings = LAYOUTS["categories"], Spellings()

    def vagueness(label: str) -> tuple[bool, bool, bool, int]:
        is_generic = label.casefold() in LAYOUTS["generic"]
        return is_generic, not is_known_type(label), nodes_with[label] == len(cells), -nodes_with[label]

    categories = {}
    for cell in (cell for cell in sizes if "biolink:" in cell):
        listed = [category for category in families if category in labels[cell]]
        categories[cell] = min(listed or labels[cell], key=lambda label: label.casefold() in LAYOUTS["generic"])
    members = Counter(map(families.get, set(categories.values())))

    def type_of(cell: str) -> str:
        label = categories.get(cell) or min(sorted(labels[cell]), key=vagueness)
        if cell in categories and label in families and members[families[label]] > 1:
            label = families[label]
        return spellings.first(label)

    return map_distinct(cells, type_of)


def _is_denial(rule: Mapping[str, str], cell: str) -> bool | None:
    denies, allows = (re.fullmatch(rule[verdict], fold(cell), re.DOTALL) for verdict in ("denies", "allows"))
    return bool(denies) if denies or allows else None


def _labels(cell: str) -> list[str]:
    separator = r"""[][,:"']""" if cell.startswith(("[", ":")) else "[|;ǂ\x1f]"
    pieces = re.findall(r"biolink:([A-Za-z_ ]+)", cell) or re.split(separator, cell)
    return [piece.strip() for piece in pieces if piece.strip()] or ["entity"]
