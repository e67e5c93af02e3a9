"""Launching: write a plan that grants one more attempt to every job that is not done or live."""

import dataclasses
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SweepError
from ..planning.jobs import Job
from ..state.folder import RunFolder
from ..state.plans import Plan, PlannedJob, new_plan_id, seed_group, write_plan
from ..state.status import LastAttempt
from ..state.workers import Crew, crew_name
from ..text import count
from .drafts import Draft
from .gpus import Devices, find_gpus
from .programs import missing_script
from .snapshot import take_snapshot
from .stopping import end_orphans, inspect

_MOST_CPU_WORKERS_BY_DEFAULT = 16  # past this, memory runs out before cores do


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


def launch(draft: Draft) -> Launch:
    folder, plan, notes = draft.folder, draft.plan, list(draft.notes)
    if problem := missing_script(plan.command, Path(plan.directory)):
        raise SweepError(f"{plan.experiment}: {problem}")
    environment = {**os.environ, **plan.env}
    devices = Devices()
    if plan.slurm is None:
        devices = find_devices(environment, plan.gpus, plan)
        parallel = plan.parallel or default_parallel(plan, devices, environment)
        plan = dataclasses.replace(plan, parallel=parallel)
    job_ids = [job.id for job in draft.jobs]
    before = look_before_launch(folder, job_ids, draft.elsewhere, plan.grace, notes)
    if draft.snapshot:
        snapshot = take_snapshot(folder, plan.directory, plan.command[0], environment)
        plan = dataclasses.replace(plan, snapshot=vars(snapshot))
    folder.create()
    return Launch.of(folder, grant(folder, plan, draft.jobs, before), devices, before, notes)


def grant(
    folder: RunFolder,
    plan: Plan,
    jobs: Sequence[Job] | Sequence[PlannedJob],
    before: Mapping[str, LastAttempt],
) -> Plan:
    """Write the plan, with no more workers or array tasks than there is work for."""
    wanting = [job for job in jobs if before[job.id].needs_attempt]
    plan = dataclasses.replace(plan, id=new_plan_id(folder))
    tasks = {}
    if plan.slurm is None:
        others = sum(last.needs_attempt for last in before.values()) - len(wanting)
        work = others + len(_packs(wanting, plan.pack))
        work += len(Crew(folder, crew_name(plan)).members())
        plan = dataclasses.replace(plan, workers=max(1, min(work, plan.parallel or 1)))
    else:
        tasks = share_among_tasks(wanting, plan)
        plan = dataclasses.replace(plan, workers=1, tasks=len(set(tasks.values())))
    attempts = {job.id: before[job.id].number + 1 for job in wanting}
    lines = (
        PlannedJob(
            j.id,
            attempts.get(j.id),
            j.params,
            j.coordinates,
            j.arguments,
            j.position,
            tasks.get(j.id),
        )
        for j in jobs
    )
    write_plan(folder, plan, lines)
    return plan


def share_among_tasks(jobs: Sequence[Job | PlannedJob], plan: Plan) -> dict[str, int]:
    """`plan.tasks` is the most that there may be, so past that each takes more jobs."""
    jobs_per_task = (plan.slurm or {}).get("jobs_per_task") or 1
    packs = _packs(jobs, plan.pack)
    tasks = min(plan.tasks, math.ceil(len(packs) / jobs_per_task))
    return {job_id: number % tasks for number, pack in enumerate(packs) for job_id in pack}


def _packs(jobs: Sequence[Job | PlannedJob], size: int) -> list[list[str]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[seed_group(job.coordinates) if size > 1 else job.id].append(job.id)
    return [ids[at : at + size] for ids in groups.values() for at in range(0, len(ids), size)]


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


def default_parallel(plan: Plan, devices: Devices, environment: Mapping[str, str]) -> int:
    if devices.gpus:
        return len(devices.gpus) * (plan.jobs_per_gpu or 1) // plan.gpus_per_job
    threads = environment.get("OMP_NUM_THREADS", "")
    cores_per_job = max(1, int(threads)) if threads.isdecimal() else 1
    workers = len(os.sched_getaffinity(0)) // cores_per_job
    return max(1, min(workers, _MOST_CPU_WORKERS_BY_DEFAULT))


def look_before_launch(
    folder: RunFolder,
    job_ids: Sequence[str],
    elsewhere: Mapping[str, LastAttempt],
    grace: float,
    notes: list[str],
) -> dict[str, LastAttempt]:
    """Each job's last attempt, once whatever has outlived its worker is ended."""
    found = inspect(folder, job_ids)
    if orphaned := [job_id for job_id, last in found.items() if last.orphans]:
        survivors = end_orphans(folder, orphaned, grace)
        notes.append(f"Ended {count(len(orphaned), 'job')} still running with no worker.")
        if survivors:
            pids = ", ".join(str(process.pid) for process in survivors)
            notes.append(f"SIGKILL did not end the processes {pids}. Their jobs stay as they are.")
        found |= inspect(folder, orphaned)
    for job_id, other in elsewhere.items():
        own = found.get(job_id)
        if own and own.needs_attempt and (other.is_held or other.number > own.number):
            found[job_id] = other
    return found
