"""Putting a pattern into the words of the graph's vocabulary."""

from sse_ray.domain import Cardinality, Hop, Pattern
from sse_ray.knowledge.schema import Schema


def noun(schema: Schema, kind: str) -> str:
    return schema.vocabulary.types[kind][0]


def verb(schema: Schema, hop: Hop, from_source: bool = True) -> str:
    """The phrase for "SOURCE … TARGET", or for "TARGET … SOURCE"."""
    relation = schema.vocabulary.relations[hop.relation]
    phrases = relation.subtypes.get(hop.subtype, relation)
    if schema.leads_to_head(hop) == from_source:
        return (phrases.backward or relation.backward)[0]
    return (phrases.forward or relation.forward)[0]


def question(schema: Schema, entity: str, pattern: Pattern, cardinality: Cardinality) -> str:
    first, *rest = (f"{noun(schema, hop.target)} that {verb(schema, hop, False)}" for hop in reversed(pattern))
    opening = f"every {first}" if cardinality is Cardinality.ALL else _with_article(first)
    chain = " ".join([opening, *map(_with_article, rest)])
    return f"Name {chain} {noun(schema, pattern[0].source)} {entity}."


def gap(schema: Schema, entity: str, hop: Hop) -> str:
    """Worded head first, as the triplets that it must find are."""
    wanted = f"which {noun(schema, hop.target)}"
    return (
        f"{wanted} {verb(schema, hop, False)} {entity}"
        if schema.leads_to_head(hop)
        else f"{entity} {verb(schema, hop)} {wanted}"
    )


def _with_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"
