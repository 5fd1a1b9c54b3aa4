"""From rewarded paths to SFT labels and GRPO terms. A term's `state` is a node of its tree."""

from collections import defaultdict
from collections.abc import Mapping
from math import prod
from statistics import fmean, pstdev

from sse_ray.domain import ACTIONS, Scores, Term
from sse_ray.rollout.reward import SUCCESS, Group, Rewarded


def labels(group: Group) -> list[Term]:
    """Each state's action with the best path below it. States with no successful path have none."""
    ranks, successful = defaultdict[int, list[tuple[float, float, int, int]]](list), set()
    for path in group.paths:
        for node, branch in group.tree.decisions(path.steps):
            ranks[node].append((-path.reward, -path.support, path.sources, ACTIONS.index(branch.action)))
            if path.outcome >= SUCCESS:
                successful.add(node)
    return [Term(node, min(ranked)[-1], 1.0) for node, ranked in ranks.items() if node in successful]


def zscore_terms(group: Group) -> list[Term]:
    """The paper's form: a path's standardised reward goes to each of its decisions."""
    if not (rewards := [path.reward for path in group.paths]):
        return []
    mean, deviation, terms = fmean(rewards), pstdev(rewards), []
    for path in group.paths:
        decisions = group.tree.decisions(path.steps)
        weight = 1 / (len(rewards) * len(decisions))
        advantage = (path.reward - mean) / (deviation + 1e-6) if deviation else 0.0
        terms += [Term(node, ACTIONS.index(branch.action), weight, advantage) for node, branch in decisions]
    return terms


def expected_terms(group: Group, old: Mapping[int, Scores]) -> list[Term]:
    """Every action of every state, weighted by its chance under `old`, against that state's expected reward."""
    terms: list[Term] = []

    def value(paths: list[Rewarded], depth: int, reach: float) -> float:
        if depth == len(group.tree.decisions(paths[0].steps)):
            return paths[0].reward
        node = paths[0].steps[depth].node
        q = [
            value([path for path in paths if path.steps[depth].branch.action is action], depth + 1, reach * chance)
            for action, chance in zip(ACTIONS, old[node], strict=True)
        ]
        # Summing differences keeps the advantages of equal rewards at exactly zero.
        v = q[0] + sum(chance * (worth - q[0]) for chance, worth in zip(old[node], q, strict=True))
        terms.extend(Term(node, action, reach * old[node][action], q[action] - v) for action in range(len(ACTIONS)))
        return v

    if group.paths:
        value(group.paths, 0, 1.0)
    return terms


def expected_reward(group: Group, chances: Mapping[int, Scores]) -> tuple[float, float]:
    """The chance of the group's paths, which pruning can leave under one, and the sum of chance times reward."""
    mass = total = 0.0
    for path in group.paths:
        chance = prod(chances[node][ACTIONS.index(branch.action)] for node, branch in group.tree.decisions(path.steps))
        mass, total = mass + chance, total + chance * path.reward
    return mass, total
