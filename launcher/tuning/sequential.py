"""The test behind `settle`: Welch's t-test, repeated after every seed at a stricter level.

The level depends only on the number of seeds so far, and the first look that passes is final. So it
makes no difference where a seed axis ends, or how often it is lengthened. Over all looks, two
columns with the same mean are told apart less than 5% of the time. `benchmarks/settle.py` measures
that. In this module a higher score is always better.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from statistics import NormalDist
from typing import Literal, NamedTuple

from .student import student_tails

Verdict = Literal["better", "worse", "same", "open"]

FIRST_LOOK = 5
"""No verdict rests on fewer seeds. Of two equal columns whose runs either succeed or fail, three
seeds give one all the successes 3% of the time, and no level would make that look like chance."""

MOST_SEEDS_FORECAST = 1000

# These are the levels at the ends of the first batches. Few studies can pay for more seeds, so
# most of the error is spent on them.
_FIRST_LEVELS = {5: 0.005, 10: 0.01, 15: 0.015, 20: 0.027}
_LATER_LEVELS = 2.7  # a later batch's level is this, divided by the square of its seeds
_LATER_BATCH = 10
_SHARE_WITHIN_BATCH = 0.1  # of the batch's level, for a look before its end
_ROUNDING = 1e-12


def batch_end(seeds: int) -> int:
    """Return how many seeds there are at the end of the batch that follows this many."""
    later = (seeds // _LATER_BATCH + 1) * _LATER_BATCH
    return min((end for end in _FIRST_LEVELS if end > seeds), default=later)


@functools.lru_cache(4096)
def level(seeds: int) -> float:
    """Return the two-sided level of the look at this many seeds. It is 0 if there is no look.

    Most of the error is spent at the ends of batches. The levels have a finite sum, so that a
    longer axis can never use up more than is left.
    """
    if seeds < FIRST_LOOK:
        return 0
    end = batch_end(seeds - 1)
    at_batch_end = _FIRST_LEVELS.get(end, _LATER_LEVELS / end**2)
    if seeds == end:
        return at_batch_end
    return _SHARE_WITHIN_BATCH * at_batch_end


class Evidence(NamedTuple):
    """What the first seeds of a column and of its baseline have shown."""

    seeds: int
    difference: float
    """This is the column's mean less the baseline's."""
    variances: tuple[float, float]

    def verdict(self, margin: float | None) -> Verdict:
        """Return what the look at these seeds finds.

        A difference that is surely within the margin is "same" even if it is surely not 0, since
        the margin says that so little does not matter.
        """
        significance = level(self.seeds)
        size = abs(self.difference)
        # The truth can lie beyond only one end of the margin, so each end may have the whole level.
        if margin is not None and self.is_beyond_noise(margin - size, 2 * significance):
            return "same"
        if not self.is_beyond_noise(size, significance):
            return "open"
        if self.difference > 0:
            return "better"
        return "worse"

    def is_beyond_noise(self, gap: float, significance: float) -> bool:
        """Return whether a gap between means is positive by Welch's test, at a two-sided level."""
        if gap <= 0 or not significance:
            return False
        total = sum(self.variances)
        if total == 0:
            return True
        t = gap / math.sqrt(total / self.seeds)
        if not t > _normal_quantile(significance):  # Student's is further out, and slower to find
            return False
        freedom = (self.seeds - 1) / sum((variance / total) ** 2 for variance in self.variances)
        return student_tails(t, freedom) < significance

    def seeds_needed(self, margin: float | None) -> int | None:
        """Estimate how many more seeds would give a verdict, if means and spreads stay as they are.

        Return None if there are too few seeds to tell, or `MOST_SEEDS_FORECAST` would not do.
        """
        if self.seeds < FIRST_LOOK:
            return None
        seeds = batch_end(self.seeds)
        while seeds <= self.seeds + MOST_SEEDS_FORECAST:
            if self._replace(seeds=seeds).verdict(margin) != "open":
                return seeds - self.seeds
            seeds = batch_end(seeds)
        return None


def looks(pairs: Iterable[tuple[float, float]]) -> Iterator[Evidence]:
    """Yield the evidence after each seed, given the column's and the baseline's score on each."""
    ours = _Sample()
    theirs = _Sample()
    for score, baseline_score in pairs:
        ours.add(score)
        theirs.add(baseline_score)
        difference = ours.mean - theirs.mean
        if math.isclose(ours.mean, theirs.mean, rel_tol=_ROUNDING):
            difference = 0
        yield Evidence(ours.size, difference, (ours.variance, theirs.variance))


class _Sample:
    """The mean and the variance of the scores so far, by Welford's updates."""

    def __init__(self) -> None:
        self.size = 0
        self.mean = 0.0
        self._squares = 0.0

    def add(self, score: float) -> None:
        self.size += 1
        deviation = score - self.mean
        self.mean += deviation / self.size
        self._squares += deviation * (score - self.mean)

    @property
    def variance(self) -> float:
        return self._squares / max(self.size - 1, 1)


@functools.cache
def _normal_quantile(significance: float) -> float:
    return -NormalDist().inv_cdf(significance / 2)
