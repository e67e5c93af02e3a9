"""Gymnasium's Pendulum-v1 and CartPole-v1, with all copies stepped by a few array operations.

Stepping them one by one takes longer than learning from them. Tests hold these to Gymnasium's
own episodes, seed for seed.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from .environments import Array, Copies, Step


class _ArrayCopies(Copies):
    """Copies whose states are the columns of one array."""

    _start_bound: Array
    """An initial state is drawn uniformly between minus and plus this bound."""

    def _reset(self, seeds: Sequence[int]) -> Array:
        self._generators = [np.random.default_rng(seed) for seed in seeds]
        self._state = np.stack([self._first_state(copy) for copy in range(len(seeds))], axis=1)
        self._age = np.zeros(len(seeds), int)
        return self._observe()

    def _step(self, action: Array, idle: Array | None) -> tuple[Array, Step]:
        reward, terminated = self._move(action)
        self._age += 1
        ended = terminated | (self._age >= self.episode_limit)
        step = Step(reward, self._observe(), terminated, ended)
        if not ended.any():
            return step.reached, step
        for copy in ended.nonzero()[0].tolist():
            self._state[:, copy] = self._first_state(copy)
            self._age[copy] = 0
        return self._observe(), step

    def _first_state(self, copy: int) -> Array:
        return self._generators[copy].uniform(-self._start_bound, self._start_bound)

    @abstractmethod
    def _move(self, action: Array) -> tuple[Array, Array]:
        """Advance the state. Return the rewards, and which copies have terminated."""

    @abstractmethod
    def _observe(self) -> Array: ...


class Pendulums(_ArrayCopies):
    """Copies of Pendulum-v1."""

    episode_limit = 200
    _start_bound = np.array([math.pi, 1])

    def _move(self, action: Array) -> tuple[Array, Array]:
        angle, speed = self._state
        torque = action[:, 0].clip(-2, 2)
        from_upright = (angle + math.pi) % math.tau - math.pi
        cost = from_upright**2 + 0.1 * speed**2 + 0.001 * torque**2
        speed[:] = (speed + (15 * np.sin(angle) + 3 * torque) * 0.05).clip(-8, 8)
        angle += speed * 0.05
        return -cost, np.zeros(len(cost), bool)

    def _observe(self) -> Array:
        angle, speed = self._state
        return np.array([np.cos(angle), np.sin(angle), speed], np.float32).T


class CartPoles(_ArrayCopies):
    """Copies of CartPole-v1.

    The cart weighs 1 kg. The pole weighs 0.1 kg, and its middle is 0.5 m from the hinge.
    """

    episode_limit = 500
    _start_bound = np.full(4, 0.05)

    def _move(self, action: Array) -> tuple[Array, Array]:
        position, velocity, angle, spin = self._state
        cos = np.cos(angle)
        sin = np.sin(angle)
        push = (20.0 * action - 10 + 0.05 * spin**2 * sin) / 1.1
        turning = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        self._state += 0.02 * np.array([velocity, push - 0.05 * turning * cos / 1.1, spin, turning])
        return np.ones(len(cos)), (abs(position) > 2.4) | (abs(angle) > math.radians(12))

    def _observe(self) -> Array:
        return self._state.T.astype(np.float32)


class CartPolesWithoutVelocities(CartPoles):
    def _observe(self) -> Array:
        return self._state[::2].T.astype(np.float32)


class PendulumsWithoutVelocity(Pendulums):
    def _observe(self) -> Array:
        return super()._observe()[:, :2]
