"""A task as PPO, DQN and PlaNet see it: its spaces, and copies of it for a pack of seeds."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from . import pixels
from .classic_control import (
    CartPoles,
    CartPolesWithoutVelocities,
    Pendulums,
    PendulumsWithoutVelocity,
)
from .config import OnlineConfig, family
from .environments import Array, Copies, Env, GymnasiumCopies, derived_seed, flattened, make_env

# The task that each is made from, and the two observations that it keeps.
WITHOUT_VELOCITIES = {
    "CartPoleNoVel-v1": ("CartPole-v1", slice(0, None, 2)),
    "PendulumNoVel-v1": ("Pendulum-v1", slice(0, 2)),
}

_AS_ARRAYS: dict[str, Callable[[Sequence[int]], Copies]] = {
    "Pendulum-v1": Pendulums,
    "CartPole-v1": CartPoles,
    "CartPoleNoVel-v1": CartPolesWithoutVelocities,
    "PendulumNoVel-v1": PendulumsWithoutVelocity,
}
_FEWEST_FOR_ARRAYS = 3  # copies. Below that, arrays are the slower way
_TRAINING, _EVALUATION = 0, 1


class Task:
    """A Gymnasium task: its spaces, and how to make copies of it to train or evaluate in."""

    def __init__(self, config: OnlineConfig) -> None:
        self._env_id = config.env_id
        self._as_arrays = None
        if config.stepping == "arrays":
            self._as_arrays = _AS_ARRAYS.get(self._env_id)
        self._is_atari = family(self._env_id) == "atari"
        env = self.make()
        box: Any = env.observation_space
        self.shape: tuple[int, ...] = box.shape
        self.actions = env.action_space
        self.brightest = int(box.high.max()) if len(self.shape) == 3 else None
        """The largest value of a pixel, or None if the observations are not images."""
        self.stack = pixels.ATARI_STACK if self._is_atari else 1
        """The frames in an observation, along its first axis."""

    def make(self) -> Env:
        """Make one environment, whose observations are vectors or images [C, H, W]."""
        if self._env_id in WITHOUT_VELOCITIES:
            whole, kept = WITHOUT_VELOCITIES[self._env_id]
            space = gym.spaces.Box(-np.inf, np.inf, (2,))
            return gym.wrappers.TransformObservation(make_env(whole), lambda x: x[kept], space)
        if self._is_atari:
            return pixels.make_atari(self._env_id)
        if family(self._env_id) == "minatar":
            return pixels.make_minatar(self._env_id)
        env = make_env(self._env_id, flat=False)
        if pixels.is_image(env.observation_space):
            return pixels.channels_first(env)
        return flattened(env, self._env_id)

    def for_training(self, seeds: Sequence[int], count: int, step: int) -> Copies:
        """Return `count` copies for each seed, seeded by the seed and the step.

        A simulator's state cannot be saved, so a resumed run starts new episodes.
        """
        return self._copies([derived_seed(seed, _TRAINING, step) for seed in seeds], count)

    def for_evaluation(self, seeds: Sequence[int], count: int) -> Copies:
        """Return `count` copies for each seed, whose starts depend only on the seed."""
        return self._copies([derived_seed(seed, _EVALUATION) for seed in seeds], count)

    def learning_reward(self, reward: Array) -> Array:
        """Return the reward to learn from, which in Atari is clipped to between -1 and 1."""
        if self._is_atari:
            return reward.clip(-1, 1)
        return reward

    def _copies(self, firsts: Sequence[int], count: int) -> Copies:
        seeds = [first + copy for first in firsts for copy in range(count)]
        if self._as_arrays and len(seeds) >= _FEWEST_FOR_ARRAYS:
            return self._as_arrays(seeds)
        return GymnasiumCopies(self.make, seeds)
