"""Successive halving, first by steps and then by seeds.

These words are used throughout:

- A rung's *quota* is how many of the best candidates below it are to go there.
- Its *openings* are how many more candidates are still to be sent there.
- Its *price* is the cost of bringing one candidate there from the rung below.
- The *final* is the rung after the first full-length one. There the best get more seeds.

Costs are in full-length runs for each task. `left` is the part of the budget that is still free.
"""

import bisect
import math
from collections.abc import Sequence

from ..records import Ask, stored_step
from .base import Rule

REDUCTION_FACTOR = 3

# If the first candidates all fail, the script is at fault. The budget says how many that takes,
# within these limits.
_MIN_FAILURES_TO_GIVE_UP = 4
_MAX_FAILURES_TO_GIVE_UP = 10
_FINALISTS = 2
_MIN_BUDGET_FOR_FINAL = 6  # as a multiple of the final's price
_MAX_OVERDRAFT_FOR_FINAL = 0.5  # of one job
_EPSILON = 1e-9


class Halving(Rule):
    """Each rung has a quota, a third of the one below, as large as the budget allows.

    Quotas are worked out anew for each decision, from what jobs have really cost. A candidate
    within its quota goes up even if others went before it, so a late one is never shut out.
    """

    def forecast(self) -> list[tuple[int, float] | None]:
        openings = self._openings(self._budget_left(), reserve_for_restarts=False)
        prices = self._prices()
        return [(count, count * price) for count, price in zip(openings, prices, strict=True)]

    def going_on(self, job_id: str) -> Ask | None:
        search = self.search
        candidate = search.roles[job_id].candidate
        rungs_sent_to = [rung for rung, sent in enumerate(search.sent[:-1]) if candidate in sent]
        rung = max(rungs_sent_to, default=0)
        if rung >= search.first_full_rung:
            return None
        waiting = self._waiting(rung)
        if candidate not in waiting or self._is_at_target():
            return None

        left = self._budget_left()
        openings = self._affordable_openings(left)
        scores = search.scores(rung)
        ahead = sum(scores[other] > scores[candidate] for other in waiting)
        still_to_score = openings[rung] + self._running(rung)
        # It goes on only if it would be promoted even if all those still to score beat it.
        if ahead + still_to_score < openings[rung + 1]:
            return self._ask(candidate, rung + 1, left)
        return None

    def _next(self) -> Ask | None:
        """Fill lower rungs first, so that each choice is made among as many as can be."""
        if self._is_script_broken():
            return None
        left = self._budget_left()
        openings = self._affordable_openings(left)
        if openings[0]:
            ask = self._ask(self._choose(self.search), 0, left)
            if ask:
                return ask

        incoming = self._running(0)  # how many are yet to get a score at the rung below
        for rung in range(1, len(openings)):
            ask = self._promote(rung, openings[rung], incoming, left)
            if ask:
                return ask
            if incoming:
                incoming = self._running(rung) + openings[rung]
            else:
                incoming = self._running(rung)
        return None

    def _is_script_broken(self) -> bool:
        """Return whether so many have failed, and none has scored, that no settings would work."""
        limit = min(max(_MIN_FAILURES_TO_GIVE_UP, self._budget), _MAX_FAILURES_TO_GIVE_UP)
        return len(self.search.lost) >= limit and not any(self.search.scored)

    def _promote(self, rung: int, openings: int, incoming: int, left: float) -> Ask | None:
        """Send the best candidate that waits below `rung` up to it, if its turn has come."""
        if not openings:
            return None
        waiting = self._waiting(rung - 1)
        if not waiting:
            return None
        scores = self.search.scores(rung - 1)
        best = max(waiting, key=lambda candidate: (scores[candidate], -candidate))
        # Rather than idle, promote it early, but keep openings for those that may beat it.
        rank = sum(score >= scores[best] for score in scores.values())
        expected_to_beat_it = math.ceil(incoming * rank / (len(scores) + 1))
        if openings <= expected_to_beat_it:
            return None
        return self._ask(best, rung, left)

    def _waiting(self, rung: int) -> set[int]:
        """Return the candidates that have a score at this rung and could still be promoted."""
        search = self.search
        return search.scored[rung].keys() - search.sent[rung + 1] - search.stopped_candidates

    def _running(self, rung: int) -> int:
        """Return how many candidates have been sent to this rung and have no score there yet."""
        return len(self.search.sent[rung] - self.search.scored[rung].keys())

    def _ask(self, candidate: int, rung: int, left: float) -> Ask | None:
        """Send a candidate to a rung, or return None if that would break the budget.

        Only the way to a first full-length run, and the final, may break it.
        """
        search = self.search
        full = search.first_full_rung
        needs_full_run = left > -_EPSILON and rung > 0 and not search.sent[full]
        if needs_full_run and rung < full and not search.has_resumed:
            cost_from_start = search.tuning.share(search.rungs[rung].step) + self._mean_overshoot()
            if cost_from_start > left + _EPSILON:  # one more pause might leave no full-length run
                rung = full

        step = search.rungs[rung].step
        job_ids = [
            job for job in search.jobs_at(candidate, rung) if search.of_job[job].asked < step
        ]
        cost = self._cost([(job_id, step) for job_id in job_ids])
        if needs_full_run or self._can_afford(cost, rung, left):
            return Ask(job_ids, stored_step(step))
        return None

    def _can_afford(self, cost: float, rung: int, left: float) -> bool:
        """Return whether the budget covers `cost` at this rung, and the rivals that it implies."""
        search = self.search
        full = search.first_full_rung
        final = full + 1
        finalists = 0
        if final < len(search.sent):
            finalists = len(search.sent[final])

        if rung > full and not search.sent[rung]:
            cost *= 2  # the first to get more seeds needs a rival
        if rung <= full and finalists == 1 and len(search.sent[full]) > 1:
            cost += self._prices()[final]  # this is kept for that rival
        if rung == final and finalists < _FINALISTS:
            left = self._left_for_final(left)
        return cost <= max(left, 0) + _EPSILON

    def _left_for_final(self, left: float) -> float:
        """Allow a small overdraft, so that late pauses do not cost finalists their second seed."""
        overshoot = sum(self.search.overshoots.values())
        return left + min(overshoot, _MAX_OVERDRAFT_FOR_FINAL) / self.search.tasks

    def _budget_left(self) -> float:
        """Return the unspent budget, less what open jobs and confirming the winner will take."""
        search = self.search
        promised = self._cost([(job_id, search.of_job[job_id].asked) for job_id in search.open])
        return self._budget - search.tuning.confirm - search.spent - promised

    def _cost(self, targets: Sequence[tuple[str, float]]) -> float:
        """Estimate the cost of running each of these jobs up to its step."""
        search = self.search
        overshoot = self._mean_overshoot()
        cost = 0.0
        for job_id, step in targets:
            standing = search.of_job[job_id]
            if step not in standing.scores:
                start = 0 if search.restarted else standing.reached
                end = min(1, search.tuning.share(step) + overshoot)
                cost += max(0, end - start)
        return cost / search.tasks

    def _mean_overshoot(self) -> float:
        """Estimate how far a job runs past its rung. One that seldom logs is paused late."""
        overshoots = self.search.overshoots
        # The extra 1 makes a single late pause count for little.
        return sum(overshoots.values()) / (len(overshoots) + 1)

    def _prices(self) -> list[float]:
        """Return the cost of bringing a candidate to each rung from the one below."""
        search = self.search
        overshoot = self._mean_overshoot()
        prices = []
        share_before = 0.0
        seeds_before = 0
        for step, seeds in search.rungs:
            share = min(1, search.tuning.share(step) + overshoot)
            if search.restarted and share > share_before:  # the script repeats its earlier steps
                cost_to_continue = share
            else:
                cost_to_continue = share - share_before
            prices.append(seeds_before * cost_to_continue + (seeds - seeds_before) * share)
            share_before = share
            seeds_before = seeds
        return prices

    def _affordable_openings(self, left: float) -> list[int]:
        """Return each rung's openings, or at most one each if even the fewest cost too much.

        With a single opening, the best candidate goes first.
        """
        openings = self._openings(left, reserve_for_restarts=True)
        if _total_price(openings, self._prices()) <= left + _EPSILON:
            return openings
        return [min(count, 1) for count in openings]

    def _openings(self, left: float, reserve_for_restarts: bool) -> list[int]:
        """Return each rung's openings, for the largest first quota that the budget covers."""
        search = self.search
        prices = self._prices()
        rungs = range(len(prices))
        full = search.first_full_rung
        has_final = self._has_final(left, prices)
        if reserve_for_restarts and has_final and not (search.restarted or search.has_resumed):
            # Until the script is seen to resume, keep what the finalists would have to repeat.
            left -= _FINALISTS * sum(search.tuning.share(step) for step, _ in search.rungs[:full])

        min_quotas = [self._min_quota(rung, has_final) for rung in rungs]
        sent_ranks = [self._ranks_of_sent(rung) for rung in rungs]
        running = [self._running(rung) for rung in rungs]
        waiting_below = [self._candidates_left()]
        waiting_below += [len(self._waiting(rung)) for rung in rungs[:-1]]

        def openings_for(first_quota: int) -> list[int]:
            openings = []
            incoming = 0
            for rung in rungs:
                quota = max(min_quotas[rung], int(first_quota / REDUCTION_FACTOR**rung + 0.5))
                # A candidate that was sent but has since dropped out of the quota takes none of it.
                unfilled = quota - bisect.bisect_left(sent_ranks[rung], quota)
                if incoming and quota:  # one that is still on its way may turn out to be the best
                    unfilled = max(unfilled, 1)
                count = min(unfilled, waiting_below[rung] + incoming)
                if rung > full and count + len(sent_ranks[rung]) == 1:
                    count = 0  # with no rival, more seeds would decide nothing
                openings.append(count)
                incoming = count + running[rung]
            return openings

        def cost_of(first_quota: int) -> float:
            return _total_price(openings_for(first_quota), prices)

        # At this first quota, every candidate reaches the top rung. A range's length has a limit.
        max_quota = min(len(search.candidates) * REDUCTION_FACTOR ** rungs[-1], 1 << 60)
        too_large = bisect.bisect_right(range(max_quota + 1), max(left, 0) + _EPSILON, key=cost_of)
        return openings_for(max(0, too_large - 1))

    def _has_final(self, left: float, prices: Sequence[float]) -> bool:
        """Return whether to plan for two finalists on more seeds.

        A winner on one seed is mostly luck, so there is a final whenever it is cheap enough.
        """
        search = self.search
        final = search.first_full_rung + 1
        if final >= len(prices):
            return False
        if _MIN_BUDGET_FOR_FINAL * prices[final] > self._budget - search.tuning.confirm:
            return False
        if search.sent[final]:
            return True
        # A final that can no longer be paid for must not tie up the rest of the budget.
        return _FINALISTS * prices[final] <= self._left_for_final(left) + _EPSILON

    def _min_quota(self, rung: int, has_final: bool) -> int:
        """Return the quota that a rung has however little of the budget is left."""
        full = self.search.first_full_rung
        if has_final and rung <= full + 1:
            return _FINALISTS
        if rung <= full or any(self.search.sent[rung:]):
            return 1
        return 0

    def _ranks_of_sent(self, rung: int) -> Sequence[int]:
        """Return the sorted ranks, at the rung below, of the candidates sent to this one.

        Ranks count from 0. A candidate that was sent comes before any that ties with it.
        """
        sent = self.search.sent[rung]
        if rung == 0 or not sent:
            return range(len(sent))
        scores = self.search.scores(rung - 1)
        # The scores are negated, so that the best sorts first.
        waiting_keys = sorted(-scores[candidate] for candidate in self._waiting(rung - 1))
        sent_keys = sorted(-scores.get(candidate, math.inf) for candidate in sent)
        return [rank + bisect.bisect_left(waiting_keys, key) for rank, key in enumerate(sent_keys)]


def _total_price(openings: Sequence[int], prices: Sequence[float]) -> float:
    return math.fsum(count * price for count, price in zip(openings, prices, strict=True))
