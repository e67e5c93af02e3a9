"""A metric over a job's steps, and the mean of several such curves."""

import bisect
import functools
import itertools
import math
import operator
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple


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

    def mean_height(self, end: float) -> float:
        """Return the area under the curve up to `end`, by trapezoids, divided by its width."""
        if end == self.steps[0]:
            return self.values[0]
        part = self.up_to(end)
        points = [*zip(part.steps, part.values, strict=True), (end, self.at(end))]
        areas = ((x1 - x0) * (y0 + y1) / 2 for (x0, y0), (x1, y1) in itertools.pairwise(points))
        return math.fsum(areas) / (end - self.steps[0])

    def thinned(self, most: int) -> "Curve":
        """Return the curve with at most `most` evenly spaced points, its two ends among them."""
        if len(self.steps) <= most:
            return self
        select = operator.itemgetter(*_even_indices(len(self.steps), most))
        return self._replace(
            steps=array("d", select(self.steps)), values=array("d", select(self.values))
        )


class BandPoint(NamedTuple):
    """The mean and standard deviation of several curves at one step."""

    step: float
    mean: float
    std: float
    curves: int
    """How many of the curves reach this step."""


def make_curve(
    steps: list[float], values: list[Any], was_restarted: bool = False
) -> tuple[Curve, int]:
    """Make a curve from points in the order written, and count the values that were superseded.

    Where the steps go back, the job began again, and all that it had written from that step on is
    superseded. A value of None only marks such a step.
    """
    is_clean = all(map(operator.lt, steps, steps[1:])) and None not in values
    if is_clean and math.isfinite(sum(values) + sum(steps)):  # the usual case, and much faster
        return Curve(steps, values), 0

    points = [point for point in zip(steps, values, strict=True) if math.isfinite(point[0])]
    kept, superseded = _drop_superseded(points, was_restarted)
    finite = [point for point in kept if math.isfinite(point[1])]
    diverged_at = None
    if kept and not math.isfinite(kept[-1][1]):
        diverged_at = kept[-1][0]
    curve = Curve(
        steps=[step for step, _ in finite],
        values=[value for _, value in finite],
        diverged=diverged_at is not None,
        skipped=len(kept) - len(finite),
        diverged_at=diverged_at,
    )
    return curve, superseded


def _drop_superseded(
    points: Sequence[tuple[float, Any]], was_restarted: bool
) -> tuple[list[tuple[float, float]], int]:
    """Return the points that still stand, in order of step, and how many were superseded."""
    kept: list[tuple[float, float]] = []
    superseded = 0
    for number, (step, value) in enumerate(points):
        index = bisect.bisect_left(kept, step, key=operator.itemgetter(0))
        if index < len(kept):
            highest_step = kept[-1][0]
            is_between = index > 0 and kept[index][0] > step
            is_lone = number + 1 == len(points) or points[number + 1][0] > highest_step
            # Within one attempt, a lone step between earlier ones is an evaluation that came late.
            if is_between and is_lone and value is not None and not was_restarted:
                kept.insert(index, (step, value))
                continue
            superseded += len(kept) - index
            if value is not None and step == highest_step:  # a step logged twice is no restart
                superseded -= 1
            del kept[index:]
        if value is not None:
            kept.append((step, value))
    return kept, superseded


def band(curves: Sequence[Curve], most: int) -> list[BandPoint]:
    """Return the mean and standard deviation of the curves at up to `most` steps.

    The curves are interpolated to common steps, and none is extended past its own ends.
    """
    steps = sorted({step for curve in curves for step in curve.steps})
    points = []
    for index in _even_indices(len(steps), most):
        step = steps[index]
        values = [curve.at(step) for curve in curves if curve.steps[0] <= step <= curve.steps[-1]]
        mean, std = mean_and_std(values)
        points.append(BandPoint(step, mean, std or 0.0, len(values)))
    return points


@functools.lru_cache(8)
def _even_indices(length: int, most: int) -> Sequence[int]:
    """Return up to `most` evenly spaced indices, the first and the last among them."""
    if length <= most:
        return range(length)
    return [round(index * (length - 1) / (most - 1)) for index in range(most)]


def mean_and_std(values: Sequence[float]) -> tuple[float, float | None]:
    """Return the mean and the sample standard deviation, which is None for a single value."""
    mean = math.fsum(value / len(values) for value in values)
    if min(values) == max(values):  # rounding must not give equal values a deviation
        mean = values[0]
    if len(values) == 1:
        return mean, None
    return mean, math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) - 1)
