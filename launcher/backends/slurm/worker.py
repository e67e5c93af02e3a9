"""The worker of one array task. It runs its own jobs, and goes on with them after a requeue."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import ActionFailed, SweepError
from ...gpus.devices import Devices
from ...gpus.nvidia_smi import Gpu
from ...gpus.source import DeviceSource, FixedGpus
from ...gpus.visibility import GPU_LISTS, VISIBLE
from ...launch.stops import end_orphans
from ...records.plans import Plan
from ...state.facts import Allocation
from ...store.folder import RunFolder
from ...store.plans import read_jobs
from ...worker.handle import FolderGone
from ...worker.loop import Sources, Worker
from ...worker.pane import Pane
from ...worker.signals import Signals
from ...worker.station import Station
from ...worker.view import View
from ..registry import read_allocations
from ..waking import wake_later_stages
from .arrays import ask_slurm
from .commands import call, squeue
from .holds import release_mark
from .source import ArrayTaskJobs, ThisTask

_NONE_GRANTED = "NoDevFiles"  # what some versions of Slurm put in place of a list of GPUs


def work(folder: RunFolder, plan: Plan, _pane: int | None, _shared: bool) -> bool:
    task = _this_task(plan)
    plan = replace(plan, is_paused=False)  # or Slurm would not have started this task
    view = View(folder, plan, functools.partial(_allocations_seen_from, plan.id, task))
    signals = Signals()
    signals.expect_scheduler()
    pane = Pane(plan.program.directory, shared=True)
    _end_orphans_of_task(view, plan, task)
    jobs = ArrayTaskJobs(view, plan, task, signals)
    sources = Sources(jobs, _environment, _devices, wake_later_stages, task.allocation)
    worker = Worker(Station(view, pane, signals, is_extra=True), plan, sources)
    try:
        is_all_done = worker.run()
    except FolderGone:
        return False
    try:
        if signals.stop_worker and jobs.has_work() and _was_cut_short(task, signals):
            pane.warn("Asking Slurm to requeue this task.")
            call("scontrol", "requeue", task.name)
        elif not signals.stop_worker and jobs.must_wait_in_queue:
            pane.warn("Its jobs cannot start yet. Going back to wait in the queue.")
            Path(release_mark(folder, plan, task.number)).unlink(missing_ok=True)
            call("scontrol", "requeuehold", task.name)
        elif plan.policy.on_finish and (signals.time_is_up or not signals.stop_worker):
            with contextlib.suppress(ActionFailed):  # a task that was cancelled must not hold it up
                ask_slurm(folder)
            worker.finish()
    except ActionFailed as error:
        pane.warn(f"Not requeued, so launch again. {error}")
    return is_all_done


def granted_devices(plan: Plan, environment: Mapping[str, str]) -> Devices:
    """Return the GPUs that Slurm has granted. A cluster may name them in AMD's variables alone."""
    for variable in GPU_LISTS:
        names = environment.get(variable, "").split(",")
        granted = [name for name in names if name not in ("", "-1", _NONE_GRANTED)]
        if granted:
            return Devices(tuple(Gpu(name, name, "granted by Slurm") for name in granted))
    is_ruled_out = plan.resources.gpu_names == [] or environment.get(VISIBLE) == _NONE_GRANTED
    return Devices(why_none="Slurm granted none", is_ruled_out=is_ruled_out)


def _this_task(plan: Plan) -> ThisTask:
    if "SLURM_ARRAY_TASK_ID" not in os.environ:
        raise SweepError(f"plan {plan.id} is a job array's. Only Slurm starts its workers.")
    index = int(os.environ["SLURM_ARRAY_TASK_ID"])
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    return ThisTask(index, restarts, f"{os.environ['SLURM_ARRAY_JOB_ID']}_{index}")


def _allocations_seen_from(
    plan_id: str, task: ThisTask, folder: RunFolder, plan: Plan
) -> Sequence[Allocation]:
    """Return a plan's allocations, with this task's as the task knows it to be.

    Slurm runs a task once at a time, so an attempt from before its last requeue is dead.
    """
    allocations = list(read_allocations(folder, plan))
    if plan.id == plan_id:
        allocations[task.number] = task.allocation
    return allocations


def _end_orphans_of_task(view: View, plan: Plan, task: ThisTask) -> None:
    """End whatever an earlier worker of this task has left running on this node."""
    jobs = (job for job in read_jobs(view.folder, plan.id) if job.allocation == task.number)
    orphaned = [job.id for job in jobs if view.here.last_attempt(job.id).orphans]
    if orphaned:
        end_orphans(view.study, view.folder, orphaned, plan.policy.grace)


def _environment(plan: Plan, _workers: int) -> dict[str, str]:
    """Return the jobs' variables. sbatch has brought the caller's, and `setup` has changed them."""
    cores = os.environ.get("SLURM_CPUS_ON_NODE", "1")
    return {"OMP_NUM_THREADS": cores, **os.environ, **plan.program.env}


def _devices(plan: Plan, environment: Mapping[str, str]) -> DeviceSource:
    return FixedGpus(granted_devices(plan, environment), environment)


def _was_cut_short(task: ThisTask, signals: Signals) -> bool:
    """Say whether the time limit or pre-emption ended this task, and Slurm has not requeued it."""
    rows = squeue(["RestartCnt", "PreemptTime", "State", "Reason"], f"--jobs={task.name}")
    for restarts, preempted, state, reason in rows:
        has_timed_out = reason == "TimeLimit" or (signals.time_is_up and state == "RUNNING")
        if int(restarts) == task.restarts and (has_timed_out or preempted[:1].isdigit()):
            return True
    return False
