"""Setting up one job in a scratch folder, for `debug` and for `accept --check`."""

import os
import shutil
from typing import NamedTuple

from ..backends.registry import open_study
from ..errors import SweepError
from ..gpus.devices import usable_devices
from ..launch.environment import job_environment
from ..launch.invocation import job_invocation
from ..launch.scripts import Invocation
from ..parameters.checks import gpu_names
from ..records.plans import Plan, PlannedJob
from ..state.copies import best_copies
from ..state.inputs import Inputs, inputs_of
from ..store.events import PACK_VARIABLE
from ..store.folder import RunFolder
from ..text import short_id
from ..worker.packs import pack_entry, start_from_upstream, write_pack_file, write_parameters
from .launches import Gpus


class ScratchJob(NamedTuple):
    dir: str
    call: Invocation


def prepare_scratch_job(
    folder: RunFolder, plan: Plan, job: PlannedJob, scratch: str, gpus: Gpus
) -> ScratchJob:
    """Make the job a new folder under `runs/<scratch>/`, and return how to start it there."""
    inputs = _inputs(folder, plan, job)
    if gpus is not None:
        plan = plan.with_resources(gpu_names("--gpus", gpus), plan.resources.parallel)
    environment = job_environment(plan, plan.workers)
    devices = usable_devices(plan, environment)
    by_load = sorted(devices.gpus, key=lambda gpu: (bool(gpu.fault), gpu.used_mib))
    gpu_variables = devices.variables(by_load[: plan.resources.gpus_per_job], environment)
    job_dir = f"{os.path.dirname(folder.path)}/{scratch}/{folder.name}/{job.id}"
    call = job_invocation(folder, plan, inputs.job, job_dir, environment, gpu_variables)
    shutil.rmtree(job_dir, ignore_errors=True)
    os.makedirs(os.path.dirname(job_dir), exist_ok=True)
    start_from_upstream(folder, inputs, job_dir)
    os.makedirs(job_dir, exist_ok=True)
    write_parameters(plan, inputs.job, job_dir)
    if plan.resources.pack > 1:  # such a program is promised a pack, even of one
        call.env[PACK_VARIABLE] = f"{job_dir}.pack"
        write_pack_file(
            f"{job_dir}.pack", [pack_entry(plan, inputs.job, job_dir, f"{job_dir}.told")]
        )
    return ScratchJob(job_dir, call)


def _inputs(folder: RunFolder, plan: Plan, job: PlannedJob) -> Inputs:
    look = open_study().look()
    here = look.at(folder)
    for wait in here.waits(plan, job.needs):
        need = f"that job needs {short_id(wait.id)} of {wait.stage}"
        upstream = next(
            stage for stage in map(folder.beside, plan.needs.values()) if stage.name == wait.stage
        )
        for status in best_copies(look, upstream):
            if status.disk and status.is_done and status.plan.unit(status.job) == wait.id:
                raise SweepError(
                    f"{need}, which ran on the own disk of {status.disk}. A job can be tried "
                    "only on the disk where its inputs were made."
                )
        raise SweepError(f"{need}, which is not done on this disk. Run that first, with --stage.")
    return inputs_of(here, plan, job)
