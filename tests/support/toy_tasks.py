"""Tasks for tests. `support.toy_tasks:NAME` makes Gymnasium import this module."""

import gymnasium as gym
import numpy as np


class Spot(gym.Env):
    """One step: say which half of the image has the bright square."""

    action_space = gym.spaces.Discrete(2, start=3)

    def __init__(self, size=8):
        self.observation_space = gym.spaces.Box(0, 255, (size, size, 3), np.uint8)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        image, half = (
            np.zeros(self.observation_space.shape, np.uint8),
            self.observation_space.shape[0] // 2,
        )
        self.side = self.np_random.integers(2)
        image[:half, self.side * half : (self.side + 1) * half] = 255
        return image, {}

    def step(self, action):
        reward = float(action - 3 == self.side)
        return self.reset()[0], reward, True, False, {}


class Poisoned(gym.Wrapper):
    """CartPole, whose rewards are NaN under one seed."""

    def __init__(self, poisoned_seed):
        super().__init__(gym.make("CartPole-v1"))
        self._poisoned_seed, self._is_poisoned = poisoned_seed, False

    def reset(self, seed=None, options=None):
        self._is_poisoned |= seed == self._poisoned_seed
        return self.env.reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, np.nan if self._is_poisoned else reward, *rest


def poisoned():
    from gen_sweep.algorithms.common.environments import derived_seed

    return Poisoned(derived_seed(2, 0, 0))  # the first training copy of seed 2


gym.register("Spot-v0", Spot)
gym.register("LargeSpot-v0", Spot, kwargs={"size": 40})
gym.register("Poisoned-v0", poisoned)
