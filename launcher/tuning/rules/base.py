"""What every tuning rule does, and what a new one must add."""

import abc
from collections.abc import Callable

from ..records import Ask
from ..standings import Standings

Choose = Callable[[Standings], int]
"""A function that picks one of a search's untried candidates."""


def in_order(search: Standings) -> int:
    """Return the first candidate that has not been tried."""
    return next(iter(search.untried))


class Rule(abc.ABC):
    """Decides from a search's standings which jobs to run, and how far.

    A subclass defines `_next` and `forecast`. This class stops at the target, if there is one,
    and confirms the winner on fresh seeds.
    """

    def __init__(self, search: Standings, choose: Choose = in_order) -> None:
        self.search = search
        self._choose = choose
        self._budget = search.tuning.budget or 0

    def next(self) -> Ask | None:
        """Return what to run next. If that is None and no job is open, the search is over."""
        if not self._is_at_target():
            ask = self._next()
            if ask:
                return ask
        return self._confirm_winner()

    def is_behind(self, job_id: str) -> bool:
        """Return whether a running job is to be stopped short of what was asked."""
        return False

    @abc.abstractmethod
    def forecast(self) -> list[tuple[int, float] | None]:
        """Return for each rung how many candidates will reach it and at what cost, where known."""

    @abc.abstractmethod
    def _next(self) -> Ask | None:
        """Return the next step of the search itself, or None if there is none for now."""

    def _confirm_winner(self) -> Ask | None:
        """Ask for the leader's fresh seeds, once nothing else is running."""
        search = self.search
        if search.open or not search.tuning.confirm:
            return None
        ranking = search.ranking()
        if not ranking:
            return None
        leader, rung = ranking[0]
        if rung < search.first_full_rung:
            return None
        unasked = [job for job in search.fresh_jobs(leader) if not search.of_job[job].asked]
        if not unasked or any(job in search.barred for job in unasked):
            return None
        return Ask(unasked, step=None)

    def _candidates_left(self) -> int:
        """Return how many more candidates may be tried."""
        search = self.search
        if not search.tuning.trials:
            return len(search.untried)
        return max(0, min(len(search.untried), search.tuning.trials - self._candidates_tried()))

    def _candidates_tried(self) -> int:
        return len(self.search.candidates) - len(self.search.untried)

    def _is_at_target(self) -> bool:
        """Return whether some candidate has met the target on every task, at full length."""
        search = self.search
        if search.tuning.target is None:
            return False
        target = search.sign * search.tuning.target
        return any(min(means) >= target for means in search.scored[search.first_full_rung].values())
