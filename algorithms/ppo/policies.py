"""PPO's actor and critic. Tensors are [S, B, ...], where S is an axis of independent agents."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..common.environments import Array
from ..common.exits import BadInput
from ..common.networks import StackedMLP
from .config import PPOConfig

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class CategoricalHead(nn.Module):
    def __init__(self, space: gym.spaces.Discrete[Any]) -> None:
        super().__init__()
        self.inputs = int(space.n)
        self._first_action = int(space.start)

    def act(self, logits: Tensor, deterministic: bool) -> Tensor:
        if not deterministic:  # the Gumbel-max trick
            logits = logits - torch.empty_like(logits).exponential_().log()
        return logits.argmax(-1, keepdim=True)

    def log_prob_and_entropy(self, logits: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = logits.log_softmax(-1)
        return log_probs.gather(-1, action).squeeze(-1), -(log_probs.exp() * log_probs).sum(-1)

    def for_env(self, action: Array) -> Array:
        return action[:, 0] + self._first_action


class GaussianHead(nn.Module):
    center: Tensor
    half_range: Tensor

    def __init__(self, space: gym.spaces.Box, bounded: bool, agents: int) -> None:
        super().__init__()
        size = math.prod(space.shape)
        self._space = space
        self._bounded = bounded
        self.inputs = 2 * size if bounded else size
        if not bounded:
            self.log_std = nn.Parameter(torch.zeros(agents, 1, size))
            return
        if not space.is_bounded():
            raise BadInput(f"--gaussian bounded needs bounded actions, but the task has {space}.")
        low, high = (
            torch.tensor(b, dtype=torch.float32).flatten() for b in (space.low, space.high)
        )
        self.register_buffer("center", (high + low) / 2)
        self.register_buffer("half_range", (high - low) / 2)

    def mean_and_std(self, output: Tensor) -> tuple[Tensor, Tensor]:
        if not self._bounded:
            return output, self.log_std.exp()
        mean, std = output.chunk(2, dim=-1)
        return self.center + self.half_range * mean.tanh(), functional.softplus(std) + 1e-5

    def act(self, output: Tensor, deterministic: bool) -> Tensor:
        mean, std = self.mean_and_std(output)
        return mean if deterministic else torch.addcmul(mean, std, torch.randn_like(mean))

    def log_prob_and_entropy(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = self.mean_and_std(output)
        log_scale = (std.log() + _HALF_LOG_2PI).sum(-1)
        log_prob = -0.5 * ((action - mean) / std).square().sum(-1) - log_scale
        return log_prob, log_scale + 0.5 * action.shape[-1]

    def for_env(self, action: Array) -> Array:
        """Only the environment sees the clipped action: the ratio needs the one that was drawn."""
        clipped: Array = np.clip(
            action.reshape(-1, *self._space.shape), self._space.low, self._space.high
        )
        return clipped


class ActorCritic(nn.Module):
    def __init__(
        self, observation_size: int, actions: gym.Space[Any], config: PPOConfig, agents: int = 1
    ) -> None:
        super().__init__()
        self.head: CategoricalHead | GaussianHead
        if isinstance(actions, gym.spaces.Discrete):
            self.head = CategoricalHead(actions)
        elif isinstance(actions, gym.spaces.Box):
            self.head = GaussianHead(actions, config.gaussian == "bounded", agents)
        else:
            raise BadInput(f"PPO takes Box or Discrete actions, but {config.task} has {actions}.")
        activation = {"tanh": torch.tanh, "relu": torch.relu}[config.activation]
        self.actor = StackedMLP(
            agents, [observation_size, *config.actor_hidden_dims, self.head.inputs], activation
        )
        self.critic = StackedMLP(
            agents, [observation_size, *config.critic_hidden_dims, 1], activation
        )
        self.actor.init_orthogonal(output_gain=0.01)
        self.critic.init_orthogonal(output_gain=1.0)

    def act(self, observation: Tensor, deterministic: bool = False) -> Tensor:
        return self.head.act(self.actor(observation), deterministic)

    def log_prob_and_entropy(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return self.head.log_prob_and_entropy(self.actor(observation), action)

    def value(self, observation: Tensor) -> Tensor:
        return self.critic(observation).squeeze(-1)
