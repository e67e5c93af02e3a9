"""The worker of one array task. It runs its own jobs, and goes on with them after a requeue."""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...errors import ActionFailed, SweepError
from ...gpus.devices import Devices
from ...gpus.nvidia_smi import Gpu
from ...gpus.pool import FixedGpus
from ...gpus.visibility import GPU_LISTS, VISIBLE
from ...launch.stops import end_orphans
from ...planning.slurm import seconds_of
from ...store.attempts import Attempt, Outcome
from ...store.folder import RunFolder
from ...store.plans import Plan, PlannedJob, read_jobs
from ...text import count
from ...worker.loop import Worker
from ...worker.pane import Pane
from ...worker.queue import Grant, Queue
from ..registry import wake_later_stages
from .arrays import ask_slurm
from .commands import call, squeue
from .holds import release_mark
from .script import slurm_settings

_ASKING_SECONDS = 60
_NONE_GRANTED = "NoDevFiles"  # what some versions of Slurm put in place of a list of GPUs
_SIGNAL_SECONDS = 0.1  # Slurm signals a task's processes one by one, the job perhaps first


def work(folder: RunFolder, plan: Plan, _pane: int | None, _shared: bool) -> bool:
    return ArrayTaskWorker(folder, plan, Pane(plan.program.directory, shared=True)).run()


def granted_devices(plan: Plan, environment: Mapping[str, str]) -> Devices:
    """Return the GPUs that Slurm has granted. A cluster may name them in AMD's variables alone."""
    for variable in GPU_LISTS:
        names = environment.get(variable, "").split(",")
        granted = [name for name in names if name not in ("", "-1", _NONE_GRANTED)]
        if granted:
            return Devices(tuple(Gpu(name, name, "granted by Slurm") for name in granted))
    is_ruled_out = plan.resources.gpu_names == [] or environment.get(VISIBLE) == _NONE_GRANTED
    return Devices(why_none="Slurm granted none", is_ruled_out=is_ruled_out)


class ArrayTaskQueue(Queue):
    def __init__(self, folder: RunFolder, plan: Plan, index: int) -> None:
        self._index = index
        super().__init__(folder, plan, plan.id)

    def awaits_needs(self) -> bool:
        """Never in an allocation."""
        return False

    def has_work(self) -> bool:
        if self._first.tuning:
            return self.take() is not None
        return any(map(self.is_open, self._grants_of(self._first)))

    def _grants_of(self, plan: Plan) -> Iterator[Grant]:
        """Read all at once, or they would take this worker's own failures for earlier ones."""
        own = (job for job in read_jobs(self._folder, plan.id) if job.array_index == self._index)
        return iter([grant for job in own if (grant := self._next_grant(plan, job))])

    def _next_grant(self, plan: Plan, job: PlannedJob) -> Grant | None:
        """Slurm runs a task once at a time, so an attempt that this one left behind is dead."""
        grant = Grant(plan, job, Attempt(self._folder, job.id, job.attempt or 0))
        while grant.attempt.is_claimed():
            claim, outcome = grant.attempt.read_claim(), grant.attempt.read_outcome()
            is_settled = outcome and outcome.state != "stopped" and not outcome.retry_at
            if is_settled or grant.attempt.is_void() or (claim and claim.plan != plan.id):
                return None
            if not outcome:
                end_orphans(self._folder, [job.id], plan.policy.grace)
            following = Attempt(self._folder, job.id, grant.attempt.number + 1)
            failed = bool(outcome and outcome.state == "failed")
            grant = grant._replace(attempt=following, retried=grant.retried + failed)
        return grant


class ArrayTaskWorker(Worker):
    def __init__(self, folder: RunFolder, plan: Plan, pane: Pane) -> None:
        if "SLURM_ARRAY_TASK_ID" not in os.environ:
            raise SweepError(f"plan {plan.id} is a job array's. Only Slurm starts its workers.")
        self._index = int(os.environ["SLURM_ARRAY_TASK_ID"])
        self._restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        self._job_id = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{self._index}"
        self._place_in_array = self._index, self._restarts
        self._max_requeues = slurm_settings(plan).max_requeues
        self._longest = 0.0
        self._deadline: float | None = None
        self._asked_at = -math.inf
        super().__init__(folder, plan, pane, True, wake_later_stages)
        self._signals.stop_when_time_is_up()

    def run(self) -> bool:
        all_done = super().run()
        queue = ArrayTaskQueue(self._folder, self._plan, self._index)
        try:
            if self._signals.stop_worker and queue.has_work() and self._was_cut_short():
                self._pane.warn("Asking Slurm to requeue this task.")
                call("scontrol", "requeue", self._job_id)
            elif not self._signals.stop_worker and self._queue.waitlist.can_come(queue.is_wanted):
                self._pane.warn("What its jobs need is not done. Going back to wait in the queue.")
                Path(release_mark(self._folder, self._plan, self._index)).unlink(missing_ok=True)
                call("scontrol", "requeuehold", self._job_id)
            elif self._signals.time_is_up:
                self._finish()
        except ActionFailed as error:
            self._pane.warn(f"Not requeued, so launch again. {error}")
        return all_done

    def _await_a_decision(self) -> None:
        """Only Slurm can say that a task on another node has died, and left its job to us."""
        if time.monotonic() - self._asked_at > _ASKING_SECONDS:
            self._asked_at = time.monotonic()
            with contextlib.suppress(ActionFailed):
                ask_slurm(self._folder)
        super()._await_a_decision()

    def _make_queue(self, plan: Plan) -> Queue:
        return ArrayTaskQueue(self._folder, plan, self._index)

    def _environment(self, plan: Plan) -> dict[str, str]:
        """sbatch has brought the caller's variables, and set-up lines have had the last word."""
        cores = os.environ.get("SLURM_CPUS_ON_NODE", "1")
        return {"OMP_NUM_THREADS": cores, **os.environ, **plan.program.env}

    def _make_pool(self, plan: Plan) -> FixedGpus:
        return FixedGpus(granted_devices(plan, self._env), self._env)

    def _slot_count(self, plan: Plan) -> int:
        return 1

    def _try(self, grant: Grant) -> None:
        # A job that cannot save would lose its work, so it gets an allocation of its own.
        if self._longest and self._seconds_left() < self._longest + grant.plan.policy.grace:
            self._signals.stop_worker = self._signals.time_is_up = True
            return
        began = time.monotonic()
        super()._try(grant)
        self._longest = max(self._longest, time.monotonic() - began)

    def _was_signalled_from_outside(self) -> bool:
        self._signals.pause(_SIGNAL_SECONDS)
        return self._signals.stop_worker and not self._signals.time_is_up

    def _amend(self, grant: Grant, outcome: Outcome) -> Outcome:
        attempts = grant.attempt.number - (grant.job.attempt or 0) - grant.retried
        requeues = min(attempts, self._restarts)  # in tuning, a pause ends an attempt too
        is_out_of_time = self._signals.time_is_up and outcome.state == "stopped"
        if is_out_of_time and requeues >= self._max_requeues:
            error = f"out of time after {count(requeues, 'requeue')}: raise time or max_requeues"
            return dataclasses.replace(outcome, state="failed", error=error)
        return outcome

    def _finish(self) -> None:
        if self._plan.policy.on_finish:
            with contextlib.suppress(ActionFailed):  # a cancelled task must not hold it up
                ask_slurm(self._folder)
        super()._finish()

    def _seconds_left(self) -> float:
        if self._deadline is None:
            self._deadline = math.inf
            with contextlib.suppress(ActionFailed, IndexError):
                left = squeue(["TimeLeft"], f"--jobs={self._job_id}")[0][0]
                self._deadline = time.monotonic() + (seconds_of(left) or math.inf)
        return self._deadline - time.monotonic()

    def _was_cut_short(self) -> bool:
        """Whether the time limit or pre-emption ended this task, and Slurm has not requeued it."""
        rows = squeue(["RestartCnt", "PreemptTime", "State", "Reason"], f"--jobs={self._job_id}")
        for restarts, preempted, state, reason in rows:
            timed_out = reason == "TimeLimit" or (self._signals.time_is_up and state == "RUNNING")
            if int(restarts) == self._restarts and (timed_out or preempted[:1].isdigit()):
                return True
        return False
