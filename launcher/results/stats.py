"""The statistics of a report. They need no NumPy, so that the base install has them.

A *stratum* is one task's scores, with one score for each run.
"""

import bisect
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..metrics.curves import mean_and_std
from ..tuning.student import student_quantile, student_tails

SIGNIFICANCE = 0.05
_PROFILE_POINTS = 100

Strata = Sequence[Sequence[float]]
Sides = Sequence[tuple[Sequence[float], Sequence[float]]]
"""For each task, the scores of two columns that are compared."""


class Estimate(NamedTuple):
    """An average of scores, a probability or a difference, and its 95% interval.

    There is no interval if every task has only one run.
    """

    iqm: float
    ci_low: float | None
    ci_high: float | None


class Sample(NamedTuple):
    """The mean of some scores. Of a published one, the spread and the size may be unknown."""

    mean: float
    std: float | None
    size: int | None

    @property
    def shows_noise(self) -> bool:
        return self.std is not None and self.size is not None and self.size > 1


class ProfilePoint(NamedTuple):
    """One point of a performance profile, and its 95% interval."""

    score: float
    fraction: float
    """The fraction of a task's runs that beat the score, averaged over tasks."""
    ci_low: float | None
    ci_high: float | None


def interquartile_mean(values: Iterable[float]) -> float:
    """Return the mean of the middle half, as rliable's scipy.stats.trim_mean(values, 0.25) does."""
    ordered = sorted(values)
    cut = len(ordered) // 4
    return sum(ordered[cut : len(ordered) - cut]) / (len(ordered) - 2 * cut)


def mean_of_tasks(strata: Strata) -> float:
    """Return the mean of the tasks' means."""
    return sum(_task_means(strata)) / len(strata)


def median_of_tasks(strata: Strata) -> float:
    """Return the median of the tasks' means, as rliable's aggregate_median does."""
    return statistics.median(_task_means(strata))


def _task_means(strata: Strata) -> list[float]:
    return sorted(math.fsum(stratum) / len(stratum) for stratum in strata)


def thresholds(scores: Sequence[float]) -> Sequence[float]:
    """Return the rising scores at which a profile is drawn. Of very many, it takes a sample."""
    if len(scores) <= _PROFILE_POINTS:
        return scores
    last = len(scores) - 1
    return [scores[round(n * last / (_PROFILE_POINTS - 1))] for n in range(_PROFILE_POINTS)]


def win_rate(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the share of all pairs in which the first is higher. A tie counts as half."""
    ordered = sorted(second)
    doubled = sum(bisect.bisect_left(ordered, x) + bisect.bisect_right(ordered, x) for x in first)
    return doubled / (2 * len(first) * len(second))


def sample_of(scores: Sequence[float]) -> Sample:
    """Return what a t-test needs to know of some scores."""
    return Sample(*mean_and_std(scores), len(scores))


def welch_p_value(first: Sample, second: Sample) -> float:
    """Return the two-sided p-value of Welch's t-test.

    It is 1 if a sample says nothing about the noise.
    """
    if not (first.shows_noise and second.shows_noise) or first.mean == second.mean:
        return 1.0
    error, freedom = _welch_error(first, second)
    if error == 0:
        return 0.0
    return student_tails(abs(first.mean - second.mean) / error, freedom)


def welch_interval(first: Sample, second: Sample) -> Estimate:
    """Return the first mean less the second, with Welch's 95% interval if both show their noise."""
    gap = first.mean - second.mean
    if not (first.shows_noise and second.shows_noise):
        return Estimate(gap, None, None)
    error, freedom = _welch_error(first, second)
    reach = error * student_quantile(SIGNIFICANCE, freedom)
    return Estimate(gap, gap - reach, gap + reach)


def _welch_error(*samples: Sample) -> tuple[float, float]:
    """Return the standard error of a difference of means, and its degrees of freedom."""
    sizes = [sample.size or 1 for sample in samples]
    errors = [(sample.std or 0) / math.sqrt(sample.size or 1) for sample in samples]
    total = math.hypot(*errors)
    if total == 0:
        return 0, 1
    shares = ((error / total) ** 4 / (size - 1) for error, size in zip(errors, sizes, strict=True))
    return total, 1 / sum(shares)
