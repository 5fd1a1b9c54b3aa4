"""The method's shared words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

NOTICE = "For research only. Not for diagnosis or treatment."
NOT_RECORDED = "not recorded"
"""What takes the place of "no", since a graph is incomplete."""
MAX_QUESTION = 16_000
MAX_PASSAGE = 2000
"""The longest question and passage, in characters."""


class Action(StrEnum):
    """What to retrieve in a round. The order is that of the Proxy's four outputs, cheapest first."""

    NONE = "none"
    KG = "kg"
    TEMPLATE = "template"
    BOTH = "both"

    @property
    def uses_graph(self) -> bool:
        return self in (Action.KG, Action.BOTH)

    @property
    def uses_memory(self) -> bool:
        return self in (Action.TEMPLATE, Action.BOTH)

    @property
    def sources(self) -> int:
        return self.uses_graph + self.uses_memory


ACTIONS = tuple(Action)
Scores = tuple[float, ...]
"""One number for each of `ACTIONS`."""


def best_action(scores: Scores) -> Action:
    return ACTIONS[scores.index(max(scores))]


class Cardinality(StrEnum):
    ONE = "one"
    ALL = "all"


class Hop(NamedTuple):
    """One typed step through the graph."""

    source: str
    relation: str
    target: str
    subtype: str = ""
    backward: bool = False
    """Against the arrow of a relation that can run either way between these types."""

    @property
    def label(self) -> str:
        return ("~" if self.backward else "") + self.relation + (f":{self.subtype}" if self.subtype else "")


Pattern = tuple[Hop, ...]
"""The hops from the entity that a question names to its answers."""


def describe(pattern: Pattern) -> str:
    return pattern[0].source + "".join(f" > {hop.label} > {hop.target}" for hop in pattern)


@dataclass(frozen=True)
class TaskType:
    pattern: Pattern
    cardinality: Cardinality
    topic: str = ""
    """Stands in for the pattern of any other question than a chain: its query's shape, or a model's words."""

    def __str__(self) -> str:
        return f"{describe(self.pattern) if self.pattern else self.topic}; {self.cardinality}"


@dataclass(frozen=True)
class State:
    """One question's short-term memory, as the Proxy and the roles read it."""

    task_type: str = ""
    information_gap: str = ""
    feedback: str = ""
    retrieval_state: str = ""
    notes: str = ""
    """The free-form ablation keeps this one running text in place of the four fields."""


class Entity(NamedTuple):
    name: str
    id: str
    type: str
    source: str = ""


@dataclass(frozen=True)
class Triplet:
    head: Entity
    relation: str
    tail: Entity
    subtype: str = ""
    attributes: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.head.name} | {self.subtype or self.relation} | {self.tail.name}"


class Passage(NamedTuple):
    id: str
    text: str
    title: str = ""

    @property
    def whole(self) -> str:
        return f"{self.title} {self.text}".strip()


class Policy(Protocol):
    async def probabilities(self, state: State) -> Scores: ...


@dataclass(frozen=True)
class FixedPolicy:
    action: Action

    async def probabilities(self, state: State) -> Scores:
        return tuple(float(action is self.action) for action in ACTIONS)


class Term(NamedTuple):
    """One summand of an objective: an action in the batch's `state`-th state."""

    state: int
    action: int
    weight: float
    advantage: float = 0.0


@dataclass(frozen=True)
class Request:
    """All that the agent is given: a question's words, or in their place a query as data."""

    text: str = ""
    passages: tuple[str, ...] = ()
    query: Mapping[str, Any] | None = field(default=None, hash=False)
    offset: int = 0
    """How many answers to pass over, to get the rest of a list that was cut."""
    oracle_edges: tuple[int, ...] | None = None
    oracle_task: TaskType | None = None
    """These two are set by the oracle ablations alone."""
    paths_of: frozenset[str] = frozenset()
    """The ids of answers to give all the paths of, and not only the first few."""
