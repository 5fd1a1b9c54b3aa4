"""Does the Proxy need an LLM at all? RLlib's PPO on a small network over the state's embedding."""

from collections.abc import Sequence

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.registry import register_env

from sse_ray.config.stages import ReplayStage
from sse_ray.domain import Scores, State
from sse_ray.experiments.environment import TreeEnvironment
from sse_ray.progress import Countdown, now_doing, say
from sse_ray.retrieval.encoder import Vectors, encoder_named
from sse_ray.rollout.replay import ScoreStates
from sse_ray.rollout.reward import groups
from sse_ray.rollout.tree import Tree


def train_ppo(config: ReplayStage, trees: Sequence[Tree]) -> ScoreStates:
    now_doing("training the PPO baseline")
    encoder = encoder_named(config.retrieval.encoder)

    def encode(states: Sequence[State]) -> Vectors:
        return encoder.encode([". ".join(filter(None, vars(state).values())) for state in states])

    states = list(dict.fromkeys(node.state for tree in trees for node in tree.nodes if len(node.branches) > 1))
    # States differ by a few words, so their embeddings are standardised to bring the differences out.
    raw = encode(states)
    centre, spread = raw.mean(axis=0), raw.std(axis=0) + 1e-6
    vectors = dict(zip(states, (raw - centre) / spread, strict=True))
    unpruned = groups(trees, config.reward.model_copy(update={"prune": False}))
    register_env("trees", lambda _: TreeEnvironment(unpruned, vectors))
    algorithm = (
        PPOConfig()
        .environment("trees")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
        .training(gamma=1.0, lr=1e-3, train_batch_size_per_learner=config.ppo.steps, minibatch_size=256, num_epochs=4)
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .debugging(seed=config.seed, log_level="ERROR")
        .build_algo()
    )
    try:
        countdown = Countdown(iterations := config.ppo.iterations)
        for iteration in range(1, iterations + 1):
            earned = algorithm.train()["env_runners"]["episode_return_mean"]
            say(f"PPO {iteration}/{iterations}  reward {earned:.4f}{countdown.advance()}")
        network = algorithm.get_module()
    finally:
        algorithm.stop()

    async def score(states: Sequence[State]) -> list[Scores]:
        outputs = network.forward_inference({"obs": torch.from_numpy((encode(states) - centre) / spread)})
        return list(map(tuple, outputs["action_dist_inputs"].tolist()))

    return score
