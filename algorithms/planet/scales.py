"""The units that the model works in, fitted to each seed's replay."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..common.environments import Array
from .config import PlaNetConfig
from .images import flat_images
from .replay import Replay
from .tasks import ControlTask

_FITTED_ROWS = 1000
_CONSTANT = 1e-6  # a deviation below this is rounding


class Scales(nn.Module):
    """Scales each seed's observations and rewards to the units that its model works in.

    Vectors and rewards are standardised. Images have the mean image subtracted, and are scaled to a
    range of 1. The statistics are buffers that change in place, so that a CUDA graph sees them.
    """

    observation_mean: Tensor
    observation_std: Tensor
    reward_mean: Tensor
    reward_std: Tensor
    terminates: Tensor
    """This is 0 until an episode has terminated, so that no plan counts on an unseen end."""

    def __init__(self, task: ControlTask, config: PlaNetConfig, seeds: int) -> None:
        super().__init__()
        self._config = config
        self._brightest = task.brightest
        size = math.prod(task.shape)
        for name in ("observation_mean", "observation_std"):
            self.register_buffer(name, torch.ones(seeds, 1, size))
        for name in ("reward_mean", "reward_std", "terminates"):
            self.register_buffer(name, torch.ones(seeds, 1))

    def fit(self, replays: Sequence[Replay]) -> None:
        """Set each seed's statistics from a sample of its replay buffer."""
        for member, replay in enumerate(replays):
            rows = replay.spread(_FITTED_ROWS)
            seen = self._flat(torch.from_numpy(rows.observation)[None])[0].numpy()
            rewards = np.zeros(1)
            if not rows.first.all():
                rewards = rows.reward[~rows.first]
            for buffer, value in (
                (self.observation_mean, seen.mean(0)),
                (self.observation_std, self._brightest or _deviation(seen)),
                (self.reward_mean, rewards.mean()),
                (self.reward_std, _deviation(rewards)),
                (self.terminates, replay.has_terminations()),
            ):
                buffer[member].copy_(torch.tensor(value, dtype=torch.float32))

    def observation(self, observation: Tensor) -> Tensor:
        """Scale observations [S, B, ...], and flatten them to [S, B, O]."""
        return (self._flat(observation) - self.observation_mean).div_(self.observation_std)

    def _flat(self, observation: Tensor) -> Tensor:
        if self._brightest:
            return flat_images(observation, self._config)
        return observation

    def reward(self, reward: Tensor) -> Tensor:
        """Standardise rewards [S, B]."""
        return (reward - self.reward_mean) / self.reward_std

    def true_reward(self, scaled: Tensor) -> Tensor:
        """Return standardised rewards [S, B] in the task's own units."""
        return torch.addcmul(self.reward_mean, scaled, self.reward_std)


def _deviation(values: Array) -> Array:
    std = values.std(0, dtype=float)
    return np.where(std > _CONSTANT, std, 1)
