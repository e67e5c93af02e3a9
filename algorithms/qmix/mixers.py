"""QMIX's mixer: a network, monotonic in every agent's value, whose weights come from the state."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..common.networks import StackedMLP
from .teams.interface import Spec


class Mixing(NamedTuple):
    """The weights of K tasks' mixers in each of R states."""

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    def __call__(self, utility: Tensor) -> Tensor:
        """Mix N agents' utilities [R, N, K] into each task's value [R, K]."""
        weighted = (utility.permute(2, 0, 1).unsqueeze(3) * self.first).sum(dim=2)
        hidden = functional.elu(weighted + self.first_bias)
        return ((hidden * self.second).sum(dim=2) + self.second_bias).T

    def detach(self) -> "Mixing":
        return Mixing(*(weight.detach() for weight in self))


class Hypernetworks(nn.Module):
    """The networks that compute each task's mixing weights from the global state."""

    def __init__(self, spec: Spec, tasks: int, mixing_dim: int, hypernet_dim: int) -> None:
        super().__init__()

        def from_state(*sizes: int) -> StackedMLP:
            return StackedMLP(tasks, [spec.state, *sizes], torch.relu_)

        self._shape = spec.agents, mixing_dim
        self.first = from_state(hypernet_dim, spec.agents * mixing_dim)
        self.first_bias = from_state(mixing_dim)
        self.second = from_state(hypernet_dim, mixing_dim)
        self.second_bias = from_state(mixing_dim, 1)

    def mixing(self, state: Tensor) -> Mixing:
        """Return the mixers for states [R, D]. No weight is negative, so they are monotonic."""
        first = self.first(state).abs().view(-1, len(state), *self._shape)
        second_bias = self.second_bias(state).squeeze(2)
        return Mixing(first, self.first_bias(state), self.second(state).abs(), second_bias)
