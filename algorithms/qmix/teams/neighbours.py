"""A search for neighbours among a few units, for SMAClite."""

from collections.abc import Sequence

import numpy as np

from ...common.environments import Array

# Up to here scikit-learn's KD-tree is one leaf, so it too answers in the points' own order.
MOST_POINTS = 80


class FewPoints:
    """The part of scikit-learn's `KDTree` that SMAClite calls, by measuring every pair.

    SMAClite builds 24 trees a step, and checking their inputs costs more than the battle does.
    """

    def __init__(self, points: Sequence[Array]) -> None:
        self._points = np.array(points, dtype=np.float64)

    def query_radius(
        self, centres: Sequence[Array], radius: float | list[float], return_distance: bool = False
    ) -> list[Array] | tuple[list[Array], list[Array]]:
        """Return the indices of the points within the radius of each centre.

        With `return_distance`, also return their distances.
        """
        offsets = np.array(centres, dtype=np.float64)[:, None] - self._points
        squares = (offsets * offsets).sum(axis=2)
        is_near = squares <= np.square(radius).reshape(-1, 1)
        indices = [row.nonzero()[0] for row in is_near]
        if not return_distance:
            return indices
        return indices, [row[near] for row, near in zip(np.sqrt(squares), indices, strict=True)]
