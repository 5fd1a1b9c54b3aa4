"""Every way to read a sentence as a query. No word is skipped unread, and the cheapest reading has the fewest names.

    question     Which | How many | List …  description         Is | Does …  name  clauses
    description  [name] noun clauses                            "epilepsy drugs that …"
    clause       verb objects | objects verb | is description   "treat A", "does A target", "are targets of A"
    objects      a name or a description, alone or in a list    "both A and B", "A but not B"

Besides the kinds of grammar word, a clause can have these tags: `first` after its noun, `joined` to another by "and",
with its noun `unsaid` ("What treats A?") or `inner` (not the one asked for), or `verbal` (no mere preposition ties it).
"""

from collections.abc import Iterator
from itertools import product
from typing import Literal

from sse_ray.knowledge.query import And, Every, Most, Or, Query, joined, names_in, parts_of
from sse_ray.knowledge.words import NUMBERS, is_participle
from sse_ray.roles.rules.lexicon import Noun, RelationEnd
from sse_ray.roles.rules.meaning import Condition, Conditions, Meaning, Objects, Phrase, Tie, is_named
from sse_ray.roles.rules.names import Names
from sse_ray.roles.rules.sentence import AWKWARD, NO_TAGS, Memo, Parses, Sentence, Tags, rule, tags
from sse_ray.roles.rules.verbs import LEADS, Verbs, is_forbidding

WHOLE_TYPE = 50
"""The cost of a noun with no condition, so that a condition goes to the nearest noun that needs one."""
OPENINGS = tags("polite", "which", "list", "count", "exists", "whether", "be", "adverb", "else")
CLOSINGS = tags("polite", "be", "adverb")
ADJECTIVES = tags("determiner", "some", "various", "one", "just one", "every", "other", "shared", "most", "commonest")
FIRST = tags("first")
Asked = tuple[Query, frozenset[RelationEnd]]
"""A query, and the roles that its noun names but no relation bears out."""


class Grammar:
    def __init__(self, sentence: Sentence, names: Names, meaning: Meaning) -> None:
        self._sentence, self._names, self._meaning, self._verbs = sentence, names, meaning, Verbs(sentence)
        self._after, self._maybe, self._run = sentence.after, sentence.maybe, sentence.run
        self.memo = Memo()

    def questions(self) -> Iterator[tuple[Asked, int]]:
        """Each reading of the whole sentence, and its cost."""
        for opening, start, _ in self._run(OPENINGS, 0):
            for asked, stop, cost in (*self._listing(opening, start), *self._yes_or_no(opening, start)):
                ends = self._run(CLOSINGS, stop) if self._sentence.word(stop) != "to" else ()  # "… metabolised to?"
                if any(not self._sentence.word(end) for _, end, _ in ends):
                    yield asked, cost

    def _listing(self, opening: Tags, at: int) -> Parses[Asked]:
        form: Literal["list", "exists", "count"] = "exists" if "exists" in opening else "list"
        form = "count" if "count" in opening else form
        if "whether" in opening or ("be" in opening and "which" not in opening):
            return
        for number, start in self._numbers(at):
            for phrase, stop, cost in self._description(start, True):
                is_most = isinstance(phrase.entities, Most)
                limit = number or (1 if "one" in phrase.tags and not is_most and form != "count" else None)
                is_exact_count = form != "list" and (number or "just one" in phrase.tags)  # "Is there only one …?"
                if not is_exact_count and not (number and is_most):
                    yield (Query(phrase.entities, form, limit), phrase.roles), stop, cost
        for name, stop, cost in self._names.name(at):
            yield (Query(name.entities), frozenset()), stop, cost + AWKWARD
        for family, stop, cost in self._names.family(at, True):
            yield (Query(family.entities, form), frozenset()), stop, cost
        if opening & {"which", "count"} and not self._after("doer", at):  # "How many people …" counts no entities.
            unsaid = FIRST | {"unsaid"} | opening & {"else"}
            heads = [(Noun(name), Conditions(), unsaid, at, 1) for name in self._meaning.types]
            for choices, start, cost in self._list(at):  # "Which of A and B …"
                names = [part.entities for part in choices.parts if is_named(part) and not part.roles]
                if len(names) == len(choices.parts) > 1 and len({name.type for name in names}) == 1:
                    among = (Condition(joined(Or, names)),)
                    heads.append((Noun(names[0].type), among, FIRST | {"unsaid"}, start, cost))
            for noun, given, said, start, cost in heads:
                for phrase, stop, extra in self._completed(noun, given, start, True, said):
                    yield (Query(phrase.entities, form), phrase.roles), stop, cost + extra

    def _yes_or_no(self, opening: Tags, at: int) -> Parses[Asked]:
        if opening & {"which", "count", "exists", "be"} or self._after("not", at):
            return
        starts = [stop for kind in ("be", "do", "modal") for stop in self._after(kind, at)]
        for start in [at] if "whether" in opening else starts:
            for subject, middle, cost in (parse for parse in self._object(start) if is_named(parse[0])):
                noun = Noun(subject.entities.type)
                for phrase, stop, extra in self._completed(noun, (), middle, True, FIRST | {"whether"}):
                    yield (Query(And((subject.entities, phrase.entities)), "holds"), phrase.roles), stop, cost + extra

    def _numbers(self, at: int) -> Iterator[tuple[int | None, int]]:
        yield None, at
        for _, start, _ in self._run(tags("determiner", "up to"), at):
            word = self._sentence.word(start)
            number = int(word[:6]) if word.isdecimal() else NUMBERS.get(word)
            yield from ((number, stop) for stop in self._maybe("of", start + 1) if number)

    @rule
    def _description(self, at: int, is_asked: bool) -> Parses[Phrase]:
        for said, start, _ in self._run(ADJECTIVES, at):
            # "Targeted by all drugs that …" and "have just one target" ask for more than a path.
            if said & ({"most"} if is_asked else {"just one", "every", "various"}):
                continue
            for (noun, given), middle, cost in self._head(start):
                numbers = NO_TAGS if self._sentence.is_plural(middle - 1) else tags("one", "just one")
                kept = said & (numbers | {"some", "most"})
                is_first = not given or self._meaning.phrases(noun, given)[0].roles  # "liver targets of A"
                opening = said & {"shared", "commonest", "other"} | (FIRST if is_first else NO_TAGS)
                for phrase, stop, extra in self._completed(noun, given, middle, is_asked, opening):
                    if "commonest" not in said or isinstance(phrase.entities, Most):
                        is_whole = isinstance(phrase.entities, Every) and "most" not in said
                        yield phrase._replace(tags=kept), stop, cost + extra + WHOLE_TYPE * is_whole

    @rule
    def _head(self, at: int) -> Parses[tuple[Noun, Conditions]]:
        sentence, nouns = self._sentence, self._sentence.nouns
        yield from (((noun, ()), stop, 0) for noun, stop in nouns[at] if not self._after("relative", at))
        yield from (((Noun(name), ()), stop, 1) for stop in self._after("pronoun", at) for name in self._meaning.types)
        for verbs, middle in sentence.verbs[at] if is_participle(sentence.word(at)) else ():  # "contraindicated drugs"
            if roles := frozenset(verb.agent.other for verb in verbs if not verb.forbids):
                yield from (((Noun(noun.type, roles), ()), stop, AWKWARD) for noun, stop in nouns[middle])
        for named, middle, cost in self._names.mentions(at, False):  # "asthma drugs", "EGFR-targeting drugs"
            verbal = () if sentence.is_finite(middle) else self._verbs.verbs(FIRST, middle, True)
            for tie, start, _ in [(Tie("of", FIRST), middle, 0), *verbal] if named.link.nodes else ():
                for noun, stop in nouns[start]:
                    for given in self._meaning.relate(noun, "and", (tie,), Objects((Phrase(named),))):
                        yield (noun, given), stop, cost

    def _completed(self, noun: Noun, given: Conditions, at: int, is_asked: bool, opening: Tags) -> Parses[Phrase]:
        for conditions, stop, cost in self._clauses(noun, at, is_asked, opening if is_asked else opening | {"inner"}):
            for phrase in self._meaning.phrases(noun, given + conditions):
                has_other = any(name.type == noun.type for name in names_in(phrase.entities))
                is_complete = conditions or not opening & {"unsaid", "shared"}
                if is_complete and (has_other or not opening & {"other", "else"}):
                    yield phrase, stop, cost

    @rule
    def _object(self, at: int) -> Parses[Phrase]:
        yield from self._description(at, False)
        yield from self._names.family(at, False)
        for kind, said in (("person with", tags("person")), ("variant of", tags("variant"))):
            for start in self._after(kind, *self._maybe("article", at)):
                yield from ((found._replace(tags=said), stop, cost) for found, stop, cost in self._object(start))
        for name, stop, cost in self._names.name(at):
            yield name, stop, cost
            for kind in ("person", "variant"):
                yield from ((name._replace(tags=tags(kind)), end, cost) for end in self._after(kind, stop))
        for start in self._after("either", at):  # "A and either B or C"
            for (parts, joiner, _), stop, cost in self._list(start):
                if joiner == "or" and len({part.entities.type for part in parts}) == 1 and not parts[0].roles:
                    yield Phrase(joined(Or, (part.entities for part in parts))), stop, cost + AWKWARD

    @rule
    def _objects(self, at: int) -> Parses[Objects]:
        lists = list(self._list(at))
        for objects, stop, cost in self._list(at):
            for joint in self._after("but not", stop):  # "For A but not for B". With another preposition, B is no peer.
                start = joint + (self._sentence.word(joint) == self._sentence.word(at - 1))
                for others, end, extra in self._list(start):
                    is_alike = {part.entities.type for part in others.parts} == {objects.parts[-1].entities.type}
                    said = tags("no remedy") if self._sentence.word(stop) == "without" else NO_TAGS
                    if others.joiner in ("", "or") and (is_alike or not said):
                        excluded = tuple(part._replace(tags=part.tags | said) for part in others.parts)
                        lists.append((objects._replace(excluded=excluded), end, cost + extra))
        for objects, stop, cost in lists:
            yield objects, stop, cost
            for start in self._maybe("article", *self._after("as", stop)):  # "nausea as a side effect"
                for noun, end in self._sentence.nouns[start]:
                    parts, excluded = (tuple(part._replace(roles=noun.roles) for part in side) for side in objects[::2])
                    if all(part.entities.type == noun.type for part in parts):
                        yield Objects(parts, objects.joiner, excluded), end, cost

    @rule
    def _list(self, at: int) -> Parses[Objects]:
        yield from ((Objects((part,)), stop, cost) for part, stop, cost in self._object(at))
        if self._sentence.word(at) == "no":
            for part, stop, cost in self._description(at + 1, False):
                yield Objects((part,), "neither"), stop, cost
        openings = [(at, "and", "and"), (at, "as well as", "and"), (at, "or", "or")]
        joiner = "and" if self._sentence.word(at) == "each" else "both"  # "Targets of each of" are not the shared ones.
        openings += [(stop, "and", joiner) for stop in self._after("both", at) + self._after("every", at)]
        openings += [(stop, word, "or") for stop in self._after("either", at) for word in ("or", "and")]
        if self._sentence.word(at) == "neither":
            openings.append((at + 1, "nor", "neither"))
        for start, word, joiner in openings:
            for first, middle, cost in self._object(start):
                for rest, stop, extra in self._more_objects(middle, word):
                    yield Objects((first, *rest), joiner), stop, cost + extra

    @rule
    def _more_objects(self, at: int, word: str) -> Parses[tuple[Phrase, ...]]:
        for start, may_be_last in self._joints(at, word):
            for position in self._maybe("preposition", start) if start > at else [start]:
                for part, middle, cost in self._object(position):
                    more = self._more_objects(middle, word)
                    for rest, stop, extra in [((), middle, 0), *more] if may_be_last else more:
                        yield (part, *rest), stop, cost + extra

    def _joints(self, at: int, word: str) -> list[tuple[int, bool]]:
        """Where the next item of a list can begin, and whether it can be the last. After a mere comma it cannot."""
        joints = [(stop, True) for stop in self._after(word, at)]
        return [*joints, (at, False)] if "," in self._sentence.gap(at) else joints

    @rule
    def _clauses(self, noun: Noun, at: int, is_asked: bool, opening: Tags) -> Parses[Conditions]:
        """Any number of conditions in a row, all of which must hold."""
        yield (), at, 0
        if not self._sentence.word(at):
            return
        carried = opening & {"first", "inner"} if self._after("except", at) else NO_TAGS  # "drugs other than A for B"
        for conditions, middle, cost in self._coordinated(noun, at, is_asked, opening):
            for rest, stop, extra in self._clauses(noun, middle, is_asked, carried):
                yield conditions + rest, stop, cost + extra

    def _coordinated(self, noun: Noun, at: int, is_asked: bool, opening: Tags) -> Parses[Conditions]:
        for start in self._after("except", at):
            for objects, stop, cost in self._list(start):
                if all(part.entities.type == noun.type and "most" not in part.tags for part in objects.parts):
                    yield tuple(Condition(part.entities, "drop") for part in objects.parts), stop, cost
        for start in self._maybe("that", at):
            is_finite = self._sentence.is_finite(start)
            is_main = is_finite and start == at  # Without "that", a finite verb belongs to the question's own noun.
            for first, middle, cost in self._clause(noun, start, opening):
                cost += AWKWARD * (is_main and not is_asked)
                if not (is_main and self._sentence.is_modifier(middle)):  # "… treat asthma caused by …"
                    yield first, middle, cost
                for word in ("and", "as well as", "but", "or"):
                    for rest, stop, extra in self._more_clauses(noun, middle, word, is_finite, is_main):
                        for conditions in self._meaning.join(noun, word, (first, *rest)):
                            yield conditions, stop, cost + extra

    @rule
    def _more_clauses(
        self, noun: Noun, at: int, word: str, is_finite: bool, is_main: bool
    ) -> Parses[tuple[Conditions, ...]]:
        for joint, may_be_last in self._joints(at, word):
            for start in [joint] if is_main else self._maybe("that", joint):  # "…, and which …" is another question.
                for conditions, middle, cost in self._clause(noun, start, tags("joined")):
                    cost += AWKWARD * (self._sentence.is_finite(start) != is_finite)
                    more = self._more_clauses(noun, middle, word, is_finite, is_main)
                    for rest, stop, extra in [((), middle, 0), *more] if may_be_last else more:
                        yield (conditions, *rest), stop, cost + extra

    @rule
    def _clause(self, noun: Noun, at: int, opening: Tags) -> Parses[Conditions]:
        forms = (self._verb_first, self._objects_first, self._being, self._sharing)
        for (lead, start, _), form in product(self._run(LEADS, at), forms):
            for conditions, stop, cost in form(noun, start, lead | opening):
                yield conditions, stop, cost
                for verbs, end in self._sentence.verbs[stop]:  # "… off-label"
                    yield from ((narrow, end, cost) for narrow in self._meaning.narrowed(conditions, verbs))

    def _verb_first(self, noun: Noun, at: int, lead: Tags) -> Parses[Conditions]:
        for (word, ties), middle, cost in self._verbs.predicate(lead, at):
            for objects, stop, extra in self._objects(middle):
                if self._is_unfinished((objects.excluded or objects.parts)[-1], stop):
                    continue
                for end in self._maybe("shared", stop):
                    for conditions in self._meaning.relate(noun, word, ties, objects, is_shared=end > stop):
                        yield conditions, end, cost + extra

    def _is_unfinished(self, last: Phrase, at: int) -> bool:
        """In "bind genes linked to A", the genes are linked. If they cannot be, no earlier noun takes their place."""
        is_bare = isinstance(last.entities, Every) and bool(self._after("that", at))
        return is_bare or (not is_named(last) and self._sentence.is_modifier(at))

    def _objects_first(self, noun: Noun, at: int, lead: Tags) -> Parses[Conditions]:
        """As in "is A used for", "do A and B have in common" and "does A cause that B does not"."""
        for objects, middle, cost in self._objects(at):
            if "unsaid" in lead and not lead & {"be", "do", "modal"} and not is_named(objects.parts[0]):
                continue  # In "Which drugs for A treat", drugs are what is asked for.
            for second, start, _ in self._run(LEADS - {"doer"} - (lead & {"not"}), middle):
                said = (lead - {"be"} if "in order to" in second else lead) | second | {"gap"}
                said |= {"doer"} if "person" in objects.parts[0].tags else NO_TAGS
                for (word, ties), stop, extra in self._verbs.predicate(said, start):
                    for listed, is_shared, end, more in self._endings(objects, stop):
                        for conditions in self._meaning.relate(noun, word, ties, listed, is_shared):
                            yield conditions, end, cost + extra + more

    def _endings(self, objects: Objects, at: int) -> Iterator[tuple[Objects, bool, int, int]]:
        yield from ((objects, end > at, end, 0) for end in self._maybe("shared", at))
        for start in self._after("that", at) + self._after("but", at) + self._after("and", at):
            for other, middle, cost in self._object(start):
                ends = (end for said, end, _ in self._run(tags("be", "do", "not"), middle) if "not" in said)
                yield from ((objects._replace(excluded=(other,)), False, end, cost) for end in ends)

    def _being(self, noun: Noun, at: int, lead: Tags) -> Parses[Conditions]:
        """As in "are also targets of A"."""
        is_being = lead & {"be", "as"} or ("do" not in lead and self._after("determiner", at))
        if is_being and not is_forbidding(lead) and not lead & {"unsaid", "commonest", "shared"}:
            for (entities, roles, said), stop, cost in self._description(at, False):
                if entities.type == noun.type and parts_of(entities) and not roles and "most" not in said:
                    yield (Condition(entities, "drop" if "not" in lead else "keep"),), stop, cost

    def _sharing(self, noun: Noun, at: int, lead: Tags) -> Parses[Conditions]:
        """As in "share a target with A" and "are caused by the same gene as A"."""
        sharing = [(Tie("have", lead | {"shared"}), stop, 0) for stop in self._after("shared", at)]
        for tie, position, _ in (*self._verbs.ties(lead, at), *sharing):
            for said, start, _ in self._run(tags("determiner", "same", "most"), position):
                for bridge, middle in self._sentence.nouns[start]:
                    if "whether" in lead and "same" in said and self._sentence.is_plural(middle - 1):
                        continue  # One shared target is no yes to "Does A have the same targets as B?"
                    for last in self._maybe("shared", middle):
                        is_same = "shared" in tie.tags or "same" in said or last > middle
                        if is_same and self._sentence.word(last) in ("with", "as"):
                            for name, stop, cost in self._names.name(last + 1):
                                for condition in self._meaning.through(noun, tie, bridge, name, "most" in said):
                                    yield (condition,), stop, cost
