"""WaterTank-v0, a toy task with one variable, so that a model's rollouts can be drawn."""

from typing import Any

import gymnasium as gym
import numpy as np

from ...common.environments import Array

HEIGHT = 3.0
WANTED_LEVEL = 2.0
_OPERATORS_LEVEL = 1.0
_SECONDS_IN_A_STEP = 0.2


class WaterTank(gym.Env[Array, Array]):
    """A pump fills a tank that drains through a hole, and the task is to hold the level at 2.

    The observation is the level. The action sets the pump, from -1 (off) to 1 (full). A step
    earns 1 at the wanted level, and less in proportion to the distance from it.
    """

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, HEIGHT, (1,))
        self.action_space = gym.spaces.Box(-1, 1, (1,))
        self._level = np.zeros(1, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._level = self.np_random.uniform(0, HEIGHT, 1).astype(np.float32)
        return self._level, {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._level = self.next_observations(self._level, action).astype(np.float32)
        reward = 1 - abs(float(self._level[0]) - WANTED_LEVEL) / WANTED_LEVEL
        return self._level, reward, False, False, {}

    def next_observations(self, observations: Array, actions: Array) -> Array:
        """Return the levels one step later. The outflow follows Torricelli's law."""
        inflow = 1 + actions.clip(-1, 1)
        outflow = np.sqrt(observations.clip(min=0))
        levels: Array = observations + _SECONDS_IN_A_STEP * (inflow - outflow)
        return levels.clip(0, HEIGHT)

    def scripted_action(self, observation: Array) -> Array:
        """Return what the tank's operator does, who holds the level at 1 instead of 2."""
        return (0.4 * (_OPERATORS_LEVEL - observation)).clip(-1, 1)


gym.register("WaterTank-v0", f"{__name__}:WaterTank", max_episode_steps=40)
