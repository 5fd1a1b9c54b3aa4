"""Every action tried in a question's early rounds, and what came of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import Field

from sse_ray.domain import Action, Cardinality, State
from sse_ray.questions.matching import AnswerScores

UNPARSED = "does not parse"


@dataclass(frozen=True)
class Branch:
    """One round. Its scores are those of the answer as it stood when the round ended. Aliases are the stored names."""

    action: Action
    child: int | None
    """The next node, or None if the episode ended. Siblings that reached equal states share one."""
    reward_scores: Annotated[AnswerScores, Field(alias="credit")]
    """As the reward counts, which is stricter about near names than the benchmark's `scores`."""
    scores: Annotated[AnswerScores, Field(alias="marks")]
    backing: tuple[float, ...] = ()
    accepted: bool = False
    had_evidence: bool = False
    had_template: bool = False
    flaw: str = ""
    """Why the paper's pruning drops this round, if it does."""
    tokens: int = 0
    evidence: tuple[str, ...] = ()
    feedback: str = ""
    answers: tuple[str, ...] = ()
    """The first few, for people to read."""
    answer_count: int = 0
    answer_list: int = field(default=0, repr=False)
    """Which of its tree's `answer_lists` is the whole answer."""
    without_predicted: AnswerScores | None = None
    """The `scores` of the answers alone, where predicted entities filled them out."""


@dataclass(frozen=True)
class Node:
    state: State
    branches: tuple[Branch, ...]
    """One for each of `ACTIONS` in a branching round, and one alone after those."""


class Step(NamedTuple):
    node: int
    branch: Branch


Path = tuple[Step, ...]


@dataclass(frozen=True)
class Tree:
    """The root is node 0. A question that ended before its first round has no nodes."""

    id: str
    question: str
    cardinality: Cardinality
    nodes: tuple[Node, ...]
    cluster: str = ""
    pattern: str = ""
    hops: int = 0
    partner: str = ""
    tokens: int = 0
    """What reading the question took."""
    gold: tuple[str, ...] | None = field(default=None, repr=False)
    answer_lists: tuple[tuple[str, ...], ...] | None = field(default=None, repr=False)
    """Each distinct answer once. Format 1 has neither these nor the gold, and they are read only when asked for."""

    def paths(self, node: int = 0) -> Iterator[Path]:
        for branch in self.nodes[node].branches if self.nodes else ():
            for rest in [()] if branch.child is None else self.paths(branch.child):
                yield (Step(node, branch), *rest)

    @property
    def is_whole(self) -> bool:
        """A branch whose reply did not parse has no value. Only pruning can make use of its tree."""
        return all(branch.flaw != UNPARSED for node in self.nodes for branch in node.branches)

    def branches_at(self, node: int) -> bool:
        return len(self.nodes[node].branches) > 1

    def decisions(self, path: Path) -> Path:
        return tuple(step for step in path if self.branches_at(step.node))
