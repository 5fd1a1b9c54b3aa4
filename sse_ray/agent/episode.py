"""What is known about one question, round by round."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sse_ray.domain import NOT_RECORDED, Action, Cardinality, Pattern, Request, Scores, State, TaskType
from sse_ray.knowledge import wording
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.query import Entities, Follow, Named, Query, descend, names_in, pattern_of, shape
from sse_ray.memory.template import FieldName, Template
from sse_ray.retrieval.walk import Trail

Support = Literal["graph", "passage", "inferred", "model"]


class Refusal(NamedTuple):
    status: Literal["declined", "ambiguous"]
    reason: str


@dataclass(frozen=True)
class Reading:
    """The Manager's first look at a question."""

    task_type: TaskType
    information_gap: str = ""
    query: Query | None = None
    lookups: tuple[Entities, ...] = ()
    """What to retrieve: the query's entities, if there is one. A bare name has its edges ranked by the gap."""
    refusal: Refusal | None = None
    alternatives: tuple[Query, ...] = ()
    """What else may have been meant."""
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[Named]:
        return [named for lookup in self.lookups for named in names_in(lookup)]


def reading_of(graph: Graph, query: Query) -> Reading:
    """A chain's task type is its pattern. That of any other query is its shape."""
    pattern = pattern_of(query.entities) if query.form in ("list", "exists") else ()
    cardinality = Cardinality.ONE if query.limit == 1 or query.form == "holds" else Cardinality.ALL
    topic = f"{query.form} " * (query.form in ("count", "holds")) + shape(query.entities)
    steps = (part for part in descend(query.entities) if isinstance(part, Follow))
    gaps = [
        wording.gap(graph.schema, wording.name_of(graph, step.source), step.hop)
        for step in steps
        if isinstance(step.source, Named)
    ]
    gap = "; ".join(gaps) or wording.Wording(graph).read_as(query)
    return Reading(TaskType(pattern, cardinality, "" if pattern else topic), gap, query, (query.entities,))


def unread(refusal: Refusal, *alternatives: Query) -> Reading:
    return Reading(TaskType((), Cardinality.ALL, "unread"), refusal=refusal, alternatives=alternatives)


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
    value: int | bool | None = None
    """A count, or whether a fact is recorded. Only a search that was not cut gives a count or a False."""

    def predictions(self, wants_value: bool) -> tuple[str, ...]:
        """What is compared with the gold answers: the names, or else a count, or a yes."""
        if self.value is None or not wants_value:
            return tuple(claim.name for claim in self.claims)
        if isinstance(self.value, bool):
            return ("yes" if self.value else NOT_RECORDED,)
        return (str(self.value),)


@dataclass(frozen=True)
class Review:
    accepted: bool
    feedback: str
    information_gap: str = ""
    lookups: tuple[Entities, ...] = ()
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

    request: Request
    reading: Reading
    state: State
    lookups: tuple[Entities, ...]
    evidence: Evidence = field(default_factory=Evidence)
    draft: Draft = field(default_factory=Draft)
    finished: bool = False
    rounds: tuple[Round, ...] = field(default=(), compare=False)

    @property
    def names(self) -> list[Named]:
        return list(dict.fromkeys(named for lookup in self.lookups for named in names_in(lookup)))

    @property
    def own_trail(self) -> Trail | None:
        """The question's own query, run over what has been retrieved."""
        query = self.reading.query
        return next((trail for trail in self.evidence.trails if query and trail.entities == query.entities), None)
