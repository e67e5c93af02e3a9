"""The one function that says what state a job is in. It is pure: it is given all of its facts."""

from typing import Literal

from ..tuning.records import Trial
from ..tuning.standings import standing_of
from .facts import Allocation, AttemptFacts, JobFacts, Workers
from .states import (
    Ended,
    Ending,
    JobStatus,
    LastAttempt,
    NotLaunched,
    Ready,
    Reason,
    Running,
    State,
    Waiting,
)

SILENT_UNTIL_LOST = 300
"""After this many seconds with no heartbeat, an attempt on another host counts as lost."""

_NEVER_STARTED = LastAttempt()


def resolve(facts: JobFacts) -> JobStatus:
    """Return a job's status."""
    last = judge_attempt(facts.attempt)
    workers = facts.workers
    if facts.halt or (facts.allocation and facts.allocation.has_ended):
        workers = "none"
    state = _state(facts, last, workers)
    return JobStatus(facts.entry, last, state, workers, facts.allocation, facts.search)


def judge_attempt(facts: AttemptFacts) -> LastAttempt:
    """Return how a job's last attempt stands. This is the first step of `resolve`."""
    if not facts.number:
        return _NEVER_STARTED
    state: Literal["running", Ending]
    heartbeat_age = None
    is_deleted = False
    if facts.is_void:
        state = "stopped"
    elif facts.outcome:
        state = facts.outcome.state
        if state == "done" and facts.is_folder_gone:
            state = "lost"
            is_deleted = True
        elif state == "done" and facts.is_stale:
            state = "stale"
    elif facts.worker == "alive" or facts.orphans:
        state = "running"
    elif facts.worker == "dead" or _has_lost_allocation(facts):
        state = "lost"
    else:
        heartbeat_age = facts.heartbeat_age
        is_suspended = facts.allocation is not None and facts.allocation.phase == "suspended"
        if heartbeat_age < SILENT_UNTIL_LOST or is_suspended:
            state = "running"
        else:
            state = "lost"
    return LastAttempt(
        number=facts.number,
        state=state,
        claim=facts.claim,
        outcome=facts.outcome,
        heartbeat_age=heartbeat_age,
        orphans=facts.orphans,
        allocation=facts.allocation,
        is_void=facts.is_void,
        is_deleted=is_deleted,
        is_stale=facts.is_stale,
    )


def with_output_kept(status: JobStatus) -> JobStatus:
    """Return the status of a job whose folder is gone from its host, but was copied here whole."""
    if status.last.is_stale:
        return status._replace(state=Ended("stale"))
    return status._replace(state=Ended("done"))


def _has_lost_allocation(facts: AttemptFacts) -> bool:
    """Say whether the scheduler has ended or requeued the allocation that the attempt ran in."""
    allocation, claim = facts.allocation, facts.claim
    if allocation is None or claim is None:
        return False
    if allocation.phase == "forgotten" or allocation.restarts > claim.restarts:
        return True
    return allocation.has_ended and allocation.restarts == claim.restarts


def _state(facts: JobFacts, last: LastAttempt, workers: Workers) -> State:
    if last.state == "done":
        return Ended("done")
    if last.state == "running":
        return _running(facts, last)
    if facts.search and facts.search.is_decided:
        return _after_search(facts.search.trial, last)
    if not _has_attempt_left(facts, last):
        return _as_it_ended(last)
    if facts.is_stopped:
        if _is_grant_unused(facts, last):
            return Ended("stopped")
        return _as_it_ended(last)
    if facts.allocation and facts.allocation.has_ended:
        return _without_allocation(facts, last, facts.allocation)
    return _pending(facts, last, workers)


def _running(facts: JobFacts, last: LastAttempt) -> Running:
    note = None
    if facts.allocation and facts.allocation.phase == "suspended":
        note = facts.allocation.note
    return Running(is_orphaned=bool(last.orphans), note=note)


def _as_it_ended(last: LastAttempt) -> NotLaunched | Ended:
    assert last.state != "running"
    if last.state == "not launched":
        return NotLaunched()
    return Ended(last.state)


def _after_search(trial: Trial, last: LastAttempt) -> NotLaunched | Ended:
    """Return the state of a job whose search is over. If it ran as far as asked, it is pruned."""
    result = trial.results.get(last.number)
    if result is None or last.state not in ("stopped", "lost"):
        return _as_it_ended(last)
    has_reached_rung = trial.asked in dict(result.scores)
    if not (has_reached_rung or result.state == "dropped"):
        return _as_it_ended(last)
    if last.is_stale:
        return Ended("stale")
    return Ended("pruned")


def _has_attempt_left(facts: JobFacts, last: LastAttempt) -> bool:
    """Say whether the job's grant allows an attempt after its last one."""
    grant = facts.entry.grant
    if grant is None:
        return False
    if _is_grant_unused(facts, last):
        return True
    if last.heartbeat_age is not None:  # it may still be running
        return False
    is_of_grant = last.claim is not None and last.claim.plan == grant.plan.id
    if facts.search:
        return _may_go_on_in_search(facts, last, is_of_grant)
    if last.is_void:
        return False
    has_retry = last.outcome is not None and last.outcome.retry_at is not None
    if not grant.plan.is_scheduled:
        return has_retry
    # A scheduler requeues its workers, and then they go on with the jobs that were cut short.
    was_cut_short = last.state in ("stopped", "lost") and not last.is_deleted
    return is_of_grant and (has_retry or was_cut_short)


def _may_go_on_in_search(facts: JobFacts, last: LastAttempt, is_of_grant: bool) -> bool:
    """Say whether a search that is not over may still run a job which has had an attempt."""
    if last.state == "failed":
        # Each launch tries a failed job again, as it does outside a search.
        return not is_of_grant or (last.outcome is not None and last.outcome.retry_at is not None)
    if last.state == "lost":
        # A worker of the search takes it up. If there is none, the user must see that it was lost.
        return facts.workers == "present" and _is_wanted(facts)
    return last.state == "stopped"


def _is_grant_unused(facts: JobFacts, last: LastAttempt) -> bool:
    grant = facts.entry.grant
    if facts.search:
        return not last.number
    return grant is not None and (grant.attempt or 0) > last.number


def _is_wanted(facts: JobFacts) -> bool:
    """Say whether the job's search has asked it to run further than it has."""
    assert facts.search
    trial = facts.search.trial
    return trial.asked > 0 and standing_of(trial, facts.entry.plan.search_setup).is_open


def _without_allocation(facts: JobFacts, last: LastAttempt, allocation: Allocation) -> State:
    """Return the state of a job whose allocation ended before it had made its last attempt."""
    how: Ending = "lost"
    if last.state in ("failed", "stopped") and not (facts.search or _is_grant_unused(facts, last)):
        how = last.state
    if how == "lost" and allocation.phase == "left":
        how = "stopped"
    is_held_back = not all(wait.is_coming for wait in facts.waits)
    if how == "stopped" and is_held_back:
        # We cancel an allocation whose jobs are all held back. That is no stop of the user's.
        return Waiting("needs", is_coming=False, waits=facts.waits)
    return Ended(how, note=allocation.note)


def _pending(facts: JobFacts, last: LastAttempt, workers: Workers) -> Waiting | Ready:
    """Return the state of a job that has an attempt coming."""
    note = None
    if facts.allocation and not facts.waits:
        note = facts.allocation.note
    retry_at = _retry_time(facts, last)
    why = _why_waiting(facts, retry_at)
    if why is None:
        assert facts.entry.grant
        return Ready(max(facts.entry.grant.attempt or 0, last.number + 1), note=note)
    is_coming = workers != "none" and all(wait.is_coming for wait in facts.waits)
    return Waiting(why, is_coming, facts.waits, retry_at, note=note)


def _retry_time(facts: JobFacts, last: LastAttempt) -> float:
    """Return when the next attempt may start. A new launch's attempt waits for no backoff."""
    if last.outcome is None or _is_grant_unused(facts, last):
        return 0
    return last.outcome.retry_at or 0


def _why_waiting(facts: JobFacts, retry_at: float) -> Reason | None:
    entry = facts.entry
    if facts.halt:
        return "halt"
    if entry.plan_in_force.pauses(entry.job.id):
        return "pause"
    if facts.waits:
        return "needs"
    if facts.search and not _is_wanted(facts):
        return "search"
    if retry_at > facts.now:
        return "retry"
    if facts.allocation and facts.allocation.phase != "running":
        return "scheduler"
    if facts.workers != "present":
        return "worker"
    return None
