"""Networks with a leading axis of members: ensemble members, twin critics, or seeds."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

Activation = Callable[[Tensor], Tensor]


class StackedLinear(nn.Module):
    """Independent linear layers in one batched product: [M, B, in] -> [M, B, out]."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)  # as torch.nn.Linear
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))


class StackedMLP(nn.Module):
    """M independent perceptrons. Takes [M, B, in], or [B, in] for all; returns [M, B, out]."""

    def __init__(self, members: int, sizes: Sequence[int], activation: Activation) -> None:
        super().__init__()
        self.members = members
        self.activation = activation
        self.linears = [StackedLinear(members, *pair) for pair in itertools.pairwise(sizes)]
        self.layers = nn.ModuleList(self.linears)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            x = x.expand(self.members, -1, -1)
        *hidden, last = self.linears
        for layer in hidden:
            x = self.activation(torch.baddbmm(layer.bias, x, layer.weight))
        return torch.baddbmm(last.bias, x, last.weight)

    if TYPE_CHECKING:
        __call__ = forward

    @torch.no_grad()
    def init_orthogonal(self, output_gain: float) -> None:
        for layer in self.linears:
            gain = output_gain if layer is self.linears[-1] else math.sqrt(2)
            for weight in layer.weight:
                nn.init.orthogonal_(weight, gain)
            layer.bias.zero_()
