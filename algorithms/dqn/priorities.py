"""Prioritised replay (Schaul et al., 2016), for a pack of seeds and whole batches at once."""

import itertools
import math

import numpy as np

from ..common.environments import Array

_FAN = 32  # wide, so that a million leaves take four steps and not twenty
_LEAST_ERROR = 1e-6


class SumTree:
    """A sum tree for each of S seeds, to sample leaves in proportion to their values.

    A node is summed afresh from its children, so no rounding error builds up.
    """

    def __init__(self, seeds: int, leaves: int) -> None:
        self._members = np.arange(seeds)[:, None]
        self._levels: list[Array] = []
        """The levels from the leaves up. Each is [S, parents, _FAN]."""
        while not self._levels or leaves > 1:
            leaves = math.ceil(leaves / _FAN)
            self._levels.append(np.zeros((seeds, leaves, _FAN)))

    @property
    def leaves(self) -> Array:
        return self._levels[0].reshape(len(self._members), -1)

    def set(self, index: Array, value: Array) -> None:
        """Set leaves, and update the sums above them. Both arguments broadcast to [S, B]."""
        for level in self._levels:
            index, child = np.divmod(index, _FAN)
            level[self._members, index, child] = value
            value = level[self._members, index].sum(-1)

    def add_up(self) -> None:
        """Recompute every sum. Call this after writing to `leaves` directly."""
        for below, level in itertools.pairwise(self._levels):
            level.reshape(len(level), -1)[:, : below.shape[1]] = below.sum(-1)

    def find(self, fraction: Array) -> Array:
        """Return the indices [S, B] of the leaves at these fractions of each seed's total.

        A leaf that holds 0 is never returned.
        """
        index = np.zeros(fraction.shape, int)
        rest = fraction * self._levels[-1].sum(-1)
        for level in reversed(self._levels):
            sums = level[self._members, index].cumsum(-1)
            rest = np.minimum(rest, np.nextafter(sums[..., -1], 0))[..., None]
            passed = sums <= rest
            rest = rest[..., 0] - (sums * passed).max(-1)
            index = index * _FAN + passed.sum(-1)
        return index


class Priorities:
    """The priority of each slot of each seed's replay buffer."""

    def __init__(self, seeds: int, slots: int, alpha: float) -> None:
        self.tree = SumTree(seeds, slots)
        self.highest = np.ones((seeds, 1))
        self._alpha = alpha

    def renew(self, added: Array, dropped: Array) -> None:
        """Give the `added` slots the highest priority yet, and the `dropped` slots 0.

        A new transition is then soon replayed.
        """
        is_new = np.arange(len(added) + len(dropped)) < len(added)
        self.tree.set(np.concatenate([added, dropped])[None], self.highest * is_new)

    def sample(self, uniform: Array, beta: float) -> tuple[Array, Array]:
        """Draw slots [S, B] by priority, and return them with their importance weights.

        One slot comes from each of B equal parts of the total priority. The weights are scaled so
        that a seed's largest is 1.
        """
        size = uniform.shape[1]
        slots = self.tree.find((np.arange(size) + uniform) / size)
        priority = np.take_along_axis(self.tree.leaves, slots, axis=1)
        return slots, (priority.min(axis=1, keepdims=True) / priority) ** beta

    def update(self, slots: Array, error: Array) -> None:
        """Set the priorities of these slots [S, B] from their TD errors."""
        # A diverged seed goes on drawing beside the others, so its tree must stay sound.
        size = np.where(np.isfinite(error), np.abs(error), 1).astype(float)
        priority = (size + _LEAST_ERROR) ** self._alpha
        self.tree.set(slots, priority)
        self.highest = np.maximum(self.highest, priority.max(axis=1, keepdims=True))
