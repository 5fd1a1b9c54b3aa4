"""Which relations join which types, and the patterns that can be built from them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, product

from sse_ray.domain import Hop, Pattern
from sse_ray.errors import InputError
from sse_ray.knowledge.edges import EdgeGroup
from sse_ray.knowledge.vocabulary import Vocabulary, has_fixed_ends

MAX_HOPS = 3
ALL_SUBTYPES = "with_subtypes"
"""A step of a path, and its hop's subtype: from an entity to itself and all that lies below it in a hierarchy."""


class Schema:
    def __init__(self, groups: Sequence[EdgeGroup], vocabulary: Vocabulary) -> None:
        self.groups, self.vocabulary = groups, vocabulary
        hops: dict[Hop, list[int]] = defaultdict(list)
        ways = {
            (group.relation, group.head, group.tail)
            for group in groups
            if not has_fixed_ends(group.relation) or group.head == group.tail
        }
        self._directed = {
            (name, head, tail)
            for name, head, tail in ways
            if (name, tail, head) in ways and not vocabulary.relations[name].symmetric
        }
        self.hops_of_list: dict[int, list[Hop]] = defaultdict(list)
        for (index, group), side in product(enumerate(groups), (0, 1)):
            relation = vocabulary.relations[group.relation]
            directed = (group.relation, group.head, group.tail) in self._directed
            source, target = (group.tail, group.head) if side else (group.head, group.tail)
            hop = Hop(source, group.relation, target, backward=directed and side == 1)
            # One subtype's rows may all hold both ways, in a relation whose other rows do not.
            holds_both_ways = directed and group.mirrored and relation.symmetric is None and not relation.parent
            for number in (2 * index, 2 * index + 1) if holds_both_ways else (2 * index + side,):
                self.hops_of_list[number].append(hop)
                for subtype in {"", group.subtype} & {"", *relation.subtypes}:
                    hops[hop._replace(subtype=subtype)].append(number)
        self.hops = dict(sorted(hops.items()))
        """For each hop, the adjacency lists that it follows: twice a group's index, plus one from tail to head."""
        self._hops_from = {source: list(its) for source, its in groupby(self.hops, lambda hop: hop.source)}
        self.to_children = {
            hop.source: hop
            for hop in self.hops
            if hop.source == hop.target and not hop.subtype
            if vocabulary.relations[hop.relation].parent == ("tail" if hop.backward else "head")
        }
        """For each type that has a hierarchy, the hop from a parent to its children."""

    def hops_from(self, source: str) -> list[Hop]:
        return self._hops_from.get(source, [])

    def likeliest_hops(self, source: str) -> list[Hop]:
        """Those of default relations come first."""
        return sorted(self.hops_from(source), key=lambda hop: not self.vocabulary.relations[hop.relation].default)

    def patterns(self, length: int) -> Iterator[Pattern]:
        """Yield every chain of `length` whole relations."""
        for before in self.patterns(length - 1) if length > 1 else [()]:
            hops = self.hops_from(before[-1].target) if before else self.hops
            yield from ((*before, hop) for hop in hops if not hop.subtype)

    def is_directed(self, hop: Hop) -> bool:
        """Whether the hop's types alone leave open which end is the head."""
        return (hop.relation, hop.source, hop.target) in self._directed

    def is_symmetric(self, hop: Hop) -> bool:
        """Whether either end may be the head: the relation holds both ways, or only the rows' order would tell."""
        is_open = self.groups[self.hops[hop][0] // 2].mirrored and not self.vocabulary.relations[hop.relation].head
        return not self.is_directed(hop) and (hop.source == hop.target or is_open)

    def reverse(self, hop: Hop) -> Hop:
        return Hop(hop.target, hop.relation, hop.source, hop.subtype, self.is_directed(hop) and not hop.backward)

    def leads_to_head(self, hop: Hop) -> bool:
        if self.is_directed(hop) or hop.source == hop.target:
            return hop.backward
        group = self.groups[self.hops[hop][0] // 2]
        return hop.target == (group.tail if self.is_turned(group) else group.head)

    def is_turned(self, group: EdgeGroup) -> bool:
        """Whether the file happened to list these edges tail first."""
        return group.head != self.vocabulary.relations[group.relation].head == group.tail

    def direction(self, group: EdgeGroup) -> str:
        relation = self.vocabulary.relations[group.relation]
        if relation.lost_direction:
            return "lost"
        if relation.parent:
            return f"hierarchy, {relation.parent} is parent"
        is_open = group.mirrored and relation.symmetric is None and not relation.head
        return "both ways" if relation.symmetric or is_open else "head to tail"

    def resolve(self, source: str, path: Sequence[str]) -> Pattern:
        """Turn steps such as `indication`, `drug_protein:target`, `~regulates` or `binds>gene` into a pattern."""
        if not path or len(path) - path.count(ALL_SUBTYPES) > MAX_HOPS:
            raise InputError(f"a path has 1 to {MAX_HOPS} steps, not {len(path)}")
        pattern: list[Hop] = []
        for step in path:
            where = pattern[-1].target if pattern else source
            steps = self.steps_from(where)
            if not (hop := steps.get(step.strip()) or steps.get(re.sub(r"^~?", r"\g<0>biolink:", step.strip()))):
                raise InputError(f"no step {step!r} leads from {where}; the steps are: {', '.join(steps) or 'none'}")
            pattern.append(hop)
        return tuple(pattern)

    def steps_from(self, source: str) -> dict[str, Hop]:
        labels = Counter(hop.label for hop in self.hops_from(source))
        hops = self.hops_from(source)
        steps = {f"{hop.label}>{hop.target}" if labels[hop.label] > 1 else hop.label: hop for hop in hops}
        if down := self.to_children.get(source):
            steps[ALL_SUBTYPES] = down._replace(subtype=ALL_SUBTYPES)
        return steps
