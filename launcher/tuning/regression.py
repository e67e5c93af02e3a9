"""Least squares with forward selection, in plain Python."""

import math
import operator
from collections.abc import Iterable, Sequence

Vector = tuple[float, ...]
"""A vector has a number for each candidate."""

_NEGLIGIBLE = 1e-6


def standardized(numbers: Sequence[float]) -> Vector | None:
    """Return the numbers with a mean of 0 and a length of 1, or None if they are all equal."""
    mean = sum(numbers) / len(numbers)
    return unit([number - mean for number in numbers])


def unit(numbers: Sequence[float]) -> Vector | None:
    """Return the numbers scaled to a length of 1, or None if they are all about 0."""
    length = math.hypot(*numbers)
    if length < _NEGLIGIBLE:
        return None
    return tuple([number / length for number in numbers])


def correlation(first: Vector, second: Vector) -> float:
    """Return the dot product of two unit vectors. `math.dist` is far faster than a sum."""
    return 1 - math.dist(first, second) ** 2 / 2


class Basis:
    """An orthonormal basis for the columns of a regression, built by Gram-Schmidt."""

    def __init__(self, orthonormal: Iterable[Vector] = ()) -> None:
        self.vectors = list(orthonormal)

    def residual(self, vector: Vector) -> Vector | None:
        """Return the part of a vector that the basis does not explain, with a length of 1."""
        rest: Sequence[float] = vector
        for known in self.vectors:
            along = sum(map(operator.mul, rest, known))
            rest = [mine - along * theirs for mine, theirs in zip(rest, known, strict=True)]
        return unit(rest)

    def add(self, column: Vector) -> Vector | None:
        """Add a column. Return the basis's new vector, or None if the column adds nothing."""
        new = self.residual(column)
        if new:
            self.vectors.append(new)
        return new


class Regression:
    """A regression of a target on those columns that earn a place. All must be standardized."""

    def __init__(self, target: Vector, columns: Sequence[Vector]) -> None:
        self.basis = Basis()
        self.chosen: list[Vector] = []
        self.unexplained = 1.0
        """This share of the target's variance is left."""
        self._target = target
        self._columns = columns
        # These describe the part of each column that the chosen ones do not explain.
        self._variances = [1.0] * len(columns)
        self._covariances = [correlation(column, target) for column in columns]

    def add(self, column: Vector) -> None:
        """Add a column, whatever it explains."""
        new = self.basis.add(column)
        if new is None:
            return
        self.chosen.append(column)
        along_target = correlation(new, self._target)
        self.unexplained -= along_target**2
        for index, other in enumerate(self._columns):
            along = correlation(new, other)
            self._variances[index] -= along**2
            self._covariances[index] -= along * along_target

    def select(self, least_gain: float, most: int) -> None:
        """Add the best column again and again, until `most` are chosen or none is good enough.

        A column must explain `least_gain` times what one of pure noise does on average.
        """
        while len(self.chosen) < most and self.unexplained > _NEGLIGIBLE:
            gains = {
                index: self._covariances[index] ** 2 / variance
                for index, variance in enumerate(self._variances)
                if variance > _NEGLIGIBLE
            }
            freedom = len(self._target) - 1 - len(self.chosen)
            if max(gains.values(), default=0) * freedom <= least_gain * self.unexplained:
                return
            self.add(self._columns[max(gains, key=gains.__getitem__)])


def chi_squared_tail(statistic: float, freedom: int) -> float:
    """Return the probability that a chi-squared variable is larger than `statistic`."""
    half = statistic / 2
    if half <= 0 or freedom == 0:
        return 1.0
    tail = 0.0
    if freedom % 2:
        tail = math.erfc(math.sqrt(half))
    for twice in range(freedom % 2, freedom, 2):
        tail += math.exp(twice / 2 * math.log(half) - half - math.lgamma(twice / 2 + 1))
    return min(1.0, tail)
