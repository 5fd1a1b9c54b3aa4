"""Stored trees as a Gymnasium environment, in which an episode costs no model call."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from sse_ray.domain import ACTIONS, State
from sse_ray.retrieval.encoder import Vectors
from sse_ray.rollout.reward import Group


class TreeEnvironment(gymnasium.Env[Vectors, Any]):
    """An observation is a branching state's vector. The path's whole reward comes with its last decision."""

    def __init__(self, unpruned: Sequence[Group], vectors: Mapping[State, Vectors]) -> None:
        self._groups, self._vectors = [group for group in unpruned if group.paths], vectors
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, next(iter(vectors.values())).shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(ACTIONS))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vectors, dict[str, Any]]:
        super().reset(seed=seed)
        (self._tree, self._paths), self._depth = self._groups[self.np_random.integers(len(self._groups))], 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Vectors, float, bool, bool, dict[str, Any]]:
        self._paths = [path for path in self._paths if path.steps[self._depth].branch.action is ACTIONS[action]]
        if len(self._paths) == 1:
            return self._observe(), self._paths[0].reward, True, False, {}
        self._depth += 1
        return self._observe(), 0.0, False, False, {}

    def _observe(self) -> Vectors:
        return self._vectors[self._tree.nodes[self._paths[0].steps[self._depth].node].state].copy()
