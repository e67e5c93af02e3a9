"""Percentile bootstrap intervals, as rliable computes them (Agarwal et al., 2021).

They are too narrow with few seeds, so a report uses them only on request.
"""

import bisect
import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence

from .stats import (
    Estimate,
    ProfilePoint,
    Sides,
    Strata,
    interquartile_mean,
    mean_of_tasks,
    median_of_tasks,
    thresholds,
    win_rate,
)

RESAMPLES = 2000


def estimate(strata: Strata) -> Estimate:
    """Return the interquartile mean of all runs, and its interval.

    That is a percentile bootstrap that resamples runs within each task (Agarwal et al., 2021).
    """
    strata = sorted(map(sorted, strata))  # so that no order of jobs or tasks changes a draw
    iqm = interquartile_mean(itertools.chain(*strata))
    if all(len(stratum) == 1 for stratum in strata):
        return Estimate(iqm, None, None)
    rng = random.Random(0)
    low, high = _interval(map(interquartile_mean, _resamples(strata, rng)))
    return Estimate(iqm, low, high)


def mean(strata: Strata) -> Estimate:
    """Return the mean of the tasks' means, and its interval."""
    return _over_tasks(mean_of_tasks, strata)


def median(strata: Strata) -> Estimate:
    """Return the median of the tasks' means, and its interval."""
    return _over_tasks(median_of_tasks, strata)


def _over_tasks(statistic: Callable[[Strata], float], strata: Strata) -> Estimate:
    strata = sorted(map(sorted, strata))
    if all(len(stratum) == 1 for stratum in strata):
        return Estimate(statistic(strata), None, None)
    rng = random.Random(0)
    resamples = zip(*(_resamples([stratum], rng) for stratum in strata), strict=True)
    return Estimate(statistic(strata), *_interval(map(statistic, resamples)))


def improvement(tasks: Sides) -> Estimate:
    """Return the chance that a run of the first side beats one of the second, on a random task.

    A tie counts as half. For the interval, each side's runs are resampled within each task.
    """
    pairs = sorted((sorted(first), sorted(second)) for first, second in tasks)
    chance = math.fsum(win_rate(first, second) for first, second in pairs) / len(pairs)
    if all(len(first) == 1 and len(second) == 1 for first, second in pairs):
        return Estimate(chance, None, None)
    rng = random.Random(0)
    rates_by_task = []
    for first, second in pairs:
        first_resamples = _resamples([first], rng)
        second_resamples = _resamples([second], rng)
        rates_by_task.append(map(win_rate, first_resamples, second_resamples))
    means = (math.fsum(rates) / len(pairs) for rates in zip(*rates_by_task, strict=True))
    low, high = _interval(means)
    return Estimate(chance, low, high)


def profile(strata: Strata, scores: Sequence[float], minimize: bool = False) -> list[ProfilePoint]:
    """Return a performance profile, the run-score distribution of Agarwal et al.

    `scores` are the thresholds, in rising order. Of very many, an even sample is taken.
    """
    sign = -1 if minimize else 1
    strata = sorted(sorted(sign * value for value in stratum) for stratum in strata)
    has_interval = any(len(stratum) > 1 for stratum in strata)
    rng = random.Random(0)
    resampled_by_task = [_resampled_fractions(len(stratum), rng) for stratum in strata]

    points = []
    for score in thresholds(scores):
        fractions = []
        resampled = []
        for stratum, by_runs_behind in zip(strata, resampled_by_task, strict=True):
            runs_behind = bisect.bisect_right(stratum, sign * score)
            fractions.append(1 - runs_behind / len(stratum))
            resampled.append(by_runs_behind[runs_behind])
        low = high = None
        if has_interval:
            low, high = _interval(sum(draw) / len(strata) for draw in zip(*resampled, strict=True))
        points.append(ProfilePoint(score, math.fsum(fractions) / len(strata), low, high))
    return points


def _resampled_fractions(runs: int, rng: random.Random) -> list[list[float]]:
    """Resample a task's runs by rank, which serves for every threshold.

    Item `n` holds each resample's fraction of runs that beat a score which the worst `n` do not.
    """
    resamples = [sorted(ranks) for ranks in _resamples([range(runs)], rng)]
    return [
        [1 - bisect.bisect_left(ranks, runs_behind) / runs for ranks in resamples]
        for runs_behind in range(runs + 1)
    ]


def _resamples(strata: Strata, rng: random.Random) -> Iterable[tuple[float, ...]]:
    """Return `RESAMPLES` resamples. Each draws from every stratum as many runs as that has."""
    columns = []
    for stratum in strata:
        runs = len(stratum)
        draws = rng.choices(stratum, k=RESAMPLES * runs)
        columns += [draws[run::runs] for run in range(runs)]
    return zip(*columns, strict=True)


def _interval(resampled: Iterable[float]) -> tuple[float, float]:
    """Return the ends of the middle 95% of a statistic's resampled values."""
    ordered = sorted(resampled)
    tail = round(0.025 * RESAMPLES)
    return ordered[tail - 1], ordered[-tail]
