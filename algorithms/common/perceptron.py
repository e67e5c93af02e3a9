"""A perceptron with its backward pass written out, for speed on a CPU.

At the sizes of PPO and SAC, the activations, the narrow first and last layers and a fresh tensor
for each small operation take longer than the products between hidden layers.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from .networks import StackedMLP

_FEWEST_ROWS = 32  # with fewer, as in acting, the call costs more than it saves


class Perceptron(StackedMLP):
    """A `StackedMLP` that gives first derivatives only."""

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        activation: Literal["tanh", "relu"],
        inner_dtype: torch.dtype = torch.float32,
    ) -> None:
        self._is_tanh = activation == "tanh"
        super().__init__(members, sizes, torch.tanh if self._is_tanh else torch.relu_, inner_dtype)
        self._weights = list(self.parameters())

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """Return the outputs [M, B, out]. Set `frozen` if only the input needs a gradient."""
        if not x.is_cpu or x.shape[-2] < _FEWEST_ROWS or torch.compiler.is_compiling():
            return super().forward(x)
        weights = [weight.detach() for weight in self._weights] if frozen else self._weights
        x = x.expand(self.members, -1, -1)
        output: Tensor = _Pass.apply(self._is_tanh, self.inner_dtype, x, *weights)  # type: ignore[no-untyped-call]
        return output

    if TYPE_CHECKING:
        __call__ = forward


class _Pass(torch.autograd.Function):
    """The forward and backward pass of a `Perceptron`.

    A matrix product is slow with few columns and fast with few rows, so narrow ones are transposed.
    """

    @staticmethod
    def forward(
        ctx: Any, is_tanh: bool, dtype: torch.dtype, x: Tensor, *parameters: Tensor
    ) -> Tensor:
        weights = list(parameters[::2])
        biases = parameters[1::2]
        inputs = [x]
        for depth, bias in enumerate(biases[:-1]):
            if depth:
                weights[depth] = weights[depth].to(dtype)
                bias = bias.to(dtype)
            terms = bias, inputs[-1], weights[depth]
            if is_tanh:  # tanh(x) = 2 sigmoid(2x) - 1, which on an AMD CPU takes half the time
                hidden = torch.baddbmm(*terms, beta=2, alpha=2).sigmoid_().mul_(2).sub_(1).to(dtype)
            else:
                hidden = torch.bmm(*terms[1:]).add_(bias).to(dtype).relu_()
            inputs.append(hidden)
        ctx.save_for_backward(*inputs, *weights)
        ctx.is_tanh = is_tanh
        last = inputs[-1].float()
        return torch.baddbmm(biases[-1].mT, weights[-1].mT.contiguous(), last.mT).mT

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        (slope,) = outputs
        inputs, weights = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        _, _, needs_input, needs_weights, *_ = ctx.needs_input_grad
        dtype = inputs[-1].dtype
        gradients: list[Tensor | None] = []
        slope = slope.to(dtype).contiguous()
        for depth in reversed(range(len(weights))):
            x = inputs[depth].to(dtype)
            weight = weights[depth].to(dtype)
            fan_in, fan_out = weight.shape[1:]
            if needs_weights:
                if fan_out < fan_in:
                    by_weight = slope.mT.contiguous().bmm(x).mT
                else:
                    by_weight = x.mT.bmm(slope)
                gradients += [slope.sum(1, keepdim=True).float(), by_weight.float()]
            if depth:
                if fan_out == 1:
                    slope = slope * weight.reshape(-1, 1, fan_in)
                else:
                    slope = slope.bmm(weight.mT)
                if ctx.is_tanh:
                    torch.ops.aten.tanh_backward.grad_input(slope, x, grad_input=slope)
                else:
                    torch.ops.aten.threshold_backward.grad_input(slope, x, 0, grad_input=slope)
        by_input = None
        if needs_input:
            by_input = weight.bmm(slope.mT).mT.float()
        return None, None, by_input, *(gradients[::-1] or [None] * len(saved))
