"""A question's words, and what each run of them can be: a word of grammar, a noun, a verb or a name."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import pairwise
from typing import Any, TypeVar

from sse_ray.knowledge.words import WORD, is_participle, stem
from sse_ray.roles.rules.lexicon import ARTICLES, Key, Lexicon, Noun, Verb, noun_key

T = TypeVar("T")
Parses = Iterable[tuple[T, int, int]]
"""What can be read from a position, the position where that stops, and its cost."""
Tags = frozenset[str]
"""Kinds of grammar word, as `english.yaml` names them."""
NO_TAGS: Tags = frozenset()
AWKWARD = 2
"""The cost of a reading that is possible, but should lose to a plain one."""
MAX_PARSES = 10_000


class TooManyReadingsError(Exception):
    pass


class Memo(dict[object, Any]):
    """The rules' results. It bounds their work, since a long enough sentence has endless readings."""

    spent = 0

    def spend(self) -> None:
        self.spent += 1
        if self.spent > MAX_PARSES:
            raise TooManyReadingsError


def tags(*kinds: str) -> Tags:
    return frozenset(kinds)


def rule(method: Callable[..., Parses[T]]) -> Callable[..., Parses[T]]:
    """Work a rule out once for each position, keeping the lowest cost of each reading."""

    @wraps(method)
    def remembered(self: Any, *arguments: Any) -> Parses[T]:
        if (parses := self.memo.get(key := (method, arguments))) is None:
            costs: dict[tuple[T, int], int] = {}
            for value, stop, cost in method(self, *arguments):
                costs[value, stop] = min(cost, costs.get((value, stop), cost))
                self.memo.spend()
            self.memo.spend()
            parses = self.memo[key] = [(value, stop, cost) for (value, stop), cost in costs.items()]
        return parses

    return remembered


class Sentence:
    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self.text, self.memo = unicodedata.normalize("NFKC", text), Memo()
        self._matches, self._openings = list(WORD.finditer(self.text)), lexicon.openings
        self.tokens = [match[1].casefold() for match in self._matches]
        self._gaps = {at: self.text[a.end() : b.start()] for at, (a, b) in enumerate(pairwise(self._matches), 1)}
        positions = range(len(self.tokens) + 2)
        self.grammar: list[dict[str, list[int]]] = [{} for _ in positions]
        self.nouns: list[list[tuple[Noun, int]]] = [[] for _ in positions]
        self.verbs: list[list[tuple[list[Verb], int]]] = [[] for _ in positions]
        """For each position, the phrases that begin there, and the position where each stops."""
        self.explained: set[int] = set()
        """The positions of the words that some phrase covers."""
        singulars, stems = noun_key(self.tokens), [stem(token) for token in self.tokens]
        for at in positions:
            for key, stop in self._keys(self.tokens, at):
                for kind in lexicon.grammar.get(key, ()):
                    self.grammar[at].setdefault(kind, []).append(stop)
                    self.explained.update(range(at, stop))
            for key, stop in self._keys(singulars, at):
                self.nouns[at] += [(noun, stop) for noun in lexicon.nouns.get(key, ())]
            self.verbs[at] = [(lexicon.verbs[key], stop) for key, stop in self._keys(stems, at) if key in lexicon.verbs]
            self.explained.update(range(at, max((stop for _, stop in (*self.nouns[at], *self.verbs[at])), default=0)))

    def _keys(self, forms: Sequence[str], start: int) -> Iterator[tuple[Key, int]]:
        """Articles inside a vocabulary's phrase do not count."""
        key: Key = ()
        for at in range(start, len(forms)):
            if (*key, forms[at]) in self._openings:
                yield (key := (*key, forms[at])), at + 1
            elif not key or self.tokens[at] not in ARTICLES or forms is self.tokens:
                return

    def word(self, at: int) -> str:
        return self.tokens[at] if at < len(self.tokens) else ""

    def after(self, kind: str, *positions: int) -> list[int]:
        """Where a grammar word of this kind stops, if one begins at any of these positions."""
        if len(positions) == 1:
            return self.grammar[positions[0]].get(kind, [])
        return [stop for at in positions for stop in self.grammar[at].get(kind, ())]

    def maybe(self, kind: str, *positions: int) -> list[int]:
        return [*positions, *self.after(kind, *positions)]

    @rule
    def run(self, kinds: Tags, at: int) -> Parses[Tags]:
        """Any number of grammar words of these kinds in a row, with one negation at most."""
        yield NO_TAGS, at, 0
        here = self.grammar[at]
        for middle in sorted({stop for kind in kinds & here.keys() for stop in here[kind]}):
            said = frozenset(kind for kind in kinds if middle in here.get(kind, ()))
            for rest, stop, _ in self.run(kinds, middle):
                if "not" not in said & rest:
                    # In "is used to treat" the verb that counts is active, and has the noun for its subject.
                    yield (said - {"be", "doer"} if "in order to" in rest else said) | rest, stop, 0

    def is_finite(self, at: int) -> bool:
        """Whether the words here can be a sentence's main verb: "treats" and "is used", but not "treating"."""
        is_verb = self.verbs[at] or self.grammar[at].keys() & {"be", "do", "modal"}
        return bool(is_verb) and not self.word(at).endswith("ing") and not is_participle(self.word(at))

    def is_plural(self, at: int) -> bool:
        return self.word(at).endswith("s") and not self.word(at).endswith("ss")

    def is_modifier(self, at: int) -> bool:
        """Whether the words here go on to describe the noun just before them: "linked to …", "causing …", "of …"."""
        word = self.word(at)
        fits = is_participle(word) or word.endswith("ing") or word in ("of", "for", "with")
        return fits and not self.grammar[at].keys() & {"except", "adverb", "lack", "polite"}

    def gap(self, at: int) -> str:
        """The spaces and punctuation between this word and the one before it."""
        return self._gaps.get(at, "")

    def quote(self, start: int, stop: int) -> str:
        """The text of these words, with any brackets that they open or close."""
        first, last = self._matches[start].start(), self._matches[stop - 1].end(1)
        for opening, closing in ("()", "[]", "{}"):
            inside = self.text[first:last]
            first -= inside.count(closing) > inside.count(opening) and self.text[first - 1 : first] == opening
            last += inside.count(opening) > inside.count(closing) and self.text[last : last + 1] == closing
        return self.text[first:last]
