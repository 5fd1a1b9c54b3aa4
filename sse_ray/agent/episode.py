"""What is known about one question, round by round."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sse_ray.domain import Action, Pattern, Query, Scores, State, TaskType
from sse_ray.knowledge.linking import Link
from sse_ray.memory.template import FieldName, Template
from sse_ray.retrieval.walk import Trail

Support = Literal["graph", "passage", "inferred", "model"]
Combination = Literal["union", "intersection", "difference"]


class Lookup(NamedTuple):
    """An entity to start from and the hops to follow. With no hops, its edges are ranked by the information gap."""

    link: Link
    pattern: Pattern = ()


@dataclass(frozen=True)
class Reading:
    """The Manager's first look at a question."""

    task_type: TaskType
    information_gap: str = ""
    lookups: tuple[Lookup, ...] = ()
    declined: str = ""


@dataclass(frozen=True)
class Evidence:
    trails: tuple[Trail, ...] = ()
    edges: tuple[int, ...] = ()
    """The triplets that dense retrieval has returned."""
    passages: tuple[str, ...] = ()
    template: Template | None = None
    searched: tuple[str, ...] = ()
    """The gaps that the graph was searched for."""
    consulted: bool = False
    """Whether memory has been asked for a template."""

    @property
    def found(self) -> bool:
        return bool(self.edges or self.passages) or any(trail.answers or trail.bridges for trail in self.trails)

    def fallback_for(self, task: TaskType) -> Pattern | None:
        """The template's fallback path, if the template is about this very pattern."""
        if self.template and self.template.fallback and self.template.task_type.pattern == task.pattern:
            return self.template.fallback.pattern
        return None


class Selection(NamedTuple):
    """Dev's answer: groups of evidence by number, and names of its own."""

    groups: tuple[int, ...] = ()
    combine: Combination = "union"
    names: tuple[str, ...] = ()
    bridges: tuple[str, ...] = ()


class Claim(NamedTuple):
    name: str
    support: Support
    node: int | None = None


@dataclass(frozen=True)
class Draft:
    """Dev's answer after code has checked it against the evidence."""

    claims: tuple[Claim, ...] = ()
    groups: tuple[int, ...] = ()
    """The trails that the claims rest on."""
    truncated: bool = False
    backing: tuple[float, ...] = ()
    """How far each step that the task has is backed: bridge, answer, coverage."""
    flaw: str = ""


@dataclass(frozen=True)
class Review:
    accepted: bool
    feedback: str
    information_gap: str = ""
    lookups: tuple[Lookup, ...] = ()
    faults: tuple[FieldName, ...] = ()


class Round(NamedTuple):
    state: State
    action: Action
    probabilities: Scores | None
    retrieved: str
    plan: str
    review: Review


@dataclass(frozen=True)
class Episode:
    """Episodes are equal when the rest of them would be, whatever actions led there."""

    query: Query
    reading: Reading
    state: State
    lookups: tuple[Lookup, ...]
    evidence: Evidence = field(default_factory=Evidence)
    draft: Draft = field(default_factory=Draft)
    finished: bool = False
    rounds: tuple[Round, ...] = field(default=(), compare=False)
