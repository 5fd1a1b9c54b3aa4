"""Which words mean which of a graph's types and relations."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import AfterValidator, Field, ValidationError

from sse_ray.errors import InputError, first_fault
from sse_ray.knowledge.edges import EdgeGroup
from sse_ray.knowledge.words import participle, spoken, stem, words
from sse_ray.settings import Settings
from sse_ray.yaml_text import parse_yaml

SHIPPED = ("primekg", "hetionet", "hpo", "biolink", "drkg")
GUIDE = """\
# The words for this graph. Edit them, then pass the file as vocabulary=FILE.
# types:      nouns for each type. Plurals and verb endings are understood.
# forward:    "HEAD ... TAIL".   backward: "TAIL ... HEAD".   The first of each list words drawn questions.
# heads:      nouns for the head's role (a "treatment").   tails: for the tail's (a "side effect").
# head:       the head's type.   symmetric: a relation within one type holds both ways.
# parent:     "head" or "tail", if the relation is a hierarchy and that end is the broader one.
# default:    meant when a question names only the types ("asthma drugs").
# narrows:    the relation that this one qualifies, as "off-label" does "treats".
# yields_to:  a relation that takes the phrases that both list, if the graph has it.
# "Associated with", "related to" and "linked to" all name a relation that lists any one of them.
# A phrase that begins "must not" is read in any such form: "should not be used in", "cannot be used in".
"""


def _with_words(phrase: str) -> str:
    if not words(phrase):
        raise ValueError("a phrase needs a word")
    return phrase


Words = tuple[Annotated[str, AfterValidator(_with_words)], ...]


class Phrases(Settings):
    forward: Words = ()
    backward: Words = ()
    heads: Words = ()
    tails: Words = ()


class Relation(Phrases):
    head: str = ""
    symmetric: bool | None = None
    parent: Literal["", "head", "tail"] = ""
    default: bool = False
    narrows: str = ""
    yields_to: str = ""
    lost_direction: bool = False
    """Set if the relation has a direction, but the file lists its edges both ways in no known order."""
    subtypes: dict[str, Phrases] = Field(default_factory=dict)

    def phrase(self, subtype: str = "", is_backward: bool = False) -> str:
        """The words between the head and the tail, or between the tail and the head."""
        own = self.subtypes.get(subtype, self)
        return (own.backward or self.backward)[0] if is_backward else (own.forward or self.forward)[0]


class Vocabulary(Settings):
    types: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    relations: dict[str, Relation] = Field(default_factory=dict)

    def to_yaml(self) -> str:
        entries = self.model_dump(mode="json", exclude_defaults=True)
        return GUIDE + yaml.safe_dump(entries, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)


def read_vocabulary(path: Path) -> Vocabulary:
    try:
        # The base loader keeps every value as text, so that a relation called "on" or "no" stays one.
        return Vocabulary.model_validate(parse_yaml(path.read_bytes(), yaml.CBaseLoader))
    except ValidationError as error:
        raise InputError(f"{path}: {first_fault(error.errors())}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None


def vocabulary_for(types: Iterable[str], groups: list[EdgeGroup], path: Path | None) -> Vocabulary:
    """Give each type and relation the user's words, else shipped ones, else those of its own name."""
    own, by_relation = read_vocabulary(path) if path else Vocabulary(), defaultdict(list)
    nouns = {name: own.types.get(name) or _nouns(name) for name in types}
    for group in sorted(groups):
        by_relation[group.relation].append(group)
    if unknown := (own.types.keys() - nouns.keys()) | (own.relations.keys() - by_relation.keys()):
        raise InputError(f"{path}: the graph has no type or relation {min(unknown)!r}")
    relations, names = {}, set(map(spoken, by_relation))
    for name, its in by_relation.items():
        relations[name] = _completed(name, own.relations.get(name) or _relation(name, its, names), its)
    for name, relation in relations.items():
        if firmer := relations.get(relation.yields_to):
            kept = {
                field: tuple(phrase for phrase in getattr(relation, field) if phrase not in getattr(firmer, field))
                or getattr(relation, field)
                for field in Phrases.model_fields
            }
            relations[name] = relation.model_copy(update=kept | {"default": False})
    return Vocabulary(types=nouns, relations=relations)


def has_fixed_ends(relation: str) -> bool:
    """Whether its types say which end is the head, whichever way a row runs. Biolink's relations join any types."""
    return relation in _shipped().relations and not relation.startswith("biolink:")


def is_known_type(name: str) -> bool:
    return any(spoken(name) in nouns for nouns in _shipped().types.values())


@cache
def drkg_relations() -> dict[str, str]:
    """For each of DRKG's own names, the relation that it is a subtype of."""
    relations = _shipped().relations
    return {subtype: name for name in relations if name.startswith("drkg:") for subtype in relations[name].subtypes}


@cache
def _shipped() -> Vocabulary:
    files = [read_vocabulary(Path(__file__).with_name("vocabularies") / f"{name}.yaml") for name in SHIPPED]
    types, relations = dict[str, tuple[str, ...]](), dict[str, Relation]()
    for file in files:  # An earlier file's words win, and keep their place.
        types, relations = types | file.types | types, relations | file.relations
    return Vocabulary(types=types, relations=relations)


@cache
def _shipped_verbs() -> dict[tuple[str, ...], Relation]:
    relations = (relation for name, relation in reversed(_shipped().relations.items()) if ":" not in name)
    return {tuple(map(stem, words(relation.forward[0]))): relation for relation in relations}


@cache
def _shipped_tails() -> set[str]:
    relations = (relation for name, relation in _shipped().relations.items() if ":" not in name)
    return {
        tail for relation in relations for phrases in (relation, *relation.subtypes.values()) for tail in phrases.tails
    }


def _nouns(name: str) -> tuple[str, ...]:
    known, said = _shipped().types, spoken(name)
    alike = ((said, *nouns) for nouns in known.values() if said in nouns)
    return known.get(name) or tuple(dict.fromkeys(next(alike, (said,))))


def _relation(name: str, groups: list[EdgeGroup], taken: set[str]) -> Relation:
    """A shipped relation of this name. One that is named by a shipped verb ("treats") borrows its synonyms."""
    known, said = _shipped().relations, spoken(name)
    if name in known:
        return known[name]
    runs_one_way = not {group.head for group in groups} & {group.tail for group in groups}
    if runs_one_way and (found := _shipped_verbs().get(tuple(map(stem, said.split())))):
        found = Relation(**found.model_dump(include={*Phrases.model_fields, "default"}))
    elif not (found := known.get(f"biolink:{said.replace(' ', '_')}")):
        return Relation(symmetric=True if said.endswith(" with") else None)  # "Interacts with" holds both ways.
    # It borrows no phrase that is another relation's own name.
    forward = tuple(phrase for phrase in found.forward if phrase == said or phrase not in taken)
    return found.model_copy(update={"forward": forward})


def _completed(name: str, relation: Relation, groups: list[EdgeGroup]) -> Relation:
    """Fill in what the vocabulary leaves out, from the relation's name and its edges."""
    within = [group for group in groups if group.head == group.tail]
    unsure = [group for group in within if not group.oriented and (group.mirrored or relation.parent)]
    if unsure and (relation.parent or relation.symmetric is False):
        neighbours = ("is a broader or narrower term than" if relation.parent else f"is joined by {spoken(name)} to",)
        return Relation(forward=neighbours, backward=neighbours, symmetric=True, lost_direction=True)
    present, named = sorted({group.subtype for group in groups} - {""}), _phrases(name)
    nouns_from = named if set(named.forward) <= set(relation.forward or named.forward) else relation
    is_symmetric = True if within and all(group.mirrored for group in within) else None
    return relation.model_copy(
        update={
            "forward": relation.forward or named.forward,
            "backward": relation.backward or named.backward,
            "heads": relation.heads or nouns_from.heads,
            "tails": relation.tails or nouns_from.tails,
            "symmetric": is_symmetric if relation.symmetric is None and not relation.parent else relation.symmetric,
            "subtypes": {
                subtype: relation.subtypes.get(subtype) or _phrases(subtype)
                for subtype in present
                if len(present) > 1 or subtype in relation.subtypes or name.startswith("biolink:")
            },
        }
    )


def _phrases(name: str) -> Phrases:
    """A name can be a noun too: "has symptom" for the tails, "biomarker for" for the heads, "inhibitor" for either."""
    said = spoken(name) or "is joined to"  # The name may be a sign, such as ->.
    noun = re.sub(r"^has | (of|for)$", "", said)
    is_noun = said.startswith("has ") or not re.search(r"(?<!s)s\b|ed\b", noun)
    is_head = said.endswith((" of", " for"))
    is_tail = said.startswith("has ") or (noun in _shipped_tails() and not is_head)
    backward = [f"is linked by {said} from"]
    if said.startswith("has "):
        backward.insert(0, f"is the {noun} of")
    elif is_noun and is_head:
        backward.insert(0, f"has the {noun}")
    elif _is_verb(said):
        backward.insert(0, f"is {participle(said)} by")
    return Phrases(
        forward=(said,),
        backward=tuple(backward),
        heads=(noun,) if is_noun and not is_tail else (),
        tails=(noun,) if is_noun and (is_tail or not is_head) else (),
    )


def _is_verb(said: str) -> bool:
    """One word such as "inhibits". "Symptoms" is known as a noun alone, and "targets" as both."""
    is_known = any(said in phrases.forward for phrases in _shipped().relations.values())
    return bool(re.fullmatch(r"\w\w+(?<![siu])s", said)) and (is_known or said[:-1] not in _shipped_tails())
