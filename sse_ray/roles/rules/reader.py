"""Reading a question by rules. Every word must be accounted for, so no other question is ever answered."""

import re
from dataclasses import replace

from sse_ray.agent.episode import Reading, Refusal, reading_of, unread
from sse_ray.knowledge import wording
from sse_ray.knowledge.linking import Linker
from sse_ray.knowledge.query import (
    And,
    Entities,
    Follow,
    Named,
    Or,
    Query,
    descend,
    is_bounded,
    last_steps,
    names_in,
    parts_of,
)
from sse_ray.knowledge.schema import MAX_HOPS
from sse_ray.knowledge.words import words
from sse_ray.roles.rules.grammar import Asked, Grammar
from sse_ray.roles.rules.lexicon import Lexicon, rewordings
from sse_ray.roles.rules.meaning import Meaning
from sse_ray.roles.rules.names import Names
from sse_ray.roles.rules.sentence import Sentence, TooManyReadingsError

MAX_WORDS = 120
HIERARCHY = re.compile(r"\b(subtypes?|descendants?|parents? of|any (form|type|kind) of)\b", re.IGNORECASE)


class Reader:
    def __init__(self, linker: Linker) -> None:
        self._linker, self._graph, self._lexicon = linker, linker.graph, Lexicon(linker.graph.schema)

    def read(self, text: str) -> Reading:
        if not 0 < (count := len(words(text))) <= MAX_WORDS:
            return unread(Refusal("declined", f"The question has {count} words, and 1 to {MAX_WORDS} can be read."))
        text = " ".join(text.split())
        for pattern, plain in rewordings():
            text = pattern.sub(plain, text)
        sentence = Sentence(text, self._lexicon)
        if any("?" in sentence.gap(at) and not sentence.after("polite", at) for at in range(len(sentence.tokens))):
            return unread(Refusal("declined", "It asks more than one question. Ask them one at a time."))
        names, meaning = Names(sentence, self._linker), Meaning(self._graph.schema, self._lexicon)
        try:
            parses = list(Grammar(sentence, names, meaning).questions())
            if not parses:
                names.admit_unknown()
                parses = [p for p in Grammar(sentence, names, meaning).questions() if parts_of(p[0][0].entities)]
            if whole := sorted((parse for parse in parses if _is_whole(parse[0])), key=lambda parse: parse[1]):
                return self._choose(whole, meaning.guesses)
            return self._decline(sentence, names, [query for (query, _), _ in parses])
        except (TooManyReadingsError, RecursionError):
            return unread(Refusal("declined", "The question has too many parts to be read with certainty."))

    def _choose(self, parses: list[tuple[Asked, int]], guesses: set[Entities]) -> Reading:
        graph, least = self._graph, parses[0][1]
        guessed = [query for (query, _), cost in parses if cost <= least + 1 and guesses & {*descend(query.entities)}]
        rivals = list(dict.fromkeys([query for (query, _), cost in parses if cost == least] + guessed))
        linked = [query for query in rivals if all(named.link.nodes for named in names_in(query.entities))]
        if not linked:  # Whatever the name's type, the graph lacks it.
            return replace(reading_of(graph, rivals[0]), alternatives=tuple(rivals))
        if isinstance(name := linked[0].entities, Named):
            reason = f'{graph.name} knows "{name.link.mention}". Choose what to ask about it.'
        elif len(choices := _choices(linked[0])) > 1:
            reason = "It asks which of several relations holds, and a yes would not say. Ask about each."
            linked = choices
        elif len(rivals) == 1 and not guessed:
            is_loose = all(roles for (query, roles), cost in parses if cost == least)
            note = f"The graph does not sort {wording.plural(graph.schema, name.type)} into kinds, so all are listed."
            return replace(reading_of(graph, rivals[0]), notes=(note,) if is_loose else ())
        else:
            meanings = "; or ".join(dict.fromkeys(map(wording.Wording(graph).read_as, linked[:4])))
            reason = f"The words do not settle what is asked. It could mean {meanings}."
            for short in (named for query in rivals for named in names_in(query.entities) if not named.link.nodes):
                reason = f'"{short.link.mention}" is short for many things. Write it out, unless you mean {meanings}.'
        return unread(Refusal("ambiguous", reason), *linked)

    def _decline(self, sentence: Sentence, names: Names, partial: list[Query]) -> Reading:
        """Say what stood in the way, and keep the names that were recognised, to suggest questions about them."""
        positions, graph = range(len(sentence.tokens)), self._graph.name
        spans = [(cost, range(at, stop), named) for at in positions for named, stop, cost in names.known(at)]
        spans = sorted((span for span in spans if not sentence.explained.issuperset(span[1])), key=lambda span: span[0])
        known = sentence.explained.union(*(covered for _, covered, _ in spans))
        strange = [sentence.quote(at, at + 1)[:40] for at in positions if at not in known]
        beyond = [sentence.word(at) for at in positions if sentence.after("beyond", at)]
        if sentence.word(0) in ("why", "how", "when") and sentence.word(1) != "many":
            reason = f"It asks for an explanation or an amount, and {graph} records only which things are related."
        elif not self._graph.schema.to_children and HIERARCHY.search(sentence.text):
            reason = f"{graph} has no hierarchy whose direction is known, so it cannot tell subtypes from parents."
        elif strange and list(self._graph.types) == ["entity"]:
            reason = f'{graph} has no types, so it does not know "{strange[0]}". Ask "What …" instead.'
        elif strange:
            reason = f'Nothing in {graph} answers to "{" … ".join(strange[:4])}", and no word of a question is ignored.'
        elif beyond:
            reason = f'It turns on "{beyond[0]}", which cannot be worked out here from the relations in {graph}.'
        elif not spans:
            reason = f"It names nothing in {graph} to start from."
        elif any(not is_bounded(query.entities) or query.form == "holds" for query in partial):
            reason = "It asks only for what is missing, and a fact that a graph lacks may still be true."
        elif any(_depth(query.entities) > MAX_HOPS for query in partial):
            reason = f"It follows more than {MAX_HOPS} relations in a row."
        else:
            reason = f"Each of its words is known, but together they do not name relations that {graph} records."
        types, hops = {noun.type for nouns in sentence.nouns for noun, _ in nouns}, self._graph.schema.likeliest_hops
        steps = [Query(Follow(name, hop)) for *_, name in spans for hop in hops(name.type) if hop.target in types]
        return unread(Refusal("declined", reason), *steps, *(Query(name) for *_, name in spans))


def _choices(query: Query) -> list[Query]:
    """The questions inside "Is it indicated or contraindicated in gout?", if that is the query's form."""
    if query.form != "holds" or not isinstance(either := parts_of(query.entities)[1], Or):
        return []
    is_mixed = len({step.hop.relation for step in last_steps(either)}) != 1
    return [replace(query, entities=And((parts_of(query.entities)[0], part))) for part in either.parts if is_mixed]


def _is_whole(asked: Asked) -> bool:
    """Whether the query says where to start, and bears out its noun.

    In "Which enzyme does it target?", "enzyme" is a loose word for a protein. A count or a yes cannot be so loose.
    """
    query, roles = asked
    narrowed = {step.hop.relation for step in last_steps(query.entities) if step.hop.subtype and query.form == "list"}
    is_borne_out = not roles or any(role.subtype and role.relation in narrowed for role in roles)
    entities = parts_of(query.entities)[1] if query.form == "holds" else query.entities
    return is_borne_out and is_bounded(entities) and _depth(entities) <= MAX_HOPS


def _depth(entities: Entities) -> int:
    return (type(entities) is Follow) + max(map(_depth, parts_of(entities)), default=0)
