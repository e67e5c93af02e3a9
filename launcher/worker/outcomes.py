"""From the way that a process ended, or from what it wrote for a job of its pack, to an outcome."""

import signal
import time
from dataclasses import replace

from ..planning.settings import Policy
from ..records.attempts import Outcome
from ..state.inputs import Assignment
from ..store.output import last_error
from ..text import duration
from .child import Exit
from .packs import PackResult

_LONGEST_BACKOFF_SECONDS = 3600
_NO_RESULT = (
    "the program opened its pack, and wrote no outcome for this job. Write one, or remove pack"
)


def outcome_of_process(assignment: Assignment, ending: Exit, log: str, is_alone: bool) -> Outcome:
    """Return the outcome of a job with no result in its pack, or whose process was signalled."""
    outcome = Outcome("done", ending.exit_code, time.time(), ending.peak_memory_mb)
    if ending.cause == "moved":
        return replace(outcome, state="stopped", error="its run folder was moved")
    if ending.cause in ("stop", "pause"):
        return replace(outcome, state="stopped", is_paused=ending.cause == "pause")
    if is_alone and not (ending.cause or ending.exit_code or ending.left_running):
        return outcome
    error = _error_of(ending, assignment.plan.policy, log)
    return replace(outcome, state="failed", error=error, retry_at=_retry_at(assignment))


def outcome_of_result(
    assignment: Assignment, result: PackResult, peak_memory_mb: int | None = None
) -> Outcome:
    """Return the outcome that a pack's program has written for one of its jobs."""
    outcome = Outcome("done", result.exit_code, result.at, peak_memory_mb)
    if not result.exit_code:
        return outcome
    return replace(outcome, state="failed", error=result.error, retry_at=_retry_at(assignment))


def _error_of(ending: Exit, policy: Policy, log: str) -> str | None:
    if ending.cause == "timeout":
        return f"timeout of {duration(policy.timeout or 0)} reached"
    if ending.cause == "silence":
        return f"no output for {duration(policy.silence_timeout or 0)}"
    if ending.exit_code == 128 + signal.SIGKILL:  # so its last line says nothing of why
        if ending.is_out_of_memory:
            return "killed by SIGKILL: the machine ran out of memory"
        return "killed by SIGKILL"
    if ending.exit_code:
        return last_error(log)
    if ending.left_running:
        name = ending.left_running
        return f"it left {name} in the background, which was ended. Drop the &, or wait"
    return _NO_RESULT


def _retry_at(assignment: Assignment) -> float | None:
    """Return when a failed attempt is to be tried again, or None if its retries are used up."""
    policy = assignment.plan.policy
    if assignment.failures >= policy.retries:
        return None
    backoff: float = policy.retry_backoff * 2 ** min(assignment.failures, 30)
    return time.time() + min(backoff, _LONGEST_BACKOFF_SECONDS)
