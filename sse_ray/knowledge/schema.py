"""Which relations join which types, and the patterns that can be built from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sse_ray.domain import Hop, Pattern
from sse_ray.errors import InputError
from sse_ray.knowledge.edges import EdgeGroup
from sse_ray.knowledge.vocabulary import Vocabulary, is_shipped

MAX_HOPS = 3


class Schema:
    def __init__(self, groups: Sequence[EdgeGroup], vocabulary: Vocabulary) -> None:
        self.groups, self.vocabulary = groups, vocabulary
        hops: dict[Hop, list[int]] = defaultdict(list)
        ways = {
            (group.relation, group.head, group.tail)
            for group in groups
            if not is_shipped(group.relation) or group.head == group.tail
        }
        self._directed = {
            (name, head, tail)
            for name, head, tail in ways
            if (name, tail, head) in ways and not vocabulary.relations[name].symmetric
        }
        for index, group in enumerate(groups):
            directed = (group.relation, group.head, group.tail) in self._directed
            subtypes = {"", group.subtype} & {"", *vocabulary.relations[group.relation].subtypes}
            for subtype in subtypes:
                hops[Hop(group.head, group.relation, group.tail, subtype)].append(2 * index)
                hops[Hop(group.tail, group.relation, group.head, subtype, directed)].append(2 * index + 1)
        self.hops = dict(sorted(hops.items()))
        """For each hop, the adjacency lists that it follows: twice a group's index, plus one from tail to head."""

    def hops_from(self, source: str) -> list[Hop]:
        return [hop for hop in self.hops if hop.source == source]

    def likeliest_hops(self, source: str) -> list[Hop]:
        """Those of default relations come first."""
        return sorted(self.hops_from(source), key=lambda hop: not self.vocabulary.relations[hop.relation].default)

    def patterns(self, length: int, hops: Sequence[Hop] | None = None) -> Iterator[Pattern]:
        """Yield every chain of `length` of the given hops: by default, of whole relations."""
        hops = [hop for hop in self.hops if not hop.subtype] if hops is None else hops
        for before in self.patterns(length - 1, hops) if length > 1 else [()]:
            yield from ((*before, hop) for hop in hops if not before or hop.source == before[-1].target)

    def is_directed(self, hop: Hop) -> bool:
        """Whether the hop's types alone leave open which end is the head."""
        return (hop.relation, hop.source, hop.target) in self._directed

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

    def resolve(self, source: str, path: Sequence[str]) -> Pattern:
        """Turn steps such as `indication`, `drug_protein:target`, `~regulates` or `binds>gene` into a pattern."""
        if not 1 <= len(path) <= MAX_HOPS:
            raise InputError(f"a path has 1 to {MAX_HOPS} steps, not {len(path)}")
        pattern: list[Hop] = []
        for step in path:
            steps = self.steps_from(pattern[-1].target if pattern else source)
            if step.strip() not in steps:
                where = pattern[-1].target if pattern else source
                raise InputError(f"no step {step!r} leads from {where}; the steps are: {', '.join(steps) or 'none'}")
            pattern.append(steps[step.strip()])
        return tuple(pattern)

    def steps_from(self, source: str) -> dict[str, Hop]:
        hops = self.hops_from(source)
        labels = [hop.label for hop in hops]
        return {hop.label + (f">{hop.target}" if labels.count(hop.label) > 1 else ""): hop for hop in hops}
