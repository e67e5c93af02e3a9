"""The jobs that a report covers: today's grid, or all that a run folder has launched."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..loading.experiment import Experiment
from ..metrics.progress import output_of
from ..metrics.reading import Output
from ..parameters.jobs import Job, with_job_dir
from ..planning.grid import Grid
from ..planning.settings import Measure
from ..planning.sweep import program_words
from ..records.plans import PlannedJob, plan_order
from ..state.states import NOT_LAUNCHED, JobStatus
from ..store.folder import RunFolder
from ..store.paths import command_of, with_needed
from .inputs import UpstreamSettings, command_text
from .searches import Search, searches_of, searches_of_grid

IN_RESERVE = "in reserve"
STALE = "stale"


@dataclass(frozen=True)
class ReportJob:
    id: str
    params: dict[str, Any]
    coordinates: dict[str, Any]
    state: str
    output: Output
    argv: list[str]
    grid: str
    """Jobs of one grid differ only by their coordinates, and by what follows from those."""
    command: str = ""
    error: str | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    """Filled in only where jobs of several grids may differ by their needs."""


@dataclass(frozen=True)
class ReportSweep:
    name: str
    jobs: list[ReportJob]
    """In the grid's own order."""
    task_key: str
    good_config: dict[str, dict[str, Any]]
    """By each task's text."""
    measure: Measure
    outside: int = 0
    """Jobs that were launched, but are not among these."""
    searches: Sequence[Search] = ()


def from_grid(experiment: Experiment, grid: Grid, statuses: Sequence[JobStatus]) -> ReportSweep:
    folder, sweep = RunFolder(experiment.run_folder), experiment.sweep
    launched, program = {status.job.id: status for status in statuses}, program_words(sweep)
    jobs = []
    for job in sorted(grid.jobs, key=lambda job: job.position):
        if status := launched.pop(job.id, None):
            jobs.append(_launched(folder, status, job, "today"))
        elif not job.role:  # tuning leaves most of its jobs unlaunched
            job_dir = folder.job_dir(job.id)
            words = with_needed(program, folder.path, experiment.places, job.needs)
            argv = with_job_dir(words + job.arguments, job_dir)
            known = job.id, job.params, job.coordinates
            jobs.append(ReportJob(*known, NOT_LAUNCHED, Output(job_dir), argv, "today"))
    task_key = sweep.good_config_key
    searches = searches_of_grid(grid, statuses)
    outside = sum(not status.is_reserve for status in launched.values())
    return ReportSweep(sweep.name, jobs, task_key, grid.good_config, sweep, outside, searches)


def from_folder(folder: RunFolder, statuses: Sequence[JobStatus]) -> ReportSweep:
    plans = sorted({s.plan.id: s.plan for s in statuses}.values(), key=lambda p: plan_order(p.id))
    rank = {plan.origin.grid_digest: number for number, plan in enumerate(plans)}
    jobs, inputs = [], UpstreamSettings(folder)
    for s in sorted(statuses, key=lambda s: (rank[s.plan.origin.grid_digest], s.job.position)):
        job = _launched(folder, s, s.job, s.plan.origin.grid_digest)
        is_unclear = s.job.needs and len(rank) > 1
        jobs.append(replace(job, inputs=inputs.of(s.plan, s.job)) if is_unclear else job)
    if not plans:
        return ReportSweep(folder.name, jobs, "task", {}, Measure())
    origin, measure = plans[-1].origin, plans[-1].measure
    searches = searches_of(statuses) if plans[-1].tuning else ()
    return ReportSweep(
        folder.name, jobs, origin.good_config_key, origin.good_config, measure, 0, searches
    )


def _launched(folder: RunFolder, status: JobStatus, job: Job | PlannedJob, grid: str) -> ReportJob:
    claim, outcome = status.last.claim, status.last.outcome
    argv = (claim and claim.argv) or command_of(folder, status.plan, status.job)
    params = job.params | claim.given if claim and claim.given else job.params
    known, command = (job.id, params, job.coordinates), command_text(status.plan)
    error = outcome.error if outcome else None
    state = (
        IN_RESERVE if status.is_reserve else STALE if status.last.is_stale else status.state.name
    )
    return ReportJob(*known, state, output_of(folder, status), argv, grid, command, error)
