"""The jobs that a report covers: today's grid, or all that a run folder has launched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..planning.experiment import Experiment
from ..planning.grid import Grid
from ..planning.jobs import program_words, with_job_dir
from ..state.folder import RunFolder
from ..state.plans import plan_order
from ..state.status import JobStatus

NOT_LAUNCHED = "not launched"


@dataclass(frozen=True)
class SweptJob:
    id: str
    params: dict[str, Any]
    coordinates: dict[str, Any]
    state: str
    dir: str
    argv: list[str]
    grid: str
    """Jobs of one grid differ only by their coordinates, and by what follows from those."""


@dataclass(frozen=True)
class Swept:
    name: str
    jobs: list[SweptJob]
    """In the grid's own order."""
    task_key: str
    good_config: dict[str, dict[str, Any]]
    """By each task's text."""
    outside: int = 0
    """Jobs that were launched, but are not among these."""


def from_grid(experiment: Experiment, grid: Grid, statuses: Sequence[JobStatus]) -> Swept:
    folder, sweep = RunFolder(experiment.run_folder), experiment.sweep
    launched, program = {status.job.id: status for status in statuses}, program_words(sweep)
    jobs = []
    for job in sorted(grid.jobs, key=lambda job: job.position):
        status, job_dir = launched.pop(job.id, None), folder.job_dir(job.id)
        argv = _argv(status, job_dir) if status else with_job_dir(program + job.arguments, job_dir)
        state = status.state if status else NOT_LAUNCHED
        jobs.append(SweptJob(job.id, job.params, job.coordinates, state, job_dir, argv, "today"))
    return Swept(sweep.name, jobs, sweep.good_config_key, grid.good_config, len(launched))


def from_folder(folder: RunFolder, statuses: Sequence[JobStatus]) -> Swept:
    plans = sorted({s.plan.id: s.plan for s in statuses}.values(), key=lambda p: plan_order(p.id))
    rank = {plan.grid_digest: number for number, plan in enumerate(plans)}
    jobs = []
    for status in sorted(statuses, key=lambda s: (rank[s.plan.grid_digest], s.job.position)):
        job, job_dir = status.job, folder.job_dir(status.job.id)
        argv, grid = _argv(status, job_dir), status.plan.grid_digest
        jobs.append(
            SweptJob(job.id, job.params, job.coordinates, status.state, job_dir, argv, grid)
        )
    if not plans:
        return Swept(folder.name, jobs, "task", {})
    return Swept(folder.name, jobs, plans[-1].good_config_key, plans[-1].good_config)


def _argv(status: JobStatus, job_dir: str) -> list[str]:
    ran = status.last.claim and status.last.claim.argv
    return ran or with_job_dir([*status.plan.command, *status.job.arguments], job_dir)
