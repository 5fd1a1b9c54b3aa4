"""A path's reward, by our function or the user's, and the paper's pruning."""

import reprlib
from collections.abc import Iterable
from math import isfinite
from numbers import Real
from statistics import fmean
from typing import NamedTuple

from sse_ray.domain import ACTIONS, Action, Cardinality
from sse_ray.errors import PluginError
from sse_ray.plugins import Plugin
from sse_ray.questions.matching import AnswerScores
from sse_ray.rollout.settings import PRICE, RewardSettings
from sse_ray.rollout.tree import UNPARSED, Path, Step, Tree

SUCCESS = 0.5
NOT_STORED = "the reward reads path.{}, which trees from release 0.2.0 do not hold; collect them again in a new run_dir"


class RewardPath:
    """What a reward function is given: one way through a question's rounds. See docs/reward.md."""

    def __init__(self, outcome: float, support: float, steps: Path, tree: Tree) -> None:
        self.outcome, self.support, self.question = outcome, support, tree.question
        self.actions = tuple(step.branch.action for step in steps)
        self.rounds, self.sources = len(steps), sum(action.sources for action in self.actions)
        self.tokens = tree.tokens + sum(step.branch.tokens for step in steps)
        self._steps, self._tree = steps, tree

    @property
    def answers(self) -> tuple[str, ...]:
        if self._tree.answer_lists is None:
            raise PluginError(NOT_STORED.format("answers"))
        return self._tree.answer_lists[self._steps[-1].branch.answer_list] if self._steps else ()

    @property
    def gold(self) -> tuple[str, ...]:
        if self._tree.gold is None:
            raise PluginError(NOT_STORED.format("gold"))
        return self._tree.gold


class Rewarded(NamedTuple):
    steps: Path
    outcome: float
    support: float
    reward: float

    @property
    def sources(self) -> int:
        return sum(step.branch.action.sources for step in self.steps)


class Group(NamedTuple):
    """A question's tree with the paths that training may use."""

    tree: Tree
    paths: list[Rewarded]


def has_reward(path: Path, partner: Tree | None, settings: RewardSettings) -> bool:
    """A reply that did not parse is no wrong answer, whether on this path or on the partner's that it is judged with.

    That holds even where this path is wrong anyway: to keep only the wrong ones would count against their actions.
    """
    return all(step.branch.flaw != UNPARSED for step in (*path, *_paired_path(path, partner, settings)))


def rewarded(path: Path, tree: Tree, partner: Tree | None, settings: RewardSettings) -> Rewarded:
    if not has_reward(path, partner, settings):
        raise ValueError(f"this path of {tree.id} has no reward, since a reply did not parse")
    scores = path[-1].branch.reward_scores if path else AnswerScores()
    if settings.outcome == "own":
        outcome = own_outcome(scores, tree.cardinality)
    else:
        other = _paired_path(path, partner, settings)
        outcome = float(bool(other) and min(scores.precision, other[-1].branch.reward_scores.precision) >= SUCCESS)
    seen = RewardPath(outcome, support(path, settings), path, tree)
    if settings.function:
        reward = _users_reward(settings.function, seen)
    else:
        reward = default_reward(seen, settings.source_price, settings.round_price)
    # Rounding lets equal rewards tie, whatever order their parts were added in.
    return Rewarded(path, outcome, seen.support, round(reward, 9))


def default_reward(path: RewardPath, source_price: float = PRICE, round_price: float = PRICE) -> float:
    return 0.8 * path.outcome + 0.2 * path.support - source_price * path.sources - round_price * path.rounds


def _users_reward(plugin: Plugin, path: RewardPath) -> float:
    with plugin.running() as function:
        reward = function(path)
        if not (isinstance(reward, Real) and isfinite(reward)):
            shown = " ".join(reprlib.repr(reward).split())
            raise PluginError(f"{plugin.name} returned {shown}, and a reward must be a finite number")
        return float(reward)


def path_rewards(tree: Tree, partner: Tree | None, settings: RewardSettings) -> list[float | None]:
    """For each of the tree's paths in order, pruned or not."""
    return [
        rewarded(path, tree, partner, settings).reward if has_reward(path, partner, settings) else None
        for path in tree.paths()
    ]


def own_outcome(scores: AnswerScores, cardinality: Cardinality) -> float:
    """F1 for all answers, since precision alone would pay for stopping at one."""
    return scores.precision if cardinality is Cardinality.ONE else scores.f1


def support(path: Path, settings: RewardSettings) -> float:
    if not (path and (steps := list(path[-1].branch.backing))):
        return 0.0
    for _, branch in path if settings.support == "paper" else ():
        if branch.action.uses_memory and branch.had_template:
            steps.append(branch.accepted)
        if branch.action is Action.NONE:
            steps.append(branch.had_evidence)
    return fmean(steps)


def follow(tree: Tree, actions: list[Action]) -> Path:
    """Take `actions` down a tree until it ends, repeating the last if the tree goes on."""
    path, node = list[Step](), 0 if tree.nodes else None
    while node is not None:
        choice = ACTIONS.index(actions[min(len(path), len(actions) - 1)]) if tree.branches_at(node) else 0
        path.append(Step(node, tree.nodes[node].branches[choice]))
        node = path[-1].branch.child
    return tuple(path)


def _paired_path(path: Path, partner: Tree | None, settings: RewardSettings) -> Path:
    """The path that must be right too. Where no partner counts, that is the path itself."""
    if path and partner and settings.outcome == "pair":
        return follow(partner, [step.branch.action for step in path])
    return path


def usable(trees: Iterable[Tree], settings: RewardSettings, whole: bool) -> list[tuple[Tree, Tree | None]]:
    """Each tree that can be rewarded, with its partner's. With `whole`, every path of each has a reward."""
    by_id = {tree.id: tree for tree in trees if tree.is_whole or not whole}
    return [
        (tree, by_id.get(tree.partner))
        for tree in by_id.values()
        if settings.outcome == "own" or not tree.partner or tree.partner in by_id
    ]


def groups(trees: Iterable[Tree], settings: RewardSettings) -> list[Group]:
    result = []
    for tree, partner in usable(trees, settings, whole=not settings.prune):
        paths = list(tree.paths())
        if settings.prune:
            paths = [path for path in paths if not any(step.branch.flaw for step in path)]
            paths = [path for path in paths if has_reward(path, partner, settings)]
            paths.sort(key=lambda path: -rewarded(tree.decisions(path), tree, partner, settings).reward)
            del paths[settings.keep :]
        result.append(Group(tree, [rewarded(path, tree, partner, settings) for path in paths]))
    return result
