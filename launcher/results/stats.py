"""The statistics of a report. They need no NumPy, so that the base install has them.

A *stratum* is one task's scores, with one score for each run.
"""

import bisect
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..metrics.curves import mean_and_std
from ..tuning.student import student_tails

SIGNIFICANCE = 0.05
_PROFILE_POINTS = 100

Strata = Sequence[Sequence[float]]
Sides = Sequence[tuple[Sequence[float], Sequence[float]]]
"""For each task, the scores of two columns that are compared."""


class Estimate(NamedTuple):
    """An interquartile mean or a probability, and its 95% interval.

    There is no interval if every task has only one run.
    """

    iqm: float
    ci_low: float | None
    ci_high: float | None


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


def welch_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the two-sided p-value of Welch's t-test.

    It is 1 if a sample has one value, which says nothing about the noise.
    """
    mean_1, std_1 = mean_and_std(first)
    mean_2, std_2 = mean_and_std(second)
    if std_1 is None or std_2 is None or mean_1 == mean_2:
        return 1.0
    error_1 = std_1 / math.sqrt(len(first))
    error_2 = std_2 / math.sqrt(len(second))
    error = math.hypot(error_1, error_2)
    if error == 0:
        return 0.0
    freedom = 1 / (
        (error_1 / error) ** 4 / (len(first) - 1) + (error_2 / error) ** 4 / (len(second) - 1)
    )
    return student_tails(abs(mean_1 - mean_2) / error, freedom)
