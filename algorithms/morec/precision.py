"""What --precision means on each device."""

import torch

from ..common.devices import cpu_has_bfloat16


def inner_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the type of the products between hidden layers.

    With `auto`, a GPU keeps float32 tensors, because TF32 needs no casts.
    """
    if precision == "bfloat16":
        return torch.bfloat16
    if precision == "auto" and device.type == "cpu" and cpu_has_bfloat16():
        return torch.bfloat16
    return torch.float32


def uses_tf32(precision: str, device: torch.device) -> bool:
    """Say whether products of float32 tensors may round to TF32, which only a GPU can do."""
    return precision in ("tf32", "auto") and device.type == "cuda"
