"""The statistics of a report. They need no NumPy, so that the base install has them.

A *stratum* is one task's scores, with one score for each run.
"""

import bisect
import itertools
import math
import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..metrics.curves import mean_and_std

RESAMPLES = 2000
_INTEGRATION_STEPS = 200
_PROFILE_POINTS = 100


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


def estimate(strata: Sequence[Sequence[float]]) -> Estimate:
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


def improvement(tasks: Sequence[tuple[Sequence[float], Sequence[float]]]) -> Estimate:
    """Return the chance that a run of the first side beats one of the second, on a random task.

    A tie counts as half. For the interval, each side's runs are resampled within each task.
    """
    pairs = sorted((sorted(first), sorted(second)) for first, second in tasks)
    chance = math.fsum(_win_rate(first, second) for first, second in pairs) / len(pairs)
    if all(len(first) == 1 and len(second) == 1 for first, second in pairs):
        return Estimate(chance, None, None)
    rng = random.Random(0)
    rates_by_task = []
    for first, second in pairs:
        first_resamples = _resamples([first], rng)
        second_resamples = _resamples([second], rng)
        rates_by_task.append(map(_win_rate, first_resamples, second_resamples))
    means = (math.fsum(rates) / len(pairs) for rates in zip(*rates_by_task, strict=True))
    low, high = _interval(means)
    return Estimate(chance, low, high)


def profile(
    strata: Sequence[Sequence[float]], scores: Sequence[float], minimize: bool = False
) -> list[ProfilePoint]:
    """Return a performance profile, the run-score distribution of Agarwal et al.

    `scores` are the thresholds, in rising order. Of very many, an even sample is taken.
    """
    if len(scores) > _PROFILE_POINTS:
        last = len(scores) - 1
        scores = [scores[round(n * last / (_PROFILE_POINTS - 1))] for n in range(_PROFILE_POINTS)]
    sign = -1 if minimize else 1
    strata = sorted(sorted(sign * value for value in stratum) for stratum in strata)
    has_interval = any(len(stratum) > 1 for stratum in strata)
    rng = random.Random(0)
    resampled_by_task = [_resampled_fractions(len(stratum), rng) for stratum in strata]

    points = []
    for score in scores:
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


def _resamples(
    strata: Sequence[Sequence[float]], rng: random.Random
) -> Iterable[tuple[float, ...]]:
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


def _win_rate(first: Sequence[float], second: Sequence[float]) -> float:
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
    return _student_tails(abs(mean_1 - mean_2) / error, freedom)


def _student_tails(t: float, freedom: float) -> float:
    """Return the probability that Student's t, with these degrees of freedom, lies beyond ±t."""
    # With t = sqrt(freedom) tan(angle), Student's density is a power of cos(angle).
    width = math.atan(t / math.sqrt(freedom)) / _INTEGRATION_STEPS
    area = width * sum(
        math.cos((step + 0.5) * width) ** (freedom - 1) for step in range(_INTEGRATION_STEPS)
    )
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    return max(0.0, 1 - 2 * scale * area)
