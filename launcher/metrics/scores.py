"""One number for a job."""

from dataclasses import dataclass

from ..parameters.metric import Metric
from ..text import number_text
from .curves import Curve, mean_and_std


@dataclass(frozen=True)
class Scoring:
    metric: Metric
    best: bool = False
    auc: bool = False
    unfinished: bool = False
    """Score jobs that are not done too, by what they have so far."""

    def __str__(self) -> str:
        metric = self.metric
        if self.auc:
            how = "area under the curve, over its span of steps"
        elif self.best:
            how = "lowest value" if metric.minimize else "highest value"
        else:
            how = "last value" if metric.last == 1 else f"mean of the last {metric.last} values"
        return how if metric.at is None else f"{how} up to step {number_text(metric.at)}"

    def counted(self, curve: Curve) -> Curve | None:
        """The part that is scored. None if it has no value by `at`, or ends before that."""
        if (at := self.metric.at) is None:
            return curve
        return curve.up_to(at) if curve.steps[0] <= at <= curve.steps[-1] else None

    def score(self, curve: Curve) -> tuple[float, float] | None:
        """The score, and the step that it stands at."""
        if (part := self.counted(curve)) is None:
            return None
        if self.auc:
            end = curve.steps[-1] if self.metric.at is None else self.metric.at
            return curve.mean_height(end), end
        if self.best:
            value = min(part.values) if self.metric.minimize else max(part.values)
            return value, part.steps[part.values.index(value)]
        return mean_and_std(part.values[-self.metric.last :])[0], part.steps[-1]
