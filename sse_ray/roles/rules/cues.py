"""The words around an entity's name, as cues to types and relations."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sse_ray.knowledge.vocabulary import Phrases, Vocabulary
from sse_ray.knowledge.words import stem, words

ARTICLES = frozenset(words("a an one"))
AUXILIARIES = frozenset(
    words("is are was were be been being do does did has have had can could may might should would")
)
PREPOSITIONS = frozenset(words("of for to with in on by from as against about at"))
ASKING = """
    what which that who whose how name list give show tell find return identify me us i we you please want
    like know need the all every any some each also there known called named available possible reported
    currently example examples patient patients people person someone my commonly usually typically thanks thank
"""
FILLERS = ARTICLES | AUXILIARIES | PREPOSITIONS | frozenset(words(ASKING))
"""Words that do not change what is asked. Any word that is neither these nor the vocabulary's is part of a name."""
ANY_RELATION = ("associated", "related", "linked", "connected", "involved", "tied")

Role = Literal["type", "head", "tail", "forward", "backward", "any"]


class Sense(NamedTuple):
    role: Role
    name: str = ""
    subtype: str = ""
    takes_of: bool = False
    """A verb such as "is part of"."""

    @property
    def is_noun(self) -> bool:
        return self.role in ("type", "head", "tail")


class Cue(NamedTuple):
    senses: tuple[Sense, ...]
    plural: bool
    participle: bool
    before: tuple[str, ...]
    """The filler words since the last cue, or since the entity."""
    after: tuple[str, ...]


class Lexicon:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._senses: dict[tuple[str, ...], dict[Sense, None]] = defaultdict(dict)
        for word in ANY_RELATION:
            self._add(word, Sense("any"))
        for kind, nouns in vocabulary.types.items():
            for noun in nouns:
                self._add(noun, Sense("type", kind))
        for name, relation in vocabulary.relations.items():
            self._add_phrases(relation, name, "")
            for subtype, phrases in relation.subtypes.items():
                self._add_phrases(phrases, name, subtype)
        self._longest = max(map(len, self._senses))

    def unknown(self, tokens: Sequence[str]) -> list[int]:
        """The places of the words that no cue or filler explains."""
        return [start for start, _, senses in self._scan(tokens) if not senses]

    def cues(self, tokens: Sequence[str]) -> tuple[Cue, ...] | None:
        """The cues in `tokens`, or None if a word is left over."""
        found = self._scan(tokens)
        if not all(senses for _, _, senses in found):
            return None
        stops, starts = [0, *(stop for _, stop, _ in found)], [*(start for start, _, _ in found), len(tokens)]
        gaps = [tuple(tokens[stop:start]) for stop, start in zip(stops, starts, strict=True)]
        return tuple(
            Cue(
                senses,
                tokens[stop - 1].endswith("s") and not tokens[stop - 1].endswith("ss"),
                tokens[stop - 1].endswith(("ed", "ing")),
                gaps[at],
                gaps[at + 1],
            )
            for at, (_, stop, senses) in enumerate(found)
        )

    def _scan(self, tokens: Sequence[str]) -> list[tuple[int, int, tuple[Sense, ...]]]:
        """Match the longest phrase at each word that is not a filler."""
        places = [at for at, token in enumerate(tokens) if token not in FILLERS]
        stems, found, at = [stem(tokens[place]) for place in places], [], 0
        while at < len(places):
            lengths = range(min(self._longest, len(places) - at), 0, -1)
            length = next((n for n in lengths if self._is_phrase(stems[at : at + n], places[at : at + n], tokens)), 0)
            senses = tuple(self._senses[tuple(stems[at : at + length])]) if length else ()
            found.append((places[at], places[at + max(length, 1) - 1] + 1, senses))
            at += max(length, 1)
        return found

    def _is_phrase(self, stems: list[str], places: list[int], tokens: Sequence[str]) -> bool:
        # "Drug targets" is a phrase, but "drugs target" and "drug that targets" are a noun and its verb.
        senses = self._senses.get(tuple(stems), ())
        if len(stems) > 1 and any(sense.is_noun for sense in senses):
            inside = tokens[places[0] : places[-1]]
            split = len(inside) >= len(stems) and len(stems) == 2
            return not split and not (len(stems) == 2 and inside[0].endswith("s"))
        return bool(senses)

    def _add_phrases(self, phrases: Phrases, relation: str, subtype: str) -> None:
        for noun in phrases.heads:
            self._add(noun, Sense("head", relation, subtype))
        for noun in phrases.tails:
            self._add(noun, Sense("tail", relation, subtype))
        for forward, verbs in ((True, phrases.forward), (False, phrases.backward)):
            for verb in verbs:
                # "Is treated by" is "treats" in the passive, which is recognised in the question itself.
                active = forward != (words(verb)[-1:] == ["by"])
                self._add(verb, Sense("forward" if active else "backward", relation, subtype, "of" in words(verb)))

    def _add(self, phrase: str, sense: Sense) -> None:
        if stems := tuple(stem(word) for word in words(phrase) if word not in FILLERS):
            self._senses[stems][sense] = None
