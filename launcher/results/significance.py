"""Deciding whether a result can be told from the best one, or is within its noise."""

import math

from .cells import Cell
from .stats import Estimate, welch_p_value

SIGNIFICANCE = 0.05


def is_within_noise(cell: Cell, best: Cell) -> bool:
    """Return whether Welch's t-test fails to tell a cell from the best.

    A larger share of diverged jobs is never noise.
    """
    if cell.rank.diverged_share > best.rank.diverged_share:
        return False
    return welch_p_value(cell.scores, best.scores) >= SIGNIFICANCE


def is_as_good(cell: Cell, best: Cell) -> bool:
    """Return whether a table marks a cell: it is the best, or within the noise of the best.

    One seed shows no noise, so then only the best itself is marked.
    """
    if cell.rank == best.rank:
        return True
    return len(cell.scored) > 1 and len(best.scored) > 1 and is_within_noise(cell, best)


def intervals_overlap(estimate: Estimate | None, best: Estimate) -> bool:
    """Return whether an estimate's interval overlaps the best one's."""
    if estimate is None or not math.isfinite(estimate.iqm):
        return False
    values = [value for value in estimate if value is not None]
    best_values = [value for value in best if value is not None]
    return max(min(values), min(best_values)) <= min(max(values), max(best_values))
