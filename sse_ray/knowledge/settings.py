from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidatorFunctionWrapHandler, WrapValidator

from sse_ray.plugins import PluginSetting
from sse_ray.settings import INPUT_FILE, Settings


class Columns(Settings):
    """Which columns of an edge table hold what. The others come through to the evidence."""

    head: str = "head"
    relation: str = "relation"
    tail: str = "tail"
    head_type: str = "head_type"
    tail_type: str = "tail_type"
    head_id: str = "head_id"
    tail_id: str = "tail_id"
    subtype: str = "subtype"


class GraphSettings(Settings):
    graph: Annotated[str, INPUT_FILE] = "hpo"
    nodes: Annotated[Path | tuple[Path, ...] | None, INPUT_FILE] = None
    aliases: Annotated[Path | tuple[Path, ...] | None, INPUT_FILE] = None
    vocabulary: Annotated[Path | None, INPUT_FILE] = None
    columns: Columns = Columns()


BuiltIn = Literal["walk", "dense", "closed_book"]


def _retriever(value: object, check: ValidatorFunctionWrapHandler) -> object:
    try:
        return check(value)
    except ValueError:
        raise ValueError("expected walk, dense, closed_book, or your own as MODULE:NAME") from None


class RetrievalSettings(Settings):
    retriever: Annotated[BuiltIn | PluginSetting, WrapValidator(_retriever)] = "walk"
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    triplets: PositiveInt = 5
    noise: NonNegativeInt = Field(0, description="An ablation: random triplets that replace the last dense ones.")
    max_answers: PositiveInt = 2000
    max_edges: int = Field(50_000, gt=0, description="The most edges that one hop of a walk follows.")
