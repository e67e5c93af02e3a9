"""Making sure that a job which tuning has interrupted either goes on, or starts again.

Before such a job's next attempt, `begin` records where its curve stands. `ResumeWatch` compares
what the attempt logs with that. An attempt with a fault is discarded: it is recorded as stopped,
and the next one starts in an empty folder. If that one fails, the job has really failed.
"""

import contextlib
import os
import time
from dataclasses import replace

from ..errors import ActionFailed, SweepError
from ..metrics.additions import added_by_last_attempt
from ..metrics.reading import Output, read_metric
from ..records.attempts import Claim, Outcome, Start
from ..records.plans import Plan
from ..state.inputs import Assignment
from ..store.attempts import Attempt
from ..store.folder import RunFolder
from ..store.plans import read_plan
from ..tuning.records import Fault
from ..tuning.resuming import Added, Mark, Span, has_run_on, has_stood_still, mark_of, span_of
from .source import Watch

_SOONEST_SECONDS = 0.02
_LATEST_SECONDS = 5
_UNREADABLE = (SweepError, ActionFailed, OSError)
_REASONS: dict[Fault, str] = {
    "failed": "it failed after it was resumed",
    "diverged": "it diverged after it was resumed",
    "stood still": "it ended without going any further",
    "went back": "its steps began again",
    "jumped": "its steps jumped ahead",
    "ran on": "it added a whole run to the steps that it had",
}


def begin(folder: RunFolder, assignment: Assignment) -> None:
    """Record how an attempt starts, after setting the job's folder aside if it cannot go on."""
    job_id, attempt = assignment.job.id, assignment.attempt
    last = _last_started(attempt)
    if last is None:
        return
    plan = _judging_plan(folder, assignment, last)
    if plan is None:
        return
    span = span_of_ended(folder, job_id, last)
    is_still_there = os.path.exists(folder.log(job_id, last.number))
    if last.is_void() and not is_still_there:  # `rerun` has set it aside already
        return
    mark = None
    if not (assignment.starts_again or (span and span.fault)):
        if not is_still_there:
            return
        mark = _mark_after(folder, job_id, last, span, plan)
    if mark:
        attempt.write_start(Start(plan.id, mark, _was_interrupted(folder, last)))
    else:
        folder.set_aside(job_id, last.number)
        attempt.write_start(Start(plan.id, is_again=True))


def follows_interruption(folder: RunFolder, attempt: Attempt) -> bool:
    """Say whether an attempt would take up a job that tuning has left unfinished."""
    last = _last_started(attempt)
    return last is not None and not last.is_void() and _was_interrupted(folder, last)


def span_of_ended(folder: RunFolder, job_id: str, attempt: Attempt) -> Span | None:
    """Return the span of the attempt that last wrote a job's folder, if that had a `Start`.

    If its worker did not live to record that, it is worked out from the files.
    """
    outcome = attempt.read_outcome()
    if outcome:
        if outcome.first_step is None or outcome.last_step is None:
            return None
        return Span(outcome.first_step, outcome.last_step, outcome.fault)
    return ResumeWatch(folder, job_id, attempt).final_span(None)


class ResumeWatch(Watch):
    """This follows an attempt until it has gone on from its `Start`, and ends one that does not.

    It looks often at first, and never spends over a twentieth of the time on looking.
    """

    def __init__(self, folder: RunFolder, job_id: str, attempt: Attempt) -> None:
        self._folder = folder
        self._job_id = job_id
        self._attempt = attempt
        self._start = attempt.read_start()
        self._judge = None
        self.span: Span | None = None
        """This is what the attempt had run at the last look. With no `Start`, it is None."""
        if self._start:
            self._judge = _plan_or_none(folder, self._start.plan)
            self.span = span_of(self._start.mark, None, None)
        self._added: Added | None = None
        self._has_diverged = False
        self._last_look_took = 0.0
        self._watched_since = time.monotonic()
        self.due = self._watched_since

    def should_pause(self) -> bool:
        now = time.monotonic()
        if now < self.due:
            return False
        should_pause = False
        # A file that is half written, or a file server's hiccup, must not end the job.
        with contextlib.suppress(*_UNREADABLE):
            should_pause = self._look()
        gap = min(max((now - self._watched_since) / 200, _SOONEST_SECONDS), _LATEST_SECONDS)
        took = time.monotonic() - now
        self.due = now + max(gap, 20 * min(took, self._last_look_took))  # one may be slow by chance
        self._last_look_took = took
        return should_pause

    def judged(self, outcome: Outcome) -> Outcome:
        span = self.final_span(outcome)
        if span is None:
            return outcome
        outcome = replace(outcome, first_step=span.first_step, last_step=span.last_step)
        if span.fault is None:
            return outcome
        reason = _REASONS[span.fault]
        if outcome.error:
            reason += f" ({outcome.error})"
        retry_at: float | None = outcome.ended
        if outcome.state == "stopped" and not outcome.is_paused:  # a user's stop still holds
            retry_at = outcome.retry_at
        return replace(
            outcome,
            state="stopped",
            fault=span.fault,
            error=f"{reason}, so it starts again in an empty folder",
            retry_at=retry_at,
            is_paused=False,
            is_excused=False,
        )

    def final_span(self, outcome: Outcome | None) -> Span | None:
        """Return the span of an attempt that has ended. One that was lost has no outcome."""
        is_done = outcome is not None and outcome.state == "done"
        with contextlib.suppress(*_UNREADABLE):
            self._read_span(is_done)
        start, span = self._start, self.span
        if start is None or span is None or span.fault:
            return span
        run_steps = _run_steps(self._judge)
        if has_run_on(start.mark, span, run_steps):
            return span._replace(fault="ran on")
        if not start.was_interrupted:
            return span
        if outcome and outcome.state == "failed" and not outcome.is_excused:
            return span._replace(fault="failed")
        if self._has_diverged:
            return span._replace(fault="diverged")
        if is_done and has_stood_still(start.mark, span, run_steps):
            return span._replace(fault="stood still")
        return span

    def _look(self) -> bool:
        """Say whether the attempt is to be ended now."""
        if not self._has_gone_on():
            self._read_span(is_done=False)
        return self.span is not None and self.span.fault is not None

    def _has_gone_on(self) -> bool:
        """Say whether the attempt is known to be past the step at which it found its job."""
        if self._start is None or self.span is None or not self._start.mark.step:
            return True
        return self.span.last_step > self._start.mark.step

    def _read_span(self, is_done: bool) -> None:
        if self._start is None or self._judge is None:
            return
        output = _output(self._folder, self._job_id, self._attempt, is_done)
        metric = self._judge.metric
        reading = read_metric(output, metric)
        if reading is None:
            return
        added = added_by_last_attempt(output, metric, reading)
        if added is None:
            return
        if self._added and self._added.lowest_step is not None:
            # A file that is written anew with the same values shows that only while it is short.
            seen = self._added.lowest_step
            if added.lowest_step is None or seen < added.lowest_step:
                added = added._replace(lowest_step=seen)
        self._added = added
        self._has_diverged = reading.curve.diverged
        self.span = span_of(self._start.mark, added, _run_steps(self._judge))


def _mark_after(
    folder: RunFolder, job_id: str, attempt: Attempt, span: Span | None, plan: Plan
) -> Mark | None:
    """Return where an attempt has left its job's curve, or None if its pause has ruined that."""
    reading = None
    with contextlib.suppress(SweepError, ActionFailed):
        reading = read_metric(_output(folder, job_id, attempt, is_done=False), plan.metric)
    if reading is None:
        outcome = attempt.read_outcome()
        if outcome and outcome.is_paused:
            return None
        return Mark()
    mark = mark_of(reading.curve.steps, reading.step_key)
    if span and reading.step_key is None:  # in a new file, the count of values begins again
        return replace(mark, step=span.last_step)
    return mark


def _last_started(attempt: Attempt) -> Attempt | None:
    """Return the last attempt before this one that may have written to the job's folder."""
    for earlier in attempt.earlier():
        if earlier.read_start() or earlier.read_child():
            return earlier
    return None


def _judging_plan(folder: RunFolder, assignment: Assignment, last: Attempt) -> Plan | None:
    """Return the plan whose metric shows whether an attempt goes on, or None if it need not."""
    outcome = last.read_outcome()
    if outcome and outcome.state == "done":
        return None
    if _run_steps(assignment.plan):
        return assignment.plan
    if not _was_interrupted(folder, last):
        return None
    start = last.read_start()
    if start:
        return _plan_or_none(folder, start.plan)
    return _plan_of(folder, last.read_claim())


def _was_interrupted(folder: RunFolder, attempt: Attempt) -> bool:
    """Say whether a search's attempt was cut short, in the folder that this attempt has left.

    A lost attempt counts, since its worker may have been pausing it, or another has ended it.
    """
    start, outcome = attempt.read_start(), attempt.read_outcome()
    if outcome and outcome.state == "done":
        return False
    if (start and start.was_interrupted) or (outcome and (outcome.is_paused or outcome.fault)):
        return True
    if outcome and outcome.state == "failed":
        return False
    return _run_steps(_plan_of(folder, attempt.read_claim())) is not None


def _run_steps(plan: Plan | None) -> float | None:
    """Return the last step of a full run, if the plan is one that pauses jobs by their steps."""
    if plan is None or plan.tuning is None or plan.tuning.early_terminate:
        return None
    return plan.tuning.steps


def _plan_of(folder: RunFolder, claim: Claim | None) -> Plan | None:
    if claim is None:
        return None
    return _plan_or_none(folder, claim.plan)


def _plan_or_none(folder: RunFolder, plan_id: str) -> Plan | None:
    try:
        return read_plan(folder, plan_id)
    except (SweepError, FileNotFoundError):
        return None


def _output(folder: RunFolder, job_id: str, attempt: Attempt, is_done: bool) -> Output:
    began = 0.0
    claim = attempt.read_claim()
    if claim:
        began = claim.first_file_time
    return Output(folder.job_dir(job_id), is_done, attempt.number, began)
