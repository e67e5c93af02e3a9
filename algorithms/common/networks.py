"""Networks with a leading axis of members: ensemble members, twin critics, or seeds."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[Tensor], Tensor]

# From this many weights, a CPU's batched product with one column is slower than its transpose.
_SLOW_COLUMN_PRODUCT = 128
_CPU_CHUNK_ROWS = 4000  # members times rows, so that activations stay in the cache
# Filters, size and stride.
_NATURE_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_MINATAR_LAYERS = ((16, 3, 1),)
_SMALLEST_FOR_NATURE = 36


class StackedLinear(nn.Module):
    """Independent linear layers in one batched product: [M, B, in] -> [M, B, out]."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)  # as torch.nn.Linear
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class StackedGRU(nn.Module):
    """Independent GRU cells, with the equations of torch.nn.GRUCell."""

    def __init__(self, members: int, inputs: int, units: int) -> None:
        super().__init__()
        self.units = units
        self.from_input = StackedLinear(members, inputs, 3 * units)
        self.from_state = StackedLinear(members, units, 3 * units)

    def forward(self, x: Tensor, started: Tensor, state: Tensor) -> Tensor:
        """Return the states [M, B, T, H] after inputs [M, B, T, in], from `state` [M, B, H].

        Where `started` [M, B, T], an episode begins, and the state before it is forgotten.
        """
        gates = torch.baddbmm(self.from_input.bias, x.flatten(1, 2), self.from_input.weight)
        parts = torch.split(gates.view(*x.shape[:3], -1), 2 * self.units, dim=3)
        by_time = (part.unbind(2) for part in (*parts, (~started).unsqueeze(3).float()))
        states = []
        for x_gates, x_new, kept in zip(*by_time, strict=True):
            state = self._gated(x_gates, x_new, state * kept)
            states.append(state)
        return torch.stack(states, dim=2)

    if TYPE_CHECKING:
        __call__ = forward

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        """Return the next state [M, B, H] after one input [M, B, in].

        Use this in place of `forward` when each input depends on the state before it.
        """
        x_gates, x_new = torch.split(self.from_input.forward(x), 2 * self.units, dim=2)
        return self._gated(x_gates, x_new, state)

    def _gated(self, x_gates: Tensor, x_new: Tensor, state: Tensor) -> Tensor:
        state_gates, state_new = torch.split(self.from_state.forward(state), 2 * self.units, dim=2)
        reset, update = (x_gates + state_gates).sigmoid().chunk(2, dim=2)
        return torch.lerp(torch.addcmul(x_new, reset, state_new).tanh(), state, update)


class StackedConvolutions(nn.Module):
    """Independent convolutional encoders, from bytes [M, B, C, H, W] to features [M, B, outputs].

    Large images get the three layers of Mnih et al. (2015), and small ones MinAtar's one.
    """

    def __init__(self, members: int, shape: Sequence[int], brightest: int) -> None:
        super().__init__()
        channels, height, width = shape
        layers = _NATURE_LAYERS if min(height, width) >= _SMALLEST_FOR_NATURE else _MINATAR_LAYERS
        self._scale = 1 / brightest
        self._strides = [stride for *_, stride in layers]
        self.kernels = nn.ParameterList()
        self.biases = nn.ParameterList()
        for filters, size, stride in layers:
            bound = 1 / math.sqrt(channels * size * size)  # as torch.nn.Conv2d
            kernel = torch.empty(members, filters, channels, size, size)
            self.kernels.append(kernel.uniform_(-bound, bound))
            self.biases.append(torch.empty(members, filters).uniform_(-bound, bound))
            channels = filters
            height = (height - size) // stride + 1
            width = (width - size) // stride + 1
        self.outputs = channels * height * width

    def forward(self, images: Tensor) -> Tensor:
        members, rows = images.shape[:2]
        x = images.transpose(0, 1).flatten(1, 2) * self._scale  # a group of channels a member
        for kernel, bias, stride in zip(self.kernels, self.biases, self._strides, strict=True):
            x = functional.conv2d(x, kernel.flatten(0, 1), bias.flatten(), stride, groups=members)
            x = x.relu_()
        return x.reshape(rows, members, -1).transpose(0, 1)

    if TYPE_CHECKING:
        __call__ = forward

    @torch.no_grad()
    def init_orthogonal(self) -> None:
        """Make each member's kernels orthogonal with a gain of sqrt(2), and zero the biases."""
        for kernels, bias in zip(self.kernels, self.biases, strict=True):
            for kernel in kernels:
                nn.init.orthogonal_(kernel, math.sqrt(2))
            bias.zero_()


class StackedMLP(nn.Module):
    """M independent perceptrons, from [M, B, in] or a shared [B, in] to [M, B, out].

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
            bias, weight = layer.bias, layer.weight
            if depth and self.inner_dtype != torch.float32:
                dtype = self.inner_dtype
                x = torch.baddbmm(bias.to(dtype), x.to(dtype), weight.to(dtype))
            else:
                x = torch.baddbmm(bias, x, weight)
            x = self.activation(x)
        weight = last.weight
        if weight.shape[2] == 1 and weight.numel() >= _SLOW_COLUMN_PRODUCT:
            return torch.baddbmm(last.bias, weight.reshape(self.members, 1, -1), x.float().mT).mT
        return torch.baddbmm(last.bias, x.float(), weight)

    if TYPE_CHECKING:
        __call__ = forward

    @torch.no_grad()
    def init_orthogonal(self, output_gain: float) -> None:
        """Make the weights orthogonal and the biases zero. Hidden layers have gain sqrt(2)."""
        for layer in self.linears:
            gain = output_gain if layer is self.linears[-1] else math.sqrt(2)
            for weight in layer.weight:
                nn.init.orthogonal_(weight, gain)
            layer.bias.zero_()


def in_chunks(network: StackedMLP, rows: Tensor, fewest: int = 1) -> Tensor:
    """Return `network(rows)` for many rows [B, in], computed in at least `fewest` chunks."""
    size = math.ceil(len(rows) / fewest)
    if rows.device.type == "cpu":
        size = min(size, math.ceil(_CPU_CHUNK_ROWS / network.members))
    return torch.cat([network(chunk) for chunk in torch.split(rows, size)], dim=1)
