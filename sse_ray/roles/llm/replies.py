"""The forms of the roles' replies, and the query and the lookups that a reply stands for."""

import re
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from pydantic import create_model

from sse_ray.errors import InputError
from sse_ray.knowledge.linking import Link, Linker
from sse_ray.knowledge.query import (
    And,
    Entities,
    Follow,
    Named,
    Or,
    Query,
    Without,
    chain,
    named_node,
    names_in,
    parts_of,
    substitute,
)
from sse_ray.knowledge.query_data import MAX_PARTS, read_query
from sse_ray.knowledge.schema import Schema
from sse_ray.knowledge.words import name_key
from sse_ray.llm.calls import Reply
from sse_ray.memory.template import FieldName

MAX_LOOKUPS, MAX_JOINS, MAX_NAME = 6, 4, 300
MAX_CHOICES = 250
"""OpenAI's strict mode limits the length of a longer enum, and refuses any of over 1,000 values."""


class Lookup(Reply):
    mention: str
    name: str
    type: str
    path: list[str]


class Join(Reply):
    operator: Literal["and", "or", "without", "most"]
    of: list[int]
    path: list[str]


class WithLookups(Reply):
    lookups: list[Lookup]


class Task(WithLookups):
    joins: list[Join]
    wanted: Literal["list", "count", "yes_or_no"]
    limit: int
    left_out: str
    topic: str
    information_gap: str


class Plan(WithLookups):
    plan: str


class Answers(Reply):
    groups: list[int]
    names: list[str]
    bridges: list[str]
    note: str


class Verdict(WithLookups):
    feedback: str
    verdict: Literal["right", "incomplete", "wrong"]
    information_gap: str


class VerdictOnTemplate(Verdict):
    faulty_fields: list[FieldName]


class TemplateText(Reply):
    reasoning_flow: str
    verification_criteria: str
    tool_use_policy: str
    failure_warning: str


class Names(Reply):
    names: list[str]


Form = TypeVar("Form", bound=WithLookups)


def for_graph(form: type[Form], schema: Schema) -> type[Form]:
    """Name the graph's own types and steps in a reply's schema, so that a server can rule out any other."""
    choice: Any = Literal
    sequence: Any = list
    types = tuple(schema.vocabulary.types)
    steps = tuple(dict.fromkeys(step for kind in types for step in schema.steps_from(kind)))
    step = choice[steps] if len(steps) <= MAX_CHOICES else str
    lookup = create_model("Lookup", __base__=Lookup, type=choice[(*types, "")], path=sequence[step])
    return create_model(form.__name__, __base__=form, lookups=sequence[lookup])


def query_of(task: Task, question: str, linker: Linker) -> Query | None:
    """Lookups and joins are numbered in turn, and the last is the query. With no path at all there is none."""
    if not any(lookup.path for lookup in task.lookups) and not any(join.path for join in task.joins):
        return None
    if len(task.lookups) > MAX_LOOKUPS or len(task.joins) > MAX_JOINS or not all(one.type for one in task.lookups):
        raise InputError(f"a query has at most {MAX_LOOKUPS} lookups, each with its type, and {MAX_JOINS} joins")
    # Each name stands in the data as its lookup's place, and is linked afterwards.
    parts: list[dict[str, Any]] = [
        {"entity": str(at), "type": lookup.type, "path": lookup.path}
        if lookup.mention or lookup.name
        else {"every": lookup.type, "path": lookup.path}
        for at, lookup in enumerate(task.lookups)
    ]
    for join in task.joins:
        if not all(1 <= number <= len(parts) for number in join.of):
            raise InputError(f"joins: `of` takes the numbers of earlier lookups and joins, here 1 to {len(parts)}")
        parts.append({join.operator: [parts[number - 1] for number in join.of[:MAX_PARTS]], "path": join.path})
    if unused := set(range(1, len(parts))).difference(*(join.of for join in task.joins)):
        raise InputError(f"joins: number {min(unused)} is joined to nothing")

    entities = read_query(parts[-1], linker)[0].entities
    if not _needs_an_edge(entities):
        return None
    for named in names_in(entities):
        link = _link_of(task.lookups[int(named.link.mention)], linker)
        if link.nodes and name_key(link.mention) not in name_key(question):  # Those were not the question's words.
            link = link._replace(match="model")
        entities = substitute(entities, named, Named(link, named.type))
    if task.wanted == "list":
        return Query(entities, limit=task.limit if task.limit > 0 else None)
    if task.wanted == "count":
        return Query(entities, "count")
    if isinstance(entities, And) and any(isinstance(part, Named) for part in entities.parts):
        return Query(And(tuple(sorted(entities.parts, key=lambda part: not isinstance(part, Named)))), "holds")
    return Query(entities, "exists")


def _needs_an_edge(entities: Entities) -> bool:
    """Otherwise "propranolol, less what is contraindicated in asthma" would make a yes of a missing edge."""
    parts = parts_of(entities)[:1] if isinstance(entities, Without) else parts_of(entities)
    return isinstance(entities, Follow) or (all if isinstance(entities, Or) else any)(map(_needs_an_edge, parts))


def starts_of(lookups: Sequence[Lookup], linker: Linker) -> tuple[Entities, ...]:
    """The entities of a question that fits no query. With no type, one name may be a disease and a phenotype."""
    starts = []
    for link in (_link_of(lookup, linker) for lookup in lookups[:MAX_LOOKUPS] if lookup.name or lookup.mention):
        starts += [Named(link._replace(nodes=(node,))) for node in link.nodes[:2]] or [Named(link)]
    return tuple(dict.fromkeys(starts))


def later_lookups(lookups: Sequence[Lookup], asked: Sequence[Named], linker: Linker) -> tuple[Entities, ...]:
    """Each starts from its `name`. Its mention counts only if that is one of the `asked` names that did not link."""
    found, unknown = [], {(name_key(named.link.mention), named.type): named for named in asked if not named.link.nodes}
    for lookup in (lookup for lookup in lookups[:MAX_LOOKUPS] if lookup.name or lookup.mention):
        if lookup.path and not lookup.type:
            raise InputError("lookups: one with a path needs its type")
        start = start_named(lookup.name or lookup.mention, lookup.type, linker)
        same = unknown.get((name_key(lookup.mention), lookup.type))
        if same and len(start.link.nodes) == 1 and _may_rename(lookup, linker):
            start = Named(Link(same.link.mention, start.link.nodes, "model"), same.type)
        pattern = linker.graph.schema.resolve(lookup.type, lookup.path) if lookup.path else ()
        found.append(chain(start, pattern))
    return tuple(found)


def start_named(name: str, kind: str, linker: Linker) -> Named:
    """Two spellings of one entity make one lookup."""
    link = linker.link(name[:MAX_NAME], kind or None)
    return named_node(linker.graph, link.nodes[0]) if len(link.nodes) == 1 else Named(link, kind)


def _link_of(lookup: Lookup, linker: Linker) -> Link:
    """The question's own words link first. The model's name for them is shown as its guess."""
    kind = lookup.type or None
    own, guess = linker.with_rivals(linker.link(lookup.mention or lookup.name, kind)), linker.link(lookup.name, kind)
    if len(own.nodes) == 1 or not guess.nodes or not _may_rename(lookup, linker):
        return own
    return guess._replace(mention=own.mention, match="model")


def _may_rename(lookup: Lookup, linker: Linker) -> bool:
    """Whether the model's name can stand for the question's words.

    Names that begin alike and hold different numbers are different things: CYP2C9 is not CYP2C19. And a symbol that
    is only an alias may be another gene's: GARS is an old name of GARS1, and of GART too.
    """
    said, named = (set(re.findall(r"\d+", text)) for text in (lookup.mention, lookup.name))
    is_near_miss = said and named - said and name_key(lookup.mention)[:2] == name_key(lookup.name)[:2]
    is_alias = linker.link(lookup.name, lookup.type or None).match == "alias"
    return not is_near_miss and not (is_alias and re.fullmatch("[A-Z0-9]+", lookup.name))
