"""Reading a question by rules. Every word must be accounted for, so no other question is ever answered."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

from sse_ray.agent.episode import Lookup, Reading
from sse_ray.domain import Cardinality, Pattern, TaskType, describe
from sse_ray.knowledge import wording
from sse_ray.knowledge.linking import MATCHES, Link, Linker
from sse_ray.knowledge.words import WORD, words
from sse_ray.roles.rules.cues import ARTICLES, AUXILIARIES, FILLERS, Cue, Lexicon
from sse_ray.roles.rules.parsing import explain

NEGATIONS = frozenset(words("not no never without except excluding neither nor non t cannot unless"))
CONDITIONS = frozenset(words("and or but both only than if when while why where many most same"))
MAX_WORDS = 120
REACH = 5
"""How many ordinary words a name may begin or end with, as "drug" begins "drug allergy"."""
ADVICE = "The graph roles read one entity and one chain of relations; try roles=llm."


class Sentence:
    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFKC", text)
        self._matches = list(WORD.finditer(self.text))
        self.tokens = [match[1].casefold() for match in self._matches]

    def is_glued(self, at: int) -> bool:
        """Whether no space parts this word from the one before it."""
        if not 0 < at < len(self.tokens):
            return False
        return not any(map(str.isspace, self.text[self._matches[at - 1].end() : self._matches[at].start()]))

    def quote(self, start: int, stop: int) -> str:
        """The text of these words, with any brackets that they open or close."""
        first, last = self._matches[start].start(), self._matches[stop - 1].end(1)
        for opening, closing in ("()", "[]", "{}"):
            inside = self.text[first:last]
            first -= inside.count(closing) > inside.count(opening) and self.text[first - 1 : first] == opening
            last += inside.count(opening) > inside.count(closing) and self.text[last : last + 1] == closing
        return self.text[first:last]


class Reader:
    def __init__(self, linker: Linker) -> None:
        self._linker, self._schema = linker, linker.graph.schema
        self._lexicon = Lexicon(self._schema.vocabulary)
        self._explain = lru_cache(4096)(lambda before, after: explain(self._schema, before, after))

    def read(self, text: str) -> Reading:
        sentence = Sentence(text)
        tokens = sentence.tokens
        if not 0 < len(tokens) <= MAX_WORDS:
            return _declined(f"The question has {len(tokens)} words, and 1 to {MAX_WORDS} can be read.")
        if tokens[0] in AUXILIARIES and tokens[1:2] not in (["you"], ["i"], ["there"]) and "what" not in tokens:
            return _declined("It asks for a yes or a no.")
        if tokens[0] == "how" and tokens[1:2] in (["do"], ["does"]) and tokens[2:3] not in (["i"], ["you"], ["we"]):
            return _declined("It asks for an explanation.")
        core, misfit = self._core(sentence), None
        for start, stop in self._spans(sentence, core):
            if self._linker.knows(" ".join(tokens[start:stop])) and (patterns := self._patterns(tokens, start, stop)):
                mention = sentence.quote(start, stop)
                lookups = [Lookup(self._linker.link(mention, pattern[0].source), pattern) for pattern in patterns]
                if linked := [lookup for lookup in lookups if lookup.link.nodes]:
                    return self._choose(linked, tokens[:start])
                misfit = misfit or self._misfit(lookups, tokens[:start])
        return misfit or (self._unknown(sentence, *core) if core else _declined("It names no entity."))

    def _core(self, sentence: Sentence) -> tuple[int, int] | None:
        """The stretch that the name must cover: from the first unexplained word to the last."""
        if not (unknown := self._lexicon.unknown(tokens := sentence.tokens)):
            return None
        start, stop = unknown[0], unknown[-1] + 1
        while sentence.is_glued(start):  # "A-kinase", "all-trans"
            start -= 1
        while sentence.is_glued(stop) and tokens[stop] in FILLERS:
            stop += 1
        # "Hepatitis A" and "type I" must not be cut to a shorter name, but "nausea a side effect" ends with nausea.
        if tokens[stop : stop + 1] in (["a"], ["i"]):
            following = self._lexicon.cues(tokens[stop + 1 :])
            stop += tokens[stop] != "a" or not following or bool(following[0].before) or following[0].plural
        return start, stop

    def _spans(self, sentence: Sentence, core: tuple[int, int] | None) -> Iterator[tuple[int, int]]:
        count = len(sentence.tokens)
        if core:
            starts, stops = range(max(core[0] - REACH, 0), core[0] + 1), range(core[1], min(core[1] + REACH, count) + 1)
            yield from sorted(product(starts, stops), key=lambda span: span[0] - span[1])
        else:  # A symbol that is also a word, such as WAS or ALL, is a name only where it is written as one.
            yield from (
                (at, at + 1) for at in range(count) if len(word := sentence.quote(at, at + 1)) > 1 and word.isupper()
            )

    def _patterns(self, tokens: list[str], start: int, stop: int) -> list[Pattern]:
        before, after = self._lexicon.cues(tokens[:start]), self._lexicon.cues(tokens[stop:])
        return [] if before is None or after is None else self._explain(before, after)

    def _choose(self, lookups: list[Lookup], opening: list[str]) -> Reading:
        """The fewest hops win. If one entity is left with several patterns, the wording is unclear."""
        shortest = [lookup for lookup in lookups if len(lookup.pattern) == len(lookups[0].pattern)]
        best = best_linked(shortest)
        if len(rivals := [describe(lookup.pattern) for lookup in shortest if lookup.link == best.link]) > 1:
            return _declined(f"It could mean {' or '.join(rivals[:4])}.")
        return self._reading(best, opening)

    def _misfit(self, lookups: list[Lookup], opening: list[str]) -> Reading:
        """The name is known, but not as the type that the words call for."""
        other = self._linker.link(lookups[0].link.mention)
        if other.match != "name" or _is_labelled(self._lexicon.cues(opening) or ()):
            return self._reading(lookups[0], opening)
        entity = self._linker.graph.entity(other.nodes[0])
        choices = (
            wording.gap(self._schema, "X", hop) for hop in self._schema.hops_from(entity.type) if not hop.subtype
        )
        return _declined(f"{entity.name} is a {entity.type} here, of which one can ask: {'; '.join(choices)}.")

    def _unknown(self, sentence: Sentence, start: int, stop: int) -> Reading:
        """Tell a name that the graph lacks from a question that says more than can be read."""
        mention, said = sentence.quote(start, stop), sentence.tokens[start:stop]
        before = self._lexicon.cues(sentence.tokens[:start]) or ()
        if list(self._linker.graph.types) == ["entity"] and len(said) > 1 and self._says_more(said, ()):
            return _declined('The graph has no types: ask "What …", or set columns.head_type and tail_type.')
        if not _is_labelled(before):
            if NEGATIONS.intersection(said):
                return _declined(f'It holds a negation in "{mention}".')
            if CONDITIONS.intersection(said) or self._says_more(said, before):
                return _declined(f'"{mention}" holds a second condition, or words that the vocabulary lacks.')
        if not (patterns := self._patterns(sentence.tokens, start, stop)):
            return _declined(f"No chain of {self._linker.graph.name}'s relations fits its words.")
        reading = self._reading(Lookup(Link(mention), patterns[0]), sentence.tokens[:start])
        typed = len({each[0].source for each in patterns if len(each) == len(patterns[0])}) == 1
        return reading if typed else replace(reading, lookups=(Lookup(Link(mention)),))

    def _says_more(self, said: list[str], before: tuple[Cue, ...]) -> bool:
        """Whether a known name stands among the words, joined to the rest by grammar and not as part of a name."""
        inner = (sense for word in said[1:-1] for cue in self._lexicon.cues([word]) or () for sense in cue.senses)
        joined = bool(FILLERS.intersection(said[1:-1])) or not all(sense.is_noun for sense in inner)
        verbless = not before or (
            before[-1].senses[0].role == "type" and not set(before[-1].after) & {"of", "for", "with"}
        )
        spans = (said[first:last] for first in range(len(said)) for last in range(first + 1, len(said) + 1))
        return (joined or verbless) and any(
            span[0] not in FILLERS and self._linker.knows(" ".join(span)) for span in spans if span != said
        )

    def _reading(self, lookup: Lookup, opening: list[str]) -> Reading:
        cues = self._lexicon.cues(opening)
        one = bool(
            cues and ARTICLES.intersection(cues[0].before) and not cues[0].plural and "list" not in cues[0].before[1:]
        )
        return reading_of(self._linker, lookup, Cardinality.ONE if one else Cardinality.ALL)


def best_linked(lookups: list[Lookup]) -> Lookup:
    """Among one mention's links to several types, prefer a name to an alias. Equals make it ambiguous."""
    best = min(lookups, key=lambda lookup: (not lookup.link.nodes, MATCHES.index(lookup.link.match)))
    equals = (node for lookup in lookups if lookup.link.match == best.link.match for node in lookup.link.nodes)
    return Lookup(best.link._replace(nodes=tuple(dict.fromkeys(equals))), best.pattern)


def reading_of(linker: Linker, lookup: Lookup, cardinality: Cardinality) -> Reading:
    name = linker.graph.names(lookup.link.nodes)[0] if lookup.link.nodes else lookup.link.mention
    return Reading(
        TaskType(lookup.pattern, cardinality), wording.gap(linker.graph.schema, name, lookup.pattern[0]), (lookup,)
    )


def _is_labelled(before: tuple[Cue, ...]) -> bool:
    """Whether the name comes right after a noun that says what it is, as in "… that treats disease X"."""
    return (
        len(before) > 1
        and not (cue := before[-1]).after
        and not cue.plural
        and any(each.is_noun for each in cue.senses)
    )


def _declined(why: str) -> Reading:
    return Reading(TaskType((), Cardinality.ALL, "unread"), declined=f"{why} {ADVICE}")
