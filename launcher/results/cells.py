"""Scoring the jobs of each group. A group's scores and their summary are one cell of a report."""

import functools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import SweepError
from ..metrics.curves import Curve, mean_and_std
from ..metrics.reading import Reading, metric_names, no_such_metric, read_metric
from ..metrics.scores import Scoring
from ..metrics.traces import trace_of
from ..state.states import NOT_LAUNCHED
from ..text import count, number_text
from ..tuning import comparisons
from .groups import SeedGroup
from .settling import Comparison
from .sweeps import STALE, ReportJob

POINTS_KEPT = 300  # of each curve, once it is scored
WITHOUT_METRIC = "done without the metric"
DIVERGED = comparisons.DIVERGED
SHORT = comparisons.SHORT
TWIN = comparisons.TWIN

_JOBS_SEARCHED_FOR_NAMES = 20
_FAILED_ON_NAN = re.compile(r"\bnans?\b|\bis -?inf\b|found invalid values", re.IGNORECASE)
_NAN_OR_INF = re.compile(r"\b(nans?/infs?|infs?/nans?)\b", re.IGNORECASE)
# A "nan" within a path, an address, a flag or quoted text is somebody's name, and no number.
_NAMES = re.compile(
    r"[^\s=:]*[/\\@][^\s=:]*"  # a path or an address
    r"|[\w-]+(?:\.[a-z]\w*)+"  # a file or a module
    r"|--[\w-]+"
    r"""|(?<!\w)(['"`])[^'"`]*\1"""
)
_NOT_ABOUT_NUMBERS = re.compile(
    r"\[Errno |No such file|Permission denied|not found|unrecognized arguments"
    r"|\b(Key|Name|Attribute|Import|ModuleNotFound|FileNotFound)Error"
)


@dataclass(frozen=True)
class Scored:
    """A job that has a score."""

    job: ReportJob
    score: float
    step: float
    """The step at which the score stands."""
    reading: Reading
    length: int
    """How many points the scored part of the curve had, before it was thinned."""
    trace: comparisons.Trace
    finding: str | None = None
    """What the checks found about the job."""

    @property
    def curve(self) -> Curve:
        return self.reading.curve

    @property
    def digest(self) -> str:
        """This is the same for jobs whose whole curves are the same."""
        return self.trace.digest

    @property
    def distinct_values(self) -> int:
        return self.trace.distinct_values


@dataclass(frozen=True)
class Unscored:
    """A job that has no score, and the reason."""

    job: ReportJob
    why: str
    has_diverged: bool = False
    reading: Reading | None = None
    finding: str | None = None
    """What the checks found about the job."""


class Rank(NamedTuple):
    """A sort key that puts the best cell first. No mean makes up for more jobs that diverge."""

    diverged_share: float
    signed_mean: float
    """The mean, negated if higher is better."""


_ALL_DIVERGED = Rank(1, 0)
_NO_OUTCOME = Rank(2, 0)  # no real share is so high, so this comes last


@dataclass(frozen=True)
class Cell:
    """The scores of one group of jobs, which differ only in seed."""

    group: SeedGroup
    minimize: bool
    scored: list[Scored] = field(default_factory=list)
    unscored: list[Unscored] = field(default_factory=list)
    no_effect: Sequence[str] = ()
    """The parameters in which its jobs differ from their twins."""
    has_twin_elsewhere: bool = False
    unit_clash: str | None = None
    """This describes two jobs of the cell's task whose steps are in different units."""
    has_mixed_units: bool = False
    """Whether those two jobs are the cell's own, so that it has no mean curve."""
    comparison: Comparison | None = None
    """With `settle`, this says how the cell stands against its baseline."""
    is_baseline: bool = False
    """Whether another cell's comparison is with this one."""

    @property
    def entries(self) -> list[Scored | Unscored]:
        return [*self.scored, *self.unscored]

    @property
    def labels(self) -> list[str]:
        """What a table must say beside the cell's numbers, such as `1 short`."""
        counts = {DIVERGED: self.diverged, SHORT: self.left_out[SHORT]}
        labels = [f"{number} {why}" for why, number in counts.items() if number]
        if self.left_out[TWIN]:
            labels.append(count(self.left_out[TWIN], TWIN))
        if self.has_twin_elsewhere:
            labels.append("has a twin")
        if self.unit_clash:
            labels.append("steps differ")
        if self.group.is_flattered:
            labels.append("tuning seeds")
        if self.comparison:
            labels.append(self.comparison.summary)
        if self.is_baseline:
            labels.append("baseline")
        return labels

    def without(self, reasons: Mapping[str, tuple[str, str | None]]) -> "Cell":
        """Return the cell without some jobs' scores. Each job's id has a reason and a finding."""
        scored = []
        unscored = list(self.unscored)
        for entry in self.scored:
            if entry.job.id in reasons:
                why, finding = reasons[entry.job.id]
                unscored.append(Unscored(entry.job, why, reading=entry.reading, finding=finding))
            else:
                scored.append(entry)
        return replace(self, scored=scored, unscored=unscored)

    @property
    def scores(self) -> list[float]:
        return [entry.score for entry in self.scored]

    @property
    def left_out(self) -> Counter[str]:
        """The number of jobs with no score, for each reason."""
        return Counter(entry.why for entry in self.unscored)

    @functools.cached_property
    def diverged(self) -> int:
        """The number of jobs that have diverged."""
        return sum(entry.has_diverged for entry in self.unscored)

    @property
    def outcomes(self) -> list[float]:
        """The scores, and the worst possible score for each job that has diverged."""
        worst = math.inf if self.minimize else -math.inf
        return self.scores + [worst] * self.diverged

    @functools.cached_property
    def summary(self) -> tuple[float, float | None]:
        """The mean and standard deviation of the scores. The cell must have some."""
        return mean_and_std(self.scores)

    @property
    def mean(self) -> float:
        return self.summary[0]

    @property
    def rank(self) -> Rank:
        """The key by which cells are compared. The lowest is best."""
        if self.scored:
            signed_mean = self.mean if self.minimize else -self.mean
            return Rank(self.diverged / len(self.outcomes), signed_mean)
        if self.diverged:
            return _ALL_DIVERGED
        return _NO_OUTCOME


def score_groups(
    groups: Sequence[SeedGroup], scoring: Scoring, whole_curves: bool = False
) -> list[Cell]:
    """Read and score every job, and return a cell for each group.

    With `whole_curves`, no curve is thinned, and a job that has diverged keeps its curve. Raise a
    SweepError if some jobs are done and no job has the metric.
    """
    cells = [Cell(group, scoring.metric.minimize) for group in groups]
    is_metric_seen = False
    for cell in cells:
        sweeps_scoring = replace(scoring, metric=cell.group.metric(scoring.metric))
        for job in cell.group.jobs:
            entry = _score_job(job, sweeps_scoring, whole_curves)
            if isinstance(entry, Scored):
                cell.scored.append(entry)
            else:
                cell.unscored.append(entry)
            if entry.reading:
                is_metric_seen = True
    # Only done jobs tell, since one that is still running may not have reached an evaluation.
    if not is_metric_seen and any(cell.left_out[WITHOUT_METRIC] for cell in cells):
        raise SweepError(_unknown_metric_message(groups, scoring))
    return cells


def _score_job(job: ReportJob, scoring: Scoring, whole_curve: bool) -> Scored | Unscored:
    is_counted = job.state == "done" or (
        scoring.unfinished and job.state not in (NOT_LAUNCHED, STALE)
    )
    # A failed job is read even if it is not counted, to see whether it diverged.
    if not is_counted and job.state != "failed":
        return Unscored(job, job.state)
    reading = read_metric(job.output, scoring.metric)
    has_diverged = _has_diverged(job, reading)
    if reading is None and job.state == "done":
        return Unscored(job, WITHOUT_METRIC, has_diverged=has_diverged)
    if reading is None or not is_counted:
        return Unscored(job, job.state, has_diverged=has_diverged)

    curve = reading.curve
    if not whole_curve:
        reading = replace(reading, curve=curve.thinned(POINTS_KEPT))
    if has_diverged and not (whole_curve and curve.values):
        return Unscored(job, DIVERGED, has_diverged=True, reading=reading)
    if reading.ends_unreadable and not whole_curve:
        return Unscored(job, "with a last value that is no number", reading=reading)
    part = scoring.counted(curve)
    score_and_step = scoring.score(curve)
    if part is None or score_and_step is None:
        return Unscored(job, f"not at step {number_text(scoring.metric.at or 0)}", reading=reading)
    score, step = score_and_step
    return Scored(
        job,
        score=score,
        step=step,
        reading=reading,
        length=len(part.values),
        trace=trace_of(curve),
    )


def _has_diverged(job: ReportJob, reading: Reading | None) -> bool:
    if reading and reading.curve.diverged:
        return True
    return job.state == "failed" and is_about_nan(job.error or "")


def is_about_nan(error: str) -> bool:
    """Return whether a job's last error says that a number became NaN or infinite."""
    if _NOT_ABOUT_NUMBERS.search(error):
        return False
    words = _NAMES.sub(" ", _NAN_OR_INF.sub("nan", error))
    return bool(_FAILED_ON_NAN.search(words))


def found_metrics(groups: Sequence[SeedGroup], pattern: str | None = None) -> list[str]:
    """Return the sorted names of the metrics in a sample of the jobs. Done jobs are preferred."""
    jobs = [job for group in groups for job in group.jobs]
    jobs.sort(key=lambda job: job.state != "done")
    names: set[str] = set()
    for job in jobs[:_JOBS_SEARCHED_FOR_NAMES]:
        names |= metric_names(job.output.dir, pattern)
    return sorted(names)


def _unknown_metric_message(groups: Sequence[SeedGroup], scoring: Scoring) -> str:
    metric = scoring.metric
    if metric.regex:
        return f"--regex {metric.regex} finds no number in any log. `logs` shows them."
    names = found_metrics(groups, metric.file)
    if metric.file and not names:
        return f"no done job has a file {metric.file!r} with numbers in it."
    return f"no done job has {no_such_metric(metric, names)}"
