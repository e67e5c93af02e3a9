"""A GRU over a packed batch.

Autograd spends more on recording a GRU's dozen small operations a step than on doing them. Here
the loops hold only what depends on the step before; all else is done once, for every row.
"""

from typing import Any

import torch
from torch import Tensor, nn


def unroll(cell: nn.GRUCell, inputs: Tensor, sizes: list[int]) -> Tensor:
    """Every hidden state [R, H], from zeros. `sizes` are the rows at each time, never rising."""
    if torch.compiler.is_compiling():  # a recorded graph has no such overhead
        state, states = inputs.new_zeros(sizes[0], cell.hidden_size), []
        for x in torch.split(inputs, sizes):
            state = cell(x, state[: len(x)])
            states.append(state)
        return torch.cat(states)
    from_input = nn.functional.linear(inputs, cell.weight_ih, cell.bias_ih)
    hidden: Tensor = _Unroll.apply(from_input, cell.weight_hh, cell.bias_hh, sizes)  # type: ignore[no-untyped-call]
    return hidden


class _Unroll(torch.autograd.Function):
    """With x and g the input's and the state's parts of each gate, as in torch.nn.GRUCell:

    r = sigmoid(x_r + g_r), z = sigmoid(x_z + g_z), n = tanh(x_n + r g_n), h' = (1 - z) n + z h
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        units = weight.shape[1]
        gates, g_n = x[:, : 2 * units] + bias[: 2 * units], bias[2 * units :].repeat(len(x), 1)
        n = x[:, 2 * units :].clone(memory_format=torch.contiguous_format)
        hidden = torch.empty_like(n)
        to_gates, to_n = (
            part.T.contiguous() for part in (weight[: 2 * units], weight[2 * units :])
        )
        r, z = gates.chunk(2, dim=1)
        h, before = n.new_zeros(sizes[0], units), []
        by_time = (torch.split(tensor, sizes) for tensor in (gates, r, z, g_n, n, hidden))
        for gates_t, r_t, z_t, g_n_t, n_t, hidden_t in zip(*by_time, strict=True):
            h = h[: len(n_t)]
            before.append(h)
            gates_t.addmm_(h, to_gates).sigmoid_()
            n_t.addcmul_(r_t, g_n_t.addmm_(h, to_n)).tanh_()
            h = torch.lerp(n_t, h, z_t, out=hidden_t)
        if any(ctx.needs_input_grad):
            ctx.save_for_backward(weight, r, z, g_n, n, torch.cat(before))
            ctx.sizes = sizes
        return hidden

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, r, z, g_n, n, before = ctx.saved_tensors
        # The slopes of h' in x_n, and in g_r, g_z and g_n.
        by_x_n = (1 - z) * (1 - n * n)
        by_g_n = by_x_n * r
        d_g = torch.stack([by_g_n * g_n * (1 - r), (before - n) * z * (1 - z), by_g_n], dim=1)
        d_h = outputs[0].clone(memory_format=torch.contiguous_format)
        by_time = (torch.split(tensor, ctx.sizes) for tensor in (d_h, d_g, z))
        steps = list(zip(*by_time, strict=True))
        for time in reversed(range(len(steps))):
            d_h_t, d_g_t, z_t = steps[time]
            d_g_t.mul_(d_h_t.unsqueeze(1))
            if time:
                d_before = steps[time - 1][0][: len(z_t)]
                d_before.addcmul_(d_h_t, z_t).addmm_(d_g_t.flatten(1), weight)
        d_weight, d_bias = d_g.flatten(1).T @ before, d_g.flatten(1).sum(dim=0)
        torch.mul(by_x_n, d_h, out=d_g[:, 2])  # x and g differ only in the third gate
        return d_g.flatten(1), d_weight, d_bias, None
