"""Trees as Parquet: one row a question, in shards that each say what made them."""

import json
from dataclasses import fields
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from sse_ray.domain import State
from sse_ray.errors import InputError
from sse_ray.rollout.tree import Tree
from sse_ray.storage import StoragePath, check_format

FORMAT = 2
Provenance = dict[str, str]
"""Hashes of the memory, graph, rules, prompts and settings that made a tree."""

TEXT, TEXTS, NUMBERS = pa.string(), pa.list_(pa.string()), pa.list_(pa.float64())
BRANCH = pa.struct(
    {"action": TEXT, "child": pa.int32(), "credit": NUMBERS, "marks": NUMBERS, "backing": NUMBERS}
    | dict.fromkeys(("accepted", "had_evidence", "had_template"), pa.bool_())
    | {
        "flaw": TEXT,
        "tokens": pa.int32(),
        "evidence": TEXTS,
        "feedback": TEXT,
        "answers": TEXTS,
        "answer_count": pa.int32(),
        "answer_list": pa.int32(),
        "without_predicted": NUMBERS,
    }
)
NODE = pa.struct({"state": pa.struct({field.name: TEXT for field in fields(State)}), "branches": pa.list_(BRANCH)})
SCHEMA = pa.schema(
    dict.fromkeys(("id", "question", "cardinality", "cluster", "pattern", "partner"), TEXT)
    | {"hops": pa.int32(), "tokens": pa.int32(), "nodes": pa.list_(NODE)}
    | {"gold": TEXTS, "answer_lists": pa.list_(TEXTS)}
)
WITHOUT_ANSWERS = [name for name in SCHEMA.names if name not in ("gold", "answer_lists")]
"""The columns of format 1. They are all that the built-in reward needs, and much the faster to read."""


class Shard(NamedTuple):
    trees: list[Tree]
    failures: dict[str, str]
    """Why each question that has no tree has none."""


def write_shard(path: StoragePath, shard: Shard, provenance: Provenance) -> None:
    about = {"format": FORMAT, "provenance": provenance, "failures": shard.failures}
    table = pa.Table.from_pylist(
        _trees().dump_python(shard.trees, mode="json", by_alias=True),
        SCHEMA.with_metadata({"sse_ray": json.dumps(about)}),
    )
    with path.writing() as file:
        pq.write_table(table, file, compression="zstd")


def read_table(
    path: StoragePath, provenance: Provenance, columns: list[str] | None = None
) -> tuple[pa.Table, dict[str, str]]:
    """A shard's rows, and its failures."""
    try:
        file = pq.ParquetFile(pa.BufferReader(path.read()))
        about, table = json.loads(file.schema_arrow.metadata[b"sse_ray"]), file.read(columns, use_threads=False)
    except (pa.ArrowException, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a file of trees: {error}") from None
    check_format(path, about["format"], FORMAT)
    if differences := [name for name, value in provenance.items() if about["provenance"].get(name) != value]:
        raise InputError(f"{path} was made with other {' and '.join(differences)} than the trees beside it")
    return table, about["failures"]


def trees_of(table: pa.Table) -> list[Tree]:
    return [tree for rows in table.to_batches(32) for tree in _trees().validate_python(rows.to_pylist())]


@cache
def _trees() -> TypeAdapter[list[Tree]]:
    return TypeAdapter(list[Tree])
