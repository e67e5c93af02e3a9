"""A stand-in for a GPU: CPU memory that is tracked, and that keeps CUDA's rules about mixing."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .nested import leaves, tensors_in

DEVICE = torch.device("cpu", 1)

_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "is_set_to"}
_INDEXING = {"__getitem__", "__setitem__"}
_SHARE_MEMORY = {"to", "cpu", "as_tensor"}


class SecondDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._storages = WeakIdKeyDictionary()
        self.products = 0
        """Matrix products that ran on the device."""

    def holds(self, tensor):
        return tensor.untyped_storage() in self._storages

    def __torch_function__(self, function, _types, arguments=(), options=None):
        name, given = function.__name__, leaves((arguments, options))
        tensors = [item for item in given if isinstance(item, torch.Tensor)]
        is_there = any(map(self.holds, tensors))
        if name == "__get__" and function.__self__ is torch.Tensor.device and is_there:
            return DEVICE
        if name == "numpy" and (options or {}).get("force"):  # which copies to the CPU first
            return function(*arguments, **options).copy()
        if is_there:
            assert name not in ("numpy", "__array__"), "a tensor on the device went to NumPy"
            # An index may come from the CPU, and so may a single number.
            is_indexed = name in _INDEXING and self.holds(tensors[0])
            strays = [t for t in tensors if t.dim() and t.numel() and not self.holds(t)]
            strays = [t for t in strays if t.is_floating_point() or not is_indexed]
            assert name in _MAY_MIX or not strays, f"{name} mixes the device with the CPU"
            self.products += name in ("baddbmm", "linear")

        named = [x for x in given if isinstance(x, torch.device) or (type(x) is str and x == "cpu")]
        goes_there = named[0] == DEVICE if named else is_there and name != "cpu"
        result = function(*arguments, **(options or {}))
        if name in _SHARE_MEMORY and goes_there != is_there:
            result = result.clone()
        if goes_there and name not in _MAY_MIX:
            for tensor in tensors_in(result):
                self._storages[tensor.untyped_storage()] = True
        return result
