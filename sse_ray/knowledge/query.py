"""The one value in which the rules, a model and a program all say what they want from the graph."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from sse_ray.domain import Hop, Pattern
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.linking import Link
from sse_ray.knowledge.schema import ALL_SUBTYPES


@dataclass(frozen=True)
class Named:
    link: Link
    type: str = ""


@dataclass(frozen=True)
class Every:
    """All entities of a type, as in "drugs that have a side effect"."""

    type: str


@dataclass(frozen=True)
class Follow:
    source: "Entities"
    hop: Hop

    @property
    def type(self) -> str:
        return self.hop.target


class WithSubtypes(Follow):
    """The source's entities, and all that any number of steps from parent to child reach from them."""


@dataclass(frozen=True)
class Combined:
    parts: tuple["Entities", ...]

    @property
    def type(self) -> str:
        return self.parts[0].type


class And(Combined):
    """Those in every part."""


class Or(Combined):
    """Those in any part."""


class Without(Combined):
    """Those in the first part that the graph does not record in the second."""


class Most(Combined):
    """Those in the first part that the second, a `Follow`, reaches from the most entities. Ties are all kept."""


Entities = Named | Every | Follow | Combined


@dataclass(frozen=True)
class Query:
    entities: Entities
    form: Literal["list", "exists", "count", "holds"] = "list"
    """`exists` is a list that also says yes. `holds` asks whether the `Named` that opens an `And` is in the rest."""
    limit: int | None = None


def named_node(graph: Graph, node: int) -> Named:
    entity = graph.entity(node)
    return Named(Link(entity.name, (node,)), entity.type)


def chain(start: Entities, pattern: Pattern) -> Entities:
    for hop in pattern:
        start = WithSubtypes(start, hop._replace(subtype="")) if hop.subtype == ALL_SUBTYPES else Follow(start, hop)
    return start


def pattern_of(entities: Entities) -> Pattern:
    """The hops of a chain from one named entity. Any other query has none."""
    hops: Pattern = ()
    while type(entities) is Follow:
        hops, entities = (entities.hop, *hops), entities.source
    return hops if isinstance(entities, Named) else ()


def joined(operator: type[And] | type[Or], parts: Iterable[Entities]) -> Entities:
    """The parts under one operator, with no repeats and no needless nesting."""
    flat = dict.fromkeys(inner for part in parts for inner in (part.parts if isinstance(part, operator) else [part]))
    return operator(tuple(flat)) if len(flat) > 1 else next(iter(flat))


def parts_of(entities: Entities) -> tuple[Entities, ...]:
    if isinstance(entities, Follow):
        return (entities.source,)
    return entities.parts if isinstance(entities, Combined) else ()


def descend(entities: Entities) -> Iterator[Entities]:
    yield entities
    for part in parts_of(entities):
        yield from descend(part)


def names_in(entities: Entities) -> list[Named]:
    return list(dict.fromkeys(part for part in descend(entities) if isinstance(part, Named)))


def hops_in(entities: Entities) -> tuple[Hop, ...]:
    return tuple(part.hop for part in descend(entities) if isinstance(part, Follow))[::-1]


def last_steps(entities: Entities) -> list[Follow]:
    """The steps that lead to the answers themselves, leaving out those that only exclude."""
    if isinstance(entities, Follow):
        return [entities]
    parts = entities.parts[:1] if isinstance(entities, Without) else parts_of(entities)
    return [step for part in parts for step in last_steps(part)]


def excluded_from(entities: Entities) -> list[Entities]:
    """The parts whose entities cannot be answers."""
    if isinstance(entities, Without):
        return [*excluded_from(entities.parts[0]), entities.parts[1]]
    parts = entities.parts if isinstance(entities, And | Most) else ()
    return [inner for part in parts for inner in excluded_from(part)]


def origins(step: Follow) -> list[Named]:
    """The named entities that this step could lead back to. A path never ends where it began."""
    sources = (earlier.source for earlier in last_steps(step.source))
    return [named for source in sources for named in names_in(source) if named.type == step.type]


def is_bounded(entities: Entities) -> bool:
    """Whether it can be found by starting from named entities, and not from a whole type."""
    bounded = [is_bounded(part) for part in parts_of(entities)]
    if isinstance(entities, Without):
        return bounded[0]
    if isinstance(entities, And | Follow):
        return any(bounded)
    return isinstance(entities, Named | Most) or (isinstance(entities, Or) and all(bounded))


def substitute(entities: Entities, old: Entities, new: Entities) -> Entities:
    if entities == old:
        return new
    parts = tuple(substitute(part, old, new) for part in parts_of(entities))
    if isinstance(entities, Follow):
        return replace(entities, source=parts[0])
    return replace(entities, parts=parts) if isinstance(entities, Combined) else entities


def shape(entities: Entities) -> str:
    """The query with its names left out. A chain reads `disease > indication > drug`."""
    if isinstance(entities, WithSubtypes):
        return f"{shape(entities.source)} {ALL_SUBTYPES}"
    if isinstance(entities, Follow):
        return f"{shape(entities.source)} > {entities.hop.label} > {entities.type}"
    if isinstance(entities, Combined):
        return f"{type(entities).__name__.lower()}({', '.join(map(shape, entities.parts))})"
    return entities.type if isinstance(entities, Named) else f"every {entities.type}"
