"""A tanh perceptron with its backward pass written out, for speed on a CPU.

At PPO's sizes, tanh, the narrow last layer and a fresh tensor for each small operation take longer
than the products between hidden layers.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.networks import StackedMLP

_FEWEST_ROWS = 32  # with fewer, as in acting, the call costs more than it saves


class TanhMLP(StackedMLP):
    def __init__(self, members: int, sizes: Sequence[int]) -> None:
        super().__init__(members, sizes, torch.tanh)
        self._weights = list(self.parameters())

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.shape[1] < _FEWEST_ROWS or torch.compiler.is_compiling():
            return super().forward(x)
        output: Tensor = _Pass.apply(x, *self._weights)  # type: ignore[no-untyped-call]
        return output


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases, inputs = parameters[::2], parameters[1::2], [x]
        for weight, bias in zip(weights[:-1], biases, strict=False):
            # tanh(x) = 2 sigmoid(2x) - 1, which on an AMD CPU takes half the time.
            doubled = torch.baddbmm(bias, inputs[-1], weight, beta=2, alpha=2)
            inputs.append(doubled.sigmoid_().mul_(2).sub_(1))
        ctx.save_for_backward(*inputs, *weights)
        # A product is slow with few columns, and fast with few rows.
        return torch.baddbmm(biases[-1].mT, weights[-1].mT.contiguous(), inputs[-1].mT).mT

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        saved, (slope,) = ctx.saved_tensors, outputs
        inputs, weights = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        gradients: list[Tensor] = []
        for depth in reversed(range(len(weights))):
            x, weight = inputs[depth], weights[depth]
            is_narrow = weight.shape[2] < weight.shape[1]
            by_weight = slope.mT.contiguous().bmm(x).mT if is_narrow else x.mT.bmm(slope)
            gradients[:0] = by_weight, slope.sum(1, keepdim=True)
            if not (depth or ctx.needs_input_grad[0]):
                return None, *gradients
            slope = slope * weight.mT if weight.shape[2] == 1 else slope.bmm(weight.mT)
            if depth:
                torch.ops.aten.tanh_backward.grad_input(slope, x, grad_input=slope)
        return slope, *gradients
