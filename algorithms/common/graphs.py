"""Making an update fast: replaying all of it as one CUDA graph, and compiling its losses.

Networks this small leave a GPU waiting for Python, which launches hundreds of tiny kernels an
update. A graph launches them all at once.
"""

import collections
import contextlib
import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from .progress import say

Tensors = tuple[Tensor, ...]
Losses = TypeVar("Losses", bound=Callable[..., Any])

_PLAIN_CALLS = 3  # in which optimisers make their state, and libraries choose their kernels
_MOST_COMPILATIONS = 256

# The calls before a capture, and all under --no_cuda_graphs, are meant to run outside one.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def has_graphs(device: torch.device) -> bool:
    """Return whether updates on this device can be captured as CUDA graphs."""
    return device.type == "cuda"


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensors
    outputs: Tensors


class Graphed:
    """Calls `update`. On a GPU it captures a graph for each shape of inputs, and replays that.

    A replay runs no Python. So `update` must take whatever changes as a tensor, change its own
    state only in place, and never read a value back from the device. It must also clear its
    gradients before the backward pass, because a failed capture leaves unwritten ones behind.

    The graphs of a stream share one cuBLAS workspace, and destroying any of them frees it
    (pytorch issue 193402). So a graph outlives its `Graphed`, until `release_all`.
    """

    _capture_has_failed: ClassVar[bool] = False
    _streams: ClassVar[dict[int, torch.cuda.Stream]] = {}
    _holders: ClassVar[set["Graphed"]] = set()
    """The instances that have a graph."""

    def __init__(self, update: Callable[..., Tensors], device: torch.device, wanted: bool) -> None:
        self._update = update
        self._device = device
        self._wanted = wanted and has_graphs(device)
        self._calls: collections.Counter[Any] = collections.Counter()
        self._recordings: dict[Any, _Recording] = {}

    @property
    def replays(self) -> bool:
        """Whether calls are replayed. If so, inputs should be padded to a few shapes."""
        return self._wanted and not Graphed._capture_has_failed

    @classmethod
    def release_all(cls) -> None:
        """Destroy every graph and free its memory. An update that is still in use captures anew."""
        for holder in cls._holders:
            torch.cuda.synchronize(holder._device)
        for holder in cls._holders:
            for recording in holder._recordings.values():
                recording.graph.reset()  # now, even if a traceback still refers to the graph
            holder._recordings.clear()
            holder._calls.clear()
        cls._holders.clear()

    def __call__(self, *inputs: Tensor) -> Tensors:
        if not self.replays:
            return self._update(*(tensor.to(self._device) for tensor in inputs))
        shapes = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        if shapes not in self._recordings:
            self._calls[shapes] += 1
            # With other strides than before, --compile would compile again inside the capture.
            copies = tuple(
                tensor.to(self._device, copy=True, memory_format=torch.contiguous_format)
                for tensor in inputs
            )
            if self._calls[shapes] <= _PLAIN_CALLS:
                return self._warm_up(copies)
            recording = self._capture(copies)
            if recording is None:
                return self._update(*copies)
            self._recordings[shapes] = recording
            Graphed._holders.add(self)
        recording = self._recordings[shapes]
        for held, tensor in zip(recording.inputs, inputs, strict=True):
            held.copy_(tensor)
        recording.graph.replay()
        return tuple(output.clone() for output in recording.outputs)  # the next replay overwrites

    def _side_stream(self) -> torch.cuda.Stream:
        """Return the device's one side stream. Each further stream would cost a workspace."""
        index = self._device.index
        if index is None:
            index = torch.cuda.current_device()
        if index not in Graphed._streams:
            Graphed._streams[index] = torch.cuda.Stream(index)  # type: ignore[no-untyped-call]
        return Graphed._streams[index]

    def _warm_up(self, inputs: Sequence[Tensor]) -> Tensors:
        """Run the update plainly, on the stream that will capture it."""
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._side_stream()):
            outputs = self._update(*inputs)
        torch.cuda.synchronize(self._device)
        return outputs

    def _capture(self, inputs: Tensors) -> _Recording | None:
        """Capture the update, or return None. A capture runs no kernel, so it changes no weight."""
        stream = self._side_stream()
        try:
            # Torch's own context stays on the stream if the capture fails, so ours is around it.
            with _no_garbage_collection(), torch.cuda.stream(stream):
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, stream=stream):
                    return _Recording(graph, inputs, self._update(*inputs))
        except RuntimeError as error:
            Graphed._capture_has_failed = True
            # No graph is replayed from here on, and the plain updates may need their memory.
            Graphed.release_all()
            # A failed capture leaves the generator refusing to draw outside one.
            generator = torch.cuda.default_generators[stream.device_index]
            generator.graphsafe_set_state(generator.clone_state())
            cause = str(error.__context__ or error).partition("\n")[0]
            say(
                f"warning: an update could not be captured as a CUDA graph ({cause}). Training "
                "goes on with plain updates, which are slower. --no_cuda_graphs skips the attempt."
            )
            return None


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector for the block.

    A destructor that calls CUDA would spoil the capture (pytorch issue 161037).
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def adam(weights: Any, lr: float | Tensor, device: torch.device) -> torch.optim.Adam:
    """Return a fused Adam whose step can be captured in a CUDA graph.

    A learning rate that will change must be a tensor on the device.
    """
    return torch.optim.Adam(weights, lr, fused=True, capturable=device.type == "cuda")


def compiled(losses: Losses, wanted: bool, device: torch.device, unrolled: bool = False) -> Losses:
    """Return `losses`, compiled by torch.compile if that is `wanted`.

    Code is generated for each shape of inputs, so there must be few shapes. Set `unrolled` if the
    function loops over time. Generating its code takes minutes, which only a GPU repays, so on a
    CPU it is only traced.
    """
    if not wanted:
        return losses
    # Torch fails at a function's ninth shape. Seeds that resume at different steps train in
    # stacks of several sizes, and each size has its own shapes.
    torch._dynamo.config.cache_size_limit = _MOST_COMPILATIONS
    backend = "aot_eager" if unrolled and device.type == "cpu" else "inductor"
    return cast(Losses, torch.compile(losses, backend=backend, fullgraph=True, dynamic=False))
