"""A GRU over a packed batch.

Autograd spends more on recording a GRU's dozen small operations a step than on doing them. Here
the loops hold only what depends on the step before; all else is done once, for every row.
"""

from typing import Any

import torch
from torch import Tensor, nn


def unroll(cell: nn.GRUCell, inputs: Tensor, sizes: list[int]) -> Tensor:
    """Run the GRU from zeros over inputs packed by time, and return every hidden state [R, H].

    `sizes` holds the number of rows at each time, and never rises.
    """
    from_input = nn.functional.linear(inputs, cell.weight_ih, cell.bias_ih)
    # A compiler traces plain operations, and has no such overhead.
    run: Any = _plain_unroll if torch.compiler.is_compiling() else _Unroll.apply
    hidden: Tensor = run(from_input, cell.weight_hh, cell.bias_hh, sizes)[0]
    return hidden


def _plain_unroll(x: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> tuple[Tensor]:
    """Unroll the GRU in plain operations, by the equations of torch.nn.GRUCell.

    `x` is the input's part of each gate, and `g` is the state's part.
    """
    h = x.new_zeros(sizes[0], weight.shape[1])
    states = []
    for x_t in torch.split(x, sizes):
        h = h[: len(x_t)]
        x_r, x_z, x_n = x_t.chunk(3, dim=1)
        g_r, g_z, g_n = nn.functional.linear(h, weight, bias).chunk(3, dim=1)
        r = (x_r + g_r).sigmoid()
        z = (x_z + g_z).sigmoid()
        h = (1 - z) * (x_n + r * g_n).tanh() + z * h
        states.append(h)
    return (torch.cat(states),)


class _Unroll(torch.autograd.Function):
    """`_plain_unroll`, with its backward pass written out. Tensors may lead with a seed axis."""

    @staticmethod
    def forward(x: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> tuple[Tensor, ...]:
        """Return the hidden states, followed by what the backward pass needs."""
        add_product = _product_adder(x)
        units = weight.shape[-1]
        x_gates, x_n = torch.split(x, 2 * units, dim=-1)
        bias_gates, bias_n = torch.split(bias.unsqueeze(-2), 2 * units, dim=-1)
        to_gates, to_n = torch.split(weight.mT, 2 * units, dim=-1)
        to_gates = to_gates.contiguous()
        to_n = to_n.contiguous()
        gates = x_gates + bias_gates
        n = x_n.clone(memory_format=torch.contiguous_format)
        hidden = torch.empty_like(n)
        g_n = torch.empty_like(n).copy_(bias_n)
        r, z = gates.chunk(2, dim=-1)
        h = torch.zeros_like(n[..., : sizes[0], :])
        before = []
        by_time = (torch.split(tensor, sizes, dim=-2) for tensor in (gates, r, z, g_n, n, hidden))
        for size, gates_t, r_t, z_t, g_n_t, n_t, hidden_t in zip(sizes, *by_time, strict=True):
            h = h.narrow(-2, 0, size)
            before.append(h)
            add_product(gates_t, h, to_gates).sigmoid_()
            n_t.addcmul_(r_t, add_product(g_n_t, h, to_n)).tanh_()
            h = torch.lerp(n_t, h, z_t, out=hidden_t)
        return hidden, gates, g_n, n, torch.cat(before, dim=-2)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _, weight, _, ctx.sizes = inputs
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(weight, *output[1:])

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, int]:
        *tensors, sizes = inputs
        leading = (tensor.movedim(dim, 0) for tensor, dim in zip(tensors, in_dims, strict=False))
        return _Unroll.apply(*leading, sizes), 0  # type: ignore[no-untyped-call]

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, gates, g_n, n, before = ctx.saved_tensors
        add_product = _product_adder(n)
        r, z = gates.chunk(2, dim=-1)
        # The slopes of h' in x_n, and in g_r, g_z and g_n.
        by_x_n = (1 - z) * (1 - n * n)
        by_g_n = by_x_n * r
        by_gate = torch.stack([by_g_n * g_n * (1 - r), (before - n) * z * (1 - z), by_g_n], dim=-2)
        d_h = outputs[0].clone(memory_format=torch.contiguous_format)
        d_g = by_gate.flatten(-2)
        by_time = (torch.split(tensor, ctx.sizes, dim=-2) for tensor in (d_h, d_g, z))
        steps = list(zip(*by_time, torch.split(by_gate, ctx.sizes, dim=-3), strict=True))
        for time in reversed(range(len(steps))):
            d_h_t, d_g_t, z_t, by_gate_t = steps[time]
            by_gate_t.mul_(d_h_t.unsqueeze(-2))
            if time:
                d_before = steps[time - 1][0].narrow(-2, 0, ctx.sizes[time])
                add_product(d_before.addcmul_(d_h_t, z_t), d_g_t, weight)
        d_weight = d_g.mT @ before
        d_bias = d_g.sum(dim=-2)
        torch.mul(by_x_n, d_h, out=by_gate[..., 2, :])  # x and g differ only in the third gate
        return d_g, d_weight, d_bias, None


def _product_adder(like: Tensor) -> Any:
    """Return the in-place `a += b @ c` for tensors like this one, with or without a seed axis."""
    return Tensor.addmm_ if like.dim() == 2 else Tensor.baddbmm_
