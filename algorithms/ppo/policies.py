"""PPO's actor and critic. Tensors are [S, B, ...], where S is an axis of seeds."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..common.environments import Array
from ..common.exits import BadInput
from ..common.networks import StackedConvolutions, StackedGRU
from ..common.perceptron import Perceptron
from ..common.tasks import Task
from .config import PPOConfig

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Sequences(NamedTuple):
    """Q sequences of L steps for each of S seeds. Without --recurrent, L is 1 and H is 0."""

    observation: Tensor
    """[S, Q, L, ...]"""
    started: Tensor
    """[S, Q, L]: whether that observation is an episode's first."""
    memory: Tensor
    """[S, Q, H]: the GRU's state before the first step."""


class CategoricalHead(nn.Module):
    """Turns the actor's outputs into a distribution over Discrete actions."""

    def __init__(self, space: gym.spaces.Discrete[Any]) -> None:
        super().__init__()
        self.inputs = int(space.n)
        self._first_action = int(space.start)

    def noise(self, generator: np.random.Generator, *shape: int) -> Array:
        """Draw Gumbel noise. The largest of the logits plus this noise is a softmax sample."""
        return generator.gumbel(size=(*shape, self.inputs))

    def act(self, logits: Tensor, noise: Tensor | None) -> Tensor:
        """Return the actions [..., 1] that `noise` samples, or the likeliest if it is None."""
        if noise is not None:
            logits = logits + noise
        return logits.argmax(-1, keepdim=True)

    def log_prob_and_entropy(self, logits: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = logits.log_softmax(-1)
        return log_probs.gather(-1, action).squeeze(-1), -(log_probs.exp() * log_probs).sum(-1)

    def for_env(self, action: Array) -> Array:
        """Return the actions as the environments take them, one for each copy."""
        return action.ravel() + self._first_action


class GaussianHead(nn.Module):
    """Turns the actor's outputs into a diagonal Gaussian over Box actions. See --gaussian."""

    center: Tensor
    half_range: Tensor

    def __init__(self, space: gym.spaces.Box, bounded: bool, seeds: int) -> None:
        super().__init__()
        size = math.prod(space.shape)
        self._space = space
        self._bounded = bounded
        self.inputs = 2 * size if bounded else size
        if not bounded:
            self.log_std = nn.Parameter(torch.zeros(seeds, 1, size))
            return
        if not space.is_bounded():
            raise BadInput(f"--gaussian bounded needs bounded actions, but the task has {space}.")
        low, high = (
            torch.tensor(b, dtype=torch.float32).flatten() for b in (space.low, space.high)
        )
        self.register_buffer("center", (high + low) / 2, persistent=False)
        self.register_buffer("half_range", (high - low) / 2, persistent=False)

    def mean_and_std(self, output: Tensor) -> tuple[Tensor, Tensor]:
        if not self._bounded:
            return output, self.log_std.exp()
        mean, std = output.chunk(2, dim=-1)
        return self.center + self.half_range * mean.tanh(), functional.softplus(std) + 1e-5

    def noise(self, generator: np.random.Generator, *shape: int) -> Array:
        return generator.standard_normal((*shape, math.prod(self._space.shape)))

    def act(self, output: Tensor, noise: Tensor | None) -> Tensor:
        """Return the actions that standard normal `noise` samples, or the mean if it is None."""
        mean, std = self.mean_and_std(output)
        if noise is None:
            return mean
        return torch.addcmul(mean, std, noise)

    def log_prob_and_entropy(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = self.mean_and_std(output)
        log_scale = (std.log() + _HALF_LOG_2PI).sum(-1)
        log_prob = -0.5 * ((action - mean) / std).square().sum(-1) - log_scale
        return log_prob, log_scale + 0.5 * action.shape[-1]

    def for_env(self, action: Array) -> Array:
        """Return the actions clipped to their bounds, one for each copy.

        Only the environment sees the clipped action, because the probability ratio needs the one
        that was drawn.
        """
        # fmin and fmax also replace a diverged seed's NaN, which could crash the whole pack.
        shaped = action.reshape(-1, *self._space.shape)
        clipped: Array = np.fmax(np.fmin(shaped, self._space.high), self._space.low)
        return clipped


class ActorCritic(nn.Module):
    """An actor and a critic for each seed, which share any convolutions and any GRU."""

    def __init__(self, task: Task, config: PPOConfig, seeds: int) -> None:
        super().__init__()
        self.head = make_head(task, config, seeds)
        self.eyes = self.memory = None
        features = task.shape[0]
        if task.brightest:
            self.eyes = StackedConvolutions(seeds, task.shape, task.brightest)
            self.eyes.init_orthogonal()
            features = self.eyes.outputs
        if config.recurrent:
            self.memory = StackedGRU(seeds, features, config.memory_dim)
            features += config.memory_dim

        def perceptron(*sizes: int) -> Perceptron:
            return Perceptron(seeds, [features, *sizes], config.activation)

        self.actor = perceptron(*config.actor_hidden_dims, self.head.inputs)
        self.critic = perceptron(*config.critic_hidden_dims, 1)
        self.actor.init_orthogonal(output_gain=0.01)
        self.critic.init_orthogonal(output_gain=1.0)

    def features(self, seen: Sequences) -> tuple[Tensor, Tensor | None]:
        """Return the features [S, Q * L, F], and any memory after each step [S, Q, L, H]."""
        x = seen.observation.flatten(1, 2)
        if self.eyes:
            x = self.eyes(x)
        if not self.memory:
            return x, None
        states = self.memory(
            torch.unflatten(x, 1, seen.started.shape[1:]), seen.started, seen.memory
        )
        return torch.cat([x, states.flatten(1, 2)], dim=2), states

    def value(self, features: Tensor) -> Tensor:
        return self.critic(features).squeeze(-1)


def make_head(task: Task, config: PPOConfig, seeds: int) -> CategoricalHead | GaussianHead:
    """Return the head for the task's actions, or raise BadInput if PPO cannot take them."""
    if isinstance(task.actions, gym.spaces.Discrete):
        return CategoricalHead(task.actions)
    if isinstance(task.actions, gym.spaces.Box):
        return GaussianHead(task.actions, config.gaussian == "bounded", seeds)
    raise BadInput(f"PPO takes Box or Discrete actions, but {config.task} has {task.actions}.")
