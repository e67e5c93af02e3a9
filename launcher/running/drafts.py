"""A launch before any machine has looked at it: what it asks for, and what it withdraws."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import SweepError
from ..planning.checks import memory_in_mib
from ..planning.jobs import Job, program_words
from ..planning.overrides import parse_overrides
from ..planning.selection import EVERY_SHARE
from ..state.folder import RunFolder
from ..state.plans import Plan, PlannedJob, read_jobs, read_plans
from ..state.processes import this_host
from ..state.status import JobStatus, LastAttempt
from ..text import count
from .environment import KNOWN_SAFE, carried
from .request import Request

_COPIED_SETTINGS = (
    *("jobs_per_gpu", "gpus_per_job", "layout", "panes_per_window", "retries", "retry_backoff"),
    *("timeout", "max_failures", "pause", "grace", "on_finish", "good_config_key", "pack"),
)


@dataclass(frozen=True)
class Draft:
    folder: RunFolder
    plan: Plan
    jobs: Sequence[Job] | Sequence[PlannedJob]
    snapshot: bool
    elsewhere: Mapping[str, LastAttempt]
    """What is known of jobs beyond this folder's own attempts."""
    notes: list[str] = field(default_factory=list)


def make_draft(
    request: Request, statuses: Sequence[JobStatus], parallel: int | None, gpus: list[str] | None
) -> Draft:
    experiment, sweep = request.experiment, request.experiment.sweep
    folder = RunFolder(experiment.run_folder)
    path = os.path.relpath(experiment.path, experiment.directory)
    notes = _share_warnings(folder, request)
    if withdrawn := _withdrawn(statuses, request, path):
        notes.append(
            f"Withdrew {count(len(withdrawn), 'pending job')} that the grid no longer has."
        )
    if gpus is None and sweep.gpus is not None:
        gpus = [str(gpu) for gpu in sweep.gpus]
    patterns = [*KNOWN_SAFE, *sweep.carry_env]
    plan = Plan(
        id="",
        host=this_host(),
        created=time.time(),
        experiment=path,
        overrides=list(request.overrides),
        share=[request.share.index, request.share.total],
        grid_digest=request.grid_digest,
        withdrawn=withdrawn,
        directory=str(experiment.directory),
        command=program_words(sweep),
        env=experiment.env,
        carried_patterns=patterns,
        carried_env=carried(os.environ, patterns),
        workers=1,
        parallel=parallel or sweep.parallel,
        gpus=gpus,
        label_keys=request.grid.axis_keys,
        good_config=request.grid.good_config,
        monitors=list(sweep.monitors),
        windows={str(name): list(lines) for name, lines in sweep.windows.items()},
        window_names=list(sweep.window_names),
        min_free_mib=memory_in_mib(sweep.min_free_memory),
        **{setting: getattr(sweep, setting) for setting in _COPIED_SETTINGS},
    )
    return Draft(folder, plan, request.jobs, sweep.snapshot, known_elsewhere(statuses), notes)


def known_elsewhere(statuses: Iterable[JobStatus]) -> dict[str, LastAttempt]:
    """Jobs in Slurm's queue, and those on other disks."""
    return {
        status.job.id: LastAttempt(
            status.last.number, status.state, is_held=status.state in ("pending", "running", "done")
        )
        for status in statuses
        if status.is_reported or (status.task is not None and status.state == "pending")
    }


def _withdrawn(statuses: Iterable[JobStatus], request: Request, experiment_path: str) -> list[str]:
    """Pending jobs that this file, with the same `--set`, no longer gives."""
    today = {job.id for job in request.grid.jobs}
    grids: dict[tuple[str, ...], set[str] | None] = {tuple(request.overrides): today}
    withdrawn = []
    for status in statuses:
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
