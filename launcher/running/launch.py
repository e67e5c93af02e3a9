"""Launching: write a plan that grants one more attempt to every job that is not done or live."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import SweepError
from ..planning.jobs import program_words
from ..planning.overrides import parse_overrides
from ..planning.selection import EVERY_SHARE
from ..state.folder import RunFolder
from ..state.plans import Plan, PlannedJob, new_plan_id, read_jobs, read_plans, write_plan
from ..state.processes import Process, this_host
from ..state.status import Inspector, LastAttempt, read_statuses
from ..text import count
from .ending import end_processes
from .environment import KNOWN_SAFE, carried
from .gpus import Devices, find_gpus
from .request import Request, missing_script

_MOST_CPU_WORKERS_BY_DEFAULT = 16  # past this, memory runs out before cores do


@dataclass(frozen=True)
class Launch:
    folder: RunFolder
    plan: Plan
    devices: Devices
    before: dict[str, LastAttempt]
    """Each of the plan's jobs, as the launch found it."""
    granted: int
    notes: list[str]


def launch(request: Request, parallel: int | None, gpus: Sequence[int | str] | None) -> Launch:
    experiment, sweep = request.experiment, request.experiment.sweep
    if problem := missing_script(experiment):
        raise experiment.error(problem)
    gpus = sweep.gpus if gpus is None else gpus
    wanted = None if gpus is None else [str(gpu) for gpu in gpus]
    devices = _find_devices({**os.environ, **experiment.env}, wanted)
    folder = RunFolder(experiment.run_folder)
    relative_path = os.path.relpath(experiment.path, experiment.directory)

    notes = _share_warnings(folder, request)
    withdrawn = _withdrawn(folder, request, relative_path)
    if withdrawn:
        notes.append(
            f"Withdrew {count(len(withdrawn), 'pending job')} that the grid no longer has."
        )
    before = _inspect_without_orphans(folder, [job.id for job in request.jobs], notes)
    grants = {job_id: last.number + 1 for job_id, last in before.items() if last.needs_attempt}

    patterns = [*KNOWN_SAFE, *sweep.carry_env]
    folder.create()
    plan = Plan(
        id=new_plan_id(folder),
        host=this_host(),
        created=time.time(),
        experiment=relative_path,
        overrides=list(request.overrides),
        share=[request.share.index, request.share.total],
        grid_digest=request.grid_digest,
        withdrawn=withdrawn,
        directory=str(experiment.directory),
        command=program_words(sweep.command),
        env=experiment.env,
        carried_patterns=patterns,
        carried_env=carried(os.environ, patterns),
        workers=max(1, min(len(grants), parallel or _parallel(request, devices))),
        gpus=wanted,
        jobs_per_gpu=sweep.jobs_per_gpu,
        layout=sweep.layout,
        panes_per_window=sweep.panes_per_window,
        label_keys=request.grid.axis_keys,
    )
    write_plan(
        folder,
        plan,
        (
            PlannedJob(job.id, grants.get(job.id), job.params, job.coordinates, job.arguments)
            for job in request.jobs
        ),
    )
    return Launch(folder, plan, devices, before, len(grants), notes)


def _find_devices(environment: dict[str, str], wanted: list[str] | None) -> Devices:
    devices = find_gpus(environment, wanted)
    if devices.unavailable:
        visible = ",".join(gpu.device for gpu in find_gpus(environment, None).gpus) or "none"
        inherited = environment.get("CUDA_VISIBLE_DEVICES")
        limit = "" if inherited is None else f", within CUDA_VISIBLE_DEVICES={inherited}"
        raise SweepError(
            f"--gpus, or the sweep's gpus, names {','.join(devices.unavailable)}, but the GPUs "
            f"here are {visible} (nvidia-smi's numbers{limit}). Choose among those."
        )
    return devices


def _parallel(request: Request, devices: Devices) -> int:
    sweep = request.experiment.sweep
    if sweep.parallel:
        return sweep.parallel
    if devices.gpus:
        return len(devices.gpus) * (sweep.jobs_per_gpu or 1)
    threads = {**os.environ, **request.experiment.env}.get("OMP_NUM_THREADS", "")
    cores_per_job = max(1, int(threads)) if threads.isdecimal() else 1
    return min(len(os.sched_getaffinity(0)) // cores_per_job, _MOST_CPU_WORKERS_BY_DEFAULT)


def _inspect_without_orphans(
    folder: RunFolder, job_ids: Sequence[str], notes: list[str]
) -> dict[str, LastAttempt]:
    def inspect(ids: Sequence[str]) -> dict[str, LastAttempt]:
        inspector = Inspector(folder)
        return {job_id: inspector.last_attempt(job_id) for job_id in ids}

    found = inspect(job_ids)
    orphaned = [job_id for job_id, last in found.items() if last.orphans]
    if orphaned:

        def orphans() -> list[Process]:
            return [process for last in inspect(orphaned).values() for process in last.orphans]

        survivors = end_processes(orphans)
        notes.append(f"Ended {count(len(orphaned), 'job')} still running with no worker.")
        if survivors:
            pids = ", ".join(str(process.pid) for process in survivors)
            notes.append(f"SIGKILL did not end the processes {pids}. Their jobs stay as they are.")
        found |= inspect(orphaned)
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
