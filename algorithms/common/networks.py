"""Networks with a leading axis of members: ensemble members, twin critics, or seeds."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

Activation = Callable[[Tensor], Tensor]

# From this many inputs, a CPU's batched product with one column is slower than multiply and sum.
_SLOW_COLUMN_PRODUCT = 128


class StackedLinear(nn.Module):
    """Independent linear layers in one batched product: [M, B, in] -> [M, B, out]."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)  # as torch.nn.Linear
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))


class StackedMLP(nn.Module):
    """M independent perceptrons. Takes [M, B, in], or [B, in] for all; returns [M, B, out].

    `inner_dtype` is for the products between hidden layers, where nearly all the work is. Inputs
    and outputs stay float32: bfloat16 would round a value of 1,000 to a multiple of 4.
    """

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        activation: Activation,
        inner_dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.members = members
        self.activation = activation
        self.inner_dtype = inner_dtype
        self.linears = [StackedLinear(members, *pair) for pair in itertools.pairwise(sizes)]
        self.layers = nn.ModuleList(self.linears)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            x = x.expand(self.members, -1, -1)
        *hidden, last = self.linears
        for depth, layer in enumerate(hidden):
            dtype = self.inner_dtype if depth else torch.float32
            x = torch.baddbmm(layer.bias.to(dtype), x.to(dtype), layer.weight.to(dtype))
            x = self.activation(x)
        if last.weight.shape[2] == 1 and last.weight.shape[1] >= _SLOW_COLUMN_PRODUCT:
            return (x * last.weight.mT).sum(dim=2, keepdim=True) + last.bias
        return torch.baddbmm(last.bias, x.float(), last.weight)

    if TYPE_CHECKING:
        __call__ = forward

    @torch.no_grad()
    def init_orthogonal(self, output_gain: float) -> None:
        for layer in self.linears:
            gain = output_gain if layer is self.linears[-1] else math.sqrt(2)
            for weight in layer.weight:
                nn.init.orthogonal_(weight, gain)
            layer.bias.zero_()
