"""Reducing a job's curve to one number, its score."""

import operator
from dataclasses import dataclass

from ..parameters.metric import Metric
from ..text import number_text
from .curves import Curve, mean_of


@dataclass(frozen=True)
class Scoring:
    """How a curve is scored: by its last values, its best value, or the area under it."""

    metric: Metric
    best: bool = False
    auc: bool = False
    unfinished: bool = False
    """Whether jobs that are not done are scored too, by what they have so far."""

    def __str__(self) -> str:
        metric = self.metric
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
        if metric.at is not None:
            text += f" up to step {number_text(metric.at)}"
        return text

    def counted(self, curve: Curve) -> Curve | None:
        """Return the part of a curve that is scored, or None if the metric's `at` is outside it."""
        at = self.metric.at
        if at is not None or self.auc:
            curve.check_steps()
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
        if self.auc:
            end = self.metric.at
            if end is None:
                end = curve.steps[-1]
            return curve.mean_height(end), end
        if self.best:
            value = min(part.values) if self.metric.minimize else max(part.values)
            return value, part.steps[operator.indexOf(part.values, value)]
        return mean_of(part.values[-self.metric.last :]), part.steps[-1]
