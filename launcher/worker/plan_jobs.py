"""The jobs of one plan that does not tune, in the order in which a worker tries them."""

import functools
import itertools
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from ..records.attempts import Claim, Outcome
from ..records.plans import Plan
from ..state.facts import Entry, Grant
from ..state.inputs import Assignment, assignment_of
from ..state.reading import entries_of
from ..state.reasons import PAUSED
from ..state.states import Ready, Waiting
from ..store.attempts import Attempt
from ..store.hints import known_seconds
from ..store.plans import read_jobs
from .packs import resume_watch
from .source import Idle, JobSource, Watch
from .view import View
from .waitlist import Waitlist

_SOON_SECONDS = 1  # the retries of one pack fall due a moment apart


class _Retry(NamedTuple):
    due: float
    entry: Entry


class PlanJobs(JobSource):
    """This goes through the plan once, and keeps aside each job that cannot start yet.

    With an `allocation`, it has only the jobs that the plan gives to that one.
    """

    def __init__(self, view: View, plan: Plan, allocation: int | None = None) -> None:
        self._view = view
        self._plan = plan
        self._allocation = allocation
        self._version = view.version
        self._front: deque[Entry] = deque()
        """These are tried before `_rest`, and the first stays until it can no longer start."""
        self._retries: dict[str, _Retry] = {}
        self._paused: list[Entry] = []
        self._waitlist = Waitlist(view)
        self._has_run_since_review = False
        self._rest = itertools.chain(self._unclaimed(), self._unfinished())
        if allocation is not None:  # after a requeue, the job that was cut short goes first
            self._rest = itertools.chain(self._unfinished(), self._unclaimed())

    def next(self) -> Assignment | None:
        if self._version != self._view.version:
            self._reconsider()
        for retry in self._due_retries(time.time()):
            assignment = self._offer_retry(retry.entry)
            if assignment:
                return assignment
        self._front += self._waitlist.take_freed()
        while self._front or self._advance():
            assignment = self._offer(self._front[0])
            if assignment:
                return assignment
            self._front.popleft()
        return None

    def idle(self) -> Idle | None:
        if any(retry.due < math.inf for retry in self._retries.values()):
            return Idle("retry", "Waiting to retry.")
        if self._paused or self._retries:
            return Idle("pause", PAUSED)
        return self._waitlist.idle()

    def companions(self, assignment: Assignment) -> Iterator[Assignment]:
        group = self._plan.group_of(assignment.job)
        unclaimed = self._by_group[group]
        while unclaimed and self._granted_attempt(unclaimed[0]).is_claimed():
            unclaimed.popleft()
        soon = time.time() + _SOON_SECONDS
        retried = [retry.entry for retry in self._due_retries(soon)]
        others = [entry for entry in retried if self._plan.group_of(entry.job) == group]
        seen = {assignment.job.id}
        for entry in itertools.chain(others, unclaimed):
            if entry.job.id in seen:
                continue
            seen.add(entry.job.id)
            status = self._view.status(entry)
            state = status.state
            if status.entry.granting_plan.id != assignment.plan.id:
                continue
            if isinstance(state, Ready):
                yield assignment_of(self._view.here, status.entry, state.attempt)
            elif isinstance(state, Waiting) and state.why == "retry" and state.until <= soon:
                yield assignment_of(self._view.here, status.entry, status.last.number + 1)

    def watch(self, assignment: Assignment, claim: Claim) -> Watch | None:
        return resume_watch(self._view.folder, assignment)

    def conclude(self, assignment: Assignment, claim: Claim, outcome: Outcome) -> Outcome:
        job = assignment.job
        self._has_run_since_review = True
        if self._front and self._front[0].job.id == job.id:
            self._front.popleft()
        if outcome.retry_at:
            grant = Grant(assignment.plan, job.attempt, job.allocation)
            entry = Entry(job, assignment.plan, grant, job.needs)
            self._retries[job.id] = _Retry(outcome.retry_at, entry)
        return outcome

    def _advance(self) -> bool:
        """Bring one more job to the front, and return whether there was one."""
        entry = next(self._rest, None)
        if entry is None and self._has_run_since_review and self.idle() is None:
            self._rest = itertools.chain(self._unfinished())
            entry = next(self._rest, None)
        if entry:
            self._front.append(entry)
        return entry is not None

    def _offer(self, entry: Entry) -> Assignment | None:
        """Return the job's attempt if it may start. If it has to wait, keep it aside."""
        status = self._view.status(entry)
        state = status.state
        if status.entry.granting_plan.id != self._plan.id:  # a later launch has taken it over
            return None
        if isinstance(state, Ready):
            return assignment_of(self._view.here, status.entry, state.attempt)
        if isinstance(state, Waiting) and state.why == "retry":
            self._retries[entry.job.id] = _Retry(state.until, entry)
        elif isinstance(state, Waiting) and state.why == "pause":
            self._paused.append(entry)
        elif isinstance(state, Waiting) and state.why == "needs":
            self._waitlist.add(entry)
        return None

    def _offer_retry(self, entry: Entry) -> Assignment | None:
        """Return a retry's attempt if it may start, also under a later launch's settings."""
        del self._retries[entry.job.id]
        status = self._view.status(entry)
        state = status.state
        if not self._view.is_ours(status.entry.granting_plan):
            return None
        if isinstance(state, Ready):
            self._retries[entry.job.id] = _Retry(0, entry)
            return assignment_of(self._view.here, status.entry, state.attempt)
        if isinstance(state, Waiting) and state.why == "retry":
            self._retries[entry.job.id] = _Retry(state.until, entry)
        elif isinstance(state, Waiting) and state.why == "pause":
            self._retries[entry.job.id] = _Retry(math.inf, entry)
        elif isinstance(state, Waiting) and state.why == "needs":
            self._waitlist.add(entry)
        return None

    def _reconsider(self) -> None:
        """Try all that is kept aside again, since a launch or a stop may have changed its state."""
        self._version = self._view.version
        self._front += self._paused + self._waitlist.take_all()
        self._paused = []
        self._retries = {key: _Retry(0, retry.entry) for key, retry in self._retries.items()}

    def _due_retries(self, by: float) -> list[_Retry]:
        return [retry for retry in self._retries.values() if retry.due <= by]

    def _granted(self) -> Iterator[Entry]:
        for entry in entries_of(self._plan, read_jobs(self._view.folder, self._plan.id)):
            if entry.grant and self._allocation in (None, entry.job.allocation):
                yield entry

    def _unclaimed(self) -> Iterator[Entry]:
        """Yield the jobs that nobody has started: those of unknown length, and then the longest.

        A job's length is looked up as late as can be, since lengths become known as jobs end.
        """
        timed = []
        for entry in self._granted():
            if not self._granted_attempt(entry).is_claimed():
                seconds = known_seconds(self._view.folder, self._plan, entry.job)
                if seconds:
                    timed.append((seconds, entry))
                else:
                    yield entry
        for _, entry in sorted(timed, key=lambda pair: -pair[0]):
            yield entry

    def _unfinished(self) -> Iterator[Entry]:
        """Yield the jobs that have started and are not done. Their worker may have left a retry."""
        self._has_run_since_review = False
        for entry in self._granted():
            attempt = self._granted_attempt(entry)
            outcome = attempt.read_outcome()
            if outcome is None and not attempt.is_claimed():
                continue
            if outcome is None or outcome.state != "done":
                yield entry

    def _granted_attempt(self, entry: Entry) -> Attempt:
        return Attempt(self._view.folder, entry.job.id, entry.job.attempt or 0)

    @functools.cached_property
    def _by_group(self) -> dict[str, deque[Entry]]:
        groups: dict[str, deque[Entry]] = defaultdict(deque)
        for entry in self._granted():
            groups[self._plan.group_of(entry.job)].append(entry)
        return groups
