"""A job's state and time, derived from the run folder's files. They are never stored."""

import dataclasses
import functools
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ..store import files
from ..store.arrays import FORGOTTEN, Arrays
from ..store.attempts import HEARTBEAT_SECONDS, Attempt, Claim, Outcome, last_attempts
from ..store.decisions import Decisions
from ..store.folder import RunFolder
from ..store.output import silence
from ..store.plans import Plan, PlannedJob, read_jobs, read_plans
from ..store.processes import Process, ProcessTable, this_boot
from ..store.stops import Stops
from ..tuning.records import Close, Trial
from .lineage import Lineage

State = Literal["pending", "running", "done", "failed", "stopped", "lost", "pruned", "stale"]
STATES: tuple[State, ...] = get_args(State)
FINISHED: frozenset[State] = frozenset(("done", "pruned"))

SILENT_UNTIL_LOST = 10 * HEARTBEAT_SECONDS
_WORTH_SHOWING_SECONDS = 600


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
    is_held: bool = False
    """Whether a scheduler's queue, or a host with its own disk, has the next attempt in hand."""
    is_deleted: bool = False
    """It was done, and is lost because its folder is gone."""
    is_stale: bool = False
    """What it was made from has since been run again. If it was done, that is also its state."""

    @property
    def needs_attempt(self) -> bool:
        """Whether it is neither done nor live. A silent attempt on another host may be live."""
        is_free = self.heartbeat_age is None and not self.is_held
        return self.state not in ("done", "running") and is_free


@dataclass(frozen=True)
class Wait:
    """An upstream job, or a search, that is needed and not done."""

    stage: str
    id: str
    state: str
    is_coming: bool
    """Whether it may be done with no new launch."""


@dataclass(frozen=True)
class JobStatus:
    job: PlannedJob
    last: LastAttempt
    plan: Plan
    """The newest plan that lists it."""
    granted_by: Plan | None
    """The newest plan that has granted it an attempt which is still unused."""
    state: State
    last_grant: Plan | None = None
    """The newest plan that has granted it an attempt, used or not."""
    array_index: int | None = None
    """Of the array task that its newest grant went to."""
    note: str | None = None
    """The scheduler's word on why it waits, or why it ended."""
    host: str | None = None
    """The name under which ssh reaches the host that has it."""
    is_remote: bool = False
    """Whether it lies on that host's own disk. Only then are the next four filled in."""
    metric: tuple[str, float] | None = None
    progress: tuple[float | None, float | None] | None = None
    """The metric's step, and the part of the job that is done."""
    times_set_aside: int = 0
    silence: float | None = None
    trial: Trial | None = None
    """What tuning knows of it, if its plan tunes."""
    is_decided: bool = False
    """Whether its search is over."""
    waits: Sequence[Wait] = ()
    """For a pending job. `Outlook` fills this in."""

    @property
    def params(self) -> dict[str, Any]:
        """With those that an upstream search's winner has settled."""
        given = self.last.claim and self.last.claim.given
        return self.job.params | given if given else self.job.params

    @property
    def is_held_back(self) -> bool:
        return not all(wait.is_coming for wait in self.waits)

    @property
    def is_reserve(self) -> bool:
        """Whether tuning has yet to ask for it, and may never."""
        return self.trial is not None and not (self.trial.asked or self.last.number)

    @property
    def is_live(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def is_queued(self) -> bool:
        """Whether it waits in a scheduler's queue, and so for none of the user's own workers."""
        return self.array_index is not None and self.state == "pending"

    @property
    def place(self) -> str | None:
        """Its host, as the user knows it."""
        return self.host or (self.last.claim.host if self.last.claim else None)

    @property
    def machine(self) -> str:
        """The machine that is to run it, or that last did."""
        if self.granted_by:
            return self.granted_by.host
        return self.last.claim.host if self.last.claim else self.plan.host


class Inspector:
    """Reads attempts as they stood when it first looked."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.arrays, self.lineage = Arrays(folder), Lineage(folder)

    @property
    def void(self) -> dict[str, int]:
        """Each job's last attempt that a rerun has made void."""
        return self._listing[1]

    def last_attempt(self, job_id: str) -> LastAttempt:
        numbers, void = self._listing
        if (number := numbers.get(job_id)) is None:
            return _NEVER_STARTED
        return self.attempt(job_id, number, void.get(job_id) == number)

    def attempt(self, job_id: str, number: int, is_void: bool) -> LastAttempt:
        last = self._as_it_ended(job_id, number, is_void)
        if last.claim and last.claim.made_from and self.lineage.is_stale(last.claim.made_from):
            state = "stale" if last.state == "done" else last.state
            return dataclasses.replace(last, state=state, is_stale=True)
        return last

    def _as_it_ended(self, job_id: str, number: int, is_void: bool) -> LastAttempt:
        attempt = Attempt(self._folder, job_id, number)
        claim = attempt.read_claim()
        outcome = attempt.read_outcome()
        if is_void:
            return LastAttempt(number, "stopped", claim, outcome)
        if not outcome and claim and claim.worker.is_local:
            if claim.worker.is_alive():
                return LastAttempt(number, "running", claim)
            outcome = attempt.read_outcome()  # it may have finished and left since we looked
        if outcome and outcome.state == "done" and files.is_gone(self._folder.job_dir(job_id)):
            return LastAttempt(number, "lost", claim, outcome, is_deleted=True)
        if outcome:
            return LastAttempt(number, outcome.state, claim, outcome)
        if claim and not claim.worker.is_local:
            if attempt.is_marked_lost() or self._array_task_has_ended(claim):
                return LastAttempt(number, "lost", claim)
            age = attempt.seconds_since_beat()
            index = claim.array_index
            is_frozen = index is not None and self.arrays.task(claim.plan, index).is_suspended
            state: State = "running" if age < SILENT_UNTIL_LOST or is_frozen else "lost"
            return LastAttempt(number, state, claim, heartbeat_age=age)
        orphans: tuple[Process, ...] = ()
        if claim and claim.boot == this_boot():
            orphans = tuple(self._processes.family(claim.marker, attempt.read_child()))
        return LastAttempt(number, "running" if orphans else "lost", claim, orphans=orphans)

    def _array_task_has_ended(self, claim: Claim) -> bool:
        if claim.array_index is None:
            return False
        task = self.arrays.task(claim.plan, claim.array_index)
        return task.state == FORGOTTEN or task.has_left(claim.restarts)

    @functools.cached_property
    def _listing(self) -> tuple[dict[str, int], dict[str, int]]:
        return last_attempts(self._folder)

    @functools.cached_property
    def _processes(self) -> ProcessTable:
        return ProcessTable()


_NEVER_STARTED = LastAttempt()


def read_statuses(folder: RunFolder) -> list[JobStatus]:
    """The jobs of all plans, less those that never started and that nothing will start."""
    jobs: dict[str, tuple[PlannedJob, Plan]] = {}
    grants: dict[str, tuple[int, Plan, int | None]] = {}
    for plan in read_plans(folder):
        for job_id in plan.withdrawn:
            grants.pop(job_id, None)
        for job in read_jobs(folder, plan.id):
            jobs[job.id] = job, plan
            if job.attempt is not None or job.role:
                grants[job.id] = job.attempt or 0, plan, job.array_index

    inspector, stops = Inspector(folder), Stops(folder)
    # First, so that a search which is seen to be over is seen with all of its attempts.
    decisions = Decisions(folder)
    decisions.forget(inspector.void)
    statuses = []
    for job, plan in jobs.values():
        last = inspector.last_attempt(job.id)
        attempt, granter, index = grants.get(job.id, (0, None, None))
        if job.role:
            status = _in_search(job, last, plan, granter is not None, decisions, stops)
            if last.number or (status.last_grant and not status.is_decided):
                statuses.append(_in_array(status, inspector.arrays) if plan.array else status)
            continue
        if not (last.number or granter):
            continue
        state, unused, last_grant = last.state, attempt > last.number, granter
        if granter and stops.bar(job.id, granter.id):
            granter, state = None, "stopped" if unused else state
        elif granter and index is not None:
            queued = JobStatus(job, last, plan, granter, state, granter, index)
            statuses.append(_as_the_scheduler_says(queued, granter, unused, inspector.arrays))
            continue
        elif granter and (unused or (last.outcome and last.outcome.retry_at)):
            state = "pending"
        else:
            granter = None
        statuses.append(JobStatus(job, last, plan, granter, state, last_grant, index))
    return statuses


def _in_search(
    job: PlannedJob,
    last: LastAttempt,
    plan: Plan,
    is_granted: bool,
    decisions: Decisions,
    stops: Stops,
) -> JobStatus:
    """Until its search is over, a job that is paused or has not started may yet be run."""
    assert job.role
    trial, outcome, state = decisions.trials[job.id], last.outcome, last.state
    is_decided = Close(job.role.search, plan.id) in decisions.closed
    is_ours = last.claim is not None and last.claim.plan == plan.id
    is_to_retry = state == "failed" and bool(not is_ours or (outcome and outcome.retry_at))
    if is_decided:
        result = trial.results.get(last.number)
        is_met = result and (result.state == "dropped" or trial.asked in dict(result.scores))
        if is_met and state in ("stopped", "lost"):
            state = "stale" if last.is_stale else "pruned"
    elif not is_granted or stops.bar(job.id, plan.id):
        state = "stopped" if state == "pending" else state
    elif state == "stopped" or is_to_retry:
        state = "pending"
    granted_by, last_grant = (plan if state == "pending" else None), (plan if is_granted else None)
    return JobStatus(
        job, last, plan, granted_by, state, last_grant, trial=trial, is_decided=is_decided
    )


def _in_array(status: JobStatus, arrays: Arrays) -> JobStatus:
    """Any of the array's tasks may take a job of a search, so it waits for the first one left."""
    size = status.plan.array.size if status.plan.array else 0
    left = (index for index in range(size) if not arrays.task(status.plan.id, index).has_ended)
    status = dataclasses.replace(status, array_index=next(left, 0))
    if status.granted_by:
        return _as_the_scheduler_says(status, status.granted_by, True, arrays)
    return status


def _as_the_scheduler_says(
    status: JobStatus, plan: Plan, unused: bool, arrays: Arrays
) -> JobStatus:
    """A task goes on with its jobs after a requeue, so they are pending while it is listed."""
    assert status.array_index is not None
    last, task = status.last, arrays.task(plan.id, status.array_index)
    is_ours = last.claim is not None and last.claim.plan == plan.id
    is_to_retry = last.outcome is not None and last.outcome.retry_at is not None
    was_cut_short = last.state in ("stopped", "lost") and not (
        last.heartbeat_age is not None or last.is_deleted
    )
    if not (unused or (is_ours and (is_to_retry or was_cut_short))):
        note = task.note if task.is_suspended and last.state == "running" else None
        return dataclasses.replace(status, granted_by=None, note=note)
    if not task.has_ended:
        return dataclasses.replace(status, state="pending", note=task.note)
    note = None if task.state in ("COMPLETED", FORGOTTEN) else task.state.lower()
    state: State = "lost" if unused else last.state
    if task.state in ("CANCELLED", "COMPLETED") and state == "lost" and not last.orphans:
        state = "stopped"
    return dataclasses.replace(status, granted_by=None, state=state, note=note)


def last_attempts_of(folder: RunFolder, job_ids: Iterable[str]) -> dict[str, LastAttempt]:
    inspector = Inspector(folder)
    return {job_id: inspector.last_attempt(job_id) for job_id in job_ids}


def array_task_name(status: JobStatus, arrays: Arrays) -> str | None:
    """What the scheduler calls the array task that has the job, or last had it."""
    claim = status.last.claim
    if status.granted_by or not claim:
        plan, index = (status.granted_by or status.plan).id, status.array_index
    else:
        plan, index = claim.plan, claim.array_index
    job_id = None if index is None else arrays.array(plan).job_id
    return job_id and f"{job_id}_{index}"


def seconds_taken(status: JobStatus) -> float | None:
    """How long its last attempt ran, or has run so far."""
    claim, outcome = status.last.claim, status.last.outcome
    if claim is None or status.state in ("pending", "lost"):
        return None
    if outcome is None and status.state != "running":
        return None
    return max(0.0, (outcome.ended if outcome else time.time()) - claim.started)


def seconds_silent(folder: RunFolder, status: JobStatus) -> float | None:
    """For a running job that has long been so."""
    if status.state != "running" or status.is_remote:
        return status.silence
    log = folder.log(status.job.id, status.last.number)
    return silence(log, _WORTH_SHOWING_SECONDS)


def seconds_left(statuses: Sequence[JobStatus]) -> float | None:
    """A job is expected to take as long as its other seeds did, or else as the average job."""
    if any(status.trial and status.is_live for status in statuses):
        return None  # which of them will run is not known
    running = sum(status.state == "running" for status in statuses)
    taken = defaultdict(list)
    for status in statuses if running else ():
        if status.state == "done" and (seconds := seconds_taken(status)) is not None:
            taken[status.plan.group_of(status.job)].append(seconds)
    if not taken:
        return None
    by_group = {group: sum(seconds) / len(seconds) for group, seconds in taken.items()}
    average = sum(by_group.values()) / len(by_group)
    left = [
        max(0.0, by_group.get(s.plan.group_of(s.job), average) - (seconds_taken(s) or 0))
        for s in statuses
        if s.is_live
    ]
    return max(sum(left) / running, *left)
