"""Deciding whether a result can be told from the best one, or is within its noise."""

import math

from . import intervals
from .cells import Cell
from .stats import SIGNIFICANCE, Strata, welch_p_value


def significance_among(columns: int) -> float:
    """Return the two-sided level at which each of so many columns is tested against the best.

    The best of many is partly the luckiest. The truly best column can lose to any of the others,
    so a one-sided 5% is shared out among them, as in Hsu's comparisons with the best.
    """
    return min(SIGNIFICANCE, 2 * SIGNIFICANCE / max(columns - 1, 1))


def is_within_noise(cell: Cell, best: Cell, columns: int) -> bool:
    """Return whether Welch's t-test fails to tell a cell from the best of so many columns.

    A larger share of diverged jobs is never noise.
    """
    if cell.rank.diverged_share > best.rank.diverged_share:
        return False
    return welch_p_value(cell.sample, best.sample) >= significance_among(columns)


def is_as_good(cell: Cell, best: Cell, columns: int) -> bool:
    """Return whether a table marks a cell: it is the best, or within the noise of the best.

    One seed shows no noise, so then only the best itself is marked.
    """
    if cell.rank == best.rank:
        return True
    shows_noise = cell.sample.shows_noise and best.sample.shows_noise
    return shows_noise and is_within_noise(cell, best, columns)


def wins_within_noise(column: Strata, best: Strata, columns: int) -> bool:
    """Return whether a column's runs may beat the best column's as often as they lose to them."""
    sides = list(zip(column, best, strict=True))
    _, low, high = intervals.improvement(sides, significance_among(columns))
    if low is None or high is None:
        return True
    return low <= 0.5 <= high


def iqm_within_noise(column: Strata, best: Strata) -> bool:
    """Return whether the interval of the difference between two columns' IQMs holds 0.

    The intervals of IQMs already err on the wide side, so many columns need no stricter level.
    """
    lower, upper = sorted(map(intervals.estimate, (column, best)), key=lambda result: result.iqm)
    if not math.isfinite(upper.iqm - lower.iqm):
        return False
    if lower.ci_high is None or upper.ci_low is None:
        return True
    return upper.iqm - lower.iqm <= math.hypot(lower.ci_high - lower.iqm, upper.iqm - upper.ci_low)
