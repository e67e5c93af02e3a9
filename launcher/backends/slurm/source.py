"""The jobs of one array task, which starts none that its time limit would cut short."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...errors import ActionFailed
from ...planning.slurm import seconds_of
from ...records.attempts import Claim, Outcome
from ...records.plans import Plan
from ...state.facts import Allocation
from ...state.inputs import Assignment
from ...text import count
from ...worker.queue import Queue
from ...worker.signals import Signals
from ...worker.source import Idle, JobSource, Watch
from ...worker.view import View
from .arrays import ask_slurm
from .commands import squeue
from .script import slurm_settings

_ASKING_SECONDS = 60


class ThisTask(NamedTuple):
    """The array task that this process runs in."""

    number: int
    restarts: int
    name: str

    @property
    def allocation(self) -> Allocation:
        return Allocation(self.number, "running", self.restarts, name=self.name)


class ArrayTaskJobs(JobSource):
    """This never waits for needs or through a pause, which would waste the allocation."""

    def __init__(self, view: View, plan: Plan, task: ThisTask, signals: Signals) -> None:
        self._view = view
        self._plan = plan
        self._task = task
        self._signals = signals
        self._jobs = Queue(view, plan, task.number)
        self._longest_job = 0.0
        self._deadline: float | None = None
        self._asked_at = -math.inf
        self.must_wait_in_queue = False
        """The task has jobs left, which cannot start yet."""

    def next(self) -> Assignment | None:
        assignment = self._jobs.next()
        if assignment is None or not self._longest_job:
            return assignment
        # A job that cannot save would lose its work, so it gets an allocation of its own.
        if self._seconds_left() < self._longest_job + assignment.plan.policy.grace:
            self._signals.stop_worker = True
            self._signals.time_is_up = True
            return None
        return assignment

    def idle(self) -> Idle | None:
        idle = self._jobs.idle()
        self.must_wait_in_queue = False
        if idle and idle.why in ("needs", "pause"):
            self.must_wait_in_queue = idle.is_coming
            return None
        if idle and idle.why == "search" and time.monotonic() - self._asked_at > _ASKING_SECONDS:
            # Only Slurm can say that a task on another node has died, and left its job to us.
            self._asked_at = time.monotonic()
            with contextlib.suppress(ActionFailed):
                ask_slurm(self._view.folder)
        return idle

    def companions(self, assignment: Assignment) -> Iterator[Assignment]:
        return self._jobs.companions(assignment)

    def watch(self, assignment: Assignment, claim: Claim) -> Watch | None:
        return self._jobs.watch(assignment, claim)

    def conclude(self, assignment: Assignment, claim: Claim, outcome: Outcome) -> Outcome:
        """Fail a job that has run out of time after its last requeue."""
        self._longest_job = max(self._longest_job, outcome.ended - claim.started)
        cut_short = assignment.attempt.number - (assignment.job.attempt or 0) - assignment.failures
        requeues = min(cut_short, self._task.restarts)  # in tuning, a pause ends an attempt too
        is_out_of_time = self._signals.time_is_up and outcome.state == "stopped"
        if is_out_of_time and requeues >= slurm_settings(self._plan).max_requeues:
            error = f"out of time after {count(requeues, 'requeue')}: raise time or max_requeues"
            outcome = replace(outcome, state="failed", error=error)
        return self._jobs.conclude(assignment, claim, outcome)

    def has_work(self) -> bool:
        """Say whether a fresh allocation would have a job of its own to go on with."""
        jobs = Queue(self._view, self._plan, self._task.number)
        if jobs.next():
            return True
        idle = jobs.idle()
        return idle is not None and idle.why != "search"

    def _seconds_left(self) -> float:
        if self._deadline is None:
            self._deadline = math.inf
            with contextlib.suppress(ActionFailed, IndexError):
                left = squeue(["TimeLeft"], f"--jobs={self._task.name}")[0][0]
                self._deadline = time.monotonic() + (seconds_of(left) or math.inf)
        return self._deadline - time.monotonic()
