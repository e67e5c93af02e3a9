"""Summarising and ranking the columns of a table over all its tasks."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Protocol

from .cells import Cell
from .significance import iqm_within_noise, wins_within_noise
from .stats import Estimate, ProfilePoint, Sides, Strata

_RANKED_FIGURES = 12  # so that rounding errors, which depend on units, break no tie


class Method(Protocol):
    """A way to compute intervals. The modules `intervals` and `bootstrap` are the two."""

    def estimate(self, strata: Strata) -> Estimate: ...

    def mean(self, strata: Strata) -> Estimate: ...

    def median(self, strata: Strata) -> Estimate: ...

    def improvement(self, tasks: Sides) -> Estimate: ...

    def profile(
        self, strata: Strata, scores: Sequence[float], minimize: bool = False
    ) -> list[ProfilePoint]: ...


class AcrossTasks:
    """The summary of each column that has an outcome on every task.

    If the tasks share a scale, that is the IQM. Otherwise it is the win rate, which compares runs
    only within a task, and so does not depend on any task's units.
    """

    def __init__(
        self, columns: Mapping[str, Sequence[Cell]], shares_scale: bool, method: Method
    ) -> None:
        self.columns = columns
        self.shares_scale = shares_scale
        self._method = method
        self._rivals: dict[object, list[str]] = {}
        self._outcomes = {
            column: [cell.outcomes for cell in cells] for column, cells in columns.items()
        }
        self.has_several_tasks = any(len(cells) > 1 for cells in columns.values())
        self._minimize = any(cells[0].minimize for cells in columns.values())

    @functools.cached_property
    def iqms(self) -> dict[str, Estimate]:
        """Each column's IQM. It is empty unless there are several tasks on one scale."""
        if not (self.has_several_tasks and self.shares_scale):
            return {}
        return {column: self._method.estimate(tasks) for column, tasks in self._outcomes.items()}

    @functools.cached_property
    def win_rates(self) -> dict[str, Estimate]:
        """Each column's chance that one of its runs beats a rival's run on the same task."""
        rates = {}
        for column, tasks in self._outcomes.items():
            others = [self._outcomes[rival] for rival in self.rivals(column) if rival != column]
            if not (others and self.has_several_tasks):
                continue
            theirs = [[run for runs in task for run in runs] for task in zip(*others, strict=True)]
            if self._minimize:
                sides = zip(theirs, tasks, strict=True)
            else:
                sides = zip(tasks, theirs, strict=True)
            rate = self._method.improvement(list(sides))
            if all(len(runs) == 1 for runs in tasks):  # one seed shows no noise
                rate = Estimate(rate.iqm, None, None)
            rates[column] = rate
        return rates

    @property
    def summaries(self) -> dict[str, Estimate]:
        """The figure that a table shows for each column."""
        if self.shares_scale:
            return self.iqms
        return self.win_rates

    def rivals(self, column: str) -> list[str]:
        """Return the columns that this one may be ranked with, itself among them."""
        group = self.columns[column][0].group
        key = id(group.sweep), group.code
        if key not in self._rivals:
            columns = self.columns.items()
            self._rivals[key] = [c for c, cells in columns if group.is_comparable(cells[0].group)]
        return self._rivals[key]

    def rank(self, column: str) -> tuple[float, ...]:
        """Return a sort key that puts the best column first."""
        if column not in self.columns:
            return (math.inf, math.inf, math.inf)
        ranks = [cell.rank for cell in self.columns[column]]
        diverged = sum(rank.diverged_share for rank in ranks)
        means = sum(rank.signed_mean for rank in ranks)
        if not self.has_several_tasks:
            return (0, diverged, means)
        if self.shares_scale:
            iqm = self.iqms[column].iqm
            signed_iqm = iqm if self._minimize else -iqm
            return (_rounded(signed_iqm), diverged, _rounded(means))
        if column not in self.win_rates:
            return (0, diverged, 0)
        return (-_rounded(self.win_rates[column].iqm), diverged, 0)

    def is_within_noise(self, column: str, best: str) -> bool:
        """Return whether a column cannot be told from the best. With one seed, none can."""
        outcomes = self._outcomes[column], self._outcomes[best]
        if self.shares_scale:
            return iqm_within_noise(*outcomes)
        return wins_within_noise(*outcomes, len(self.rivals(best)))

    def is_marked(self, column: str) -> bool:
        """Return whether a table marks a column: it is the best of its rivals, or within the noise.

        One seed shows no noise, so then only the best itself is marked.
        """
        summary = self.summaries.get(column)
        if summary is None or not math.isfinite(summary.iqm) or len(self.rivals(column)) < 2:
            return False
        best = min(self.rivals(column), key=self._ranks.__getitem__)
        if self._ranks[column][0] == self._ranks[best][0]:
            return True
        if summary.ci_low is None or self.summaries[best].ci_low is None:
            return False
        # Nothing can be told from a best whose interval diverged runs have left without an end.
        for rival in sorted(self.rivals(column), key=self._ranks.__getitem__):
            if rival == column:
                break
            if not self.is_within_noise(column, rival):
                return False
            if not any(end in (-math.inf, math.inf) for end in self.summaries[rival]):
                break
        return True

    @functools.cached_property
    def _ranks(self) -> dict[str, tuple[float, ...]]:
        return {column: self.rank(column) for column in self.columns}

    def profiles(self) -> dict[str, list[ProfilePoint]]:
        """Return each column's performance profile. All have the same thresholds."""
        runs = {run for tasks in self._outcomes.values() for task in tasks for run in task}
        scores = sorted(filter(math.isfinite, runs))
        return {
            column: self._method.profile(tasks, scores, self._minimize)
            for column, tasks in self._outcomes.items()
        }


def _rounded(value: float) -> float:
    return float(f"{value:.{_RANKED_FIGURES}g}")
