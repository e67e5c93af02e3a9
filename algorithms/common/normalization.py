"""Running normalisation of observations and rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd

from .environments import Array

_CLIP = 10.0


class Normalizer:
    """Keeps a running mean and variance for each of S seeds. Values are [S, B, ...]."""

    def __init__(self, seeds: int, shape: tuple[int, ...] = ()) -> None:
        self._moments: Any = RunningMeanStd(shape=(seeds, 1, *shape))  # type: ignore[no-untyped-call]

    def update(self, values: Array) -> None:
        mean = np.mean(values, axis=1, dtype=float, keepdims=True)
        var = np.var(values, axis=1, dtype=float, keepdims=True)
        self._moments.update_from_moments(mean, var, values.shape[1])

    def standardize(self, values: Array) -> Array:
        """Subtract the running mean, and then `scale`."""
        return self.scale(values - self._moments.mean)

    def scale(self, values: Array) -> Array:
        """Divide by the running standard deviation, and clip the result."""
        scaled: Array = values / np.sqrt(self._moments.var + 1e-8)
        return scaled.clip(-_CLIP, _CLIP)

    def state_of(self, member: int) -> dict[str, Any]:
        mean, var = (torch.tensor(a[member]) for a in (self._moments.mean, self._moments.var))
        return {"mean": mean, "var": var, "count": float(self._moments.count)}

    def load_states(self, states: Sequence[dict[str, Any]]) -> None:
        self._moments.count = states[0]["count"]
        for name in ("mean", "var"):
            setattr(self._moments, name, np.stack([state[name].numpy() for state in states]))
