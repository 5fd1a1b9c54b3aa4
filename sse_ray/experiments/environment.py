"""Stored trees as a Gymnasium environment, in which an episode costs no model call."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from sse_ray.domain import ACTIONS, Action, State
from sse_ray.retrieval.encoder import Vectors
from sse_ray.rollout.reward import follow, rewarded, usable
from sse_ray.rollout.settings import RewardSettings
from sse_ray.rollout.tree import Tree


class TreeEnvironment(gymnasium.Env[Vectors, Any]):
    """An observation is a branching state's vector. The path's whole reward comes with its last decision."""

    def __init__(self, trees: Sequence[Tree], vectors: Mapping[State, Vectors], reward: RewardSettings) -> None:
        self._pairs = [(tree, partner) for tree, partner in usable(trees, reward, whole=True) if tree.nodes]
        self._vectors, self._reward = vectors, reward
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, next(iter(vectors.values())).shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(ACTIONS))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vectors, dict[str, Any]]:
        super().reset(seed=seed)
        self._tree, self._partner = self._pairs[self.np_random.integers(len(self._pairs))]
        self._node, self._taken = 0, list[Action]()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Vectors, float, bool, bool, dict[str, Any]]:
        tree = self._tree
        self._taken.append(ACTIONS[action])
        child = tree.nodes[self._node].branches[action].child
        if child is not None and tree.branches_at(child):
            self._node = child
            return self._observe(), 0.0, False, False, {}
        earned = rewarded(follow(tree, self._taken), tree, self._partner, self._reward).reward
        return self._observe(), earned, True, False, {}

    def _observe(self) -> Vectors:
        return self._vectors[self._tree.nodes[self._node].state].copy()
