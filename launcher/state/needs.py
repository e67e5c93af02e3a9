"""What each pending job waits for, and whether that can still come."""

import dataclasses
import functools
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..parameters.jobs import SEARCH, Needs
from ..store.arrays import Arrays
from ..store.events import is_halted
from ..store.folder import RunFolder
from ..store.plans import Plan, PlannedJob, read_plans
from ..store.processes import this_host
from ..store.stops import Stops
from ..store.workers import SHELL_START_SECONDS, Slots, registered_workers, slot_group
from .lineage import Lineage
from .status import JobStatus, Wait, read_statuses

NOT_LAUNCHED, HELD_BACK = "not launched", "held back"


def stage_folders(folder: RunFolder) -> list[RunFolder]:
    """Those that its plans need, each after its own needs, and then itself."""
    seen, found = set(), []

    def visit(one: RunFolder) -> None:
        if one.path not in seen:
            seen.add(one.path)
            for plan in read_plans(one):
                for place in plan.needs.values():
                    visit(one.beside(place))
            found.append(one)

    visit(folder)
    return found


def joined_needs(jobs: Iterable[PlannedJob]) -> Needs:
    """A search starts when all of its jobs could."""
    joined: dict[str, dict[str, None]] = defaultdict(dict)
    for job in jobs:
        for name, ids in (job.needs or {}).items():
            joined[name] |= dict.fromkeys(ids)
    return {name: list(ids) for name, ids in joined.items()}


class Outlook:
    """How a stage and those before it stand, on this disk.

    A launch whose workers have not come is trusted for a while after `since`. By default that is
    for ever, as its tmuxp file may be loaded at any time.
    """

    def __init__(
        self, folder: RunFolder, since: float = math.inf, known: "dict[str, Outlook] | None" = None
    ) -> None:
        self._folder, self._since = folder, since
        self._known = {} if known is None else known
        self._upstream: dict[str, Outlook] = {}
        self._waits: dict[str, Sequence[Wait]] = {}
        self._attended: dict[str, bool] = {}
        self._is_reading = False

    @functools.cached_property
    def statuses(self) -> list[JobStatus]:
        statuses = read_statuses(self._folder)
        if not any(status.plan.needs for status in statuses):
            return statuses
        searches = defaultdict(list)
        for status in statuses:
            if status.job.role:
                searches[status.plan.id, status.job.role.search].append(status)
        of_search = {
            key: self.waits(own[0].plan, joined_needs(status.job for status in own))
            for key, own in searches.items()
        }
        stops = Stops(self._folder)

        def with_waits(status: JobStatus) -> JobStatus:
            job, granter = status.job, status.last_grant
            # An array task whose jobs are held back is cancelled, which is no stop of the user's.
            is_cancelled = bool(granter and granter.array and not stops.bar(job.id, granter.id))
            if status.state != "pending" and not (status.state == "stopped" and is_cancelled):
                return status
            if job.role:
                waits = of_search[status.plan.id, job.role.search]
            else:
                waits = self.waits(status.plan, job.needs or {})
            index = status.array_index if status.state == "pending" else None
            changes = {"waits": waits, "note": None, "state": "pending", "array_index": index}
            waiting = dataclasses.replace(status, **changes)  # type: ignore[arg-type]
            is_waiting = waits if status.state == "pending" else waiting.is_held_back
            return waiting if is_waiting else status

        return list(map(with_waits, statuses))

    def waits(self, plan: Plan, needs: Needs) -> list[Wait]:
        """For each of the needs that is not done."""
        stages = ((self._of(plan.needs[name]), ids) for name, ids in needs.items())
        return [wait for stage, ids in stages for own in ids for wait in stage._waits_for(own)]

    def _of(self, place: str) -> "Outlook":
        if place not in self._upstream:
            one = Outlook(folder := self._folder.beside(place), self._since, self._known)
            self._upstream[place] = self._known.setdefault(folder.path, one)
        return self._upstream[place]

    def _waits_for(self, need: str) -> Sequence[Wait]:
        if need not in self._waits:
            find = self._for_search if need.startswith(SEARCH) else self._for_job
            if self._is_reading:  # two stages have changed places between launches
                return [Wait(self._folder.name, need, "pending", True)]
            self._is_reading = True
            self._waits[need], self._is_reading = list(find(need)), False
        return self._waits[need]

    def _for_job(self, job_id: str) -> Iterator[Wait]:
        if (status := self._by_id.get(job_id)) is None:
            yield Wait(self._folder.name, job_id, NOT_LAUNCHED, False)
        elif status.state != "done":
            state = HELD_BACK if status.is_held_back else status.state
            yield Wait(self._folder.name, job_id, state, self._may_end(status))

    def _for_search(self, search: str) -> Iterator[Wait]:
        name = self._folder.name
        own = self._by_search.get(search)  # first, or one that closes meanwhile would seem stopped
        if winner := self._lineage.winners.get(search):
            yield from (wait for job_id in winner for wait in self._for_job(job_id))
        elif winner is not None:
            yield Wait(name, search, "without a winner", False)
        elif not own:
            yield Wait(name, search, NOT_LAUNCHED, False)
        else:
            is_deciding = all(s.state == "done" for s in own) and self._is_attended(own[0])
            is_coming = is_deciding or any(map(self._may_end, own))
            state = HELD_BACK if any(s.is_held_back for s in own) else "stopped"
            yield Wait(name, search, "tuning" if is_coming else state, is_coming)

    def _may_end(self, status: JobStatus) -> bool:
        if status.state == "running":
            return not status.last.orphans
        return status.state == "pending" and not status.is_held_back and self._is_attended(status)

    def _is_attended(self, status: JobStatus) -> bool:
        plan, folder = status.granted_by or status.plan, self._folder
        if plan.id not in self._attended:
            if plan.array or plan.host != this_host():
                has_workers = True
            else:  # registered first: one that comes meanwhile is then seen in its slot
                is_recent = time.time() - max(plan.created, self._since) < SHELL_START_SECONDS
                is_starting = is_recent and not registered_workers(folder, plan.id)
                has_workers = is_starting or Slots(folder, slot_group(plan)).anyone_alive()
            self._attended[plan.id] = has_workers and not is_halted(folder, plan)
        index = status.array_index
        has_ended = index is not None and self._arrays.task(plan.id, index).has_ended
        return self._attended[plan.id] and not has_ended

    @functools.cached_property
    def _by_id(self) -> dict[str, JobStatus]:
        return {status.job.id: status for status in self.statuses}

    @functools.cached_property
    def _by_search(self) -> dict[str | None, list[JobStatus]]:
        found = defaultdict(list)
        for status in self.statuses:
            if status.job.role:
                found[status.plan.searches.get(status.job.role.search)].append(status)
        return found

    @functools.cached_property
    def _lineage(self) -> Lineage:
        return Lineage(self._folder)

    @functools.cached_property
    def _arrays(self) -> Arrays:
        return Arrays(self._folder)
