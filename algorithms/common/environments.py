"""Making Gymnasium environments, stepping many at once, and evaluating a policy on them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from .exits import BadInput

Array = NDArray[Any]
Env = gym.Env[Any, Any]

# Evaluation cuts an episode here if the task has no time limit: a greedy policy can loop for ever.
UNLIMITED_EPISODE_STEPS = 10_000
LIFE_LOST = "life_lost"
"""A step's info has this key if the step cost a life in an Atari game."""


def make_env(env_id: str, flat: bool = True, **options: Any) -> Env:
    """Call `gymnasium.make`, and raise BadInput if the task cannot be made.

    With `flat`, observations are flattened to vectors.
    """
    try:
        with warnings.catch_warnings():
            # Older versions of a task are chosen on purpose, to match data or published scores.
            warnings.filterwarnings("ignore", message=".*is out of date")
            env = gym.make(env_id, disable_env_checker=True, **options)
    except (gym.error.Error, ImportError) as error:
        raise BadInput(f"cannot make the task {env_id!r}: {error}") from error
    if flat:
        return flattened(env, env_id)
    return env


def flattened(env: Env, env_id: str) -> Env:
    """Return the environment, wrapped if need be so that its observations are vectors."""
    space = env.observation_space
    if isinstance(space, gym.spaces.Box) and len(space.shape) == 1:
        return env
    if not space.is_np_flattenable:
        raise BadInput(f"the observations of {env_id} are a {space}, which has no fixed size.")
    return gym.wrappers.FlattenObservation(env)


def derived_seed(*parts: int) -> int:
    """Hash several integers into one seed.

    Copy i of an environment gets its seed + i, so with plain seeds, runs 1 and 2 would overlap.
    """
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


class Step(NamedTuple):
    """The outcome of one step. Each array has a row for each copy of the environment."""

    reward: Array
    reached: Array
    """The observation that the action led to, even where the episode then restarted."""
    terminated: Array
    """Whether no value is to be bootstrapped from `reached`. In Atari, a lost life counts too."""
    ended: Array
    """Whether the episode has restarted, because it terminated or ran out of time."""


class Copies(ABC):
    """Copies of an environment that step together, and restart as soon as an episode ends.

    Each has its own seed, and so does not depend on which others are beside it.
    """

    observation: Array
    episode_limit = UNLIMITED_EPISODE_STEPS

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds = seeds
        self.restart()

    def restart(self) -> None:
        """Reset each copy with its original seed, and forget the returns so far."""
        self._returns = np.zeros(len(self._seeds))
        self._finished: list[tuple[int, float]] = []
        self.observation = self._reset(self._seeds)

    def step(self, action: Array, idle: Array | None = None) -> Step:
        """Step the copies, and update `observation`.

        Copies that the mask `idle` marks may be skipped to save time, so their results mean
        nothing.
        """
        self.observation, step = self._step(action, idle)
        self._returns += step.reward
        if np.count_nonzero(step.ended):  # several times as fast as any()
            self._finished += [(i, self._returns[i]) for i in step.ended.nonzero()[0].tolist()]
            self._returns[step.ended] = 0
        return step

    def take_returns(self, groups: int) -> list[list[float]]:
        """Return the returns of the episodes that have ended since the last call.

        The copies are split into `groups` equal groups, and each group gets a list.
        """
        returns: list[list[float]] = [[] for _ in range(groups)]
        for copy, episode_return in self._finished:
            returns[copy * groups // len(self._seeds)].append(float(episode_return))
        self._finished = []
        return returns

    @abstractmethod
    def _reset(self, seeds: Sequence[int]) -> Array:
        """Reset each copy with its seed, and return the first observations."""

    @abstractmethod
    def _step(self, action: Array, idle: Array | None) -> tuple[Array, Step]:
        """Return the observations to act on next, and the outcome of the step."""


class GymnasiumCopies(Copies):
    """Copies of any Gymnasium environment, stepped one after another."""

    def __init__(self, make: Callable[[], Env], seeds: Sequence[int]) -> None:
        self._envs = [make() for _ in seeds]
        spec = self._envs[0].spec
        self.episode_limit = (spec and spec.max_episode_steps) or UNLIMITED_EPISODE_STEPS
        super().__init__(seeds)

    def _reset(self, seeds: Sequence[int]) -> Array:
        return np.stack([env.reset(seed=s)[0] for env, s in zip(self._envs, seeds, strict=True)])

    def _step(self, action: Array, idle: Array | None) -> tuple[Array, Step]:
        count = len(self._envs)
        restarts = {}
        step = Step(
            np.zeros(count), self.observation.copy(), np.zeros(count, bool), np.zeros(count, bool)
        )
        active = range(count) if idle is None else (~idle).nonzero()[0]
        for i in active:
            step.reached[i], step.reward[i], terminated, truncated, info = self._envs[i].step(
                action[i]
            )
            step.terminated[i] = terminated or LIFE_LOST in info
            if terminated or truncated:
                step.ended[i] = True
                restarts[i] = self._envs[i].reset()[0]
        if not restarts:
            return step.reached, step
        observation = step.reached.copy()
        for i, first in restarts.items():
            observation[i] = first
        return observation, step


def play_episodes(
    copies: Copies, policy: Callable[[Array], Array], groups: int = 1
) -> list[dict[str, float]]:
    """Play one episode in each copy, from the same starts every time.

    The copies are split into `groups` equal groups, and each group's metrics are returned.
    """
    copies.restart()
    idle = np.zeros(len(copies.observation), bool)
    returns, lengths = np.zeros((2, len(idle)))
    for _ in range(copies.episode_limit):
        step = copies.step(policy(copies.observation), idle)
        returns += np.where(idle, 0, step.reward)
        lengths += ~idle
        idle = idle | step.ended
        if idle.all():
            break
    return [
        {
            "eval/return": float(group_returns.mean()),
            "eval/return_std": float(group_returns.std()),
            "eval/length": float(group_lengths.mean()),
        }
        for group_returns, group_lengths in zip(
            np.split(returns, groups), np.split(lengths, groups), strict=True
        )
    ]


class Evaluator:
    """Evaluates a single seed's policy with `play_episodes`."""

    def __init__(self, make: Callable[[], Env], episodes: int, seed: int) -> None:
        self._copies = GymnasiumCopies(make, range(seed, seed + episodes))

    def __call__(self, policy: Callable[[Array], Array]) -> dict[str, float]:
        return play_episodes(self._copies, policy)[0]
