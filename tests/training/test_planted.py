import random

import pytest

from sse_ray.actors.cluster import connected
from sse_ray.config import load_config
from sse_ray.domain import ACTIONS, State, best_action
from sse_ray.evaluation.metrics import averages
from sse_ray.rollout.replay import fixed, replay
from sse_ray.rollout.reward import groups
from sse_ray.training.proxy import start_proxy
from sse_ray.training.steps import grpo_step, schedule, sft_step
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


@pytest.mark.slow
async def test_grpo_recovers_from_a_wrong_sft_start_and_beats_every_fixed_action(tiny_model):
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
        async with start_proxy(config) as proxy:

            async def share_best():
                scores = await proxy.score_states([each.nodes[0].state for each in held_out])
                return sum(best_action(each) is ACTIONS[at % 4] for at, each in enumerate(scores)) / len(scores)

            for batch in schedule([[(state, (at + 1) % 4)] for at, state in enumerate(states)], 32, 2, None, 0):
                await sft_step(proxy, batch, 1e-3)
            assert await share_best() < 0.1
            prompts = [proxy.prompt(state) for state in states]
            reference, batches = (
                dict(zip(prompts, await proxy.score(prompts), strict=True)),
                schedule([[each] for each in groups(train, config.reward)], 32, 10, None, 0),
            )
            await proxy.reset_optimizer()
            for step, batch in enumerate(batches):
                await grpo_step(proxy, batch, reference, config.grpo, step, len(batches))
            assert await share_best() >= 0.95
            earned = averages(await replay(held_out, proxy.score_states, config.reward))["reward"]
    assert earned > 0.4 + max(
        [averages(await replay(held_out, fixed(action), config.reward))["reward"] for action in ACTIONS]
    )
