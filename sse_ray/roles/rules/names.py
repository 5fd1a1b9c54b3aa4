"""The entities that a sentence may name. Each name costs, and a longer one less."""

from collections.abc import Iterator

from sse_ray.knowledge.linking import Link, Linker
from sse_ray.knowledge.query import Follow, Named, WithSubtypes
from sse_ray.roles.rules.meaning import Phrase
from sse_ray.roles.rules.sentence import AWKWARD, Memo, Parses, Sentence, rule

NAME, UNKNOWN_NAME, EACH_WORD = 100, 300, -4
LONGEST_COMMON_NAME = 8


class Names:
    def __init__(self, sentence: Sentence, linker: Linker) -> None:
        self._sentence, self._linker, self.memo = sentence, linker, Memo()
        self._unknown: list[tuple[int, int]] = []

    def admit_unknown(self) -> None:
        """From now on, strange words may also be a name that the graph lacks, or knows only as another type."""
        self._unknown = list(self._strange_spans())
        self.memo.clear()

    @rule
    def name(self, at: int) -> Parses[Phrase]:
        """A name, perhaps with a noun that says what it is: "the gene X", "the X gene"."""
        sentence = self._sentence
        for start in sentence.maybe("article", at):
            yield from ((Phrase(named), stop, cost) for named, stop, cost in self.mentions(start, False))
            for named, stop, cost in self.mentions(start, True):
                for noun, end in sentence.nouns[stop]:
                    if not named.link.nodes and sentence.is_plural(end - 1):
                        continue  # "Gout drugs" are no unknown drug called gout.
                    if noun.type == named.type and named.link.match != "common name":  # Cushing disease is no syndrome.
                        yield Phrase(named, noun.roles), end, cost + 1
            for noun, middle in sentence.nouns[start]:
                for first in sentence.maybe("called", middle):
                    for named, stop, cost in self.mentions(first, True):
                        if noun.type == named.type:
                            yield Phrase(named, noun.roles), stop, cost
        for earlier in range(at) if sentence.word(at) == "it" else ():  # "… palliate A but do not treat it"
            for named, stop, cost in self.mentions(earlier, False):
                if stop < at and sentence.word(stop) in ("and", "but"):
                    yield Phrase(named), at + 1, cost

    @rule
    def family(self, at: int, is_asked: bool) -> Parses[Phrase]:
        """A name with all that lies below it: "A or any of its subtypes", "any form of A", "any subtype of A"."""
        after, to_children = self._sentence.after, self._linker.graph.schema.to_children
        # "Drugs that treat all subtypes of A" may have to treat each one, so only a question's own noun can say "all".
        below = after("any subtype of", at) + after("all subtypes of", at) * is_asked
        for start in (at, *after("any form of", at), *below) if to_children else ():
            for name, stop, cost in self.name(start):
                if hop := to_children.get(name.entities.type):
                    family = WithSubtypes(name.entities, hop)
                    for end in after("with subtypes", stop) if start == at else [stop]:
                        yield Phrase(Follow(family, hop) if start in below else family), end, cost - 2 * AWKWARD

    @rule
    def mentions(self, at: int, is_labelled: bool) -> Parses[Named]:
        sentence, types = self._sentence, self._linker.graph.types
        for named, stop, cost in self.known(at):
            is_word, mention = sentence.explained.issuperset(range(at, stop)), named.link.mention
            is_listed = sentence.word(at - 1) in ("and", "or") or "," in sentence.gap(at)
            is_number = sentence.nouns[stop] or (is_listed and len(mention) < 3)
            if named.link.match != "name" and mention.isdecimal() and is_number:
                continue  # Those in "has 3 targets" and "JAK 1 and 2" are not the ids of genes.
            # A symbol that is also a word, such as WAS or ALL, is a name only where it is written as one.
            is_symbol = mention.isupper() and len(mention) > 1 and not sentence.text.isupper()
            if is_labelled and (is_symbol or not all(sentence.grammar[at:stop])):
                yield named, stop, cost + AWKWARD * is_word
            elif not is_labelled and (is_symbol or not is_word):
                yield Named(self._linker.with_rivals(named.link), named.type), stop, cost
                if named.link.match == "alias" and mention.isalpha() and len(mention) <= 3:
                    # MS is a gene's alias, and to most who write it a disease. The other words must rule that out.
                    others = set(types) - set(self._linker.types_of(mention))
                    yield from ((Named(Link(mention), other), stop, cost) for other in sorted(others))
        yield from self._elided(at)
        for stop in (stop for start, stop in self._unknown if start == at):
            link = Link(sentence.quote(at, stop))
            yield from ((Named(link, type_name), stop, UNKNOWN_NAME + EACH_WORD * (stop - at)) for type_name in types)

    @rule
    def known(self, at: int) -> Parses[Named]:
        """The graph's names that begin here."""
        sentence, linker = self._sentence, self._linker
        for stop in range(at + 1, len(sentence.tokens) + 1) if sentence.gap(at) != "-" else ():
            said = sentence.tokens[at:stop]
            if said[1:][-1:] == ["disease"] and sentence.gap(stop - 1).endswith("("):
                said.pop()
            is_everyday = len(said) <= LONGEST_COMMON_NAME and not (sentence.grammar[at] or sentence.grammar[stop - 1])
            if linker.recognises(said) if is_everyday else linker.knows(" ".join(said)):
                for type_name in linker.types_of(mention := sentence.quote(at, stop)):
                    link = linker.link(mention, type_name)
                    # "Allergy drugs" are drugs, though "drug allergy" is a name.
                    positions = set(range(at, stop)) - (sentence.explained if link.match == "common name" else set())
                    is_inexact = link.match not in ("name", "id")
                    if positions and not (sentence.gap(at) == "/" and at in sentence.explained):
                        yield Named(link, type_name), stop, NAME + EACH_WORD * len(positions) + is_inexact

    def _elided(self, at: int) -> Parses[Named]:
        """In "liver or lung cancer", the first name is liver cancer."""
        sentence, near = self._sentence, range(at + 1, min(at + 6, len(self._sentence.tokens)))
        if not (joint := next((position for position in near if sentence.tokens[position] in ("and", "or")), 0)):
            return
        stop = next(position for position in near if position == joint or "," in sentence.gap(position))
        own_types = {name.type for name, end, _ in self.known(at) if end == stop and name.link.match != "common name"}
        for last, end, _ in (parse for parse in self.known(joint + 1) if parse[0].type not in own_types):
            for split in range(joint + 2, end):
                link = self._linker.link(f"{sentence.quote(at, stop)} {sentence.quote(split, end)}", last.type)
                if link.nodes and not sentence.explained.issuperset(range(at, stop)):
                    yield Named(link, last.type), stop, NAME + EACH_WORD * (stop - at)

    def _strange_spans(self) -> Iterator[tuple[int, int]]:
        sentence = self._sentence
        spans: list[tuple[int, int]] = []
        for at in sorted(set(range(len(sentence.tokens))) - sentence.explained):
            goes_on = spans and spans[-1][1] == at and "," not in sentence.gap(at)
            spans.append((spans.pop()[0] if goes_on else at, at + 1))
        if not spans:
            return
        # One name may hold grammar words, if no part of it is a name, or if a noun announces it: "… treat disease X".
        start, stop = spans[0][0], spans[-1][1]
        if not any(self.known(at) for at in range(start, stop) if at not in sentence.explained):
            spans.append((start, stop))
        for at in range(3, start):
            for _, end in () if sentence.verbs[at] else sentence.nouns[at]:
                is_label = sentence.gap(end) != "/" and not sentence.word(end - 1).endswith("s")
                if is_label and start - 1 <= end <= start and not sentence.grammar[end]:
                    spans.append((end, len(sentence.tokens)))
        for start, stop in spans:  # "Foo syndrome" and "hepatitis A" end in words that have other uses.
            letter = [stop + 1] if sentence.word(stop) in ("a", "i") else []
            nouns = [end for _, end in sentence.nouns[stop] if not sentence.is_plural(end - 1)]
            yield from ((start, end) for end in (stop, *letter, *nouns))
