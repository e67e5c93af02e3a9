"""Many seeds in one network, which share nothing.

Each seed has its own initial weights, gradient clipping, Adam state and random numbers.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from .environments import Array

Network = TypeVar("Network", bound=nn.Module)

_DICE = 2  # beside the streams of the training and evaluation environments


@torch.no_grad()
def stacked(make: Callable[[int], Network], seeds: Sequence[int]) -> Network:
    """Return one network for all the seeds, each initialised as it would be alone.

    `make(n)` builds a network for n seeds.
    """
    network = make(len(seeds))
    for member, seed in enumerate(seeds):
        torch.manual_seed(seed)
        for weight, alone in zip(network.parameters(), make(1).parameters(), strict=True):
            weight.chunk(len(seeds))[member].copy_(alone)
    return network


class Dice:
    """A random generator for each seed of a pack.

    Each depends only on the seed and the step, so a checkpoint need not save it.
    """

    def __init__(self, seeds: Sequence[int], step: int) -> None:
        self._generators = [np.random.default_rng((seed, _DICE, step)) for seed in seeds]

    def roll(self, draw: Callable[[np.random.Generator], Array]) -> Array:
        """Call `draw` with each seed's generator, and stack the results as [S, ...]."""
        return np.array([draw(generator) for generator in self._generators])


class SeedAdam:
    """Adam and gradient clipping, on a matrix with a row for each seed's weights.

    The network's parameters become views of that matrix, so a step is a few operations.
    """

    def __init__(self, network: nn.Module, eps: float, max_grad_norm: float) -> None:
        self._network = network
        self._eps = eps
        self._max_grad_norm = max_grad_norm
        self._parameters = list(network.parameters())
        self.weights = torch.cat([p.detach().flatten(1) for p in self._parameters], dim=1)
        widths = [parameter[0].numel() for parameter in self._parameters]
        for parameter, view in zip(
            self._parameters, torch.split(self.weights, widths, 1), strict=True
        ):
            parameter.data = view.view_as(parameter)
        self._moments = self.weights.new_zeros(2, *self.weights.shape)
        self._steps = self.weights.new_zeros(())
        self.lr = self.weights.new_zeros(())
        """The learning rate. It is a tensor, so that a CUDA graph sees it change."""
        self._first, self._second = self._moments

    def descend(self, loss: Tensor) -> None:
        """Take one clipped Adam step on `loss`, which is the sum of the seeds' losses."""
        parts = torch.autograd.grad(loss, self._parameters)
        gradient = torch.cat([part.flatten(1) for part in parts], dim=1)
        if self._max_grad_norm:
            norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
            gradient /= norm.div_(self._max_grad_norm).clamp_(min=1)
        # This is torch.optim.Adam's step without its bookkeeping, which costs more than the step.
        adam(
            *([self.weights], [gradient], [self._first], [self._second], [], [self._steps]),
            fused=True,
            lr=self.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0,
            eps=self._eps,
            amsgrad=False,
            maximize=False,
        )

    def largest_weights(self) -> list[dict[str, float]]:
        """Return each seed's largest absolute weight, to check that it has not diverged."""
        return [{"a weight": largest} for largest in self.weights.abs().amax(dim=1).tolist()]

    def state_of(self, member: int) -> dict[str, Any]:
        moments = self._moments[:, member].to("cpu", copy=True)
        network = state_of_member(self._network.state_dict(), member, len(self.weights))
        return {"network": network, "moments": moments, "steps": self._steps.item()}

    def load_states(self, states: Sequence[dict[str, Any]]) -> None:
        self._network.load_state_dict(joined_states([state["network"] for state in states]))
        self._moments.copy_(torch.stack([state["moments"] for state in states], dim=1))
        self._steps.fill_(states[0]["steps"])


def state_of_member(state: Any, member: int, seeds: int) -> Any:
    """Return one seed's part of the `state_dict` of a stacked network or optimiser.

    The result is a copy on the CPU, and is the state that the seed would have alone.
    """
    if isinstance(state, dict):
        return {key: state_of_member(value, member, seeds) for key, value in state.items()}
    if isinstance(state, Tensor):
        if state.dim():  # a scalar, such as a count of steps, is shared
            state = state.chunk(seeds)[member]
        return state.to("cpu", copy=True)
    return state


def joined_states(states: Sequence[Any]) -> Any:
    """Stack the states that `state_of_member` gave. Counts and options are the first seed's."""
    first = states[0]
    if isinstance(first, dict):
        return {key: joined_states([state[key] for state in states]) for key in first}
    if isinstance(first, Tensor) and first.dim():
        return torch.cat(list(states))
    return first
