"""Making Gymnasium environments, stepping many at once, and evaluating a policy on them."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from .exits import BadInput

Array = NDArray[Any]
Env = gym.Env[Any, Any]

# Evaluation cuts an episode here if the task has no time limit: a greedy policy can loop for ever.
UNLIMITED_EPISODE_STEPS = 10_000


def make_env(env_id: str, **options: Any) -> Env:
    """`gymnasium.make`, with flat observations and errors that say what to do."""
    try:
        with warnings.catch_warnings():
            # Older versions of a task are chosen on purpose, to match data or published scores.
            warnings.filterwarnings("ignore", message=".*is out of date")
            env = gym.make(env_id, disable_env_checker=True, **options)
    except (gym.error.Error, ImportError) as error:
        raise BadInput(f"cannot make the task {env_id!r}: {error}") from error
    space = env.observation_space
    if isinstance(space, gym.spaces.Box) and len(space.shape) == 1:
        return env
    if not space.is_np_flattenable:
        raise BadInput(f"the observations of {env_id} are a {space}, which has no fixed size.")
    return gym.wrappers.FlattenObservation(env)


def derived_seed(*parts: int) -> int:
    """Gymnasium gives copy i the seed + i, so with plain seeds, runs 1 and 2 would overlap."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


class Step(NamedTuple):
    reward: Array
    reached: Array
    """The observation that the action led to, even where the episode then restarted."""
    terminated: Array
    ended: Array
    """Terminated, or out of time."""


class EnvBatch:
    """Copies of an environment that step together and restart as soon as an episode ends."""

    def __init__(self, make: Callable[[], Env], count: int, seed: int) -> None:
        self._envs = gym.vector.SyncVectorEnv(
            [make] * count, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
        )
        self.observation: Array = self._envs.reset(seed=seed)[0]
        self._returns = np.zeros(count)
        self._finished: list[float] = []

    def step(self, action: Array) -> Step:
        result: tuple[Array, Array, Array, Array, dict[str, Any]] = self._envs.step(action)
        self.observation, reward, terminated, truncated, info = result
        ended = terminated | truncated
        reached = self.observation
        self._returns += reward
        if ended.any():
            reached = reached.copy()
            reached[ended] = np.stack(info["final_obs"][ended])
            self._finished += self._returns[ended].tolist()
            self._returns[ended] = 0
        return Step(reward, reached, terminated, ended)

    def take_returns(self) -> list[float]:
        """The returns of the episodes that have ended since the last call."""
        finished, self._finished = self._finished, []
        return finished


class Evaluator:
    """Plays one episode in each copy, from the same starts every time."""

    def __init__(self, make: Callable[[], Env], episodes: int, seed: int) -> None:
        self._envs = [make() for _ in range(episodes)]
        self._seed = seed
        spec = self._envs[0].spec
        self._limit = (spec and spec.max_episode_steps) or UNLIMITED_EPISODE_STEPS

    def __call__(self, policy: Callable[[Array], Array]) -> dict[str, float]:
        playing = {i: env.reset(seed=self._seed + i)[0] for i, env in enumerate(self._envs)}
        returns = np.zeros(len(playing))
        steps = 0
        for _ in range(self._limit):
            actions = policy(np.stack(list(playing.values())))
            steps += len(playing)
            for i, action in zip(list(playing), actions, strict=True):
                playing[i], reward, terminated, truncated, _info = self._envs[i].step(action)
                returns[i] += float(reward)
                if terminated or truncated:
                    del playing[i]
            if not playing:
                break
        return {
            "eval/return": float(returns.mean()),
            "eval/return_std": float(returns.std()),
            "eval/length": steps / len(returns),
        }
