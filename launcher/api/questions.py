"""What a caller asks of a report, checked before anything is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..errors import SweepError, suggest
from ..parameters.labels import GivenLabels, GivenOrder, Labels, read_labels
from ..parameters.metric import Declared, Metric, checked, read_metrics
from ..parameters.overrides import Assignments, as_assignments
from ..planning.stages import EVERY_STAGE
from ..results.bundles.stored import View
from ..results.drawing import Drawing
from ..results.normalization import Normalize
from ..results.table import METHODS
from ..state.selection import Names

Window = str | Sequence[int | float | str | None] | None
"""A first and a last step, or `FROM:TO` as it is typed. Either may be left open."""

_MOST_DIGITS = 17


@dataclass(frozen=True)
class Question:
    """The keywords that `report`, `best` and `curves` share."""

    metric: Declared = None
    file: str | None = None
    step: str | None = None
    regex: str | None = None
    minimize: bool = False
    last: int | None = None
    best: bool = False
    auc: bool = False
    at: float | None = None
    window: Window = None
    select_by: str | None = None
    normalize: Normalize | None = None
    shared_scale: bool = False
    early_stop: bool = False
    unfinished: bool = False
    all: bool = False
    set: Assignments = None
    where: Assignments = None
    group_by: Names = None
    ignore: Names = None
    stage: str | None = None
    ssh: bool = True
    digits: int | None = None
    sort: str | None = None
    baseline: str | None = None
    interval: str = "student"
    labels: GivenLabels = None
    order: GivenOrder = None
    transpose: bool = False
    difference: bool = False
    drawing: Drawing = field(default_factory=Drawing)
    explain: bool = False
    """The caller shows each job and no table, so no finding needs to stop it."""
    top: int = 1
    ranks: bool = False
    """The caller is going to choose each task's winner."""
    across_tasks: bool = False

    def __post_init__(self) -> None:
        if self.last is not None and self.last < 1:
            raise SweepError(f"--last must be 1 or more, not {self.last}.")
        ways = {"--last": self.last, "--best": self.best, "--auc": self.auc}
        _refuse_two({**ways, "--window": self.steps})
        _refuse_two({**ways, "--last": None, "--window": self.steps, "--select-by": self.select_by})
        _refuse_two({"--at": self.at is not None, "--window": self.steps})
        if self.digits is not None and not 0 <= self.digits <= _MOST_DIGITS:
            raise SweepError(f"--digits must be from 0 to {_MOST_DIGITS}, not {self.digits}.")
        if self.interval not in METHODS:
            raise SweepError(
                f"there is no --interval {self.interval}. {suggest(self.interval, METHODS)}"
            )
        if self.stage == EVERY_STAGE:
            raise SweepError("a table is of one stage. Name it with --stage.")
        metrics = list(map(self.overruled, read_metrics(self.asked)))
        if self.regex is not None and len(metrics) > 1:
            raise SweepError("--regex finds one metric. Give each its own in the sweep's metric.")
        read_metrics(self.select_by)
        read_labels(self.labels, self.order)

    @property
    def asked(self) -> Declared:
        """The metrics that the caller has named, if any."""
        if not self.metric and self.regex is not None:
            return "value"
        return self.metric or None

    @property
    def view(self) -> View:
        """The keywords that decide which jobs there are to choose from."""
        return View(self.stage, tuple(as_assignments(self.set)), self.all, self.unfinished)

    @property
    def steps(self) -> tuple[float, float] | None:
        """The first and the last step of `window`."""
        return _read_window(self.window)

    @property
    def own_labels(self) -> Labels:
        """The caller's labels, with those of the metrics that it has named."""
        of_metrics = {each.name: each.label for each in read_metrics(self.asked) if each.label}
        return read_labels(self.labels, self.order) | Labels(of_metrics)

    def overruled(self, metric: Metric) -> Metric:
        """Return the metric with each flag in place of what it says itself."""
        if self.file:  # a file and a regex replace each other
            metric = replace(metric, file=self.file, regex=self.regex)
        elif self.regex is not None:
            metric = replace(metric, file=None, regex=self.regex, step_key=None)
        if self.step is not None:
            metric = replace(metric, step_key=self.step)
        if self.at is not None:
            metric = replace(metric, at=self.at)
        if self.steps:
            metric = replace(metric, at=None)
        if self.last is not None:
            metric = replace(metric, last=self.last)
        elif self.best or self.auc or self.steps or self.select_by:
            metric = replace(metric, last=1)
        metric = replace(
            metric,
            minimize=self.minimize or metric.minimize,
            early_stop=self.early_stop or metric.early_stop,
            shared_scale=self.shared_scale or metric.shared_scale,
        )
        return checked(metric)


def _refuse_two(ways: Mapping[str, object]) -> None:
    given = [flag for flag, value in ways.items() if value]
    if len(given) > 1:
        raise SweepError(f"{given[0]} and {given[1]} are two ways to score a job. Choose one.")


def _read_window(given: Window) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = given.split(":") if isinstance(given, str) else given
    try:
        first, last = ends
        start = -math.inf if first in (None, "") else float(first or 0)
        end = math.inf if last in (None, "") else float(last or 0)
    except ValueError:
        raise SweepError(f"--window {given} needs two steps, as in 900000:1000000.") from None
    if not start <= end or math.inf in (start, -end):
        raise SweepError(f"--window {given} must go from a step to a later one.")
    return max(start, 0), end
