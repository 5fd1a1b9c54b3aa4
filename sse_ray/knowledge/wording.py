"""Putting patterns and queries into the words of the graph's vocabulary."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from sse_ray.domain import Cardinality, Hop, Pattern
from sse_ray.knowledge.graph import Graph
from sse_ray.knowledge.query import (
    And,
    Combined,
    Entities,
    Every,
    Follow,
    Most,
    Named,
    Or,
    Query,
    Without,
    WithSubtypes,
    joined,
    last_steps,
    origins,
    parts_of,
)
from sse_ray.knowledge.schema import Schema
from sse_ray.knowledge.words import is_participle, spoken, stem


def noun(schema: Schema, entity_type: str) -> str:
    return schema.vocabulary.types[entity_type][0]


def verb(schema: Schema, hop: Hop, from_source: bool = True) -> str:
    """The phrase for "SOURCE … TARGET", or for "TARGET … SOURCE"."""
    return schema.vocabulary.relations[hop.relation].phrase(hop.subtype, schema.leads_to_head(hop) == from_source)


@lru_cache(1 << 12)
def label(schema: Schema, relation: str, subtype: str) -> str:
    """The file's own name for an edge's relation. One that does not say what it means, such as CtD, is explained."""
    name, phrase = subtype or relation, schema.vocabulary.relations[relation].phrase(subtype)
    named, said = ({stem(word) for word in spoken(text).split()} for text in (name, phrase))
    return name if named & said else f"{phrase} ({name})"


def question(schema: Schema, entity: str, pattern: Pattern, cardinality: Cardinality) -> str:
    first, *rest = (f"{noun(schema, hop.target)} that {verb(schema, hop, False)}" for hop in reversed(pattern))
    opening = f"every {first}" if cardinality is Cardinality.ALL else with_article(first)
    chain = " ".join([opening, *map(with_article, rest)])
    return f"Name {chain} {noun(schema, pattern[0].source)} {entity}."


def gap(schema: Schema, entity: str, hop: Hop) -> str:
    """Worded head first, as the triplets that it must find are."""
    wanted = f"which {noun(schema, hop.target)}"
    if schema.leads_to_head(hop):
        return f"{wanted} {verb(schema, hop, False)} {entity}"
    return f"{entity} {verb(schema, hop)} {wanted}"


def with_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def plural(schema: Schema, entity_type: str) -> str:
    return _in_plural(noun(schema, entity_type))


def _in_plural(word: str) -> str:
    return re.sub(r"(?<![aeiou])ys$", "ies", re.sub(r"(s|x|ch|sh)s$", r"\1es", word + "s"))


def name_of(graph: Graph, named: Named) -> str:
    return graph.entity(named.link.nodes[0]).name if len(named.link.nodes) == 1 else named.link.mention


def with_type(graph: Graph, named: Named) -> str:
    return f"the {noun(graph.schema, named.type)} {name_of(graph, named)}"


@dataclass(frozen=True)
class Wording:
    """Queries in plain words. `name` says what to call an entity."""

    graph: Graph
    name: Callable[[Graph, Named], str] = name_of

    def read_as(self, query: Query) -> str:
        if query.form == "holds":
            return "whether {} is one of the {}".format(*self._claim(query))
        if query.form == "count":
            return f"the number of {self.phrase(query.entities)}"
        share = f"{'one' if query.limit == 1 else query.limit} of the " if query.limit else ""
        return share + self.phrase(query.entities)

    def question(self, query: Query) -> str:
        if query.form == "holds":
            return "Is {} one of the {}?".format(*self._claim(query))
        if query.limit:
            return f"Name {self.read_as(query)}."
        opening = "How many" if query.form == "count" else "Which"
        return f"{opening} {self._nouns(query.entities)} {self._predicate(query.entities)}?"

    def phrase(self, entities: Entities) -> str:
        if isinstance(entities, Named):
            return self.name(self.graph, entities)
        if isinstance(entities, Every):
            return self._nouns(entities)
        if isinstance(entities, WithSubtypes):
            whose = "its" if isinstance(entities.source, Named) else "their"
            return f"{self.phrase(entities.source)} or any of {whose} subtypes"
        if isinstance(entities, Or) and all(isinstance(part, Named) for part in entities.parts):
            return " or ".join(map(self.phrase, entities.parts))
        return f"{self._nouns(entities)} that {self._predicate(entities)}"

    def _claim(self, query: Query) -> tuple[str, str]:
        subject, *conditions = parts_of(query.entities)
        return self.phrase(subject), self.phrase(joined(And, conditions))

    def _nouns(self, entities: Entities) -> str:
        nouns = plural(self.graph.schema, entities.type)
        return f"other {nouns}" if any(map(origins, last_steps(entities))) else nouns

    def _predicate(self, entities: Entities, is_inner: bool = False) -> str:
        """What follows "drugs that". Brackets show where a nested condition ends."""
        if isinstance(entities, WithSubtypes):
            return f"are {self.phrase(entities)}"
        if isinstance(entities, Follow):
            source, verb = self.phrase(entities.source), self._verb(entities.hop)
            if verb.startswith("have the ") and source.startswith(
                nouns := plural(self.graph.schema, entities.hop.source)
            ):
                # The verb's own noun takes the type's place: "have side effects that occur in gout".
                verb, source = "have", _in_plural(verb.removeprefix("have the ")) + source.removeprefix(nouns)
            is_nested = isinstance(entities.source, Combined) or (is_inner and isinstance(entities.source, Follow))
            return f"{verb} {f'({source})' if is_nested else source}"
        if not last_steps(entities) and not isinstance(entities, And | Without):
            return f"are {self.phrase(entities)}"
        parts = parts_of(entities)
        said = [self._predicate(part, is_inner=True) for part in parts]
        if isinstance(entities, Without):
            removed = parts[1].parts if isinstance(parts[1], Or) else [parts[1]]
            return ", ".join([said[0], *map(self._unrecorded, removed)])
        said = [f"({text})" if isinstance(part, Combined) else text for part, text in zip(parts, said, strict=True)]
        if isinstance(entities, Most) and isinstance(step := parts[1], Follow):
            most = f"{self._verb(step.hop)} the most {self.phrase(step.source)}"
            return most if isinstance(parts[0], Every) else f"{said[0]} and, of those, {most}"
        return f"either {' or '.join(said)}" if isinstance(entities, Or) else " and ".join(said)

    def _unrecorded(self, entities: Entities) -> str:
        """A missing edge is only not recorded. It is never said to be absent."""
        if isinstance(entities, Named):
            return f"apart from {self.phrase(entities)}"
        if isinstance(entities, Follow) and self.graph.schema.leads_to_head(hop := entities.hop) and not hop.subtype:
            nouns, last = self.graph.schema.vocabulary.relations[hop.relation].tails, self._verb(hop).split()[-1]
            if nouns and last in ("in", "for"):
                return f"with no recorded {nouns[0]} {last} {self.phrase(entities.source)}"
        predicate = re.sub(r"^are ", "be ", self._predicate(entities, is_inner=True))
        return f"and are not recorded to {f'({predicate})' if isinstance(entities, Combined) else predicate}"

    def _verb(self, hop: Hop) -> str:
        """The verb with the answers as its subject, in the plural."""
        first, space, rest = verb(self.graph.schema, hop, False).partition(" ")
        if is_participle(first):  # A relation's own name may be "regulated by".
            return f"are {first}{space}{rest}"
        regular = re.sub(r"(?<=ss|sh|ch)es$|(?<!s)s$", "", re.sub(r"(?<=..[^lt]|.pl)ies$", "y", first))
        return {"is": "are", "has": "have", "does": "do"}.get(first, regular) + space + rest
