"""Gathering each job's facts from a study's run folders, for `resolve` to judge."""

import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ..errors import SweepError
from ..parameters.jobs import SEARCH, Needs
from ..records.attempts import Claim, MadeFrom, Process
from ..records.plans import Plan
from ..store import files
from ..store.attempts import Attempt, AttemptNumbers
from ..store.events import why_halted
from ..store.folder import RunFolder
from ..store.plans import read_plan
from ..store.processes import ProcessTable, is_alive, is_local, this_boot, this_host
from ..store.workers import (
    SHELL_START_SECONDS,
    group_here,
    registered_workers,
    works_in,
)
from ..tuning.records import Close
from .facts import Allocation, AttemptFacts, Entry, JobFacts, SearchFacts, Wait, Workers
from .needs import wait_for_job, wait_for_search
from .reading import FolderReader
from .resolve import judge_attempt, resolve
from .states import JobStatus, LastAttempt, NotLaunched

ReadAllocations = Callable[[RunFolder, Plan], Sequence[Allocation]]
"""A backend tells with this where a scheduled plan's workers are, in the order of their numbers."""


class Study:
    """The run folders that one command or worker looks at, however often it does so.

    A launch whose workers have not started is trusted for two minutes after it was made, or after
    `since` if that is later. By default it is trusted for ever, because its tmuxp file may be
    loaded at any time.
    """

    def __init__(self, read_allocations: ReadAllocations, since: float = math.inf) -> None:
        self.read_allocations = read_allocations
        self.since = since
        self._readers: dict[RunFolder, FolderReader] = {}
        self._upstream: dict[tuple[str, str], RunFolder] = {}

    def look(self) -> "Look":
        """Return a new look at the study. It reads only what has changed since the last one."""
        return Look(self)

    def reader(self, folder: RunFolder) -> FolderReader:
        if folder not in self._readers:
            self._readers[folder] = FolderReader(folder)
        return self._readers[folder]

    def upstream(self, folder: RunFolder, place: str) -> RunFolder:
        """Return the run folder at this path from another one."""
        key = folder.path, place
        if key not in self._upstream:
            self._upstream[key] = folder.beside(place)
        return self._upstream[key]


class Look:
    """The study at one moment. Each fact is read when it is first needed, and then kept."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._folders: dict[RunFolder, FolderLook] = {}

    def at(self, folder: RunFolder) -> "FolderLook":
        if folder not in self._folders:
            self._folders[folder] = FolderLook(self, self.study.reader(folder))
        return self._folders[folder]


class FolderLook:
    """One run folder at one moment. It knows only of this disk, and not of hosts with their own.

    A worker's look takes it for granted that its jobs have a worker.
    """

    def __init__(self, look: Look, reader: FolderReader, is_workers: bool = False) -> None:
        reader.refresh()
        self.folder = reader.folder
        self.reader = reader
        self._look = look
        self._is_workers = is_workers
        self._now = time.time()
        self._listing: AttemptNumbers | None = None
        self._last_attempts: dict[str, LastAttempt] = {}
        self._halts: dict[str, str | None] = {}
        self._workers: dict[str, Workers] = {}
        self._allocations: dict[str, Sequence[Allocation]] = {}
        self._waits: dict[str, Sequence[Wait]] = {}
        self._replaced: dict[tuple[str, int, str], bool] = {}

    @functools.cached_property
    def statuses(self) -> list[JobStatus]:
        """This has every job that has started, or that a launch is going to start."""
        entries = self.reader.entries().by_job.values()
        # Workers come first, so that one which is seen to have left is seen with all that it did.
        for plan in self.reader.plans:
            self._workers_of(plan)
        self.list_attempts()
        statuses = map(self.status, entries)
        return [status for status in statuses if not isinstance(status.state, NotLaunched)]

    def status(self, entry: Entry) -> JobStatus:
        return resolve(self._facts(entry))

    def list_attempts(self) -> AttemptNumbers:
        """List all attempts at once, which is quicker than asking for each of many jobs."""
        if self._listing is None:
            self._listing = self.reader.list_attempts()
        return self._listing

    def last_attempt(self, job_id: str) -> LastAttempt:
        """Return how a job's last attempt stands, even if no plan that can be read lists it."""
        if job_id not in self._last_attempts:
            self._last_attempts[job_id] = judge_attempt(self._attempt_facts(job_id, None))
        return self._last_attempts[job_id]

    def last_attempts(self, job_ids: Iterable[str]) -> dict[str, LastAttempt]:
        self.list_attempts()
        return {job_id: self.last_attempt(job_id) for job_id in job_ids}

    def halt(self, plan: Plan) -> str | None:
        """Return why the plan starts no more jobs, or None if it goes on."""
        if plan.id not in self._halts:
            self._halts[plan.id] = why_halted(self.folder, plan)
        return self._halts[plan.id]

    def upstream(self, place: str) -> "FolderLook":
        return self._look.at(self._look.study.upstream(self.folder, place))

    def waits(self, plan: Plan, needs: Needs | None) -> list[Wait]:
        """Return a `Wait` for each of these needs that is not done."""
        waits: list[Wait] = []
        for name, ids in (needs or {}).items():
            upstream = self.upstream(plan.needs[name])
            for need in ids:
                waits += upstream.waits_for(need)
        return waits

    def waits_for(self, need: str) -> Sequence[Wait]:
        """Return what a later stage waits for if it needs this job or search of this stage."""
        if need not in self._waits:
            # This stands while the need is looked into. It is met only if two stages have changed
            # places between launches, so that each now needs the other.
            self._waits[need] = [Wait(self.folder.name, need, "pending", is_coming=True)]
            if need.startswith(SEARCH):
                self._waits[need] = self._waits_for_search(need)
            else:
                self._waits[need] = self._waits_for_job(need)
        return self._waits[need]

    @functools.cached_property
    def winners(self) -> dict[str, list[str]]:
        """This has the winner's finished jobs for each search that is over, by the search's id."""
        newest = {}
        for plan in self.reader.plans:
            for name, search_id in plan.searches.items():
                newest[search_id] = Close(name, plan.id)
        closed = self.reader.decisions.closed
        return {search_id: closed[close] for search_id, close in newest.items() if close in closed}

    def is_stale(self, made_from: MadeFrom | None) -> bool:
        """Say whether any of these upstream attempts has since been replaced."""
        for place, sources in (made_from or {}).items():
            upstream = self.upstream(place)
            for need, (number, marker) in sources.items():
                if upstream.has_replaced(need, number, marker):
                    return True
        return False

    def has_replaced(self, need: str, number: int, marker: str) -> bool:
        """Say whether an attempt of this stage, or the winner of a search, no longer counts."""
        if need.startswith(SEARCH):
            return self.winners.get(need, [marker])[:1] != [marker]
        key = need, number, marker
        if key not in self._replaced:
            attempt = Attempt(self.folder, need, number)
            claim, _ = self.reader.records(attempt, need)
            if claim:
                is_replaced = claim.marker != marker or self.is_stale(claim.made_from)
            else:  # deleting a run folder makes nothing stale, until the job has run anew
                is_replaced = not attempt.is_claimed() and self.last_attempt(need).number > 0
            self._replaced[key] = is_replaced or attempt.is_void()
        return self._replaced[key]

    def _allocation(self, plan_id: str, number: int | None) -> Allocation | None:
        """Return what a scheduler last said of one of a plan's allocations."""
        if number is None:
            return None
        allocations = self._allocations_of(plan_id)
        if number < len(allocations):
            return allocations[number]
        return None

    def _facts(self, entry: Entry) -> JobFacts:
        job, _, grant, needs = entry
        plan = entry.granting_plan
        attempt = self._attempt_facts(job.id, grant and grant.attempt)
        search = None
        if job.role:
            is_decided = Close(job.role.search, entry.plan.id) in self.reader.decisions.closed
            search = SearchFacts(self.reader.trial(job.id), is_decided)
        waits: Sequence[Wait] = ()
        # Looking upstream is slow, and the needs of a job that is done decide nothing.
        is_done = attempt.outcome is not None and attempt.outcome.state == "done"
        if needs and grant and (not is_done or attempt.is_void or attempt.is_folder_gone):
            waits = self.waits(entry.plan, needs)
        return JobFacts(
            entry,
            attempt,
            self.reader.stops.bar(job.id, plan.id),
            self.halt(plan),
            self._workers_of(plan),
            self._allocation_for(entry),
            waits,
            search,
            self._now,
        )

    def _attempt_facts(self, job_id: str, granted: int | None) -> AttemptFacts:
        if self._listing is None:
            number = self.reader.last_number(job_id, granted)
        else:
            number = self._listing.last.get(job_id, 0)
        if not number:
            return _NO_ATTEMPT
        attempt = Attempt(self.folder, job_id, number)
        if self._listing is None:
            is_void = attempt.is_void()
        else:
            is_void = self._listing.last_void.get(job_id) == number
        claim, outcome = self.reader.records(attempt, job_id)
        is_folder_gone = outcome is not None and files.is_gone(self.folder.job_dir(job_id))
        if claim is None:
            return AttemptFacts(number, claim, outcome, is_void, is_folder_gone=is_folder_gone)
        is_stale = self.is_stale(claim.made_from)
        allocation = self._allocation(claim.plan, claim.allocation)
        facts = AttemptFacts(number, claim, outcome, is_void, is_stale, is_folder_gone, allocation)
        if outcome or is_void:
            return facts
        return self._with_signs_of_life(facts, attempt, claim)

    def _with_signs_of_life(
        self, facts: AttemptFacts, attempt: Attempt, claim: Claim
    ) -> AttemptFacts:
        """Add what shows whether an attempt with no outcome is still running."""
        worker = claim.worker
        if not is_local(worker):
            if attempt.is_marked_lost():
                return facts
            return facts._replace(worker="unseen", heartbeat_age=attempt.seconds_since_beat())
        if works_in(worker, self.folder):
            return facts._replace(worker="alive")
        outcome = attempt.read_outcome()  # it may have finished and left since we looked
        if outcome or worker.boot != this_boot():
            return facts._replace(outcome=outcome)
        if is_alive(worker):  # this folder is a copy, and the processes are the original's
            return facts
        orphans = self._processes.family(claim.marker, attempt.read_child())
        return facts._replace(orphans=tuple(orphans))

    @functools.cached_property
    def _processes(self) -> ProcessTable:
        return ProcessTable()

    def _workers_of(self, plan: Plan) -> Workers:
        if plan.id not in self._workers:
            self._workers[plan.id] = self._find_workers(plan)
        return self._workers[plan.id]

    def _find_workers(self, plan: Plan) -> Workers:
        if self._is_workers or plan.is_scheduled or plan.host != this_host():
            return "present"  # only another host can see its own workers
        for first in self._plans_with_live_workers:
            # A worker serves the plan that it started on and later ones, but never earlier ones.
            if first.number <= plan.number and group_here(first) == plan.worker_group:
                return "present"
        age = self._now - max(plan.created, self._look.study.since)
        may_come = age < SHELL_START_SECONDS and not self.folder.is_copy_of(plan.folder)
        if may_come and plan.id not in self._registered:
            return "expected"
        return "none"

    @functools.cached_property
    def _registered(self) -> dict[str, list[Process]]:
        return registered_workers(self.folder)

    @functools.cached_property
    def _plans_with_live_workers(self) -> list[Plan]:
        plans = []
        for plan in self.reader.plans:
            workers = filter(is_local, self._registered.get(plan.id, ()))
            if any(works_in(worker, self.folder) for worker in workers):
                plans.append(plan)
        return plans

    def _allocation_for(self, entry: Entry) -> Allocation | None:
        """Return the allocation in which a scheduler would run the job's next attempt."""
        grant = entry.grant
        if grant is None or not grant.plan.is_scheduled or self._is_workers:
            return None
        if not entry.job.role:
            return self._allocation(grant.plan.id, grant.allocation)
        # Any allocation may take a job of a search, so it waits for the first that is left.
        allocations = self._allocations_of(grant.plan.id)
        left = (allocation for allocation in allocations if not allocation.has_ended)
        return next(left, self._allocation(grant.plan.id, 0))

    def _allocations_of(self, plan_id: str) -> Sequence[Allocation]:
        if plan_id not in self._allocations:
            try:
                plan = read_plan(self.folder, plan_id)
            except SweepError:  # it is damaged, so only heartbeats can tell of its attempts
                self._allocations[plan_id] = ()
            else:
                self._allocations[plan_id] = self._look.study.read_allocations(self.folder, plan)
        return self._allocations[plan_id]

    def _waits_for_job(self, job_id: str) -> list[Wait]:
        if self.last_attempt(job_id).state == "done":  # which spares us reading the plans' jobs
            return []
        entry = self.reader.entries().by_job.get(job_id)
        status = None
        if entry:
            status = self.status(entry)
            self._last_attempts[job_id] = status.last
        wait = wait_for_job(self.folder.name, job_id, status)
        if wait is None:
            return []
        return [wait]

    def _waits_for_search(self, search_id: str) -> list[Wait]:
        winner = self.winners.get(search_id)
        if winner is None:
            statuses = self._statuses_by_search.get(search_id, [])
            wait = wait_for_search(self.folder.name, search_id, statuses)
            if not wait.is_coming and self._has_closed_since(statuses):
                wait = Wait(self.folder.name, search_id, "tuning", is_coming=True)
            return [wait]
        if not winner:
            return [Wait(self.folder.name, search_id, "without a winner", is_coming=False)]
        return [wait for job_id in winner for wait in self.waits_for(job_id)]

    def _has_closed_since(self, statuses: Sequence[JobStatus]) -> bool:
        """Say whether these jobs' search has ended during this look. It would seem stopped."""
        decisions = self.reader.decisions
        decisions.refresh()
        roles = ((status.job.role, status.plan) for status in statuses)
        return any(role and Close(role.search, plan.id) in decisions.closed for role, plan in roles)

    @functools.cached_property
    def _statuses_by_search(self) -> dict[str, list[JobStatus]]:
        by_search = defaultdict(list)
        for status in self.statuses:
            if status.search:
                by_search[status.plan.unit(status.job)].append(status)
        return by_search


_NO_ATTEMPT = AttemptFacts()
