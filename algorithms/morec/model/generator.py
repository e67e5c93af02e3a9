"""The discriminator's opponent: a dynamics model and a policy that imitate the dataset."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...common.buffers import Transitions
from ...common.networks import StackedMLP
from .dynamics import soft_clamp
from .dynamics_training import gaussian_loss

_CHAINS = 128
_RESTART_PROBABILITY = 0.1
_WIDEST_NOISE = 3.0


class Generated(NamedTuple):
    """Generated transitions, and the entropy of the models that they were drawn from."""

    state_action: Tensor
    delta: Tensor
    entropy: Tensor


class _Gaussian(nn.Module):
    """Predicts y from x, both standardised by the rows that it was made with."""

    x_mean: Tensor
    x_std: Tensor
    y_mean: Tensor
    y_std: Tensor

    def __init__(self, x: Tensor, y: Tensor, hidden_dims: tuple[int, ...]) -> None:
        super().__init__()
        self.net = StackedMLP(1, [x.shape[1], *hidden_dims, 2 * y.shape[1]], functional.silu)
        for name, rows in (("x", x), ("y", y)):
            self.register_buffer(f"{name}_mean", rows.mean(dim=0))
            self.register_buffer(f"{name}_std", rows.std(dim=0).clamp(min=1e-6))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return gaussian_loss(*self._predict(x), (y - self.y_mean) / self.y_std)

    def sample(self, x: Tensor, widening: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return a sample that gradients pass through, and the mean entropy up to a constant."""
        mean, logvar = (part.squeeze(0) for part in self._predict(x))
        # One deviation for the whole batch. With each row's own, the discriminator would learn
        # to forgive large errors wherever the model is unsure.
        std = (0.5 * logvar).exp().mean(dim=0)
        y = mean + widening * std * torch.randn_like(mean)
        return self.y_mean + self.y_std * y, 0.5 * logvar.mean()

    def _predict(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, logvar = self.net((x - self.x_mean) / self.x_std).chunk(2, dim=2)
        return mean, soft_clamp(logvar, -12.0, 1.0)


class Generator(nn.Module):
    """Generates transitions for the discriminator to tell from real ones.

    It keeps its rollouts going from one update to the next, so that a long one costs no more.
    """

    chains: Tensor

    def __init__(self, data: Transitions) -> None:
        super().__init__()
        rows = data.sample(20_000)
        self.dynamics = _Gaussian(rows.state_action, rows.delta, (200, 200, 200))
        self.policy = _Gaussian(rows.observation, rows.action, (128, 128))
        self.register_buffer("chains", data.sample(_CHAINS).observation.clone())
        self._states = torch.aminmax(data.observation, dim=0)
        self._actions = torch.aminmax(data.action, dim=0)

    def imitation_loss(self, real: Transitions) -> Tensor:
        """Return the sum of the model's and the policy's `gaussian_loss` on real transitions."""
        dynamics_loss = self.dynamics.loss(real.state_action, real.delta)
        return dynamics_loss + self.policy.loss(real.observation, real.action)

    def generate(self, real: Transitions) -> Generated:
        """Generate one step of each rollout, and as many steps from the (s, a) of `real`.

        The first kind drifts away from the data. The second differs from it only in s'.
        """
        starts = real[:_CHAINS]
        action, policy_entropy = self.policy.sample(self.chains, 1.0)
        on_policy = torch.cat([self.chains, action.clamp(*self._actions)], dim=1)
        state_action = torch.cat([on_policy, starts.state_action])
        # Errors of many sizes teach a graded score, not just a boundary.
        widening = (torch.rand_like(state_action[:, :1]) * math.log(_WIDEST_NOISE)).exp()
        delta, entropy = self.dynamics.sample(state_action, widening)

        reached = self.chains + delta[:_CHAINS].detach()
        low, high = self._states
        strayed = ((reached - (high + low) / 2).abs() > high - low + 1e-3).any(dim=1, keepdim=True)
        restart = strayed | (torch.rand_like(reached[:, :1]) < _RESTART_PROBABILITY)
        self.chains.copy_(torch.where(restart, starts.next_observation, reached))
        return Generated(state_action, delta, entropy + policy_entropy)
