"""One SFT step and one GRPO step."""

import random
from collections.abc import Callable, Mapping, Sequence
from math import cos, exp, pi
from statistics import fmean
from typing import TypeVar

from sse_ray.domain import ACTIONS, Scores, State, Term
from sse_ray.learner.batch import Batch, Grpo
from sse_ray.learner.settings import GrpoSettings
from sse_ray.proxy.prompt import Tokens
from sse_ray.rollout.advantages import expected_reward, expected_terms, zscore_terms
from sse_ray.rollout.reward import Group
from sse_ray.training.proxy import Proxy

T = TypeVar("T")
Metrics = dict[str, float]


def schedule(families: Sequence[Sequence[T]], batch: int, epochs: int, most: int | None, seed: int) -> list[list[T]]:
    """Shuffle the families and cut them into batches. One tree's states stay together, since they share a prefix."""
    batches = []
    for epoch in range(epochs):
        order = [item for family in random.Random(f"{seed}/{epoch}").sample(families, len(families)) for item in family]
        batches += [order[start : start + batch] for start in range(0, len(order), batch)]
    return batches[:most]


def cosine(peak: float, step: int, steps: int) -> float:
    return peak * (1 + cos(pi * step / steps)) / 2


def decision_prompts(group: Group, prompt: Callable[[State], Tokens]) -> dict[int, Tokens]:
    return {node: prompt(each.state) for node, each in enumerate(group.tree.nodes) if group.tree.branches_at(node)}


async def sft_step(proxy: Proxy, examples: Sequence[tuple[State, int]], learning_rate: float) -> Metrics:
    places: dict[Tokens, int] = {}
    terms = [
        Term(places.setdefault(proxy.prompt(state), len(places)), action, 1 / len(examples))
        for state, action in examples
    ]
    return {"loss": (await proxy.update(Batch(list(places), terms), learning_rate)).loss}


async def grpo_step(
    proxy: Proxy,
    groups: Sequence[Group],
    reference: Mapping[Tokens, Scores],
    settings: GrpoSettings,
    step: int,
    steps: int,
) -> Metrics:
    """Score the batch's states under the current weights, then update on them."""
    nodes = [decision_prompts(group, proxy.prompt) for group in groups]
    distinct = list(dict.fromkeys(prompt for prompts in nodes for prompt in prompts.values()))
    old = dict(zip(distinct, await proxy.score(distinct), strict=True))

    places, terms, masses, rewards = dict[Tokens, int](), list[Term](), 0.0, 0.0
    for group, prompts in zip(groups, nodes, strict=True):
        chances = {node: tuple(map(exp, old[prompt])) for node, prompt in prompts.items()}
        for term in expected_terms(group, chances) if settings.advantage == "expected" else zscore_terms(group):
            terms.append(
                term._replace(
                    state=places.setdefault(prompts[term.state], len(places)), weight=term.weight / len(groups)
                )
            )
        mass, reward = expected_reward(group, chances)
        masses, rewards = masses + mass, rewards + reward

    bonus = settings.entropy * max(0.0, 1 - 2 * step / steps)
    objective = Grpo(
        [old[prompt] for prompt in places], [reference[prompt] for prompt in places], settings.clip, settings.kl, bonus
    )
    batch, rate = Batch(list(places), terms, objective), cosine(settings.learning_rate, step, steps)
    updates = [await proxy.update(batch, rate) for _ in range(settings.updates)]
    weight = sum(term.weight for term in terms)
    mix = [
        sum(term.weight * exp(objective.old[term.state][action]) for term in terms) / weight
        for action in range(len(ACTIONS))
    ]
    return {
        "reward": rewards / max(masses, 1e-30),
        "kl": updates[-1].kl / weight,
        "entropy": updates[-1].entropy / weight,
        "clipped": fmean(update.clipped for update in updates) / len(terms),
        "states": len(places),
    } | {f"share_{action}": share for action, share in zip(ACTIONS, mix, strict=True)}
