"""The phrases that the rules know: English grammar, and the nouns and verbs of a graph's vocabulary."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sse_ray.domain import Hop
from sse_ray.knowledge.schema import Schema
from sse_ray.knowledge.vocabulary import Phrases
from sse_ray.knowledge.words import is_participle, stem, words

Key = tuple[str, ...]
ARTICLES = ("a", "an", "the")
AUXILIARIES = re.compile(r"^(must not )?((is|are|be) )?")


class RelationEnd(NamedTuple):
    """One end of a relation."""

    relation: str
    subtype: str
    is_head: bool

    @property
    def other(self) -> "RelationEnd":
        return self._replace(is_head=not self.is_head)


class Noun(NamedTuple):
    """A type, and for a noun such as "side effect" the roles that it may name."""

    type: str
    roles: frozenset[RelationEnd] = frozenset()


class Verb(NamedTuple):
    agent: RelationEnd
    """The role of the subject, were the verb active."""
    preposition: str = ""
    is_passive: bool = False
    """Only ever passive, and without "by": "is indicated for"."""
    forbids: bool = False
    """Means its relation only when it is negated: "must not be used in"."""


@cache
def english() -> dict[str, list[Key]]:
    return {kind: [tuple(words(phrase)) for phrase in phrases] for kind, phrases in _load("english.yaml").items()}


@cache
def rewordings() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern, re.IGNORECASE), plain) for pattern, plain in _load("rewordings.yaml").items()]


def _load(name: str) -> dict[str, Any]:
    return yaml.load(Path(__file__).with_name(name).read_bytes(), yaml.CBaseLoader)


class Lexicon:
    def __init__(self, schema: Schema) -> None:
        self.grammar: dict[Key, list[str]] = defaultdict(list)
        self.nouns: dict[Key, list[Noun]] = defaultdict(list)
        self.verbs: dict[Key, list[Verb]] = defaultdict(list)
        self.hops: dict[tuple[str, str, RelationEnd | str], list[Hop]] = defaultdict(list)
        """The hops from one type to another: by their target's role, or `any`, `default` or `loose` ones."""
        self._loose: set[RelationEnd] = set()
        for kind, phrases in english().items():
            for phrase in phrases:
                self.grammar[phrase].append(kind)
        for type_name, nouns in schema.vocabulary.types.items():
            for noun in nouns:
                self.nouns[noun_key(words(noun))].append(Noun(type_name))
        for name, relation in schema.vocabulary.relations.items():
            for subtype, its_phrases in (("", relation), *relation.subtypes.items()):
                self._add_verbs(its_phrases, RelationEnd(name, subtype, True))
        roles: dict[tuple[Key, str], set[RelationEnd]] = defaultdict(set)
        for hop in schema.hops:
            relation = schema.vocabulary.relations[hop.relation]
            its_phrases = relation.subtypes.get(hop.subtype, relation)
            if RelationEnd(hop.relation, hop.subtype, True) in self._loose:  # "Associated with" and its like name it.
                self.hops[hop.source, hop.target, "loose"].append(hop)
            if not hop.subtype:
                self.hops[hop.source, hop.target, "any"].append(hop)
                if relation.default:
                    self.hops[hop.source, hop.target, "default"].append(hop)
            agents = [stem(verb) + end for verb in its_phrases.forward[:1] if verb.isalpha() for end in ("or", "er")]
            for is_head in (True, False) if schema.is_symmetric(hop) else (schema.leads_to_head(hop),):
                role = RelationEnd(hop.relation, hop.subtype, is_head)
                self.hops[hop.source, hop.target, role].append(hop)
                for noun in (its_phrases.heads or agents) if is_head else its_phrases.tails:  # "inhibitor"
                    roles[noun_key(words(noun)), hop.target].add(role)
        for (key, type_name), named in roles.items():
            self.nouns[key].append(Noun(type_name, frozenset(named)))
        self.openings = {key[:n] for key in (*self.grammar, *self.nouns, *self.verbs) for n in range(1, len(key) + 1)}

    def _add_verbs(self, phrases: Phrases, head: RelationEnd) -> None:
        for subject, phrase in (*product([head], phrases.forward), *product([head.other], phrases.backward)):
            whole = words(phrase)
            said = AUXILIARIES.sub("", " ".join(whole)).split()
            if "loose" in self.grammar.get(tuple(said), ()):
                self._loose.add(head)
            said = [word for word in said if word not in ARTICLES] or whole
            preposition = said.pop() if len(said) > 1 and (said[-1],) in english()["preposition"] else ""
            forbids = whole[:2] == ["must", "not"]
            if not any(map(is_participle, said)) or not (preposition or whole[0] == "is"):
                verbs = [Verb(subject, preposition, False, forbids)]
                if said[-1].endswith("ed"):  # A bare "contraindicated" may lack its "is" and its "in".
                    verbs.append(Verb(subject.other, "in", True, forbids))
            elif preposition == "by":
                verbs = [Verb(subject.other, "", False, forbids)]
            else:
                verbs = [Verb(subject.other, preposition, True, forbids)]
            known = self.verbs[tuple(map(stem, said))]
            known += [verb for verb in verbs if verb not in known]


def noun_key(said: Sequence[str]) -> Key:
    """Nouns match in either number. "Used" is no form of the noun "use"."""
    return tuple(word if word.endswith(("ed", "ing")) else stem(word) for word in said)
