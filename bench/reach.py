"""A goal env with the sizes of FetchReach and no simulator, for timing hindsight."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

STEPS, NEAR = 50, 0.05


class Reach(gymnasium.Env[Any, Any]):
    """A point moves in a cube. Each step that ends away from the goal costs 1."""

    observation_space = Dict(
        observation=Box(-1, 1, (10,)), achieved_goal=Box(-1, 1, (3,)), desired_goal=Box(-1, 1, (3,))
    )
    action_space = Box(-1, 1, (4,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(-0.15, 0.15, (2, 3)).astype(np.float32)
        self.left = STEPS
        return self.observe(np.zeros(4, np.float32)), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.point = np.clip(self.point + 0.03 * action[:3], -1, 1)
        self.left -= 1
        reward = float(self.compute_reward(self.point, self.goal, {}))
        return self.observe(action), reward, False, self.left == 0, {}

    def observe(self, action: Any) -> dict[str, Any]:
        state = np.concatenate([self.point, np.sin(self.point), action], dtype=np.float32)
        return {"observation": state, "achieved_goal": self.point, "desired_goal": self.goal}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return -(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > NEAR).astype(np.float32)
