from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidatorFunctionWrapHandler, WrapValidator

from sse_ray.plugins import PluginSetting
from sse_ray.settings import INPUT_FILE, Settings


class Columns(Settings):
    """Which columns of an edge table hold what. The others come through to the evidence."""

    head: str = "head"
    """The edge table's column for the entity that an edge starts at."""
    relation: str = "relation"
    """The column for an edge's relation."""
    tail: str = "tail"
    """The column for the entity that an edge ends at."""
    head_type: str = "head_type"
    """The column for the head's type, such as drug."""
    tail_type: str = "tail_type"
    """The column for the tail's type."""
    head_id: str = "head_id"
    """The column for the head's identifier."""
    tail_id: str = "tail_id"
    """The column for the tail's identifier."""
    subtype: str = "subtype"
    """The column for a finer kind of the relation, such as target or enzyme."""


class GraphSettings(Settings):
    graph: Annotated[str, INPUT_FILE] = "hpo"
    """The knowledge graph: a file of edges, or a known data set's name. Giving another graph clears the `nodes`,
    `aliases`, `vocabulary` and `columns.*` that described the old one."""
    nodes: Annotated[Path | tuple[Path, ...] | None, INPUT_FILE] = None
    """A table, or a list of tables, with the names and types of entities that the edges give by id."""
    aliases: Annotated[Path | tuple[Path, ...] | None, INPUT_FILE] = None
    """A table, or a list of tables, of other names for entities."""
    vocabulary: Annotated[Path | None, INPUT_FILE] = None
    """A YAML file of the words that questions use for the graph's types and relations."""
    columns: Columns = Columns()


BuiltIn = Literal["walk", "dense", "closed_book"]


def _retriever(value: object, check: ValidatorFunctionWrapHandler) -> object:
    try:
        return check(value)
    except ValueError:
        raise ValueError("expected walk, dense, closed_book, or your own as MODULE:NAME") from None


class RetrievalSettings(Settings):
    retriever: Annotated[BuiltIn | PluginSetting, WrapValidator(_retriever)] = "walk"
    """How the graph is searched: `walk` follows the question's relations, `dense` takes the triplets nearest by
    embedding, and `closed_book` retrieves nothing. Name your own as `MODULE:NAME`."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The model that embeds triplets, passages and templates."""
    triplets: PositiveInt = 5
    """How many triplets or passages a search by embedding returns in a round."""
    noise: NonNegativeInt = 0
    """How many of the dense retriever's last triplets are replaced by random ones."""
    max_answers: PositiveInt = 2000
    """The most answers that a walk keeps."""
    max_edges: int = Field(50_000, gt=0)
    """The most edges that one hop of a walk follows."""
