"""The default 95% intervals, which hold with as few as three seeds.

A mean gets Student's interval, and a probability gets Wilson's. `benchmarks/coverage.py` measures
how often each covers the truth.
"""

import bisect
import itertools
import math
import statistics
from collections.abc import Sequence

from ..metrics.curves import mean_and_std
from ..tuning.student import student_quantile
from .stats import (
    SIGNIFICANCE,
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

_BISECTIONS = 40
_CLIPPED_ONE_IN = 12  # of the runs at each end, when the spread of several tasks is measured
_HEAVY_TAILS = 0.5
"""A mean gets this share of its degrees of freedom, since rare failed seeds make spreads unsure."""
_PRIOR_RUNS = 0.5  # this many runs, at even odds, keep a task's variance from being 0


def estimate(strata: Strata) -> Estimate:
    """Return the interquartile mean of all runs, with equal weight for each task, and its interval.

    An infinite score stands for a run that has diverged.
    """
    strata = sorted(map(sorted, strata))
    runs = sorted(itertools.chain(*strata))
    trimmed_share = len(runs) // 4 / len(runs)
    if len({len(stratum) for stratum in strata}) == 1:
        iqm = interquartile_mean(runs)
    else:
        iqm = _trimmed_mean(strata, trimmed_share)
    if len(runs) == len(strata) or not math.isfinite(iqm):
        return Estimate(iqm, None, None)

    # Few runs cannot be cut at their exact quartiles, which moves the IQM away from its target.
    centres = [iqm, _trimmed_mean(strata, 0.25)]
    finite = list(filter(math.isfinite, runs))
    if len(strata) == 1:
        centres.append(mean_and_std(finite)[0])  # for few runs, the mean is the steadier centre
        reach = _student_reach([finite])
    else:
        # An outlier hardly moves the IQM, so it must not widen the interval without bound.
        clipped = len(runs) // _CLIPPED_ONE_IN
        floor = max(runs[clipped], finite[0])
        ceiling = min(runs[-1 - clipped], finite[-1])
        winsorized = [[min(max(run, floor), ceiling) for run in stratum] for stratum in strata]
        reach = _student_reach(winsorized) / (1 - 2 * trimmed_share)
    low = min(centres) - reach
    high = max(centres) + reach

    # If a quarter of all runs might diverge, then the true IQM might be infinite.
    if len(finite) < len(runs):
        diverged = [(sum(map(math.isinf, part)) / len(part), len(part)) for part in strata]
        most_diverged = _wilson([_Fraction(*task) for task in diverged], SIGNIFICANCE)[1]
        if most_diverged > 0.25 and runs[0] == -math.inf:
            low = -math.inf
        elif most_diverged > 0.25:
            high = math.inf
    return Estimate(iqm, low, high)


def mean(strata: Strata) -> Estimate:
    """Return the mean of the tasks' means, and Student's interval for it."""
    centre = mean_of_tasks(strata)
    if all(len(stratum) == 1 for stratum in strata) or not math.isfinite(centre):
        return Estimate(centre, None, None)
    reach = _student_reach(strata, freedom_share=_HEAVY_TAILS)
    return Estimate(centre, centre - reach, centre + reach)


def median(strata: Strata) -> Estimate:
    """Return the median of the tasks' means, and an interval made from each task's own.

    The ends are the medians of the tasks' own lower and upper limits. An end can only be wrong
    if a limit is wrong in that half of the tasks, so those tasks share the chance of an error.
    """
    centre = median_of_tasks(strata)
    if any(len(stratum) == 1 for stratum in strata) or not math.isfinite(centre):
        return Estimate(centre, None, None)
    significance = SIGNIFICANCE / (len(strata) // 2 + 1)
    lows = []
    highs = []
    for stratum in strata:
        task_mean = mean_of_tasks([stratum])
        reach = 0.0
        if math.isfinite(task_mean):
            reach = _student_reach([stratum], significance)
        lows.append(task_mean - reach)
        highs.append(task_mean + reach)
    return Estimate(centre, statistics.median(lows), statistics.median(highs))


def _trimmed_mean(strata: Strata, share: float) -> float:
    """Return the mean without this share of the weight at each end. Tasks weigh the same."""
    # Whole weights leave no rounding error, which could let in a sliver of an infinite score.
    task_weight = 4 * math.lcm(*map(len, strata)) * sum(map(len, strata))
    total = task_weight * len(strata)
    cut = round(share * total)
    weighted = sorted((run, task_weight // len(part)) for part in strata for run in part)
    if weighted[0][0] == weighted[-1][0]:  # rounding must not move a constant
        return weighted[0][0]
    mean = 0.0
    start = 0
    for run, weight in weighted:
        kept = min(start + weight, total - cut) - max(start, cut)
        if kept > 0:
            mean += run * (kept / (total - 2 * cut))
        start += weight
    return mean


def _student_reach(
    strata: Strata, significance: float = SIGNIFICANCE, freedom_share: float = 1
) -> float:
    """Return half the width of Student's interval for the mean of the tasks' means.

    The degrees of freedom are this share of Satterthwaite's, and no fewer than any one task has.
    A task with one run is taken to be as noisy as the noisiest of the others.
    """
    stds = [mean_and_std(stratum)[1] for stratum in strata]
    known = [std for std in stds if std is not None]
    if not known:
        return math.inf
    errors = []
    for stratum, std in zip(strata, stds, strict=True):
        if std is None:
            std = max(known)
        errors.append((std / math.sqrt(len(stratum)), max(len(stratum) - 1, 1)))
    total = math.hypot(*(error for error, _ in errors))
    if total == 0:
        return 0.0
    freedom = 1 / sum((error / total) ** 4 / own_freedom for error, own_freedom in errors)
    freedom = max(freedom_share * freedom, min(own_freedom for _, own_freedom in errors))
    return student_quantile(significance, round(freedom, 1)) * total / len(strata)


class _Fraction:
    """The fraction of one task's runs that pass some test."""

    def __init__(self, observed: float, runs: float) -> None:
        self.observed = observed
        self.runs = runs

    def variance(self, truth: float) -> float:
        """Return the variance of the observed value, if this is the true one."""
        return truth * (1 - truth) / self.runs


class _WinRate(_Fraction):
    """The fraction of pairs of runs, on one task, that the first side wins."""

    def __init__(self, first: Sequence[float], second: Sequence[float]) -> None:
        super().__init__(win_rate(first, second), min(len(first), len(second)))
        self._pairs = len(first) * len(second)
        self._mean_runs = (len(first) + len(second)) / 2

    def variance(self, truth: float) -> float:
        """Return Hanley and McNeil's variance, in Newcombe's symmetric form."""
        overlap = (1 - truth) / (2 - truth) + truth / (1 + truth)
        return truth * (1 - truth) * (1 + (self._mean_runs - 1) * overlap) / self._pairs


def _wilson(tasks: Sequence[_Fraction], significance: float) -> tuple[float, float]:
    """Return Wilson's interval for the mean of the tasks' fractions.

    It holds each true value from which the observed one is not too many standard errors away. So
    three wins out of three still leave room for doubt, which no resampling of them does.
    """
    observed = math.fsum(task.observed for task in tasks) / len(tasks)
    # Tasks whose fractions differ are together less noisy than tasks that all have their mean.
    smoothed = [
        (task.observed * task.runs + _PRIOR_RUNS / 2) / (task.runs + _PRIOR_RUNS) for task in tasks
    ]
    common = math.fsum(smoothed) / len(tasks)
    apart = math.fsum(task.variance(own) for task, own in zip(tasks, smoothed, strict=True))
    alike = math.fsum(task.variance(common) for task in tasks)
    z = statistics.NormalDist().inv_cdf(1 - significance / 2)
    factor = z**2 * apart / alike / len(tasks) ** 2

    def end_towards(outside: float) -> float:
        inside = observed
        for _ in range(_BISECTIONS):
            truth = (inside + outside) / 2
            if (truth - observed) ** 2 <= factor * sum(task.variance(truth) for task in tasks):
                inside = truth
            else:
                outside = truth
        return round(inside, 9)

    return min(end_towards(0), observed), max(end_towards(1), observed)


def improvement(tasks: Sides, significance: float = SIGNIFICANCE) -> Estimate:
    """Return the chance that a run of the first side beats one of the second, on a random task.

    A tie counts as half.
    """
    rates = [_WinRate(first, second) for first, second in tasks]
    chance = math.fsum(rate.observed for rate in rates) / len(rates)
    if all(len(first) == 1 and len(second) == 1 for first, second in tasks):
        return Estimate(chance, None, None)
    return Estimate(chance, *_wilson(rates, significance))


def profile(strata: Strata, scores: Sequence[float], minimize: bool = False) -> list[ProfilePoint]:
    """Return a performance profile, the run-score distribution of Agarwal et al.

    `scores` are the thresholds, in rising order. Each point has an interval of its own.
    """
    sign = -1 if minimize else 1
    strata = [sorted(sign * value for value in stratum) for stratum in strata]
    has_interval = any(len(stratum) > 1 for stratum in strata)
    points = []
    for score in thresholds(scores):
        tasks = [
            _Fraction(1 - bisect.bisect_right(stratum, sign * score) / len(stratum), len(stratum))
            for stratum in strata
        ]
        low = high = None
        if has_interval:
            low, high = _wilson(tasks, SIGNIFICANCE)
        fraction = math.fsum(task.observed for task in tasks) / len(tasks)
        points.append(ProfilePoint(score, fraction, low, high))
    return points
