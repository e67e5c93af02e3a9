"""Reducing a job's curve to one number, its score."""

import bisect
import itertools
import math
import operator
from dataclasses import dataclass

from ..parameters.metric import Metric
from ..text import number_text
from .curves import Curve, mean_of


@dataclass(frozen=True)
class Scoring:
    """How a curve is scored: by its last values, its best value, its area, or a window of it."""

    metric: Metric
    best: bool = False
    auc: bool = False
    unfinished: bool = False
    """Whether jobs that are not done are scored too, by what they have so far."""
    window: tuple[float, float] | None = None
    """The score is the mean of the values from the first of these steps to the second."""
    select_by: Metric | None = None
    """Each job is scored at the step where this other metric was best."""

    def __str__(self) -> str:
        metric = self.metric
        if self.window:
            return f"mean {self.window_text}"
        if self.auc:
            text = "area under the curve, over its span of steps"
        elif self.best and metric.minimize:
            text = "lowest value"
        elif self.best:
            text = "highest value"
        elif metric.last == 1:
            text = "last value"
        else:
            text = f"mean of the last {metric.last} values"
        if self.select_by:
            best = "lowest" if self.select_by.minimize else "highest"
            text = text.replace("last value", "value")
            text += f" where {self.select_by.name} was {best}"
        if metric.at is not None:
            text += f" up to step {number_text(metric.at)}"
        return text

    @property
    def window_text(self) -> str:
        assert self.window
        start, end = self.window
        if end == math.inf:
            return f"from step {number_text(start)} on"
        return f"over steps {number_text(start)} to {number_text(end)}"

    @property
    def is_at_steps(self) -> bool:
        """Whether the user has named steps, so that the score depends on their unit."""
        return self.metric.at is not None or self.window is not None

    @property
    def has_fixed_end(self) -> bool:
        """Whether a job has a score only if it got to a step that the user has named."""
        return self.metric.at is not None or (self.window is not None and self.window[1] < math.inf)

    def ends_within(self, curve: Curve) -> bool:
        """Return whether a curve has reached a fixed end, so that no later value matters."""
        end = self.window[1] if self.window else self.metric.at
        return end is not None and bool(curve.steps) and end <= curve.steps[-1]

    def counted(self, curve: Curve) -> Curve | None:
        """Return the part of a curve that is scored, or None if it lacks the steps asked for."""
        at = self.metric.at
        if self.is_at_steps or self.auc:
            curve.check_steps()
        if self.window:
            return _within(curve, *self.window)
        if at is None:
            return curve
        if curve.steps[0] <= at <= curve.steps[-1]:
            return curve.up_to(at)
        return None

    def score(self, curve: Curve) -> tuple[float, float] | None:
        """Return the score and the step at which it stands, or None if no part is counted."""
        part = self.counted(curve)
        if part is None:
            return None
        if self.window:
            return mean_of(part.values), part.steps[-1]
        if self.auc:
            end = self.metric.at
            if end is None:
                end = curve.steps[-1]
            return curve.mean_height(end), end
        if self.best:
            value = min(part.values) if self.metric.minimize else max(part.values)
            return value, part.steps[operator.indexOf(part.values, value)]
        return mean_of(part.values[-self.metric.last :]), part.steps[-1]


def _within(curve: Curve, start: float, end: float) -> Curve | None:
    """Return a curve's values in a window, or None if it has none there or stops before the end."""
    first = bisect.bisect_left(curve.steps, start)
    part = curve.up_to(end)
    if first >= len(part.steps):
        return None
    # A log of episodes seldom ends on a round step. It is whole if no further value was due.
    gaps = (b - a for a, b in itertools.pairwise(part.steps[max(first - 1, 0) :]))
    last = curve.steps[-1]
    if last < end < math.inf and last + max(gaps, default=0) <= end:
        return None
    return part._replace(steps=part.steps[first:], values=part.values[first:])
