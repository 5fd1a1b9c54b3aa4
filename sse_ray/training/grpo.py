"""GRPO: move the Proxy towards the better paths of each tree, and keep it near the SFT policy."""

import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from itertools import islice
from math import ceil, exp
from statistics import fmean

from sse_ray.config.stages import TrainStage
from sse_ray.domain import ACTIONS, Scores, Term
from sse_ray.evaluation.results import SFT
from sse_ray.learner.batch import Batch, Grpo
from sse_ray.learner.settings import GrpoSettings
from sse_ray.progress import say
from sse_ray.proxy.prompt import Tokens
from sse_ray.rollout.advantages import expected_reward, expected_terms, zscore_terms
from sse_ray.rollout.reward import Group
from sse_ray.training.reference import Reference, decision_prompts
from sse_ray.training.schedule import Schedule, cosine
from sse_ray.training.sources import BatchSource
from sse_ray.training.tracker import Metrics, Tracker
from sse_ray.training.trainer import Trainer


async def grpo(
    config: TrainStage,
    schedule: Schedule,
    source: BatchSource,
    reference: Reference,
    trainer: Trainer,
    tracker: Tracker,
) -> None:
    settings, steps = config.grpo, schedule.grpo_steps(config.grpo)
    done = tracker.progress.steps_of("grpo")
    if tracker.is_validation_step("grpo", done, steps):
        await tracker.validate()  # SFT's weights, or a checkpoint's that was saved before its validation ended.
    first_epoch = islice(schedule.grpo_batches(settings), ceil(len(schedule.rows) / settings.batch))
    if done:
        reference.load(first_epoch)
    else:
        await trainer.learners.reset_optimizer()
        await reference.compute(first_epoch)
        await tracker.evaluate(SFT)

    tracker.begin_steps(steps - done)
    async with aclosing(source.batches(islice(schedule.grpo_batches(settings), done, None))) as batches:
        for step, rows in enumerate(islice(schedule.grpo_batches(settings), done, None), done):
            began, batch = time.monotonic(), await anext(batches)
            metrics: Metrics = {"waited": time.monotonic() - began}
            groups, known = await reference.cover(step, batch.groups(config.reward))
            if left_out := len(rows) - len(groups):
                say(f"{left_out:,} of {len(rows):,} trees are left out: a call failed, or reward.prune kept no path")
                metrics["left_out"] = left_out
            if groups:
                metrics |= await grpo_step(trainer, groups, known, settings, step, steps)
            await tracker.end_step("grpo", step + 1, steps, metrics)


async def grpo_step(
    trainer: Trainer,
    groups: Sequence[Group],
    reference: Mapping[Tokens, Scores],
    settings: GrpoSettings,
    step: int,
    steps: int,
) -> Metrics:
    """Score the batch's states under the current weights, then update on them."""
    nodes = [decision_prompts(group, trainer.prompt) for group in groups]
    distinct = list(dict.fromkeys(prompt for prompts in nodes for prompt in prompts.values()))
    old = dict(zip(distinct, await trainer.score(distinct), strict=True))

    row_of, terms, masses, rewards = dict[Tokens, int](), list[Term](), 0.0, 0.0
    for group, prompts in zip(groups, nodes, strict=True):
        chances = {node: tuple(map(exp, old[prompt])) for node, prompt in prompts.items()}
        for term in expected_terms(group, chances) if settings.advantage == "expected" else zscore_terms(group):
            row = row_of.setdefault(prompts[term.state], len(row_of))
            terms.append(term._replace(state=row, weight=term.weight / len(groups)))
        mass, reward = expected_reward(group, chances)
        masses, rewards = masses + mass, rewards + reward

    bonus = settings.entropy * max(0.0, 1 - 2 * step / steps)
    objective = Grpo(
        [old[prompt] for prompt in row_of], [reference[prompt] for prompt in row_of], settings.clip, settings.kl, bonus
    )
    batch, rate = Batch(list(row_of), terms, objective), cosine(settings.learning_rate, step, steps)
    updates = [await trainer.update(batch, rate) for _ in range(settings.updates)]

    weight = sum(term.weight for term in terms)
    metrics = {
        "loss": fmean(update.loss for update in updates),
        "learning_rate": rate,
        "grad_norm": fmean(update.grad_norm for update in updates),
        "tokens": sum(update.tokens for update in updates),
        "reward": rewards / max(masses, 1e-30),
        "kl": updates[-1].kl / weight,
        "entropy": updates[-1].entropy / weight,
        "clipped": fmean(update.clipped for update in updates) / len(terms),
        "states": len(row_of),
    }
    for at, action in enumerate(ACTIONS):
        metrics[f"share_{action}"] = sum(term.weight * exp(objective.old[term.state][at]) for term in terms) / weight
    return metrics
