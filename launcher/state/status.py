"""A job's state, derived from the run folder's files. It is never stored."""

import functools
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from .attempts import HEARTBEAT_SECONDS, Attempt, Claim, Outcome, last_attempts
from .folder import RunFolder
from .plans import Plan, PlannedJob, read_jobs, read_plans
from .processes import Process, this_boot
from .stops import Stops

if TYPE_CHECKING:
    from .families import ProcessTable

State = Literal["pending", "running", "done", "failed", "stopped", "lost"]
STATES: tuple[State, ...] = get_args(State)

SILENT_UNTIL_LOST = 10 * HEARTBEAT_SECONDS


@dataclass(frozen=True)
class LastAttempt:
    """Number 0, and pending, for a job that was never started."""

    number: int = 0
    state: State = "pending"
    claim: Claim | None = None
    outcome: Outcome | None = None
    heartbeat_age: float | None = None
    """Only for an unfinished attempt on another host, whose processes we cannot see."""
    orphans: tuple[Process, ...] = ()
    """Its processes that have outlived their worker."""

    @property
    def needs_attempt(self) -> bool:
        """Neither done nor live. An attempt on another host may be live however silent it is."""
        return self.state not in ("done", "running") and self.heartbeat_age is None


@dataclass(frozen=True)
class JobStatus:
    job: PlannedJob
    last: LastAttempt
    plan: Plan
    """The newest plan that lists it."""
    granted_by: Plan | None
    """The newest plan that has granted it an attempt which is still unused."""
    state: State


class Inspector:
    """Reads attempts as they stood when it was made."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._numbers, self._void = last_attempts(folder)

    def last_attempt(self, job_id: str) -> LastAttempt:
        number = self._numbers.get(job_id)
        if number is None:
            return _NEVER_STARTED
        attempt = Attempt(self._folder, job_id, number)
        claim = attempt.read_claim()
        outcome = attempt.read_outcome()
        if (job_id, number) in self._void:
            return LastAttempt(number, "stopped", claim, outcome)
        if not outcome and claim and claim.worker.is_local:
            if claim.worker.is_alive():
                return LastAttempt(number, "running", claim)
            outcome = attempt.read_outcome()  # it may have finished and left since we looked
        if outcome:
            return LastAttempt(number, outcome.state, claim, outcome)
        if claim and not claim.worker.is_local:
            age = max(0.0, time.time() - attempt.last_beat())
            state: State = "running" if age < SILENT_UNTIL_LOST else "lost"
            return LastAttempt(number, state, claim, heartbeat_age=age)
        orphans: tuple[Process, ...] = ()
        if claim and claim.boot == this_boot():
            orphans = tuple(self._processes.family(claim.marker, attempt.read_child()))
        return LastAttempt(number, "running" if orphans else "lost", claim, orphans=orphans)

    @functools.cached_property
    def _processes(self) -> "ProcessTable":
        from .families import ProcessTable  # psutil is slow to import, and seldom needed

        return ProcessTable()


_NEVER_STARTED = LastAttempt()


def read_statuses(folder: RunFolder) -> list[JobStatus]:
    """The jobs of all plans, less those that were withdrawn before they ever started."""
    jobs: dict[str, tuple[PlannedJob, Plan]] = {}
    grants: dict[str, tuple[int, Plan]] = {}
    for plan in read_plans(folder):
        for job_id in plan.withdrawn:
            grants.pop(job_id, None)
        for job in read_jobs(folder, plan.id):
            jobs[job.id] = job, plan
            if job.attempt is not None:
                grants[job.id] = job.attempt, plan

    inspector, stops = Inspector(folder), Stops(folder)
    statuses = []
    for job, plan in jobs.values():
        last = inspector.last_attempt(job.id)
        attempt, granter = grants.get(job.id, (0, None))
        if not (last.number or granter):
            continue
        state, unused = last.state, attempt > last.number
        if granter and stops.bar(job.id, granter.id):
            granter, state = None, "stopped" if unused else state
        elif granter and (unused or (state == "failed" and last.outcome and last.outcome.retry_at)):
            state = "pending"
        else:
            granter = None
        statuses.append(JobStatus(job, last, plan, granter, state))
    return statuses
