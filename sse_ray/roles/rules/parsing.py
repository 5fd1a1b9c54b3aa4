"""Which of the schema's patterns explain all of a question's cues.

A pattern is laid out in the order of "Name a drug that treats a disease that has phenotype X": the answer is at
place 0, then a hop, then a node, and so on to the entity. Nouns take the nodes' places, and verbs the hops'.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from sse_ray.domain import Hop, Pattern
from sse_ray.knowledge.schema import MAX_HOPS, Schema
from sse_ray.roles.rules.cues import PREPOSITIONS, Cue, Sense

MAX_CUES = 10


class Seat(NamedTuple):
    """Where a cue sits, and the hop (counted from the answer) whose relation it names, if it names one."""

    place: int
    names: int | None = None

    @property
    def is_node(self) -> bool:
        return self.place % 2 == 0


def explain(schema: Schema, before: Sequence[Cue], after: Sequence[Cue]) -> list[Pattern]:
    """Every pattern that gives each cue before and after the entity a place, and has no hop that was not asked for."""
    if not 0 < len(before) + len(after) <= MAX_CUES:
        return []
    if any({"all", "every", "each"}.intersection(cue.after) for cue in before):
        return []  # "Targeted by all drugs that …" asks for an intersection.
    named = {(sense.name, sense.subtype) for cue in (*before, *after) for sense in cue.senses}
    hops = [hop for hop in schema.lanes if (hop.relation, hop.subtype) in named or _goes_unsaid(schema, hop)]
    lengths = range(1, min(MAX_HOPS, len(before) + len(after)) + 1)
    found = [
        each for length in lengths for each in schema.patterns(length, hops) if _fits(schema, each[::-1], before, after)
    ]
    # Types usually settle which way a verb runs. Where they leave a choice ("What causes X?"), its voice does.
    voiced = [each for each in found if _fits(schema, each[::-1], before, after, by_voice=True)]
    settled = {(each[0].source, len(each)) for each in voiced}
    return [each for each in found if each in voiced or (each[0].source, len(each)) not in settled]


def _fits(schema: Schema, hops: Pattern, before: Sequence[Cue], after: Sequence[Cue], by_voice: bool = False) -> bool:
    options = []
    for at, cue in enumerate((*before, *after)):
        # A verb after the entity has it for its subject, unless another noun has come between them.
        inverted = at >= len(before) and not any(
            each.senses[0].role == "type" and each.plural for each in after[: at - len(before)]
        )
        if not (
            seats := {seat for sense in cue.senses for seat in _seats(schema, hops, cue, sense, inverted, by_voice)}
        ):
            return False
        options.append(seats)
    return any(
        _says_every_hop(schema, hops, before, seats) and _is_grammatical(2 * len(hops), before, after, seats)
        for seats in product(*options)
    )


def _seats(schema: Schema, hops: Pattern, cue: Cue, sense: Sense, inverted: bool, by_voice: bool) -> Iterator[Seat]:
    if sense.role == "type":
        types = [*(hop.target for hop in hops), hops[-1].source]
        yield from (Seat(2 * at) for at, kind in enumerate(types) if kind == sense.name)
        return
    for at, hop in enumerate(hops):
        directed = schema.is_directed(hop)
        to_head = schema.leads_to_head(hop)
        if sense.role == "any":
            if len(_relations_between(schema, hop)) == 1:
                yield Seat(2 * at + 1, None if hop.subtype else at)
            continue
        same = sense.name == hop.relation and sense.subtype in ("", hop.subtype)
        if not same and sense.name != schema.vocabulary.relations[hop.relation].narrows:
            continue
        names = at if same and sense.subtype == hop.subtype else None
        if sense.is_noun:
            either = hop.source == hop.target and not directed
            if either or (sense.role == "head") == to_head:
                yield Seat(2 * at, names)
            # "Side effects of X" looks towards the entity; "has the side effect X" back towards the answer.
            if (either or (sense.role == "head") != to_head) and cue.after[:1] not in (("of",), ("for",)):
                yield Seat(2 * at + 2, names)
        elif not (directed or by_voice) or _runs_to_head(cue, sense, inverted) == to_head:
            yield Seat(2 * at + 1, names)


def _runs_to_head(cue: Cue, sense: Sense, inverted: bool) -> bool | None:
    """Whether the verb makes the answer's side the head. "X-regulating" and "the cause of X" do not say."""
    passive = cue.after[:1] == ("by",)
    if (inverted and cue.participle and not cue.after) or (cue.after[:1] == ("of",) and not sense.takes_of):
        return None
    return (sense.role == "forward") ^ passive ^ inverted


def _says_every_hop(schema: Schema, hops: Pattern, before: Sequence[Cue], seats: Sequence[Seat]) -> bool:
    places, named = {seat.place for seat in seats}, {seat.names for seat in seats}
    purposes = {seat.place for cue, seat in zip(before, seats, strict=False) if {"for", "against"} & set(cue.after)}

    def is_implied(at: int, hop: Hop) -> bool:
        # "Drugs for nausea" are not those that cause it, even where that is the only relation.
        default = schema.vocabulary.relations[hop.relation].default
        return _goes_unsaid(schema, hop) and (default or 2 * at not in purposes or not schema.leads_to_head(hop))

    return all(
        (at in named and (at == 0 or 2 * at in places)) or (2 * at in places and is_implied(at, hop))
        for at, hop in enumerate(hops)
    )


def _is_grammatical(entity: int, before: Sequence[Cue], after: Sequence[Cue], seats: Sequence[Seat]) -> bool:
    early, late = list(zip(before, seats, strict=False)), list(zip(after, seats[len(before) :], strict=True))
    for (_, seat), (cue, following) in pairwise(early):
        apart = seat.is_node and PREPOSITIONS.intersection(cue.before) - {"as"}
        if following.place < seat.place + bool(apart):
            return False
    for at, (cue, seat) in enumerate(early):
        # In "disease X" the noun says what X is. It can say so nowhere but right beside X.
        beside = set(cue.after) <= {"called", "named"} and all(each.place == entity for _, each in early[at + 1 :])
        if seat.is_node and (seat.place == entity) != (beside and not cue.plural):
            return False
    nouns = [(cue, seat) for cue, seat in early if seat.is_node and seat.place != entity]
    if nouns and nouns[0][1].place and not {"do", "does", "did"} & set(nouns[0][0].before):
        return False  # The first noun is what is asked for, except in "What do drugs that … target?"

    compound, inner = True, entity
    for cue, seat in late:
        compound = compound and seat.is_node and not cue.before
        label = not cue.plural and ((compound and inner == entity) or cue.before[-1:] in (("a",), ("an",)))
        if seat.is_node:
            if seat.place == entity:
                fine = label
            elif compound:  # "asthma drugs"
                alone = cue is after[-1] and all(each.place == entity for _, each in early)
                fine = not label and seat.place <= inner and (seat.place > 0 or alone)
            else:  # "For asthma, which drugs …"
                fine = seat.place == 0 and not nouns
            if not fine:
                return False
            inner = seat.place
    return True


def _relations_between(schema: Schema, hop: Hop) -> set[str]:
    return {other.relation for other in schema.hops_from(hop.source) if other.target == hop.target}


def _goes_unsaid(schema: Schema, hop: Hop) -> bool:
    """Whether naming its two types is enough to mean this hop."""
    only = len(_relations_between(schema, hop)) == 1
    return not hop.subtype and (only or schema.vocabulary.relations[hop.relation].default)
