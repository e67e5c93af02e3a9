"""`--compile`: the forward and backward passes of an update, replayed as CUDA graphs on a GPU."""

from collections.abc import Callable
from typing import Any, ParamSpec

import torch
from torch import Tensor

Inputs = ParamSpec("Inputs")
Tensors = tuple[Tensor, ...]


def compiled(
    losses: Callable[Inputs, Tensors], wanted: bool, unrolls_time: bool = False
) -> Callable[Inputs, Tensors]:
    """`losses` must see only a few shapes, since a graph is recorded for each.

    A loop over time is recorded as it is: fusing its thousands of operations takes minutes.
    """
    if not wanted:
        return losses
    how: Any = {"backend": "cudagraphs"} if unrolls_time else {"mode": "reduce-overhead"}
    graph = torch.compile(losses, fullgraph=True, dynamic=False, **how)

    def replay(*inputs: Inputs.args, **named: Inputs.kwargs) -> Tensors:
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        # The next replay writes over the graph's own outputs.
        return tuple(output.clone() for output in graph(*inputs, **named))

    return replay
