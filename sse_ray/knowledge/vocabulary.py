"""Which words mean which of a graph's types and relations."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import yaml
from pydantic import Field, ValidationError

from sse_ray.errors import InputError, first_fault
from sse_ray.knowledge.edges import EdgeGroup
from sse_ray.knowledge.words import stem, words
from sse_ray.settings import Settings

SHIPPED = ("primekg", "hetionet", "hpo")
GUIDE = """\
# The words for this graph. Edit them, then pass the file as vocabulary=FILE.
# types:      nouns for each type. Plurals and verb endings are understood.
# forward:    "HEAD ... TAIL".   backward: "TAIL ... HEAD".   The first of each list words drawn questions.
# heads:      nouns for the head's role (a "treatment").   tails: for the tail's (a "side effect").
# head:       the head's type.   symmetric: a relation within one type holds both ways.
# default:    meant when a question names only the types ("asthma drugs").
# narrows:    the relation that this one qualifies, as "off-label" does "treats".
# "Associated with", "related to" and "linked to" all name a relation that lists any one of them.
# A phrase that begins "must not" is read in any such form: "should not be used in", "cannot be used in".
"""


class Phrases(Settings):
    forward: tuple[str, ...] = ()
    backward: tuple[str, ...] = ()
    heads: tuple[str, ...] = ()
    tails: tuple[str, ...] = ()


class Relation(Phrases):
    head: str = ""
    symmetric: bool | None = None
    default: bool = False
    narrows: str = ""
    subtypes: dict[str, Phrases] = Field(default_factory=dict)


class Vocabulary(Settings):
    types: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    relations: dict[str, Relation] = Field(default_factory=dict)

    def to_yaml(self) -> str:
        entries = self.model_dump(mode="json", exclude_defaults=True)
        return GUIDE + yaml.safe_dump(entries, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)


def read_vocabulary(path: Path) -> Vocabulary:
    try:
        # The base loader keeps every value as text, so that a relation called "on" or "no" stays one.
        return Vocabulary.model_validate(yaml.load(path.read_bytes(), yaml.CBaseLoader))
    except ValidationError as error:
        raise InputError(f"{path}: {first_fault(error.errors())}") from None
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from None


def vocabulary_for(types: Iterable[str], groups: list[EdgeGroup], path: Path | None) -> Vocabulary:
    """Give each type and relation the user's words, else shipped ones, else those of its own name."""
    own = read_vocabulary(path) if path else Vocabulary()
    nouns = {name: own.types.get(name) or _nouns(name) for name in types}
    names = sorted({group.relation for group in groups})
    if unknown := (own.types.keys() - nouns.keys()) | (own.relations.keys() - set(names)):
        raise InputError(f"{path}: the graph has no type or relation {min(unknown)!r}")
    relations = {}
    for name in names:
        its = [group for group in groups if group.relation == name]
        relation = own.relations.get(name) or _relation(
            name, borrow=not any(a.head == b.tail for a in its for b in its)
        )
        present = sorted({group.subtype for group in its} - {""})
        named = _phrases(name)
        nouns_from = named if set(named.forward) <= set(relation.forward or named.forward) else relation
        relations[name] = relation.model_copy(
            update={
                "forward": relation.forward or named.forward,
                "backward": relation.backward or named.backward,
                "heads": relation.heads or nouns_from.heads,
                "tails": relation.tails or nouns_from.tails,
                "symmetric": any(group.mirrored for group in its) if relation.symmetric is None else relation.symmetric,
                "subtypes": {
                    subtype: relation.subtypes.get(subtype) or _phrases(subtype)
                    for subtype in present
                    if len(present) > 1 or subtype in relation.subtypes
                },
            }
        )
    return Vocabulary(types=nouns, relations=relations)


@cache
def _shipped() -> list[Vocabulary]:
    return [read_vocabulary(Path(__file__).with_name("vocabularies") / f"{name}.yaml") for name in SHIPPED]


def is_shipped(relation: str) -> bool:
    return any(relation in shipped.relations for shipped in _shipped())


def _spoken(name: str) -> str:
    return " ".join(words(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)))


def _nouns(name: str) -> tuple[str, ...]:
    known = [(key, nouns) for shipped in _shipped() for key, nouns in shipped.types.items()]
    exact = (nouns for key, nouns in known if key == name)
    alike = ((_spoken(name), *nouns) for _, nouns in known if _spoken(name) in nouns)
    return tuple(dict.fromkeys([*exact, *alike, (_spoken(name),)][0]))


def _relation(name: str, borrow: bool) -> Relation:
    """A shipped relation of this name. One that is named by a shipped verb ("treats") borrows its synonyms."""
    known = [(key, relation) for shipped in _shipped() for key, relation in shipped.relations.items()]
    if exact := [relation for key, relation in known if key == name]:
        return exact[0]
    said = [stem(word) for word in words(_spoken(name))]
    alike = (relation for _, relation in known if [stem(word) for word in words(relation.forward[0])] == said)
    if borrow and (found := next(alike, None)):
        return Relation(**found.model_dump(include={*Phrases.model_fields, "default"}))
    return Relation(symmetric=True if said[-1:] == ["with"] else None)  # "Interacts with" holds both ways.


def _phrases(name: str) -> Phrases:
    """A name can be a noun too: "has symptom" for the tails, "biomarker for" for the heads, "inhibitor" for either."""
    said = _spoken(name)
    noun = re.sub(r"^has | (of|for)$", "", said)
    known = [relation for shipped in _shipped() for relation in shipped.relations.values()]
    tails = {tail for relation in known for each in (relation, *relation.subtypes.values()) for tail in each.tails}
    is_noun = said.startswith("has ") or not re.search(r"(?<!s)s\b|ed\b", noun)
    is_head = said.endswith((" of", " for"))
    is_tail = said.startswith("has ") or (noun in tails and not is_head)
    return Phrases(
        forward=(said,),
        backward=(f"is linked by {said} from",),
        heads=(noun,) * (is_noun and not is_tail),
        tails=(noun,) * (is_noun and (is_tail or not is_head)),
    )
