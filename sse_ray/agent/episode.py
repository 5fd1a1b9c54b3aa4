"""What is known about one question, round by round."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from sse_ray.domain import NOT_RECORDED, Action, Cardinality, Passage, Request, Scores, State, TaskType
from sse_ray.knowledge import wording
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Link
from sse_ray.knowledge.query import Entities, Follow, Named, Query, descend, names_in, pattern_of, shape, substitute
from sse_ray.memory.template import FieldName, Template
from sse_ray.retrieval.inference import Predicted
from sse_ray.retrieval.walk import LookupResult
from sse_ray.retrieval.weighted_paths import PathModel

Support = Literal["graph", "passage", "inferred", "model"]
"""From the strongest. Only the question's own query, run over what was retrieved, gives `graph`."""
BACKED = ("graph", "passage")
Verdict = Literal["accepted", "incomplete", "wrong"]
"""`incomplete` asks for more retrieval. `wrong` says that more cannot help, and so ends the episode too."""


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
    is_partial: bool = False
    """Whether the question asks for something that its query cannot say."""

    @property
    def names(self) -> list[Named]:
        return [named for lookup in self.lookups for named in names_in(lookup)]


def reading_of(graph: Graph, query: Query) -> Reading:
    """A chain's task type is its pattern. That of any other query is its shape."""
    pattern = pattern_of(query.entities) if query.form in ("list", "exists") else ()
    cardinality = Cardinality.ONE if query.limit == 1 or query.form == "holds" else Cardinality.ALL
    topic = f"{query.form} {shape(query.entities)}" if query.form in ("count", "holds") else shape(query.entities)
    gap = "; ".join(first_gaps(graph, query.entities)) or wording.Wording(graph).read_as(query)
    return Reading(TaskType(pattern, cardinality, "" if pattern else topic), gap, query, (query.entities,))


def first_gaps(graph: Graph, entities: Entities) -> list[str]:
    """What to search for, to take the first step from each named entity."""
    return [
        wording.gap(graph.schema, wording.name_of(graph, step.source), step.hop)
        for step in descend(entities)
        if type(step) is Follow and isinstance(step.source, Named)
    ]


def unread(refusal: Refusal, *alternatives: Query) -> Reading:
    return Reading(TaskType((), Cardinality.ALL, "unread"), refusal=refusal, alternatives=alternatives)


@dataclass(frozen=True)
class Evidence:
    results: tuple[LookupResult, ...] = ()
    edges: tuple[int, ...] = ()
    """The triplets that dense retrieval has returned."""
    passages: tuple[Passage, ...] = ()
    template: Template | None = None
    searched: tuple[str, ...] = ()
    """The gaps that the graph was searched for."""
    tried: tuple[Entities, ...] = ()
    """The lookups that were put to the graph. One whose name the graph lacks has no result."""
    consulted: bool = False
    """Whether memory has been asked for a template."""
    predicted: Predicted | None = None
    """What the template's paths gave. It is among the `results`, and so an answer, only if the graph gave none."""
    ruled_out: frozenset[int] = frozenset()
    """What no model may offer, as the last round that read the graph found it."""

    @property
    def found(self) -> bool:
        return bool(self.edges or self.passages) or any(result.answers or result.bridges for result in self.results)

    def result_of(self, lookup: Entities | None) -> LookupResult | None:
        return next((result for result in self.results if result.entities == lookup), None)

    def results_of(self, lookups: Iterable[Entities | None]) -> list[LookupResult]:
        return list(filter(None, map(self.result_of, lookups)))

    def paths_for(self, task: TaskType) -> PathModel | None:
        return self.template.paths_for(task) if self.template else None


class Plan(NamedTuple):
    text: str = ""
    lookups: tuple[Entities, ...] = ()


class Selection(NamedTuple):
    """Dev's answer: whole groups of evidence, and names of its own."""

    groups: tuple[Entities | None, ...] = ()
    """Each by its lookup, and the inferred one by None. A group's place changes as lookups are added."""
    names: tuple[str, ...] = ()
    bridges: tuple[str, ...] = ()
    lookups: tuple[Entities, ...] = ()
    """The rest of the question's chain, from each of those bridges."""
    note: str = ""


class Claim(NamedTuple):
    name: str
    support: Support
    node: int | None = None


@dataclass(frozen=True)
class Draft:
    """Dev's answer after code has checked it against the evidence."""

    claims: tuple[Claim, ...] = ()
    truncated: bool = False
    backing: tuple[float, ...] = ()
    """How far each step that the task has is backed: bridge, answer, coverage."""
    flaw: str = ""
    value: int | bool | None = None
    """A count, or whether a fact is recorded. Only a search that was not cut gives a count or a False."""
    selection: Selection = field(default_factory=Selection, compare=False)

    @property
    def is_backed(self) -> bool:
        return any(claim.support in BACKED for claim in self.claims)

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
    is_wrong: bool = False

    @property
    def verdict(self) -> Verdict:
        if self.accepted:
            return "accepted"
        return "wrong" if self.is_wrong else "incomplete"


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
    def own_result(self) -> LookupResult | None:
        """The question's own query, run over what has been retrieved."""
        return self.evidence.result_of(self.reading.query.entities) if self.reading.query else None

    @property
    def value(self) -> int | bool | None:
        """The count, or whether the fact is recorded, if the question asks for one and the evidence settles it."""
        query, own = self.reading.query, self.own_result
        if not query or not own or query.form == "list":
            return None
        if query.form != "count" and own.total:
            return True
        if own.reached.cut:
            return None
        return own.total if query.form == "count" else False

    @property
    def is_answered_by_value(self) -> bool:
        """Whether a count or a yes or no is all that was asked for, and is known."""
        return bool(self.reading.query and self.reading.query.form in ("count", "holds") and self.value is not None)

    @property
    def is_answered_by_walk(self) -> bool:
        """Whether an uncut walk found something, for a query that is the whole question. That needs no model."""
        own = self.own_result
        return bool(own and own.answers and not (own.truncated or own.reached.cut or self.reading.is_partial))

    def support_of(self, result: LookupResult) -> Support:
        """Any lookup but the question's own query bears on the question only by a model's word."""
        if result.inferred:
            return "inferred"
        return "graph" if self.reading.query and result.entities == self.reading.query.entities else "model"

    def fate_of(self, lookup: Entities) -> str:
        """What came of a lookup, in words that name no entity."""
        matches, result = [len(named.link.nodes) for named in names_in(lookup)], self.evidence.result_of(lookup)
        if lookup not in self.evidence.tried and not (result and result.answers):
            return "not searched for yet"
        if set(matches) - {1}:
            return "the graph has no such name" if 0 in matches else "the name fits several entities"
        if not result:
            return "some of its triplets were retrieved"
        if result.reached.cut:
            return f"{result.total or 'none'} retrieved so far; the search was cut, so the graph may hold more"
        return f"{result.total} found" if result.total else "the graph records none"

    def with_lookups(self, lookups: Iterable[Entities]) -> "Episode":
        """A lookup may say what the graph calls a name that it lacked. Nothing else ever changes the query."""
        episode = self
        for lookup in lookups:
            start = names_in(lookup)[0]
            if is_renaming := start.link.match == "model":
                episode = episode._renamed(Named(Link(start.link.mention), start.type), start)
            if not (is_renaming and lookup == start):
                episode = replace(episode, lookups=tuple(dict.fromkeys((*episode.lookups, lookup))))
        return episode

    def _renamed(self, old: Named, new: Named) -> "Episode":
        def renamed(lookups: tuple[Entities, ...]) -> tuple[Entities, ...]:
            return tuple(substitute(lookup, old, new) for lookup in lookups)

        query = self.reading.query
        query = query and replace(query, entities=substitute(query.entities, old, new))
        reading = replace(self.reading, query=query, lookups=renamed(self.reading.lookups), alternatives=())
        return replace(self, reading=reading, lookups=renamed(self.lookups))
