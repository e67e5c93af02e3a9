"""A worker's view of its run folder, through which it asks `resolve` about one job at a time."""

import time
from collections.abc import Sequence
from dataclasses import replace

from ..gpus.nvidia_smi import Gpu
from ..records.plans import Plan
from ..state.facts import Entry
from ..state.inputs import Assignment, count_failures
from ..state.reading import FolderReader
from ..state.states import JobStatus
from ..state.study import FolderLook, ReadAllocations, Study
from ..store.folder import RunFolder
from ..store.workers import group_here

_UPSTREAM_IS_FRESH_SECONDS = 0.2


class View:
    """The folder as it concerns the workers of one plan, and of the launches that follow it."""

    def __init__(self, folder: RunFolder, plan: Plan, read_allocations: ReadAllocations) -> None:
        self.folder = folder
        self.study = Study(read_allocations, since=time.time())
        self.reader = FolderReader(folder, first=plan)
        self.group = group_here(plan)
        self._first = plan
        self._upstream = self.study.look()
        self._upstream_due = 0.0
        self.version = 0
        """This grows with each new plan and each request to stop."""
        self.refresh()

    def refresh(self) -> None:
        """Take a new look. Upstream stages are read less often, since a job may need many."""
        if time.monotonic() >= self._upstream_due:
            self._renew_upstream()
        self.here = FolderLook(self._upstream, self.reader, is_workers=True)
        version = len(self.reader.plans) + self.reader.stops.count
        if version != self.version:  # the launch may have run an upstream job again
            self.version = version
            self._renew_upstream()
            self.here = FolderLook(self._upstream, self.reader, is_workers=True)

    def status(self, entry: Entry) -> JobStatus:
        """Return a job's status, given what the first plan or a later one says of it."""
        return self.here.status(self.latest(entry))

    def latest(self, entry: Entry) -> Entry:
        """Return the entry as the launches since have left it."""
        return self.reader.entries().after(entry)

    def with_newest_retries(self, assignment: Assignment) -> Assignment:
        """Return a running attempt with the retries of any launch that has since taken it over."""
        self.refresh()
        entry = self.reader.entries().by_job.get(assignment.job.id)
        grant = entry and entry.grant
        if grant is None or grant.attempt != assignment.attempt.number:
            return assignment
        newest, plan = grant.plan.policy, assignment.plan
        policy = replace(plan.policy, retries=newest.retries, retry_backoff=newest.retry_backoff)
        failures = count_failures(assignment.attempt, grant)
        return assignment._replace(plan=replace(plan, policy=policy), failures=failures)

    def is_ours(self, plan: Plan) -> bool:
        """Say whether a plan is for this worker and its fellows."""
        return plan.id == self._first.id or plan.worker_group == self.group

    def is_stopped(self, assignment: Assignment) -> bool:
        """Say whether the user has asked for a running attempt to end."""
        is_requested = self.reader.stops.end(assignment.job.id, assignment.plan.id)
        return is_requested or assignment.attempt.is_void()

    def is_evicted(self, assignment: Assignment, gpus: Sequence[Gpu]) -> bool:
        """Say whether a later launch wants a running job to save, and start again by its rules."""
        entry = self.reader.entries().by_job.get(assignment.job.id)
        if entry is None:
            return False
        plan = entry.plan
        if plan.id == assignment.plan.id or not plan.evicts or not self.is_ours(plan):
            return False
        if plan.pauses(assignment.job.id):
            return True
        names = plan.resources.gpu_names
        return names is not None and not all(any(map(gpu.is_named, names)) for gpu in gpus)

    def _renew_upstream(self) -> None:
        self._upstream = self.study.look()
        self._upstream_due = time.monotonic() + _UPSTREAM_IS_FRESH_SECONDS
