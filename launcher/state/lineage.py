"""Whether what an attempt was made from has since been run again. Its claim says what that was."""

import functools

from ..parameters.jobs import SEARCH
from ..store.attempts import Attempt, MadeFrom, last_attempts
from ..store.decisions import Decisions
from ..store.folder import RunFolder
from ..store.plans import read_plans
from ..tuning.records import Close


class Lineage:
    """Reads each upstream attempt once, so it tells how things stood when it first looked."""

    def __init__(self, folder: RunFolder, known: "dict[str, Lineage] | None" = None) -> None:
        self._folder, self._known = folder, {} if known is None else known
        self._upstream: dict[str, Lineage] = {}
        self._verdicts: dict[tuple[str, int, str], bool] = {}

    def is_stale(self, made_from: MadeFrom | None) -> bool:
        return any(
            self._of(place)._is_replaced(job_id, *source)
            for place, sources in (made_from or {}).items()
            for job_id, source in sources.items()
        )

    @functools.cached_property
    def winners(self) -> dict[str, list[str]]:
        """By the id of each search that is over, its winner's finished jobs, if any."""
        newest = {
            search: Close(name, plan.id)
            for plan in read_plans(self._folder)
            for name, search in plan.searches.items()
        }
        closed = Decisions(self._folder).closed
        return {search: closed[close] for search, close in newest.items() if close in closed}

    def _of(self, place: str) -> "Lineage":
        if place not in self._upstream:
            folder = self._folder.beside(place)
            lineage = self._known.setdefault(folder.path, Lineage(folder, self._known))
            self._upstream[place] = lineage
        return self._upstream[place]

    def _is_replaced(self, job_id: str, number: int, marker: str) -> bool:
        if job_id.startswith(SEARCH):
            return self.winners.get(job_id, [marker])[:1] != [marker]
        if (key := (job_id, number, marker)) not in self._verdicts:
            attempt = Attempt(self._folder, job_id, number)
            if claim := attempt.read_claim():
                is_other = claim.marker != marker or self.is_stale(claim.made_from)
            else:  # deleting a run folder makes nothing stale, until the job has run anew
                is_other = not attempt.is_claimed() and job_id in self._started
            self._verdicts[key] = is_other or attempt.is_void()
        return self._verdicts[key]

    @functools.cached_property
    def _started(self) -> dict[str, int]:
        return last_attempts(self._folder)[0]
