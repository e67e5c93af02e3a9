"""A stand-in for CUDA graphs, on the CPU. It keeps the rules that make real ones hard to use.

A capture changes nothing, leaves its results unwritten, and refuses to read a value back. A replay
runs no Python of the update's: it repeats the captured operations, on the same memory and with the
same numbers. Streams come from a pool of 32. Destroying a graph frees the workspace that it shares
with the other graphs of its stream, and spoils any capture that is under way.
"""

import contextlib
import gc
import math
import types
from typing import ClassVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .nested import tensors_in

_READS_BACK = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_POOL = 32


class Stream:
    made = 0
    device_index = 0

    def __init__(self, _device):
        self.place = Stream.made % _POOL
        Stream.made += 1


class Graph(TorchDispatchMode):
    replays = 0
    workspaces: ClassVar = {}
    """Each stream's cuBLAS workspace, by the stream's place in the pool."""
    _capture_is_spoilt = False

    def __init__(self):
        super().__init__()
        self._operations, self._overwritten, self._allocated = [], [], []
        self._workspace = None

    def __torch_dispatch__(self, operation, _types, arguments=(), options=None):
        options = options or {}
        if _needs_the_host(operation, arguments):
            raise RuntimeError(f"operation not permitted when stream is capturing: {operation}")
        parameters = operation._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), arguments, strict=False))
        for parameter in parameters:
            if parameter.alias_info and parameter.alias_info.is_write:
                written = tensors_in((given | options).get(parameter.name))
                self._overwritten += [(tensor.data, tensor.clone()) for tensor in written]
        result = operation(*arguments, **options)
        if not (operation.is_view or torch.Tag.inplace_view in operation.tags):
            held = tree_map_only(torch.Tensor, lambda x: x.data, (arguments, options, result))
            self._operations.append((operation, *held))
            self._allocated += _in_new_memory(held[2], held[:2])
        return result

    @contextlib.contextmanager
    def capture(self, stream):
        random = torch.get_rng_state()
        fresh = types.SimpleNamespace(is_freed=False)
        if Graph.workspaces.setdefault(stream.place, fresh).is_freed:
            Graph.workspaces[stream.place] = fresh
        self._workspace, Graph._capture_is_spoilt = Graph.workspaces[stream.place], False
        try:
            with self:
                yield
            if gc.isenabled():  # Python may collect at any moment
                gc.collect()
            if Graph._capture_is_spoilt:
                raise RuntimeError("operation failed due to a previous error during capture")
        finally:
            for tensor, before in reversed(self._overwritten):
                tensor.copy_(before)
            for tensor in self._allocated:
                tensor.fill_(math.nan)
            torch.set_rng_state(random)

    def reset(self):
        if self._workspace:
            self._workspace.is_freed = Graph._capture_is_spoilt = True
        self._workspace = None

    __del__ = reset

    def replay(self):
        if not self._workspace or self._workspace.is_freed:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        Graph.replays += 1
        for operation, arguments, options, result in self._operations:
            fresh = operation(*arguments, **options)
            for held, value in zip(tensors_in(result), tensors_in(fresh), strict=True):
                if held.data_ptr() != value.data_ptr():
                    held.copy_(value)


def _in_new_memory(results, arguments):
    """Return the floating-point results that share no memory with an argument."""
    given = {tensor.untyped_storage().data_ptr() for tensor in tensors_in(arguments)}
    floating = [tensor for tensor in tensors_in(results) if tensor.is_floating_point()]
    return [tensor for tensor in floating if tensor.untyped_storage().data_ptr() not in given]


def _needs_the_host(operation, arguments):
    if operation is torch.ops.aten.lift_fresh.default:  # a tensor made from Python's numbers
        return arguments[0].dim() > 0
    if operation is torch.ops.aten.index.Tensor:
        return any(index.dtype == torch.bool for index in tensors_in(arguments[1]))
    return not _READS_BACK.isdisjoint(operation.tags)


def install(monkeypatch):
    from gen_sweep.algorithms.common import graphs

    generator = types.SimpleNamespace(clone_state=dict, graphsafe_set_state=lambda _state: None)
    for name, stand_in in {
        "CUDAGraph": Graph,
        "graph": Graph.capture,
        "Stream": Stream,
        "current_device": lambda: 0,
        "stream": contextlib.nullcontext,
        "synchronize": lambda _device: None,
        "default_generators": [generator],
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(graphs, "has_graphs", lambda _device: True)
    monkeypatch.setattr(graphs.Graphed, "_capture_has_failed", False)
    monkeypatch.setattr(graphs.Graphed, "_streams", {})
    monkeypatch.setattr(graphs.Graphed, "_holders", set())
    monkeypatch.setattr(Graph, "replays", 0)
    monkeypatch.setattr(Graph, "workspaces", {})
    monkeypatch.setattr(Stream, "made", 0)
