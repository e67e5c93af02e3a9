"""`debug` and `doctor`."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from ..backends.protocol import Finding, Options
from ..backends.registry import BACKENDS, open_backend
from ..errors import ActionFailed, SweepError
from ..gpus.devices import usable_devices
from ..launch.drafts import Draft, from_request, from_statuses
from ..launch.environment import job_environment
from ..launch.grants import planned
from ..launch.programs import missing_program
from ..loading.hosts import read_hosts
from ..loading.request import Choice, make_request
from ..loading.sources import Source, folder_named, load_experiment
from ..parameters.checks import gpu_names
from ..parameters.conditions import matches, read_conditions
from ..parameters.overrides import Assignments
from ..runtime import log
from ..state.inputs import Supply
from ..state.overview import read_overview, read_overviews
from ..state.settings import plan_in_force
from ..store.folder import RunFolder
from ..store.plans import Plan, PlannedJob
from ..text import count, near_path, short_id
from ..worker.attempts import prepared
from ..worker.packs import write_parameters
from .arguments import public
from .launches import Gpus
from .selection import Selection, find_folder, ids_starting_with


@public
def debug(
    source: Source,
    id: str = "",
    *,
    set: Assignments = None,
    where: Assignments = None,
    stage: str | None = None,
    gpus: Gpus = None,
) -> int:
    """Run one job on this terminal, in a scratch folder, and return its exit code.

    It has the environment of its launch or, if it has had none, what a launch would give it.
    """
    folder, plan, job = _one_job(source, id, Choice(set, where, None, None, False, stage=stage))
    supply = Supply(folder)
    if not (inputs := supply.inputs(plan, job)):
        place, need = supply.missing(plan, job.needs or {}) or ("its stage", "")
        raise SweepError(
            f"that job needs {short_id(need)} of {os.path.basename(place)}, which is not done "
            "on this disk. Run that first, with --stage."
        )
    job = inputs.job
    plan = plan if gpus is None else plan.changed(gpus=gpu_names("--gpus", gpus))
    environment = job_environment(plan, plan.workers)
    devices = usable_devices(plan, environment)
    by_load = sorted(devices.gpus, key=lambda gpu: (bool(gpu.fault), gpu.used_mib))
    gpu_variables = devices.variables(by_load[: plan.resources.gpus_per_job], environment)
    job_dir = f"{os.path.dirname(folder.path)}/.debug/{folder.name}/{job.id}"
    argv, env, directory = prepared(folder, plan, job, job_dir, environment, gpu_variables)
    shutil.rmtree(job_dir, ignore_errors=True)
    os.makedirs(job_dir)
    write_parameters(plan, job, job_dir)
    log.info("Running %s in %s", short_id(job.id), near_path(job_dir))
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, lambda *_: None) if is_main else None  # it is pdb's
    try:
        code = subprocess.call(argv, cwd=directory, env=env)
    except OSError as error:
        raise ActionFailed(missing_program(plan) or str(error)) from None
    finally:
        if before is not None:
            signal.signal(signal.SIGINT, before)
    return code if code >= 0 else 128 - code


def _one_job(source: Source, prefix: str, choice: Choice) -> tuple[RunFolder, Plan, PlannedJob]:
    """An id may be of any stage. Without one, the last stage is meant."""
    study = source if folder_named(source) else load_experiment(source, stage=choice.stage)
    folders = Selection(study, stage=choice.stage if folder_named(source) else None).folders
    known = {
        status.job.id: (folder, plan_in_force(status), status.job)
        for folder, statuses in read_overviews(folders).items()
        for status in statuses
    }
    if folder_named(source):
        choice.check_for_folder()
    elif choice.overrides or not (prefix and any(job_id.startswith(prefix) for job_id in known)):
        stages = make_request(study, choice._replace(where=None)).stages
        known = {
            job.id: known.get(job.id) or (draft.folder, draft.plan, planned(job, None))
            for draft in map(from_request, stages if prefix else stages[-1:])
            for job in draft.batches[0].jobs
        }
    conditions = read_conditions(choice.where)
    ids = ids_starting_with(prefix, known) if prefix else known
    found = [known[job_id] for job_id in ids if matches(known[job_id][2].params, conditions)]
    if len(found) != 1:
        raise SweepError(
            f"debug runs one job, and that is {count(len(found), 'job')}. Give an id, or --where."
        )
    if not os.path.isdir(found[0][1].program.directory):
        raise SweepError(
            f"that job ran on {found[0][1].host}, in a folder that is not here. Debug it there."
        )
    return found[0]


@public
def doctor(
    source: Source | None = None, *, hosts: str | os.PathLike[str] | Sequence[str] | None = None
) -> list[Finding]:
    """Check tmux, the GPUs, torch, the disk and Slurm, and for a sweep its command and hosts."""
    drafts: list[Draft | None] = []
    if source is None:
        if hosts is not None:
            raise SweepError("--hosts are checked for an experiment. Name its file.")
        folder = RunFolder(Path("runs"))
    elif folder_named(source):
        statuses = read_overview(folder := find_folder(source))
        drafts += [from_statuses(folder, statuses, redo=True)] if statuses else []
    else:
        request = make_request(source, Choice(None, None, None, None, False))
        drafts += map(from_request, request.stages)
    options = Options(dry_run=True, hosts=() if hosts is None else read_hosts(hosts))
    findings = (
        finding
        for name in reversed(BACKENDS)
        for draft in drafts or [None]
        for finding in open_backend(name, draft.folder if draft else folder, options).diagnose(
            draft
        )
    )
    # Of what is well in every stage, once is enough.
    return list({(one.subject, one.fix and one.text): one for one in findings}.values())
