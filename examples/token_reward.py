"""A reward that charges for the tokens that the roles use, in place of a fixed price a source and a round.

    sse-ray train JOB reward.function=examples.token_reward:reward
    sse-ray replay runs/a reward.function=examples.token_reward:reward

The `graph` roles use no tokens, so this tells paths apart by cost only with `roles=llm`.
"""

from sse_ray import RewardPath

PRICE_PER_1000_TOKENS = 0.02


def reward(path: RewardPath) -> float:
    return 0.8 * path.outcome + 0.2 * path.support - PRICE_PER_1000_TOKENS * path.tokens / 1000
