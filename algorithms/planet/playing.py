"""Playing an episode in each copy of a task, at random or by planning, with repeated actions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.environments import Array, Copies
from ..common.seeds import Dice
from ..common.stopping import StopRequest
from .agent import Agent
from .replay import Rows
from .tasks import ControlTask

Policy = Callable[[Array, Array], Array]
"""A policy maps observations, and a mask of the copies that are still playing, to actions [S * N,
A] between -1 and 1."""


def random_policy(dice: Dice, copies: int, size: int) -> Policy:
    """Return a policy that draws uniform actions of this size, for `copies` copies a seed."""
    return lambda *_: dice.roll(lambda rng: rng.uniform(-1, 1, (copies, size))).reshape(-1, size)


class PlanningPolicy:
    """A policy that plans each action, and carries the belief from step to step.

    It serves for one episode in each of a seed's N copies.
    """

    def __init__(self, agent: Agent, dice: Dice, copies: int, size: int, noise: float) -> None:
        self._agent = agent
        self._dice = dice
        self._noise = noise
        self._latent = agent.model.blank(copies)
        seeds = len(self._latent.belief)
        self._action = np.zeros((seeds, copies, size), np.float32)
        self._errors = np.zeros((seeds, 2))
        self._has_begun = False

    def __call__(self, observation: Array, playing: Array) -> Array:
        seeds, copies, size = self._action.shape
        by_seed = observation.reshape(seeds, copies, *observation.shape[1:])
        self._latent, action, errors = self._agent.decide(
            self._latent, self._action, by_seed, self._dice
        )
        if self._has_begun:  # nothing can predict a first observation
            self._errors += np.where(playing.reshape(seeds, copies, 1), errors, 0).sum(1)
        self._has_begun = True
        noise = self._noise * self._dice.roll(lambda rng: rng.standard_normal((copies, size)))
        # The belief must hear of the action that was taken. A seed that has diverged plans NaN,
        # on which a simulator could raise and so end the whole pack.
        self._action = np.nan_to_num(action + noise).clip(-1, 1).astype(np.float32)
        return self._action.reshape(-1, size)

    def prediction_errors(self) -> list[float | None]:
        """Return each seed's squared error in predicting the next observation.

        The error is relative to that of predicting the mean observation, and None if that is 0.
        """
        return [error / baseline if baseline else None for error, baseline in self._errors.tolist()]


class Episodes(NamedTuple):
    """One episode for each copy of the environment."""

    returns: Array
    lengths: Array
    """The lengths in environment steps, repeats included."""
    rows: list[Rows]


def play(
    task: ControlTask,
    copies: Copies,
    policy: Policy,
    repeat: int,
    wanted: Array,
    stop: StopRequest | None = None,
    record: bool = False,
) -> Episodes:
    """Play an episode in each copy that the mask `wanted` marks, from its present state.

    Each action is held for `repeat` steps. `stop` cuts the episodes short. Their rows are returned
    only with `record`.
    """
    playing = wanted.copy()
    count = len(wanted)
    returns = np.zeros(count)
    lengths = np.zeros(count, int)
    dtype = np.uint8 if task.brightest else np.float32
    observation = copies.observation.astype(dtype)
    all_false = np.zeros(count, bool)
    moments = [
        Rows(
            observation, np.zeros((count, task.action_size)), np.zeros(count), all_false, ~all_false
        )
    ]
    while playing.any() and not stop:
        action = policy(observation, playing)
        observation = observation.copy()
        reward = np.zeros(count)
        terminated = all_false.copy()
        for _ in range(repeat):
            step = copies.step(task.in_own_units(action), ~playing)
            observation[playing] = step.reached[playing]
            reward[playing] += step.reward[playing]
            terminated |= playing & step.terminated
            lengths += playing
            playing = playing & ~step.ended & (lengths < copies.episode_limit)
        returns += reward
        if record:
            moments.append(Rows(observation, action, reward, terminated, all_false))
    fields = [np.stack(field, axis=1) for field in zip(*moments, strict=True)]
    sizes = 1 + np.ceil(lengths / repeat).astype(int)
    rows = [Rows(*(field[copy, :size] for field in fields)) for copy, size in enumerate(sizes)]
    return Episodes(returns, lengths, rows if record else [])
