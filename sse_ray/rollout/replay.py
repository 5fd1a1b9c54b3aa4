"""Any policy's result on stored trees, with no model call."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from sse_ray.domain import ACTIONS, Action, Cardinality, Scores, State, best_action
from sse_ray.questions.matching import AnswerScores
from sse_ray.rollout.reward import Rewarded, follow, own_outcome, rewarded, usable
from sse_ray.rollout.settings import RewardSettings
from sse_ray.rollout.tree import Tree

ScoreStates = Callable[[Sequence[State]], Awaitable[list[Scores]]]


@dataclass(frozen=True, slots=True)
class Result:
    """How one policy did on one question."""

    id: str
    partner: str
    cluster: str
    pattern: str
    hops: int
    cardinality: Cardinality
    scores: Annotated[AnswerScores, Field(alias="marks")]
    actions: tuple[Action, ...]
    tokens: int
    reward: float = 0.0
    correct: float = 0.0
    without_predicted: AnswerScores | None = None
    action_scores: tuple[Scores, ...] = field(default=(), compare=False)
    """What the policy gave the four actions, each time that it chose. A Proxy gives log-probabilities."""


def fixed(action: Action) -> ScoreStates:
    async def score(states: Sequence[State]) -> list[Scores]:
        return [tuple(float(other is action) for other in ACTIONS)] * len(states)

    return score


async def replay(trees: Sequence[Tree], score: ScoreStates, settings: RewardSettings) -> list[Result]:
    """Walk every tree by the policy's best action, scoring one round of all the trees at a time."""
    pairs = usable(trees, settings, whole=True)
    whole = [tree for tree, _ in pairs]
    choices: list[list[Scores]] = [[] for _ in whole]
    waiting = {at: 0 for at, tree in enumerate(whole) if tree.nodes}
    while waiting:
        scores = await score([whole[at].nodes[node].state for at, node in waiting.items()])
        for (at, node), row in zip(list(waiting.items()), scores, strict=True):
            choices[at].append(row)
            child = whole[at].nodes[node].branches[ACTIONS.index(best_action(row))].child
            if child is not None and whole[at].branches_at(child):
                waiting[at] = child
            else:
                del waiting[at]
    return [
        _result(tree, rewarded(follow(tree, list(map(best_action, rows))), tree, partner, settings), rows)
        for (tree, partner), rows in zip(pairs, choices, strict=True)
    ]


def best_paths(trees: Sequence[Tree], settings: RewardSettings) -> list[Result]:
    """The best action in every state, chosen with hindsight: a ceiling, not a policy."""
    results = []
    for tree, partner in usable(trees, settings, whole=True):
        paths = (rewarded(path, tree, partner, settings) for path in list(tree.paths()) or [()])
        results.append(_result(tree, max(paths, key=lambda path: path.reward)))
    return results


def _result(tree: Tree, taken: Rewarded, action_scores: Sequence[Scores] = ()) -> Result:
    branches = [step.branch for step in taken.steps]
    return Result(
        *(tree.id, tree.partner, tree.cluster, tree.pattern, tree.hops, tree.cardinality),
        scores=branches[-1].scores if branches else AnswerScores(),
        actions=tuple(branch.action for branch in branches),
        tokens=tree.tokens + sum(branch.tokens for branch in branches),
        reward=taken.reward,
        correct=own_outcome(branches[-1].reward_scores, tree.cardinality) if branches else 0.0,
        without_predicted=branches[-1].without_predicted if branches else None,
        action_scores=tuple(action_scores),
    )
