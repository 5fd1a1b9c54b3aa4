"""Which of the schema's patterns explain all of a question's cues.

A pattern is laid out in the order of "Name a drug that treats a disease that has phenotype X": the answer is at
place 0, then a hop, then a node, and so on to the entity. Nouns take the nodes' places, and verbs the hops'.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from sse_ray.agent.cues import PREPOSITIONS, Cue, Sense
from sse_ray.domain import Hop, Pattern
from sse_ray.knowledge.schema import MAX_HOPS, Schema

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
    named = {(sense.name, sense.subtype) for cue in (*before, *after) for sense in cue.senses}
    hops = [hop for hop in schema.lanes if (hop.relation, hop.subtype) in named or _goes_unsaid(schema, hop)]
    return [
        pattern
        for length in range(1, min(MAX_HOPS, len(before) + len(after)) + 1)
        for pattern in schema.patterns(length, hops)
        if _fits(schema, pattern[::-1], before, after)
    ]


def _fits(schema: Schema, hops: Pattern, before: Sequence[Cue], after: Sequence[Cue]) -> bool:
    options = []
    for at, cue in enumerate((*before, *after)):
        # A verb after the entity has it for its subject, unless another noun has come between them.
        inverted = at >= len(before) and not any(
            each.senses[0].role == "type" and each.plural for each in after[: at - len(before)]
        )
        if not (seats := {seat for sense in cue.senses for seat in _seats(schema, hops, cue, sense, inverted)}):
            return False
        options.append(seats)
    return any(
        _says_every_hop(schema, hops, seats) and _is_grammatical(2 * len(hops), before, after, seats)
        for seats in product(*options)
    )


def _seats(schema: Schema, hops: Pattern, cue: Cue, sense: Sense, inverted: bool) -> Iterator[Seat]:
    if sense.role == "type":
        types = [*(hop.target for hop in hops), hops[-1].source]
        yield from (Seat(2 * at) for at, kind in enumerate(types) if kind == sense.name)
        return
    for at, hop in enumerate(hops):
        directed = hop.source == hop.target and not schema.vocabulary.relations[hop.relation].symmetric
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
        elif not directed or to_head == ((sense.role == "forward") ^ (cue.after[:1] == ("by",)) ^ inverted):
            yield Seat(2 * at + 1, names)


def _says_every_hop(schema: Schema, hops: Pattern, seats: Sequence[Seat]) -> bool:
    places, named = {seat.place for seat in seats}, {seat.names for seat in seats}
    return all(
        (at in named and (at == 0 or 2 * at in places)) or (2 * at in places and _goes_unsaid(schema, hop))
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
                fine = not label and seat.place <= inner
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
