"""A query as a program writes it: plain data, in Python or over HTTP."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sse_ray.errors import InputError, first_fault
from sse_ray.knowledge.linking import MATCHES, Linker
from sse_ray.knowledge.query import (
    And,
    Entities,
    Every,
    Follow,
    Most,
    Named,
    Or,
    Query,
    Without,
    chain,
    hops_in,
    is_bounded,
    names_in,
)

MAX_PARTS, MAX_DEPTH, MAX_STEPS, MAX_NAME = 16, 4, 16, 2000


class EntitiesData(BaseModel):
    """One of `entity`, `every`, `and`, `or`, `without` and `most`, and then a `path` to follow from those."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    entity: str = Field("", max_length=MAX_NAME)
    type: str = ""
    every: str = ""
    all_of: tuple["EntitiesData", ...] = Field((), alias="and")
    any_of: tuple["EntitiesData", ...] = Field((), alias="or")
    without: tuple["EntitiesData", ...] = Field((), description="Those in the first, less those in the others.")
    most: tuple["EntitiesData", ...] = Field((), description="Those that the last, a path, reaches from most entities.")
    path: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple["EntitiesData", ...]:
        return self.all_of + self.any_of + self.without + self.most


class QueryData(EntitiesData):
    count: bool = False
    holds: str = Field("", max_length=MAX_NAME, description="Ask whether this entity is among the answers.")
    limit: int | None = Field(None, ge=1)


def as_query(
    query: Mapping[str, Any] | None, entity: str, entity_type: str, path: Sequence[str]
) -> Mapping[str, Any] | None:
    """An entity and a path are the simplest query."""
    if not entity and not path:
        return query
    if query is not None or not entity:
        raise InputError("a path needs an entity to start from, and neither can be given beside a query")
    return {"entity": entity, "type": entity_type, "path": [path] if isinstance(path, str) else path}


def read_query(given: Mapping[str, Any], linker: Linker) -> list[Query]:
    """The query, once for each type that its names fit equally well."""
    try:
        data = QueryData.model_validate(given)
    except ValidationError as error:
        raise InputError(f"query: {first_fault(error.errors())[-200:]}") from None
    levels: list[list[EntitiesData]] = [[data]]
    while deeper := [part for outer in levels[-1] for part in outer.parts]:
        levels.append(deeper)
    parts = [part for level in levels for part in level]
    if len(levels) > MAX_DEPTH or len(parts) > MAX_PARTS or sum(len(part.path) for part in parts) > MAX_STEPS:
        raise InputError(f"a query has at most {MAX_PARTS} parts and {MAX_STEPS} steps, nested {MAX_DEPTH} deep")
    if data.count + bool(data.holds) + bool(data.limit) > 1:
        raise InputError("give only one of count, holds and limit")
    queries = []
    for entities in _entities(data, linker):
        if not is_bounded(entities) or not hops_in(entities):
            raise InputError("a query must follow a path from a named entity, or ask for the most")
        if data.holds:
            subject = Named(linker.link(data.holds, entities.type), entities.type)
            queries.append(Query(And((subject, entities)), "holds"))
        else:
            queries.append(Query(entities, "count" if data.count else "list", data.limit))
    return queries


def _entities(data: EntitiesData, linker: Linker) -> list[Entities]:
    types, operands = linker.graph.types, {And: data.all_of, Or: data.any_of, Without: data.without, Most: data.most}
    if sum(map(bool, (data.entity, data.every, *operands.values()))) != 1:
        raise InputError("each part of a query has one of entity, every, and, or, without and most")
    if unknown := [type_name for type_name in (data.type, data.every) if type_name and type_name not in types]:
        raise InputError(f"there is no type {unknown[0][:60]!r}; the types are: {', '.join(types)}")
    starts: list[Entities] = [Every(data.every)] if data.every else []
    if data.entity:
        links = {type_name: linker.link(data.entity, type_name) for type_name in ([data.type] if data.type else types)}
        names = [Named(link if data.type else linker.with_rivals(link), type_name) for type_name, link in links.items()]
        starts += sorted(names, key=_rank)
    for operator in (operator for operator, parts in operands.items() if parts):
        for parts in product(*(_entities(part, linker)[:2] for part in data.parts)):
            if len({part.type for part in parts}) == 1:
                starts.append(_combine(operator, parts))
        if not starts:
            raise InputError(f"the parts of {operator.__name__.lower()} must lead to one type")
    found, errors = [], []
    for start in starts:
        try:
            found.append(chain(start, linker.graph.schema.resolve(start.type, data.path)) if data.path else start)
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return [entities for entities in found if _rank(entities) == _rank(found[0])]


def _combine(operator: Any, parts: tuple[Entities, ...]) -> Entities:
    if operator is Most:
        if len(parts) > 2 or type(parts[-1]) is not Follow:
            raise InputError("most takes a path to count along, and before it, if wanted, the entities to choose among")
        return Most((parts[0] if len(parts) == 2 else Every(parts[0].type), parts[-1]))
    if len(parts) < 2:
        raise InputError(f"{operator.__name__.lower()} takes two parts or more")
    return Without((parts[0], Or(parts[1:]))) if operator is Without and len(parts) > 2 else operator(parts)


def _rank(entities: Entities) -> list[tuple[bool, int]]:
    """A name that links comes before one that does not, and a name before an alias."""
    return [(not named.link.nodes, MATCHES.index(named.link.match)) for named in names_in(entities)]
