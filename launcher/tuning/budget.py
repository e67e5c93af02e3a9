"""What a search has left to spend, and what its rungs cost, going by its jobs so far."""

from .standings import Standings

_MAX_LATENESS = 1  # in jobs


class Budget:
    """This estimates a search's costs at one moment, in full-length runs for each task."""

    def __init__(self, search: Standings) -> None:
        self._search = search
        self._total_overshoot = sum(search.overshoots.values())
        # A job that seldom logs is paused late. The extra 1 makes one late pause count for little.
        self._overshoot = self._total_overshoot / (len(search.overshoots) + 1)
        promised = sum(map(self._cost_to_go, search.open)) / search.tasks
        self.left = (search.tuning.budget or 0) - search.tuning.confirm - search.spent - promised
        """This is the unspent budget, less what open jobs and confirming the winner will take."""

    def prices(self) -> list[float]:
        """Return the cost of bringing a candidate to each rung from the one below."""
        prices = []
        share_before = 0.0
        seeds_before = 0
        for step, seeds in self._search.rungs:
            share = self._share_run_for(step)
            cost_to_continue = share - share_before
            if self._search.restarted and share > share_before:  # it repeats its earlier steps
                cost_to_continue = share
            prices.append(seeds_before * cost_to_continue + (seeds - seeds_before) * share)
            share_before = share
            seeds_before = seeds
        return prices

    def repeat_cost(self) -> float:
        """Return what `prices` may leave out for one candidate, until the script's way is known.

        Those prices assume that a paused job resumes. If it cannot, it repeats each rung's steps.
        """
        search = self._search
        full = search.first_full_rung
        if search.restarted or search.has_resumed or search.scored[full]:
            return 0
        return sum(search.tuning.share(rung.step) for rung in search.rungs[:full])

    def lateness(self) -> float:
        """Return what late pauses have cost, up to one job."""
        return min(self._total_overshoot, _MAX_LATENESS) / self._search.tasks

    def _cost_to_go(self, job_id: str) -> float:
        standing = self._search.of_job[job_id]
        if standing.asked in standing.scores:
            return 0
        start = standing.reached
        if self._search.restarted:
            start = 0
        return max(0, self._share_run_for(standing.asked) - start)

    def _share_run_for(self, step: float) -> float:
        """Return how much of a run a job will have done by the time it is paused for this step."""
        return min(1, self._search.tuning.share(step) + self._overshoot)
