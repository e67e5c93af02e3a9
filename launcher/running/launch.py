"""Launching: write a plan that grants one more attempt to every job that is not done or live."""

import dataclasses
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import SweepError
from ..planning.checks import memory_in_mib
from ..planning.jobs import program_words
from ..planning.overrides import parse_overrides
from ..planning.selection import EVERY_SHARE
from ..state.folder import RunFolder
from ..state.plans import Plan, PlannedJob, new_plan_id, read_jobs, read_plans, write_plan
from ..state.processes import this_host
from ..state.status import LastAttempt, read_statuses
from ..state.workers import Crew, crew_name
from ..text import count
from .environment import KNOWN_SAFE, carried
from .gpus import Devices, find_gpus
from .request import Request, missing_script
from .snapshot import take_snapshot
from .stopping import end_orphans, inspect

_MOST_CPU_WORKERS_BY_DEFAULT = 16  # past this, memory runs out before cores do
_COPIED_SETTINGS = (
    *("jobs_per_gpu", "gpus_per_job", "layout", "panes_per_window", "retries", "retry_backoff"),
    *("timeout", "max_failures", "pause", "grace", "on_finish", "good_config_key"),
)


@dataclass(frozen=True)
class Launch:
    folder: RunFolder
    plan: Plan
    devices: Devices
    before: dict[str, LastAttempt]
    """Each of its jobs, as the launch found it."""
    notes: list[str]
    granted: int
    live_workers: int
    """Those of earlier launches, which take these jobs too."""

    @staticmethod
    def of(
        folder: RunFolder,
        written: Plan,
        devices: Devices,
        before: dict[str, LastAttempt],
        notes: list[str],
    ) -> "Launch":
        granted = sum(last.needs_attempt for last in before.values())
        live = len(Crew(folder, crew_name(written)).members())
        return Launch(folder, written, devices, before, notes, granted, live)

    @property
    def new_workers(self) -> int:
        return max(0, self.plan.workers - self.live_workers) if self.granted else 0


def launch(request: Request, parallel: int | None, gpus: Sequence[int | str] | None) -> Launch:
    experiment, sweep = request.experiment, request.experiment.sweep
    if problem := missing_script(experiment):
        raise experiment.error(problem)
    folder = RunFolder(experiment.run_folder)
    plan = _draft(request, sweep.gpus if gpus is None else gpus)
    environment = {**os.environ, **plan.env}
    devices = find_devices(environment, plan.gpus, plan)

    notes = _share_warnings(folder, request)
    withdrawn = _withdrawn(folder, request, plan.experiment)
    if withdrawn:
        notes.append(
            f"Withdrew {count(len(withdrawn), 'pending job')} that the grid no longer has."
        )
    before = inspect_without_orphans(folder, [job.id for job in request.jobs], plan.grace, notes)
    grants = {job_id: last.number + 1 for job_id, last in before.items() if last.needs_attempt}

    snapshot = None
    if sweep.snapshot:
        snapshot = vars(take_snapshot(folder, plan.directory, plan.command[0], environment))
    folder.create()
    plan = dataclasses.replace(
        plan,
        id=new_plan_id(folder),
        withdrawn=withdrawn,
        snapshot=snapshot,
        parallel=parallel or sweep.parallel or _default_parallel(plan, devices, environment),
    )
    plan = staffed(folder, plan, len(grants))
    jobs = (
        PlannedJob(
            job.id, grants.get(job.id), job.params, job.coordinates, job.arguments, job.position
        )
        for job in request.jobs
    )
    write_plan(folder, plan, jobs)
    return Launch.of(folder, plan, devices, before, notes)


def _draft(request: Request, gpus: Sequence[int | str] | None) -> Plan:
    """All of a plan that depends neither on the machine nor on what has run."""
    experiment, sweep = request.experiment, request.experiment.sweep
    patterns = [*KNOWN_SAFE, *sweep.carry_env]
    return Plan(
        id="",
        host=this_host(),
        created=time.time(),
        experiment=os.path.relpath(experiment.path, experiment.directory),
        overrides=list(request.overrides),
        share=[request.share.index, request.share.total],
        grid_digest=request.grid_digest,
        withdrawn=[],
        directory=str(experiment.directory),
        command=program_words(sweep.command),
        env=experiment.env,
        carried_patterns=patterns,
        carried_env=carried(os.environ, patterns),
        workers=1,
        gpus=None if gpus is None else [str(gpu) for gpu in gpus],
        label_keys=request.grid.axis_keys,
        good_config=request.grid.good_config,
        monitors=list(sweep.monitors),
        min_free_mib=memory_in_mib(sweep.min_free_memory),
        **{setting: getattr(sweep, setting) for setting in _COPIED_SETTINGS},
    )


def staffed(folder: RunFolder, plan: Plan, granted: int) -> Plan:
    """The plan, with no more workers than there is work for."""
    busy = len(Crew(folder, crew_name(plan)).members())
    return dataclasses.replace(plan, workers=max(1, min(granted + busy, plan.parallel or 1)))


def find_devices(environment: Mapping[str, str], wanted: list[str] | None, plan: Plan) -> Devices:
    """Refuses what no amount of waiting could give a job."""
    devices = find_gpus(environment, wanted)
    if devices.unavailable:
        visible = ",".join(gpu.device for gpu in find_gpus(environment, None).gpus) or "none"
        inherited = environment.get("CUDA_VISIBLE_DEVICES")
        limit = "" if inherited is None else f", within CUDA_VISIBLE_DEVICES={inherited}"
        raise SweepError(
            f"--gpus, or the sweep's gpus, names {','.join(devices.unavailable)}, but the GPUs "
            f"here are {visible} (nvidia-smi's numbers{limit}). Choose among those."
        )
    large = [
        gpu for gpu in devices.gpus if (gpu.total_mib or plan.min_free_mib) >= plan.min_free_mib
    ]
    if devices.gpus and len(large) < plan.gpus_per_job:
        size = f" of at least {plan.min_free_mib} MiB" if plan.min_free_mib else ""
        raise SweepError(
            f"{plan.experiment}: a job needs {count(plan.gpus_per_job, 'GPU')}{size}, and there "
            f"are {len(large)} here. Lower gpus_per_job or min_free_memory."
        )
    return devices


def _default_parallel(plan: Plan, devices: Devices, environment: Mapping[str, str]) -> int:
    if devices.gpus:
        return len(devices.gpus) * (plan.jobs_per_gpu or 1) // plan.gpus_per_job
    threads = environment.get("OMP_NUM_THREADS", "")
    cores_per_job = max(1, int(threads)) if threads.isdecimal() else 1
    return min(len(os.sched_getaffinity(0)) // cores_per_job, _MOST_CPU_WORKERS_BY_DEFAULT)


def inspect_without_orphans(
    folder: RunFolder, job_ids: Sequence[str], grace: float, notes: list[str]
) -> dict[str, LastAttempt]:
    found = inspect(folder, job_ids)
    if orphaned := [job_id for job_id, last in found.items() if last.orphans]:
        survivors = end_orphans(folder, orphaned, grace)
        notes.append(f"Ended {count(len(orphaned), 'job')} still running with no worker.")
        if survivors:
            pids = ", ".join(str(process.pid) for process in survivors)
            notes.append(f"SIGKILL did not end the processes {pids}. Their jobs stay as they are.")
        found |= inspect(folder, orphaned)
    return found


def _withdrawn(folder: RunFolder, request: Request, experiment_path: str) -> list[str]:
    """Pending jobs that this file, with the same `--set`, no longer gives."""
    today = {job.id for job in request.grid.jobs}
    grids: dict[tuple[str, ...], set[str] | None] = {tuple(request.overrides): today}
    withdrawn = []
    for status in read_statuses(folder):
        plan = status.granted_by
        if plan is None or plan.experiment != experiment_path or status.job.id in today:
            continue
        overrides = tuple(plan.overrides)
        if overrides not in grids:
            try:
                jobs = request.experiment.grid(parse_overrides(overrides)).jobs
                grids[overrides] = {job.id for job in jobs}
            except SweepError:  # we cannot tell, and keeping a job is the smaller harm
                grids[overrides] = None
        if (ids := grids[overrides]) is not None and status.job.id not in ids:
            withdrawn.append(status.job.id)
    return withdrawn


def _share_warnings(folder: RunFolder, request: Request) -> list[str]:
    shared_out = [plan for plan in read_plans(folder) if plan.share[0] != EVERY_SHARE]
    if request.share.index == EVERY_SHARE or not shared_out:
        return []
    last = shared_out[-1]
    if (last.grid_digest, last.share[1]) == (request.grid_digest, request.share.total):
        return []
    if {job.id for job in request.grid.jobs}.isdisjoint(j.id for j in read_jobs(folder, last.id)):
        return []
    what = "-tn" if last.grid_digest == request.grid_digest else "The grid"
    return [
        f"{what} has changed since the last launch, and so have the shares. Launch every share "
        "again. A machine with its own disk may repeat jobs that another has done."
    ]
