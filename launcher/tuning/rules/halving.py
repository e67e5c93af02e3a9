"""Successive halving, first by steps and then by seeds."""

import bisect
import math
import operator
from collections.abc import Sequence

from ..records import Ask, stored_step
from .base import Rule

KEEP_ONE_IN = 3

_MOST_TO_DOUBT = 10
_SLACK = 1e-9
_SLACK_FOR_FINAL = 0.5  # of one job


class Halving(Rule):
    """Each rung has a quota, a third of the one below, as large as the budget allows.

    Quotas are worked out anew for each decision, from what jobs have really cost. A candidate
    within its quota goes up even if others went before it, so a late one is never shut out.
    """

    def forecast(self) -> list[tuple[int, float] | None]:
        places = zip(self._places(self._left(), is_wary=False), self._prices(), strict=True)
        return [(count, count * price) for count, price in places]

    def going_on(self, job_id: str) -> Ask | None:
        search, left = self.search, self._left()
        candidate = search.roles[job_id].candidate
        rung = max((r for r, sent in enumerate(search.sent[:-1]) if candidate in sent), default=0)
        is_paused = rung < search.first_full_rung and candidate in self._waiting(rung)
        if is_paused and not self._is_at_target():
            places, scores = self._sure_places(left), search.scores(rung)
            ahead = sum(scores[other] > scores[candidate] for other in self._waiting(rung))
            if ahead + places[rung] + self._running(rung) < places[rung + 1]:  # whatever comes
                return self._ask(candidate, rung + 1, left)
        return None

    def _next(self) -> Ask | None:
        """Lower rungs first, so that each choice is made among as many as can be."""
        search, left = self.search, self._left()
        if len(search.lost) >= min(max(4, self._budget), _MOST_TO_DOUBT) and not any(search.scored):
            return None  # it is the script that fails, and not these settings
        places = self._sure_places(left)
        if places[0] and (ask := self._ask(self._choose(search), 0, left)):
            return ask
        coming = self._running(0)
        for rung in range(1, len(places)):
            if places[rung] and (waiting := self._waiting(rung - 1)):
                scores = search.scores(rung - 1)
                best = max(waiting, key=lambda own: (scores[own], -own))
                # Rather than idle, promote it early, but keep places for those that may beat it.
                rank = sum(score >= scores[best] for score in scores.values())
                is_due = places[rung] > math.ceil(coming * rank / (len(scores) + 1))
                if is_due and (ask := self._ask(best, rung, left)):
                    return ask
            coming = self._running(rung) + (places[rung] if coming else 0)
        return None

    def _waiting(self, rung: int) -> set[int]:
        search = self.search
        return search.scored[rung].keys() - search.sent[rung + 1] - search.stopped_candidates

    def _running(self, rung: int) -> int:
        return len(self.search.sent[rung] - self.search.scored[rung].keys())

    def _ask(self, candidate: int, rung: int, left: float) -> Ask | None:
        """None if that would break the budget, which only a first full run and the final may."""
        search, full = self.search, self.search.first_full_rung
        is_needed = left > -_SLACK and rung > 0 and not search.sent[full]
        if is_needed and rung < full and not search.has_resumed:
            from_start = search.tuning.share(search.rungs[rung].step) + self._overshoot()
            if from_start > left + _SLACK:  # one more pause might leave no run at full length
                rung = full
        step = search.rungs[rung].step
        job_ids = [
            job for job in search.jobs_at(candidate, rung) if search.of_job[job].asked < step
        ]
        cost = self._cost([(job_id, step) for job_id in job_ids])
        if rung > full and not search.sent[rung]:
            cost *= 2  # it needs a rival
        finalists = search.sent[full + 1] if search.sent[full + 1 :] else ()
        if rung <= full and len(finalists) == 1 < len(search.sent[full]):
            cost += self._prices()[full + 1]  # kept for that rival
        is_final = rung == full + 1 and len(finalists) < 2
        is_covered = cost <= max(self._for_final(left) if is_final else left, 0) + _SLACK
        return Ask(job_ids, stored_step(step)) if is_covered or is_needed else None

    def _for_final(self, left: float) -> float:
        """A few late pauses must not cost the finalists the second seed that was kept for them."""
        late = sum(self.search.overshoots.values())
        return left + min(late, _SLACK_FOR_FINAL) / self.search.tasks

    def _left(self) -> float:
        """Of the budget, less what open jobs will take and what is kept to confirm the winner."""
        search = self.search
        promised = self._cost([(job_id, search.of_job[job_id].asked) for job_id in search.open])
        return self._budget - search.tuning.confirm - search.spent - promised

    def _cost(self, targets: Sequence[tuple[str, float]]) -> float:
        search, cost, overshoot = self.search, 0.0, self._overshoot()
        for job_id, step in targets:
            if step not in (standing := search.of_job[job_id]).scores:
                start = 0 if search.restarted else standing.reached
                cost += max(0, min(1, search.tuning.share(step) + overshoot) - start)
        return cost / search.tasks

    def _overshoot(self) -> float:
        """A script that seldom logs runs past its rung before it can be paused."""
        seen = self.search.overshoots
        return sum(seen.values()) / (len(seen) + 1)  # so that one late pause counts for little

    def _prices(self) -> list[float]:
        """What it costs to bring a candidate to each rung from the one below."""
        search, overshoot = self.search, self._overshoot()
        prices, before, seeds_before = [], 0.0, 0
        for step, seeds in search.rungs:
            share = min(1, search.tuning.share(step) + overshoot)
            further = share if search.restarted and share > before else share - before
            prices.append(seeds_before * further + (seeds - seeds_before) * share)
            before, seeds_before = share, seeds
        return prices

    def _sure_places(self, left: float) -> list[int]:
        """Even the fewest places may cost more than is left, and then the best goes first."""
        places = self._places(left)
        is_covered = _price_of(places, self._prices()) <= left + _SLACK
        return places if is_covered else [min(count, 1) for count in places]

    def _places(self, left: float, is_wary: bool = True) -> list[int]:
        """How many more candidates are to be sent to each rung."""
        search, prices = self.search, self._prices()
        rungs, full = range(len(prices)), search.first_full_rung
        # A winner on one seed is mostly luck, so if it is cheap enough, two get a second seed.
        spare = self._budget - search.tuning.confirm
        has_final = full + 1 in rungs and 6 * prices[full + 1] <= spare
        if has_final and not search.sent[full + 1]:  # past saving, it must not tie up the rest
            has_final = 2 * prices[full + 1] <= self._for_final(left) + _SLACK
        floors = [2 * (r <= full + 1) if has_final else int(r <= full) for r in rungs]
        if is_wary and has_final and not (search.restarted or search.has_resumed):
            # Until the script is seen to resume, keep what those two would have to repeat.
            left -= 2 * sum(search.tuning.share(step) for step, _ in search.rungs[:full])
        floors = [max(floor, any(search.sent[r:])) for r, floor in enumerate(floors)]
        ranks, running = list(map(self._ranks_of_sent, rungs)), list(map(self._running, rungs))
        waiting = [self._untried(), *(len(self._waiting(rung)) for rung in rungs[:-1])]

        def places_for(width: int) -> list[int]:
            places, coming = [], 0
            for rung in rungs:
                quota = max(floors[rung], int(width / KEEP_ONE_IN**rung + 0.5))
                wanted = max(quota - bisect.bisect_left(ranks[rung], quota), bool(coming and quota))
                count = min(wanted, waiting[rung] + coming)
                if rung > full and count + len(ranks[rung]) == 1:  # with no rival, more seeds
                    count = 0  # would decide nothing
                places.append(count)
                coming = count + running[rung]
            return places

        def cost(width: int) -> float:
            return _price_of(places_for(width), prices)

        widths = range(min(len(search.candidates) * KEEP_ONE_IN ** rungs[-1], 1 << 60) + 1)
        return places_for(max(0, bisect.bisect_right(widths, max(left, 0) + _SLACK, key=cost) - 1))

    def _ranks_of_sent(self, rung: int) -> Sequence[int]:
        """Their places from 0 at the rung below, where they come before any that tie with them."""
        sent = self.search.sent[rung]
        if not (rung and sent):
            return range(len(sent))
        scores = self.search.scores(rung - 1)
        others = sorted(-scores[other] for other in self._waiting(rung - 1))
        own = sorted(-scores.get(candidate, math.inf) for candidate in sent)
        return [place + bisect.bisect_left(others, score) for place, score in enumerate(own)]


def _price_of(places: Sequence[int], prices: Sequence[float]) -> float:
    return math.fsum(map(operator.mul, places, prices))
