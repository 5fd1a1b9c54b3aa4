"""Which hops the words between two nouns name, and the query that a list of conditions makes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple

from sse_ray.domain import Hop
from sse_ray.knowledge.query import And, Entities, Every, Follow, Most, Named, Or, Without, joined, last_steps
from sse_ray.knowledge.schema import Schema
from sse_ray.roles.rules.lexicon import Lexicon, Noun, RelationEnd, Verb
from sse_ray.roles.rules.sentence import Tags

MAX_GUESSES = 24


class Phrase(NamedTuple):
    entities: Entities
    roles: frozenset[RelationEnd] = frozenset()
    """What its noun says that no relation has yet borne out: "a side effect" waits for "has"."""
    tags: Tags = frozenset()


class Objects(NamedTuple):
    """What follows a verb: "A", "both A and B", "A or B but not C"."""

    parts: tuple[Phrase, ...]
    joiner: str = ""
    excluded: tuple[Phrase, ...] = ()


class Tie(NamedTuple):
    """The words that tie a noun to its objects. Only a `verb` names a relation by itself."""

    kind: Literal["verb", "loose", "of", "have"]
    tags: Tags
    roles: frozenset[RelationEnd] = frozenset()
    """The noun's roles, according to the verb."""


class Condition(NamedTuple):
    entities: Entities
    effect: Literal["keep", "drop", "most"] = "keep"


Conditions = tuple[Condition, ...]


class Meaning:
    def __init__(self, schema: Schema, lexicon: Lexicon) -> None:
        self._schema, self._lexicon, self.types = schema, lexicon, list(schema.vocabulary.types)
        self.guesses: set[Entities] = set()
        """Steps that "associated with" might mean, where the vocabulary gives it none. They are only ever offered."""

    def relate(
        self, noun: Noun, word: str, ties: tuple[Tie, ...], objects: Objects, is_shared: bool = False
    ) -> Iterator[Conditions]:
        """Yield each thing that a noun, its ties with `word` between them, and their objects can mean."""
        for clauses in product(*(self._relate(noun, tie, objects, is_shared) for tie in ties)):
            yield from self.join(noun, word, clauses)

    def join(self, noun: Noun, word: str, clauses: tuple[Conditions, ...]) -> Iterator[Conditions]:
        if word != "or":
            yield sum(clauses, ())
        elif all(conditions[0].effect == "keep" for conditions in clauses):
            phrases = [phrase for conditions in clauses for phrase in self.phrases(noun, conditions)]
            yield (Condition(joined(Or, (phrase.entities for phrase in phrases))),)

    def through(self, noun: Noun, tie: Tie, bridge: Noun, name: Phrase, is_most: bool) -> Iterator[Condition]:
        """Those that are tied to a bridge as the named entity is."""
        verbal = tie._replace(tags=tie.tags | {"verbal"})
        for step in self._steps(noun, verbal, Phrase(Every(bridge.type), bridge.roles)):
            if isinstance(step, Follow) and name.entities.type == noun.type and step not in self.guesses:
                path = Follow(Follow(name.entities, self._schema.reverse(step.hop)), step.hop)
                if "not" not in tie.tags:
                    yield Condition(path, "most" if is_most else "keep")
                elif not is_most:
                    yield Condition(path, "drop")

    def _relate(self, noun: Noun, tie: Tie, objects: Objects, is_shared: bool) -> Iterator[Conditions]:
        tags, count = tie.tags | {"shared"} if is_shared else tie.tags, len(objects.parts)
        is_negated = "not" in tags or objects.joiner == "neither"
        is_most = "commonest" in tags or any("most" in part.tags for part in objects.parts)
        if is_negated and (objects.excluded or is_most or ("not" in tags and objects.joiner == "neither")):
            return
        if "not" in tags and any("some" in part.tags for part in objects.parts):
            return  # What "some gout drugs do not cause" is more than what none of them causes.
        if {"both", "gap"} <= tags and count == 1 and not is_named(objects.parts[0]):
            return  # "Do all gout drugs treat" asks for more than a path.
        if "shared" in tags and count == 1 and not is_most and ("first" in tags or not is_named(objects.parts[0])):
            return
        operators: Sequence[type[And] | type[Or]] = [And]
        if objects.joiner in ("or", "neither"):
            operators = [] if tags & {"both", "shared"} else [Or]
        elif objects.joiner == "and" and not tags & {"both", "shared"}:
            # "Side effects of A and B" may be those of each or of both. "Drugs that treat A and B" treat both.
            operators = [And, Or] if is_negated or tie.kind == "of" or "gap" in tags else [And]
        for steps in product(*(self._steps(noun, tie, part) for part in (*objects.parts, *objects.excluded))):
            dropped = tuple(Condition(step, "drop") for step in steps[count:])
            if not is_most:
                for operator in operators:
                    yield (Condition(joined(operator, steps[:count]), "drop" if is_negated else "keep"), *dropped)
            elif len(steps) == 1 and isinstance(steps[0], Follow) and not is_named(objects.parts[0]):
                yield (Condition(steps[0], "most"),)

    def _steps(self, noun: Noun, tie: Tie, part: Phrase) -> list[Entities]:
        """The ways from one object to the noun. More than one makes the question ambiguous."""
        ends, relations = (part.entities.type, noun.type), self._schema.vocabulary.relations
        if "variant" in part.tags and "drug" in self._schema.vocabulary.types[noun.type]:
            return []  # A drug that targets a gene need not target its mutants.
        by_object = self._hops(ends, [role.other for role in part.roles])
        by_noun = [] if _is_circumstance(tie, part) else self._hops(ends, noun.roles)
        if tie.kind == "verb":
            hops = self._hops(ends, tie.roles & noun.roles or tie.roles)  # "Which transporters is it a substrate of?"
        elif tie.kind == "loose":
            hops = (by_noun if "first" in tie.tags else []) or self._hops(ends, ["loose"])
            if not hops:
                hops = self._hops(ends, ["any"])[:MAX_GUESSES]
                self.guesses.update(Follow(part.entities, hop) for hop in hops)
        else:
            # A later "with" or "in" may belong to the name before it, as in "treats hypertension in pregnancy".
            may_default = not part.roles and ("first" in tie.tags or "verbal" in tie.tags)
            hops = by_object or by_noun or self._hops(ends, ["default"] if may_default else [])
        if part.roles and not is_named(part):
            hops = [hop for hop in hops if hop in by_object]
        if "reworded" in tie.tags:  # Within one type, "converted from" is the reverse of "converted to".
            hops = [hop for hop in hops if hop.source != hop.target or not self._schema.is_directed(hop)]
        if "has role" in tie.tags:  # A drug that "has side effects in asthma" need not cause asthma.
            hops = [hop for hop in hops if "side effect" not in relations[hop.relation].tails]
        if not (by_object or by_noun) or tie.kind == "verb":
            hops = [hop for hop in hops if not self._mistakes_for_remedy(hop, tie, part)]
        advising = {"modal", "not", "passive"} if "person" in part.tags else {"modal", "not"}
        if "first" not in tie.tags and tie.tags & advising and ("person" in part.tags or "reworded" in tie.tags):
            # "Which drugs for A are not used in B?" asks what is safe in B, not what treats it.
            hops = [hop for hop in hops if not relations[hop.relation].default]
        steps = [Follow(part.entities, hop) for hop in hops]
        are_subtypes = len({hop.relation for hop in hops}) == 1 and all(hop.subtype for hop in hops)
        return [joined(Or, steps)] if are_subtypes else [*steps]  # A "substrate" is an enzyme's or a transporter's.

    def phrases(self, noun: Noun, conditions: Conditions) -> list[Phrase]:
        """The one phrase that the conditions make, or none if they ask for the most of two things."""
        kept, dropped, most = (
            [condition.entities for condition in conditions if condition.effect == effect]
            for effect in ("keep", "drop", "most")
        )
        entities = joined(And, kept or [Every(noun.type)])
        if dropped:
            entities = Without((entities, joined(Or, dropped)))
        if most:
            entities = Most((entities, most[0]))
        hops = [step.hop for step in last_steps(entities)]
        is_borne_out = any(hop in self._hops((hop.source, hop.target), noun.roles) for hop in hops)
        return [] if most[1:] else [Phrase(entities, frozenset() if is_borne_out else noun.roles)]

    def narrowed(self, conditions: Conditions, verbs: list[Verb]) -> Iterator[Conditions]:
        """A word such as "off-label" after "treats A" names another relation."""
        step = conditions[0].entities
        for name in {verb.agent.relation for verb in verbs if not verb.is_passive} if len(conditions) == 1 else ():
            if isinstance(step, Follow) and self._schema.vocabulary.relations[name].narrows == step.hop.relation:
                narrow = Follow(step.source, step.hop._replace(relation=name))
                if narrow.hop in self._schema.hops:
                    yield (conditions[0]._replace(entities=narrow),)

    def _hops(self, ends: tuple[str, str], roles: Iterable[RelationEnd | str]) -> list[Hop]:
        """The hops between two types whose target has one of these roles."""
        return sorted({hop for role in roles for hop in self._lexicon.hops.get((*ends, role), ())})

    def _mistakes_for_remedy(self, hop: Hop, tie: Tie, part: Phrase) -> bool:
        """A disease has its drugs. But "a drug has a disease" and "diseases seen with A" name no treatment."""
        is_had = self._schema.leads_to_head(hop) != ("gap" in tie.tags) or (is_named(part) and tie.kind == "have")
        is_remedy = "treatment" in self._schema.vocabulary.relations[hop.relation].heads
        return is_remedy and (("having" in tie.tags and is_had) or "no remedy" in tie.tags | part.tags)


def _is_circumstance(tie: Tie, part: Phrase) -> bool:
    """In "side effects of A with B" and "A has side effects in patients on B", they are not B's side effects."""
    is_later = "first" not in tie.tags or ("inner" in tie.tags and (tie.kind == "have" or "person" in part.tags))
    return "no remedy" in part.tags or (is_later and not tie.tags & {"verbal", "be"})


def is_named(part: Phrase) -> bool:
    return isinstance(part.entities, Named)
