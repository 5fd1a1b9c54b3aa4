"""The words that tie a noun to its objects: a verb, "associated with", "has", or a preposition.

`lead` holds the tags of the words before them. With the tag `gap`, the objects came first: "does A target".
A tie is `reworded` if its preposition is not the vocabulary's, and `no remedy` if its words cannot mean "treats".
"""

from collections import defaultdict
from collections.abc import Iterator

from sse_ray.knowledge.words import is_participle
from sse_ray.roles.rules.lexicon import RelationEnd, Verb
from sse_ray.roles.rules.meaning import Tie
from sse_ray.roles.rules.sentence import NO_TAGS, Memo, Parses, Sentence, Tags, rule, tags

LEADS = tags("be", "do", "modal", "not", "doer", "both", "adverb", "commonest", "in order to", "as")


def is_forbidding(lead: Tags) -> bool:
    """To say that something "should not be used" is more than to say that it "is not used"."""
    return {"modal", "not"} <= lead


class Verbs:
    def __init__(self, sentence: Sentence) -> None:
        self._sentence, self.memo = sentence, Memo()

    @rule
    def predicate(self, lead: Tags, at: int) -> Parses[tuple[str, tuple[Tie, ...]]]:
        """One tie, or two verbs that share their objects and the word between them: "treat or palliate"."""
        yield from ((("and", (tie,)), stop, cost) for tie, stop, cost in self.ties(lead, at))
        for first, middle, _ in self.verbs(lead, at, True):
            for word in ("and", "but", "or"):
                for joint in self._sentence.after(word, middle):
                    for own, start, _ in self._sentence.run(LEADS, joint):
                        carried = lead if word == "or" else lead - {"not"}
                        for second, stop, _ in self.verbs(own | carried, start, False):
                            yield ("and" if "not" in lead else word, (first, second)), stop, 0

    @rule
    def ties(self, lead: Tags, at: int) -> Parses[Tie]:
        sentence, is_gap, verbal = self._sentence, "gap" in lead, lead | {"verbal"}
        yield from self.verbs(lead, at, False)
        if is_forbidding(lead):
            return
        yield from ((Tie("loose", lead), stop, 0) for stop in sentence.after("loose", at))
        for stop in sentence.after("shared" if is_gap else "between", at):
            yield Tie("of", verbal | {"shared"}), stop, 0
        for start in sentence.after("article", at) if "be" in lead else ():  # "is a biomarker for"
            yield from (parse for parse in self.verbs(lead, start, False) if sentence.after("of", parse[1] - 1))
        for start in sentence.maybe("article", at):  # "is a target of"
            is_being = "be" in lead or (start > at and "do" not in lead)
            for noun, middle in sentence.nouns[start]:
                if noun.roles and (is_gap or ("unsaid" not in lead and is_being)):
                    yield from ((_tie(lead, noun.roles), stop, 0) for stop in sentence.after("of", middle))

        harm = tags("no remedy") if sentence.word(at) in ("from", "get", "develop") else NO_TAGS
        havings = [(verbal, stop, 0) for stop in sentence.after("have", at)]
        havings += [(lead - {"first"}, stop, 0) for stop in sentence.after("lists", at)]
        if "not" not in lead and not (is_gap and sentence.word(at).startswith("with")):
            said = verbal if "joined" in lead or sentence.word(at) != "without" else lead
            havings += [(said | {"not"}, stop, 1) for stop in sentence.after("lack", at)]
        if "in order to" not in lead and ("unsaid" not in lead or is_gap):
            havings += [(verbal if end > at + 1 else lead, end, 0) for end in sentence.after("with", at) if not is_gap]
            said = verbal if "be" in lead and sentence.word(at) == "for" else lead
            yield from ((Tie("of", said | harm), stop, 0) for stop in sentence.after("of", at))
        for said, middle, cost in havings:
            yield Tie("of" if is_gap else "have", said | harm | {"having"}), middle, cost
            for _, start, _ in sentence.run(tags("determiner"), middle):  # "has a contraindication in"
                for noun, end in sentence.nouns[start]:
                    if noun.roles and sentence.word(end) in ("in", "for", "to", "with"):
                        yield _tie(said | {"has role"}, frozenset(role.other for role in noun.roles)), end + 1, cost

    @rule
    def verbs(self, lead: Tags, at: int, may_end: bool) -> Parses[Tie]:
        """A verb names a relation only in the direction that its voice gives. `may_end` lets its preposition go."""
        for verbs, middle in self._sentence.verbs[at]:
            is_past = any(map(is_participle, self._sentence.tokens[at:middle]))
            subjects: dict[tuple[int, Tags], set[RelationEnd]] = defaultdict(set)
            fitting = [verb for verb in verbs if verb.forbids == is_forbidding(lead)]
            if self._sentence.word(middle) == "by":  # "Targeted by" is never "targeted at".
                fitting = [verb for verb in fitting if not verb.is_passive] or fitting
            for verb in fitting:
                for stop, is_passive in self._voices(verb, lead, middle, is_past, may_end):
                    # In "patients with A take", the verb's own subject is the one for whom the thing is taken.
                    is_agent = not is_passive or {"gap", "doer"} <= lead
                    said = (lead - {"not"} if verb.forbids else lead) | (tags("passive") if is_passive else NO_TAGS)
                    if verb.is_passive and stop > middle and (word := self._sentence.word(middle)) != verb.preposition:
                        said |= {"reworded", "no remedy"} if word in ("with", "from") else {"reworded"}
                    subjects[stop, said].add(verb.agent if is_agent else verb.agent.other)
            yield from ((_tie(said, frozenset(roles)), stop, 0) for (stop, said), roles in subjects.items())
        if may_end and is_participle(self._sentence.word(at)):  # "asthma-associated"
            yield from ((Tie("loose", lead), stop, 0) for stop in self._sentence.after("loose", at))

    def _voices(self, verb: Verb, lead: Tags, at: int, is_past: bool, may_end: bool) -> Iterator[tuple[int, bool]]:
        """Where a verb whose stem stops at `at` ends with its preposition, and whether it is then passive."""
        sentence, bare = self._sentence, [at] if may_end or "gap" in lead else []
        if verb.is_passive:
            stops = sentence.after("preposition", at) + (bare if verb.preposition else [at])
            yield from ((stop, True) for stop in stops if is_past or "doer" in lead)
        elif verb.preposition:
            bare = [] if verb.preposition == "of" else bare  # "Metabolism" is no verb without it.
            yield from ((stop, False) for stop in ([at + 1] if sentence.word(at) == verb.preposition else bare))
        elif is_past:
            yield from ((stop, True) for stop in sentence.after("by", at) + bare)
            if "be" not in lead and not may_end:
                yield at, False
        else:
            yield at, False
            if "doer" in lead and "gap" not in lead:  # "What can I treat with A?"
                yield from ((stop, True) for stop in sentence.after("by", at))


def _tie(lead: Tags, subjects: frozenset[RelationEnd]) -> Tie:
    return Tie("verb", lead, frozenset(role.other for role in subjects) if "gap" in lead else subjects)
