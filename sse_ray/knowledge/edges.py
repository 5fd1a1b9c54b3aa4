"""How a prepared graph groups its edges."""

from typing import NamedTuple


class EdgeGroup(NamedTuple):
    """The edges `start` to `stop`, which share a relation, a subtype and their two types."""

    relation: str
    subtype: str
    head: str
    tail: str
    mirrored: bool
    """Whether the file lists each edge both ways."""
    oriented: bool
    """Whether the file tells heads from tails: few rows have a mirror image, or those are known to come last."""
    start: int
    stop: int
