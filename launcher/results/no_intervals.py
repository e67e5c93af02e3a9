"""A report's figures without intervals, for seeds whose number has depended on their scores.

This module is a `Method`, as `intervals` and `bootstrap` are.
"""

from collections.abc import Sequence

from . import intervals
from .stats import Estimate, ProfilePoint, Sides, Strata, mean_of_tasks, median_of_tasks


def estimate(strata: Strata) -> Estimate:
    """Return the interquartile mean of all runs, with equal weight for each task."""
    return Estimate(intervals.estimate(strata).iqm, None, None)


def mean(strata: Strata) -> Estimate:
    """Return the mean of the tasks' means."""
    return Estimate(mean_of_tasks(strata), None, None)


def median(strata: Strata) -> Estimate:
    """Return the median of the tasks' means."""
    return Estimate(median_of_tasks(strata), None, None)


def improvement(tasks: Sides) -> Estimate:
    """Return the chance that a run of the first side beats one of the second, on a random task."""
    return Estimate(intervals.improvement(tasks).iqm, None, None)


def profile(strata: Strata, scores: Sequence[float], minimize: bool = False) -> list[ProfilePoint]:
    """Return a performance profile."""
    points = intervals.profile(strata, scores, minimize)
    return [point._replace(ci_low=None, ci_high=None) for point in points]
