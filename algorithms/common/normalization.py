"""Running normalisation of observations and rewards."""

from typing import Any

import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd

from .environments import Array

_CLIP = 10.0


class Normalizer:
    """Running moments of a stream."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self._moments: Any = RunningMeanStd(shape=shape)  # type: ignore[no-untyped-call]

    def update(self, batch: Array) -> None:
        self._moments.update(batch)

    def standardize(self, values: Array) -> Array:
        return self.scale(values - self._moments.mean)

    def scale(self, values: Array) -> Array:
        scaled: Array = values / np.sqrt(self._moments.var + 1e-8)
        return scaled.clip(-_CLIP, _CLIP)

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {
            name: torch.tensor(getattr(self._moments, name), dtype=torch.float64)
            for name in ("mean", "var", "count")
        }

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        for name, value in state.items():
            setattr(self._moments, name, value.numpy())
