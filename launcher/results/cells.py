"""One cell of a report, which holds a group's scores and their summary."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..metrics.curves import Curve
from ..metrics.reading import Reading
from ..text import count
from ..tuning import comparisons
from .groups import SeedGroup
from .settling import Comparison
from .stats import Sample, sample_of
from .sweeps import ReportJob

WITHOUT_METRIC = "done without the metric"
DIVERGED = comparisons.DIVERGED
SHORT = comparisons.SHORT
TWIN = comparisons.TWIN
PUBLISHED_MEAN = "published mean"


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
    spread: tuple[float | None, int | None] = (None, None)
    """For a published mean, this is its std and its number of seeds, as far as they are known."""
    reshaped: Curve | None = None
    """The curve after smoothing or against wall time, if a figure asks for either."""

    @property
    def drawn(self) -> Curve:
        """The curve as a figure shows it."""
        return self.reshaped or self.curve

    @property
    def is_final_score(self) -> bool:
        """Whether the job has one value and no step, so that there is no curve to draw."""
        return self.reading.step_key is None and len(self.curve.steps) == 1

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
        if self.is_published:
            labels.append(PUBLISHED_MEAN)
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
    def is_published(self) -> bool:
        """Whether the cell has a published mean in place of seeds."""
        return self.group.jobs[0].is_mean

    @property
    def scores(self) -> list[float]:
        """The score of each seed. A published mean has none."""
        if self.is_published:
            return []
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
    def sample(self) -> Sample:
        """The mean, standard deviation and number of the scores. The cell must have some."""
        if self.is_published:
            [entry] = self.scored
            return Sample(entry.score, *entry.spread)
        return sample_of(self.scores)

    @property
    def summary(self) -> tuple[float, float | None]:
        return self.sample.mean, self.sample.std

    @property
    def n(self) -> int | None:
        """The number of seeds in the mean. A published mean may not say."""
        if not self.scored:
            return 0
        return self.sample.size

    @property
    def mean(self) -> float:
        return self.summary[0]

    @property
    def rank(self) -> Rank:
        """The key by which cells are compared. The lowest is best."""
        if self.scored:
            signed_mean = self.mean if self.minimize else -self.mean
            return Rank(self.diverged / (len(self.scored) + self.diverged), signed_mean)
        if self.diverged:
            return _ALL_DIVERGED
        return _NO_OUTCOME
