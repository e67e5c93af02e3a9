"""A metric over a job's steps, and the mean of several such curves."""

import bisect
import functools
import itertools
import math
import operator
import statistics
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import SweepError
from .columns import Column


class Curve(NamedTuple):
    """A metric's finite values, at rising steps."""

    steps: Sequence[float]
    values: Sequence[float]
    diverged: bool = False
    """Whether the last value written was NaN or infinite."""
    skipped: int = 0
    """How many values were left out for being NaN or infinite."""
    diverged_at: float | None = None
    """The step of the last value, if the curve has diverged."""
    step_conflict: str | None = None
    """If another file has the same values at other steps, this says so and how to choose."""

    def check_steps(self) -> None:
        """Raise a SweepError if the unit of the steps is in doubt. Call this before using them."""
        if self.step_conflict:
            raise SweepError(self.step_conflict)

    def at(self, step: float) -> float:
        """Return the value at a step within the curve, by linear interpolation."""
        after = bisect.bisect_left(self.steps, step)
        if self.steps[after] == step:
            return self.values[after]
        weight = (step - self.steps[after - 1]) / (self.steps[after] - self.steps[after - 1])
        return (1 - weight) * self.values[after - 1] + weight * self.values[after]

    def up_to(self, step: float) -> "Curve":
        """Return the part of the curve up to and including `step`."""
        end = bisect.bisect_right(self.steps, step)
        return self._replace(steps=self.steps[:end], values=self.values[:end])

    def stretched(self, factor: float) -> "Curve":
        """Return the curve with every step multiplied by a factor."""

        def stretch(step: float) -> float:
            if factor % 1 == 0:
                return step * factor
            return float(f"{step * factor:.15g}")  # or 3 * 0.1 would lie past the step 0.3

        return self._replace(
            steps=Column(map(stretch, self.steps))[:],
            diverged_at=self.diverged_at and stretch(self.diverged_at),
        )

    def mean_height(self, end: float) -> float:
        """Return the area under the curve up to `end`, by trapezoids, divided by its width."""
        if end == self.steps[0]:
            return self.values[0]
        part = self.up_to(end)
        points = itertools.chain(zip(part.steps, part.values, strict=True), [(end, self.at(end))])
        areas = ((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in itertools.pairwise(points))
        return math.fsum(areas) / (end - self.steps[0])

    def thinned(self, most: int) -> "Curve":
        """Return the curve with at most `most` evenly spaced points, its two ends among them."""
        if len(self.steps) <= most:
            return self
        select = operator.itemgetter(*even_indices(len(self.steps), most))
        return self._replace(
            steps=array("d", select(self.steps)), values=array("d", select(self.values))
        )

    def smoothed(self, window: int, most: int) -> "Curve":
        """Return the centred moving mean of the whole curve, at the points that `thinned` keeps.

        An even window is centred by giving half a weight to each outermost value. Near an end, a
        line is fitted to the last whole window. A lopsided mean would lag behind a rising curve,
        and a narrower one would end in a spike of noise.
        """
        values = list(self.values)
        reach = window // 2
        width = min(2 * reach + 1, len(values))
        first, last = _fitted_line(values[:width]), _fitted_line(values[-width:])
        means = array("d")
        for index in even_indices(len(values), most):
            if index < reach:
                means.append(first[index])
            elif index >= len(values) - reach:
                means.append(last[index - len(values)])
            else:
                part = values[index - reach : index + reach + 1]
                if len(part) > window:
                    part[0] = (part[0] + part.pop()) / 2
                means.append(sum(part) / len(part))
        return self.thinned(most)._replace(values=means)

    def against(self, times: Sequence[float]) -> "Curve":
        """Return the curve with times in place of its steps. Values at one time are averaged."""
        if len(set(times)) == len(times):
            return Curve(times, self.values)
        at_time: dict[float, list[float]] = {}
        for time, value in zip(times, self.values, strict=True):
            at_time.setdefault(time, []).append(value)
        return Curve(array("d", at_time), array("d", map(mean_of, at_time.values())))


def _fitted_line(values: Sequence[float]) -> Sequence[float]:
    """Return the least-squares line through evenly spaced values, kept within their range."""
    if len(values) < 2:
        return values
    slope, intercept = statistics.linear_regression(range(len(values)), values)
    low, high = min(values), max(values)
    return [min(max(intercept + slope * place, low), high) for place in range(len(values))]


class BandPoint(NamedTuple):
    """The mean and standard deviation of several curves at one step."""

    step: float
    mean: float
    std: float
    curves: int
    """How many of the curves reach this step."""


def band(curves: Sequence[Curve], most: int) -> list[BandPoint]:
    """Return the mean and standard deviation of the curves at up to `most` steps."""
    points = []
    for step, values in aligned(curves, most).items():
        mean, std = mean_and_std(values)
        points.append(BandPoint(step, mean, std or 0.0, len(values)))
    return points


def aligned(curves: Sequence[Curve], most: int) -> dict[float, Sequence[float]]:
    """Return the curves' values at each of up to `most` common steps.

    The curves are interpolated, and none is extended past its own ends.
    """
    steps = sorted({step for curve in curves for step in curve.steps})
    if all(len(curve.steps) == len(steps) for curve in curves):  # the usual case, and much faster
        rows = list(zip(*(curve.values for curve in curves), strict=True))
        return {steps[index]: rows[index] for index in even_indices(len(steps), most)}
    return {
        step: [curve.at(step) for curve in curves if curve.steps[0] <= step <= curve.steps[-1]]
        for step in (steps[index] for index in even_indices(len(steps), most))
    }


@functools.lru_cache(8)
def even_indices(length: int, most: int) -> Sequence[int]:
    """Return up to `most` evenly spaced indices, the first and the last among them."""
    if length <= most:
        return range(length)
    return [round(index * (length - 1) / (most - 1)) for index in range(most)]


def mean_of(values: Sequence[float]) -> float:
    """Return the mean. That of equal values is exactly their value."""
    if min(values) == max(values):
        return values[0]
    length = len(values)
    return math.fsum(value / length for value in values)


def mean_and_std(values: Sequence[float]) -> tuple[float, float | None]:
    """Return the mean and the sample standard deviation, which is None for a single value."""
    mean = mean_of(values)
    if len(values) == 1:
        return mean, None
    return mean, math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) - 1)
