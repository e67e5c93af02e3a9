"""What every tuning rule does, and what a new one must add."""

import abc
from collections.abc import Callable

from ..records import Ask
from ..standings import Standings

Choose = Callable[[Standings], int]
"""Gives one of the untried candidates."""


def in_order(search: Standings) -> int:
    return next(iter(search.untried))


class Rule(abc.ABC):
    def __init__(self, search: Standings, choose: Choose = in_order) -> None:
        self.search, self._choose = search, choose
        self._budget = search.tuning.budget or 0

    def next(self) -> Ask | None:
        """With None and no open job, the search is over."""
        search = self.search
        if ask := None if self._is_at_target() else self._next():
            return ask
        if search.open or not search.tuning.confirm or not (ranking := search.ranking()):
            return None
        leader, rung = ranking[0]
        fresh = search.fresh_jobs(leader) if rung >= search.first_full_rung else []
        unasked = [job for job in fresh if not search.of_job[job].asked]
        return Ask(unasked, None) if unasked and not {*unasked} & {*search.barred} else None

    def going_on(self, job_id: str) -> Ask | None:
        """For a job that has just reached its rung: the ask that spares it a pause, if any."""
        return None

    def is_behind(self, job_id: str) -> bool:
        """Whether a running job is to be stopped short of what was asked."""
        return False

    @abc.abstractmethod
    def forecast(self) -> list[tuple[int, float] | None]:
        """For each rung, how many candidates will reach it and what that costs, where known."""

    @abc.abstractmethod
    def _next(self) -> Ask | None: ...

    def _untried(self) -> int:
        search = self.search
        tried = len(search.candidates) - len(search.untried)
        return max(0, min(len(search.untried), (search.tuning.trials or 10**9) - tried))

    def _is_at_target(self) -> bool:
        search, target = self.search, self.search.tuning.target
        means = search.scored[search.first_full_rung].values()
        return target is not None and any(min(own) >= search.sign * target for own in means)
