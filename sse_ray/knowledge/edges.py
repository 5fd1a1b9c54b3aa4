"""How a prepared graph groups its edges."""

from typing import NamedTuple


class EdgeGroup(NamedTuple):
    """The edges `start` to `stop`, which share a relation, a subtype and their two types."""

    relation: str
    subtype: str
    head: str
    tail: str
    mirrored: bool
    start: int
    stop: int
