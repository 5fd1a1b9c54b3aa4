import asyncio
import random

import pytest

from sse_ray.actors.cluster import connected
from sse_ray.config import load_config
from sse_ray.domain import ACTIONS, State, best_action
from sse_ray.errors import SseRayError
from sse_ray.evaluation.metrics import averages
from sse_ray.rollout.replay import fixed, replay
from sse_ray.rollout.reward import groups
from sse_ray.training.grpo import grpo_step
from sse_ray.training.sft import sft_step
from sse_ray.training.trainer import start_trainer
from tests.trees import leaf, tree

KINDS = ("gene", "disease", "phenotype", "graph", "template", "fallback", "empty", "found")


def planted(count, seed):
    """The best action depends on the task type alone. The gap is noise."""
    dice = random.Random(seed)
    return [
        tree(
            [leaf(float(action == at % 4)) for action in range(4)],
            id=str(at),
            states=[State(KINDS[at % 8], str(dice.randrange(100, 1000)))],
        )
        for at in range(count)
    ]


def shuffled(items, epochs):
    orders = [random.Random(f"0/{epoch}").sample(items, len(items)) for epoch in range(epochs)]
    return [order[start : start + 32] for order in orders for start in range(0, len(items), 32)]


@pytest.mark.slow
async def test_grpo_recovers_from_a_wrong_sft_start_and_beats_every_fixed_action(tiny_model, monkeypatch):
    config = load_config(
        {
            "proxy": {"model": tiny_model, "scorer": "transformers", "gpus": 0},
            "learner": {"gpus": 0},
            "grpo": {"learning_rate": 1e-3, "entropy": 0.3},
        }
    )
    train, held_out = planted(256, 0), planted(200, 1)
    states = [each.nodes[0].state for each in train]
    with connected():
        async with start_trainer(config) as trainer:

            async def share_best():
                await trainer.sync()
                scores = await trainer.score_states([each.nodes[0].state for each in held_out])
                return sum(best_action(each) is ACTIONS[at % 4] for at, each in enumerate(scores)) / len(scores)

            for batch in shuffled([(state, (at + 1) % 4) for at, state in enumerate(states)], epochs=2):
                await sft_step(trainer, batch, 1e-3)
            with monkeypatch.context() as patch, pytest.raises(SseRayError, match="differ from the learner's"):
                patch.setattr(trainer.learners, "sync", lambda scorer: asyncio.sleep(0))  # The weights never arrive.
                await trainer.sync()
            assert await share_best() < 0.1
            prompts = [trainer.prompt(state) for state in states]
            reference, batches = (
                dict(zip(prompts, await trainer.score(prompts), strict=True)),
                shuffled(groups(train, config.reward), epochs=10),
            )
            await trainer.learners.reset_optimizer()
            for step, batch in enumerate(batches):
                await grpo_step(trainer, batch, reference, config.grpo, step, len(batches))
            assert await share_best() >= 0.95
            earned = averages(await replay(held_out, trainer.score_states, config.reward))["reward"]
    assert earned > 0.4 + max(
        [averages(await replay(held_out, fixed(action), config.reward))["reward"] for action in ACTIONS]
    )
