"""The rule of `settle`: more seeds, until each column's comparison with its baseline is settled.

A search is one task, its candidates are the task's columns, and every job runs to its end.
"""

import math

from ..comparisons import DIVERGED, FAILED, Seed, judge
from ..records import Ask
from ..sequential import FIRST_LOOK, batch_end
from ..settings import END
from ..standings import WORST, Standing
from .base import Rule

_SEEDS_AHEAD = 3  # so that workers have something to do while a batch's last jobs run
_STOPPED = "stopped"


class Settle(Rule):
    """Each open comparison wants its next batch of seeds, and the earliest seed wanted goes first.

    A job is asked for only when a worker is free, so a verdict that comes in the middle of a batch
    spares the rest of it.
    """

    def forecast(self) -> list[tuple[int, float] | None]:
        return [None]

    def _next(self) -> Ask | None:
        search = self.search
        unasked = [self._unasked(column, seeds) for column, seeds in self._wanted().items()]
        packs = [job_ids for job_ids in unasked if job_ids]
        if not packs:
            return None
        return Ask(min(packs, key=lambda job_ids: search.roles[job_ids[0]].seed), step=None)

    def _wanted(self) -> dict[int, int]:
        """Return how many seeds each column should have for now."""
        search = self.search
        settling = search.tuning.settle
        assert settling
        task = next(iter(search.roles.values())).search
        seeds = {
            column: [self._seed(job_id) for job_id in job_ids]
            for column, job_ids in search.candidates.items()
        }
        wanted = dict.fromkeys(seeds, FIRST_LOOK)
        for pair in settling.pairs[task]:
            verdict, evidence, blocker = judge(
                seeds[pair.column], seeds[pair.baseline], settling.margin, settling.allows_short
            )
            if verdict == "open" and blocker is None:
                ahead = max(batch_end(evidence.seeds), evidence.seeds + _SEEDS_AHEAD)
                for column in (pair.column, pair.baseline):
                    wanted[column] = max(wanted[column], min(ahead, pair.seeds))
        return wanted

    def _unasked(self, column: int, seeds: int) -> list[str]:
        """Return the next pack of a column's jobs, if it has yet to ask for this many seeds."""
        search = self.search
        assert search.tuning.settle
        pack = search.tuning.settle.pack
        job_ids = search.candidates[column][: pack * math.ceil(seeds / pack)]
        unasked = [job_id for job_id in job_ids if search.of_job[job_id].asked < END]
        return [job_id for job_id in unasked if job_id not in search.barred][:pack]

    def _seed(self, job_id: str) -> Seed:
        seed = seed_of(self.search.of_job[job_id])
        if seed == Seed() and job_id in self.search.barred:
            return Seed(problem=_STOPPED)
        return seed


def seed_of(standing: Standing) -> Seed:
    """Return a job as a comparison sees it, given what the records say of it."""
    score = standing.scores.get(END)
    if score == WORST:
        return Seed(problem=DIVERGED)
    if standing.is_lost:
        return Seed(problem=FAILED)
    if score is None:
        return Seed()
    return Seed(score, standing.trace)
