"""The worker: claim the next job of a plan, run it, record how it ended, and repeat."""

import os
import time
from collections import Counter
from typing import Literal

from ..planning.jobs import JOB_DIR, with_job_dir
from ..state.attempts import MARKER_VARIABLE, Attempt, Claim, Outcome
from ..state.folder import RunFolder
from ..state.plans import Plan, PlannedJob, Withdrawals, plan_ids, read_jobs, read_plan
from ..state.processes import identify, this_host
from ..state.workers import register_worker
from ..text import describe, short_id
from .child import Command, run_child
from .environment import job_environment
from .gpu_pool import GpuPool
from .gpus import find_gpus
from .pane import Pane
from .signals import SECOND_CTRL_C_SECONDS, Signals

_GPU_POLL_SECONDS = 0.25
# An outcome is forced to disk only where losing it in a power cut would cost more than that does.
_WORTH_AN_FSYNC_SECONDS = 1.0


def plan_for_this_host(folder: RunFolder, named: Plan) -> Plan:
    """Hosts with one home overwrite each other's run_all.json, so each takes its own newest."""
    if named.host == this_host():
        return named
    plans = (read_plan(folder, plan_id) for plan_id in reversed(plan_ids(folder)))
    return next((plan for plan in plans if plan.host == this_host()), named)


class Worker:
    def __init__(self, folder: RunFolder, plan: Plan, pane: Pane) -> None:
        self._folder = folder
        self._plan = plan
        self._pane = pane
        self._signals = Signals()
        self._process = identify(os.getpid())
        register_worker(folder, plan.id, self._process)
        self._env = job_environment(plan, planned_here=plan.host == this_host())
        self._pool = GpuPool(
            lambda: find_gpus(self._env, plan.gpus), self._process, folder.path, plan.jobs_per_gpu
        )
        self._withdrawn = Withdrawals(folder, plan.id)

    def run(self) -> bool:
        """Return whether every job that this worker took is done."""
        self._pane.opening(f"GPUs: {self._pool.devices}.")
        tally: Counter[str] = Counter()
        for job in read_jobs(self._folder, self._plan.id):
            if job.attempt is None:
                continue
            attempt = Attempt(self._folder, job.id, job.attempt)
            try:
                if claim := self._claim(job, attempt):
                    tally[self._run(job, attempt, claim)] += 1
            finally:
                self._pool.release()
            if self._signals.stop_job:  # leave time for the second Ctrl-C before the next job
                self._signals.pause(SECOND_CTRL_C_SECONDS)
                self._signals.stop_job = False
            if self._signals.stop_worker:
                break
        self._pane.leaving(tally, self._signals.stop_worker)
        return not self._signals.stop_worker and tally.keys() <= {"done"}

    def _claim(self, job: PlannedJob, attempt: Attempt) -> Claim | None:
        """Wait for a GPU if need be. None if another worker has the job, or it is withdrawn."""
        while not (attempt.is_claimed() or job.id in self._withdrawn.now()):
            if self._signals.stop_job:  # with no job running, Ctrl-C can only mean the worker
                self._signals.stop_worker = True
                break
            if not self._pool.devices.gpus:
                return self._try_claim(attempt, None)
            with self._pool.least_busy() as gpu:
                if gpu:
                    if claim := self._try_claim(attempt, gpu.device):
                        self._pool.lease(gpu)
                    return claim
            self._pane.waiting(f"Waiting: every GPU has jobs_per_gpu={self._plan.jobs_per_gpu}.")
            self._signals.pause(_GPU_POLL_SECONDS)
        return None

    def _try_claim(self, attempt: Attempt, gpu: str | None) -> Claim | None:
        claim = Claim(*self._process, self._plan.id, gpu, time.time(), marker=os.urandom(8).hex())
        return claim if attempt.try_claim(claim) else None

    def _run(self, job: PlannedJob, attempt: Attempt, claim: Claim) -> str:
        label = f"{short_id(job.id)} {describe(job.params, self._plan.label_keys)}".rstrip()
        self._pane.starting(label, claim.gpu, attempt.number)
        os.makedirs(self._folder.job_dir(job.id), exist_ok=True)
        command = self._command(job, attempt, claim)
        ending = run_child(command, attempt, self._signals, self._pane)

        state: Literal["done", "failed", "stopped"] = "failed" if ending.exit_code else "done"
        outcome = Outcome("stopped" if ending.signalled else state, ending.exit_code, time.time())
        seconds = outcome.ended - claim.started
        attempt.write_outcome(outcome, durable=seconds > _WORTH_AN_FSYNC_SECONDS)
        self._pane.ended(label, outcome, seconds, command.log)
        return outcome.state

    def _command(self, job: PlannedJob, attempt: Attempt, claim: Claim) -> Command:
        job_dir = self._folder.job_dir(job.id)
        env = {
            **self._env,
            **{name: value.replace(JOB_DIR, job_dir) for name, value in self._plan.env.items()},
            "PWD": self._plan.directory,
            "GEN_SWEEP_JOB_DIR": job_dir,
            "GEN_SWEEP_JOB_ID": job.id,
            MARKER_VARIABLE: claim.marker,
            # Without this, CUDA numbers GPUs fastest first, and nvidia-smi's indices mislead.
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            "CUDA_VISIBLE_DEVICES": claim.gpu or "",
        }
        argv = with_job_dir([*self._plan.command, *job.arguments], job_dir)
        return Command(argv, env, self._plan.directory, self._folder.log(job.id, attempt.number))
