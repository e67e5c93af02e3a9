"""The jobs that a report covers: today's grid, or all that a run folder has launched."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..code.study import JobCode
from ..launch.settling import is_spare
from ..loading.experiment import Experiment
from ..metrics.progress import output_of
from ..metrics.reading import Output, Reading
from ..parameters.jobs import SEARCH, Job, with_job_dir
from ..parameters.labels import Labels
from ..parameters.metric import Metric, read_metrics
from ..planning.grid import Grid
from ..planning.replacements import Replacement
from ..planning.settings import Measure
from ..planning.sweep import program_words
from ..records.plans import PlannedJob, command_text, plan_order
from ..state.states import NOT_LAUNCHED, JobStatus
from ..store.folder import RunFolder
from ..store.paths import command_of, with_needed
from ..store.pulled import was_pulled_when_done
from ..text import count, short_id
from ..tuning.sequential import FIRST_LOOK
from .inputs import UpstreamSettings
from .searches import Search, searches_of, searches_of_grid
from .settling import Sides, launched_sides, live_ids, sides_of, without_settling

IN_RESERVE = "in reserve"
STALE = "stale"
NOT_PULLED = "not pulled"
"""The job is done on a host's own disk, and at most a part of its output has been copied here."""
METHOD = "method"
"""A report's options take this name for whatever tells a sweep's methods apart."""


@dataclass(frozen=True)
class ReportJob:
    """One job as a report sees it, whether or not it has been launched."""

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
    """This has the upstream settings, but only if jobs of several grids may differ by them."""
    winner: str | None = None
    """If the job ran with the winner of an upstream search, this names one of the winner's jobs."""
    code: JobCode | None = None
    code_label: str | None = None
    """This is the job's value on the report's axis of code."""
    reader: Callable[[Metric], Reading | None] | None = None
    """If the job's results are not in a folder of its own, this returns them."""
    is_mean: bool = False
    """This stands for a published mean, whose seeds are unknown."""


@dataclass(frozen=True)
class ReportSweep:
    """The jobs of one sweep that a report covers, and how the sweep measures them."""

    name: str
    jobs: list[ReportJob]
    """The jobs are in the grid's own order."""
    task_key: str
    good_config: dict[str, dict[str, Any]]
    """This has each task's settings, by the task's text."""
    measure: Measure
    outside: int = 0
    """This counts the jobs that were launched, but are not among `jobs`."""
    searches: Sequence[Search] = ()
    code_key: str = "code"
    """This names the axis of code. It is in brackets if the sweep has a parameter of that name."""
    typed: str = ""
    """This is how a command that we suggest should name the sweep."""
    variant_key: str | None = None
    variants: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """This has the values that each variant of `ablate` changes, by its name."""
    replaced: Sequence[Replacement] = ()
    has_search: bool = False
    """This is true if the sweep is known to draw its settings from `search`."""
    sides: Sequence[Sides] = ()
    """With `settle`, this has the jobs of each comparison."""
    live: Collection[str] = ()
    """With `settle`, these jobs can bring a comparison further without another launch."""
    origin: Literal["launched", "folders", "table"] = "launched"
    """Results from elsewhere come from folders of old runs, or from a table."""
    method_key: str | None = None
    """In results from elsewhere, this parameter's value names a column, in place of `name`."""
    notes: Sequence[str] = ()
    labels: Labels = field(default_factory=Labels)
    other_metrics: Sequence[Metric] = ()
    """These are the labelled metrics of the whole report. The sweep's jobs may log any of them."""
    rescaled: Sequence[str] = ()
    """Some sweep of the report gives the metrics with these titles a `step_scale`."""

    @functools.cached_property
    def metrics(self) -> list[Metric]:
        """The metrics that the sweep declares, with the report's labels."""
        return [labelled(metric, self.labels) for metric in read_metrics(self.measure.metric)]

    def title_of(self, name: str) -> str:
        """Return the name of the table that holds the metric which this sweep logs as `name`."""
        declared = (metric.title for metric in self.metrics if metric.name == name)
        return next(declared, self.labels.of(name))

    def spellings(self, metric: Metric) -> list[Metric]:
        """Return a table's metric as this sweep's jobs may have logged it.

        That is as the sweep declares it, or else under any name that has the table's label.
        """
        title = metric.name
        versions = [own for own in self.metrics if own.title == title]
        if not versions:
            others = (other for other in self.other_metrics if other.title == title)
            versions = [replace(other, step_scale=1) for other in others]
            names = [name for name, label in self.labels.texts.items() if label == title]
            versions += map(Metric, [*names, title])
        by_name: dict[str, Metric] = {}
        for version in versions:
            by_name.setdefault(version.name, _found_as(metric, version))
        return list(by_name.values())

    def step_doubt(self, metric: Metric) -> str | None:
        """Return why the unit of this sweep's steps is unknown for a table's metric, if it is."""
        is_declared = metric.step_scale != 1 or any(m.title == metric.name for m in self.metrics)
        if is_declared or metric.name not in self.rescaled:
            return None
        return (
            f"another sweep gives {metric.name} a step_scale, and {self.name} does not say whether "
            "it needs one too. Declare its metric, with a step_scale if it does. In a Study, old "
            'runs take one as {"path": ..., "metric": ...}.'
        )

    def method_of(self, params: Mapping[str, Any]) -> Any:
        """Return the method of a job with these parameters, which is usually the sweep's name."""
        return params.get(self.method_key or "", self.name)

    def with_code_key(self, job: ReportJob) -> dict[str, Any]:
        """Return a job's parameters and its code, which is all that `--where` can ask about."""
        return job.params | {self.code_key: job.code_label}


def labelled(metric: Metric, labels: Labels) -> Metric:
    """Return a metric with the label that a report gives it, if it gives it one."""
    label = labels.texts.get(metric.name) or labels.texts.get(metric.title) or metric.label
    return replace(metric, label=label)


def _found_as(metric: Metric, version: Metric) -> Metric:
    """Return a table's metric with a version's name, and its file and steps if it names none."""
    metric = replace(metric, name=version.name)
    if metric.step_scale == 1:
        metric = replace(metric, step_scale=version.step_scale)
    if metric.file is None and metric.regex is None:
        metric = replace(metric, file=version.file, regex=version.regex)
    if metric.step_key is None and metric.regex is None:
        metric = replace(metric, step_key=version.step_key)
    return metric


def from_grid(experiment: Experiment, grid: Grid, statuses: Sequence[JobStatus]) -> ReportSweep:
    """Return the jobs of an experiment's grid, including those that have not been launched."""
    folder = RunFolder(experiment.run_folder)
    sweep = experiment.sweep
    program = program_words(sweep)
    unmatched = {status.job.id: status for status in statuses}
    jobs = []
    for job in sorted(grid.jobs, key=lambda job: job.position):
        status = unmatched.pop(job.id, None)
        if status:
            jobs.append(_launched(folder, status, job, "today"))
        elif _is_always_run(job, grid):
            job_dir = folder.job_dir(job.id)
            words = with_needed(program, folder.path, experiment.places, job.needs)
            jobs.append(
                ReportJob(
                    id=job.id,
                    params=job.params,
                    coordinates=job.coordinates,
                    state=NOT_LAUNCHED,
                    output=Output(job_dir),
                    argv=with_job_dir(words + job.arguments, job_dir),
                    grid="today",
                )
            )
    covered = ReportSweep(
        name=sweep.name,
        jobs=jobs,
        task_key=sweep.good_config_key,
        good_config=grid.good_config,
        variant_key=grid.variant_key,
        variants=grid.variants,
        replaced=grid.replaced,
        measure=sweep,
        outside=sum(not status.is_reserve for status in unmatched.values()),
        has_search=bool(sweep.search) or any(status.plan.origin.search for status in statuses),
    )
    if grid.tuning and grid.tuning.settle:
        sides = sides_of(grid.tuning.settle, grid.jobs)
        return replace(covered, sides=sides, live=live_ids(statuses))
    return replace(covered, searches=searches_of_grid(grid, without_settling(statuses)))


def _is_always_run(job: Job, grid: Grid) -> bool:
    """Say whether a launch is sure to run a job. A search leaves most of its jobs unlaunched."""
    if job.role is None or grid.tuning is None:
        return True
    return grid.tuning.settle is not None and job.role.seed < FIRST_LOOK


def from_folder(folder: RunFolder, statuses: Sequence[JobStatus]) -> ReportSweep:
    """Return every job that a run folder has launched, measured as its newest plan says."""
    if not statuses:
        return ReportSweep(folder.name, jobs=[], task_key="task", good_config={}, measure=Measure())
    plans_by_id = {status.plan.id: status.plan for status in statuses}
    plans = sorted(plans_by_id.values(), key=lambda plan: plan_order(plan.id))
    grid_order = {plan.origin.grid_digest: number for number, plan in enumerate(plans)}
    ordered = sorted(
        statuses,
        key=lambda status: (grid_order[status.plan.origin.grid_digest], status.job.position),
    )
    upstream = UpstreamSettings(folder)
    defaults = plans[-1].origin.defaults
    axes = [key for key in defaults if any(key in status.job.coordinates for status in statuses)]
    jobs = []
    for status in ordered:
        job = _launched(folder, status, status.job, status.plan.origin.grid_digest)
        if defaults:
            params = defaults | job.params
            job = replace(
                job, params=params, coordinates={k: params[k] for k in axes} | job.coordinates
            )
        if status.job.needs and len(grid_order) > 1:
            job = replace(job, inputs=upstream.of(status.plan, status.job))
        jobs.append(job)
    newest = plans[-1]
    searches: Sequence[Search] = ()
    sides: Sequence[Sides] = ()
    live: Collection[str] = ()
    if newest.settling:
        sides = launched_sides(statuses)
        live = live_ids(statuses)
    elif newest.tuning:
        searches = searches_of(without_settling(statuses))
    return ReportSweep(
        name=folder.name,
        jobs=jobs,
        task_key=newest.origin.good_config_key,
        good_config=newest.origin.good_config,
        variant_key=newest.program.variant_key,
        variants=newest.origin.variants,
        replaced=newest.origin.replaced,
        measure=newest.measure,
        searches=searches,
        has_search=bool(newest.origin.search),
        sides=sides,
        live=live,
    )


def _launched(folder: RunFolder, status: JobStatus, job: Job | PlannedJob, grid: str) -> ReportJob:
    claim = status.last.claim
    outcome = status.last.outcome
    params = job.params
    if claim and claim.given:
        params = params | claim.given
    return ReportJob(
        id=job.id,
        params=params,
        coordinates=job.coordinates,
        state=_state_in_report(folder, status),
        output=output_of(folder, status),
        argv=(claim and claim.argv) or command_of(folder, status.plan, status.job),
        grid=grid,
        command=command_text(status.plan),
        error=outcome.error if outcome else None,
        winner=_winner_of(status),
    )


def _winner_of(status: JobStatus) -> str | None:
    claim = status.last.claim
    if claim is None or not claim.given or status.last.is_stale or status.last.is_void:
        return None
    sources = (source for stage in (claim.made_from or {}).values() for source in stage.items())
    return "+".join(short_id(job) for need, (_, job) in sources if need.startswith(SEARCH)) or None


def _state_in_report(folder: RunFolder, status: JobStatus) -> str:
    if status.is_reserve or is_spare(status):
        return IN_RESERVE
    if status.last.is_stale:
        return STALE
    host, number = status.disk, status.last.number
    if host and status.is_done and not was_pulled_when_done(folder, status.job.id, host, number):
        return NOT_PULLED
    return status.state.name


def left_out(sweep: ReportSweep) -> str:
    """Return the warning that a report omits launched jobs which the grid no longer has."""
    return (
        f"{sweep.name}: leaving out {count(sweep.outside, 'launched job')} that today's grid "
        "lacks. --all adds them, and so does the --set that they were launched with."
    )
