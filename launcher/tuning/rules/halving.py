"""Successive halving, first by steps and then by seeds.

The guarantee is that on curves that never cross, the best candidate that was tried wins. It holds
for any budget, number of workers, order of results and lateness of pauses, because of one rule:

    A rung's leader always goes up to the next rung, if that rung is needed to name a winner.

So the best candidate leads the first rung, goes up, leads the second, and so on to the last. The
budget holds beside this, because each rung keeps one place until all below it have their scores.
"""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..budget import Budget
from ..records import Ask, stored_step
from ..standings import WORST
from .base import Rule

REDUCTION_FACTOR = 3

# If the first candidates all fail, the script is at fault. The budget says how many that takes,
# within these limits.
_MIN_FAILURES_TO_GIVE_UP = 4
_MAX_FAILURES_TO_GIVE_UP = 10
_MAX_LATE_FAILURES = 3  # of promoted candidates, for a search that has used its budget
_FINALISTS = 2
_MIN_BUDGET_FOR_FINAL = 6  # as a multiple of the final's price
_EPSILON = 1e-9


class _Level(NamedTuple):
    """This says how one rung stands."""

    price: float
    """This is the cost of bringing one candidate here from the rung below."""
    arrived: int
    """This many candidates have been sent here, or have run this far unasked."""
    running: int
    """This many of those have no score here yet, and have been sent no further."""
    waiting: int
    """This many could be sent here now. At the first rung, they are the untried ones."""
    is_leader_waiting: bool
    adds_seeds: bool
    """This is true for the rungs after the first full-length one."""


class Halving(Rule):
    """Each rung has a quota, a third of the one below, as large as the budget allows.

    A rung's *openings* are how many more candidates are to go there. They are worked out anew for
    each decision, from what jobs have really cost. The *final* is the first rung that adds seeds.
    """

    def forecast(self) -> list[tuple[int, float] | None]:
        budget = Budget(self.search)
        levels = self._levels(budget)
        openings = self._plan(levels, budget, reserve=0)
        return [(count, count * level.price) for count, level in zip(openings, levels, strict=True)]

    def _next(self) -> Ask | None:
        """Fill lower rungs first, so that each choice is made among as many as can be."""
        budget = Budget(self.search)
        if self._is_hopeless(budget):
            return None
        completion = self._complete_a_candidate(budget)
        if completion:
            return completion
        levels = self._levels(budget)
        openings = self._plan(levels, budget, reserve=budget.repeat_cost())
        if budget.repeat_cost() and self._can_test_resuming(levels, openings):
            candidate, _ = self._first_in_line(1)
            return self._ask(candidate, 1)
        if openings[0]:
            return self._ask(self._choose(self.search), 0)

        incoming = levels[0].running  # how many are yet to get a score at the rung below
        for rung, level in enumerate(levels[1:], 1):
            if openings[rung] and level.waiting:
                candidate, rank = self._first_in_line(rung)
                # Rather than idle, promote it early, but keep openings for those that may beat it.
                scored = len(self.search.scored[rung - 1])
                if openings[rung] > math.ceil(incoming * rank / (scored + 1)):
                    if openings[rung] + level.arrived == 1:
                        # It would be alone there and so go up again, which needs no pause.
                        rung = max(rung, self.search.first_full_rung)
                    return self._ask(candidate, rung)
            incoming = openings[rung] + level.running
        return None

    def _complete_a_candidate(self, budget: Budget) -> Ask | None:
        """Ask for the jobs that a tried candidate lacks at the first rung, if the budget allows.

        A candidate has no score without them, so a new task would otherwise oust all the leaders.
        """
        search = self.search

        def merit(candidate: int) -> tuple[float, float]:
            standings = (search.of_job[job] for job in search.candidates[candidate])
            reached = (max(each.scores.items()) for each in standings if each.scores)
            return max(reached, default=(0, WORST))

        if not search.partly_tried:
            return None
        ask = self._ask(max(sorted(search.partly_tried), key=merit), 0)
        cost = len(ask.jobs) * search.tuning.share(search.rungs[0].step) / search.tasks
        if not ask.jobs or cost > budget.left + _EPSILON:
            return None
        return ask

    def _can_test_resuming(self, levels: Sequence[_Level], openings: Sequence[int]) -> bool:
        """Return whether to promote a candidate ahead of time, to see if the script resumes.

        If it does not, promotions cost more, and that must be known before the first rung is full.
        """
        second = levels[1]
        has_places_to_spare = openings[1] > second.arrived + REDUCTION_FACTOR
        has_choice = second.waiting >= 2 * REDUCTION_FACTOR
        return has_places_to_spare and has_choice and not second.running and second.arrived < 2

    def _ask(self, candidate: int, rung: int) -> Ask:
        search = self.search
        step = search.rungs[rung].step
        job_ids = search.jobs_at(candidate, rung)
        return Ask([job for job in job_ids if search.of_job[job].asked < step], stored_step(step))

    def _is_hopeless(self, budget: Budget) -> bool:
        """Return whether so many candidates have failed that the search must give up.

        Each leader that fails has a successor, so without a limit the budget would not hold.
        """
        search = self.search
        limit = min(max(_MIN_FAILURES_TO_GIVE_UP, self._budget), _MAX_FAILURES_TO_GIVE_UP)
        if len(search.lost) >= limit and not any(search.scored):
            return True
        if budget.left > _EPSILON:
            return False
        return sum(map(self._was_promoted, search.lost)) >= _MAX_LATE_FAILURES

    def _was_promoted(self, candidate: int) -> bool:
        search = self.search
        if len(search.rungs) == 1:
            return False
        step = search.rungs[1].step
        return all(search.of_job[job].asked >= step for job in search.jobs_at(candidate, 1))

    def _arrived(self, rung: int) -> set[int]:
        return self.search.sent[rung] | self.search.scored[rung].keys()

    def _waiting(self, rung: int) -> set[int]:
        """Return the candidates that have a score at the rung below, and could be sent here."""
        search = self.search
        return search.scored[rung - 1].keys() - self._arrived(rung) - search.stopped_candidates

    def _waiting_leader(self, rung: int, waiting: set[int]) -> int | None:
        """Return the waiting candidate whose score beats all that have gone up, if there is one."""
        if not waiting:
            return None
        scores = self.search.scores(rung - 1)
        best = max(sorted(waiting), key=scores.__getitem__)
        gone_up = self._arrived(rung) & scores.keys()
        if all(scores[best] > scores[other] for other in gone_up):
            return best
        return None

    def _first_in_line(self, rung: int) -> tuple[int, int]:
        """Return the next candidate to send to a rung, and its rank below, counted from 1.

        After the leader, candidates go in order of their smoothed scores.
        """
        waiting = self._waiting(rung)
        scores = self.search.scores(rung - 1)
        first = self._waiting_leader(rung, waiting)
        if first is None:
            scores = self.search.smoothed_scores(rung - 1)
            first = max(sorted(waiting), key=scores.__getitem__)
        return first, sum(score >= scores[first] for score in scores.values())

    def _levels(self, budget: Budget) -> list[_Level]:
        search = self.search
        full = search.first_full_rung
        levels = []
        for rung, price in enumerate(budget.prices()):
            running = search.sent[rung] - search.scored[rung].keys()
            if rung + 1 < len(search.rungs):
                running -= search.sent[rung + 1]
            waiting_count = self._candidates_left()
            is_leader_waiting = False
            if rung > 0:
                waiting = self._waiting(rung)
                waiting_count = len(waiting)
                is_leader_waiting = self._waiting_leader(rung, waiting) is not None
            arrived = len(self._arrived(rung))
            levels.append(
                _Level(price, arrived, len(running), waiting_count, is_leader_waiting, rung > full)
            )
        return levels

    def _plan(self, levels: Sequence[_Level], budget: Budget, reserve: float) -> list[int]:
        """Return each rung's openings. `reserve` is kept back for each finalist."""
        left = budget.left
        least = self._quotas_with_final(levels, budget)
        if least:
            left -= _FINALISTS * reserve
        else:
            least = [int(not level.adds_seeds) for level in levels]

        def openings_for(first_quota: int) -> list[int]:
            quotas = [
                max(minimum, int(first_quota / REDUCTION_FACTOR**rung + 0.5))
                for rung, minimum in enumerate(least)
            ]
            return _openings(levels, quotas)

        def cost_of(first_quota: int) -> float:
            return _cost(levels, openings_for(first_quota))

        # At this first quota, every candidate reaches the top rung. A range's length has a limit.
        most = min(len(self.search.candidates) * REDUCTION_FACTOR ** (len(levels) - 1), 1 << 60)
        too_large = bisect.bisect_right(range(most + 1), left + _EPSILON, key=cost_of)
        return _topped_up(levels, openings_for(max(0, too_large - 1)), left)

    def _quotas_with_final(self, levels: Sequence[_Level], budget: Budget) -> list[int] | None:
        """Return the least quotas that give two finalists more seeds, or None if that is too dear.

        A winner on one seed is mostly luck, so late pauses do not cost the finalists their seeds.
        """
        final = self.search.first_full_rung + 1
        if final == len(levels):
            return None
        if _MIN_BUDGET_FOR_FINAL * levels[final].price > self._budget - self.search.tuning.confirm:
            return None
        quotas = [_FINALISTS * (rung <= final) for rung in range(len(levels))]
        if _cost(levels, _openings(levels, quotas)) > budget.left + budget.lateness() + _EPSILON:
            return None
        return quotas


def _openings(levels: Sequence[_Level], quotas: Sequence[int]) -> list[int]:
    """Return how many more candidates each rung takes. This is where the guarantee is kept."""
    openings = []
    incoming = 0
    for level, quota in zip(levels, quotas, strict=True):
        count = max(0, quota - level.arrived)
        names_the_winner = not level.adds_seeds or level.arrived > 0
        if names_the_winner and (level.is_leader_waiting or incoming):
            count = max(count, 1)  # the place of the leader, or of one that may turn out to lead
        count = min(count, level.waiting + incoming)
        if level.adds_seeds and level.arrived + count == 1:
            count = 0  # with no rival, more seeds would decide nothing
        openings.append(count)
        incoming = count + level.running
    return openings


def _topped_up(levels: Sequence[_Level], openings: list[int], left: float) -> list[int]:
    """Spend what the rounding of quotas has left over, on the highest rungs that can take it."""
    for rung, level in reversed(list(enumerate(levels))):
        while _cost(levels, openings) + level.price <= left + _EPSILON:
            quotas = [each.arrived + count for each, count in zip(levels, openings, strict=True)]
            quotas[rung] += 1
            more = _openings(levels, quotas)
            if more == openings or _cost(levels, more) > left + _EPSILON:
                break
            openings = more
    return openings


def _cost(levels: Sequence[_Level], openings: Sequence[int]) -> float:
    return sum(count * level.price for count, level in zip(openings, levels, strict=True))
