"""`status`, `watch` and `sweeps`: how a sweep's jobs stand."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..backends.reasons import reasons_everywhere
from ..backends.registry import open_study
from ..code.sentences import changed_while_running, codes_that_matter, outdated_lines
from ..code.study import JobCode
from ..errors import SweepError
from ..loading.sources import Source
from ..metrics.progress import ProgressReader
from ..parameters.overrides import Assignments
from ..planning.needs import needs_as_lists
from ..planning.shares import Share
from ..runtime import gc_paused, log
from ..state.comparing import Comparison, not_launched
from ..state.copies import Stages, best_copies
from ..state.selection import Filters, Names, Selection
from ..state.states import JobStatus, Latest, StateName
from ..state.timing import seconds_silent
from ..store.code import setup_path
from ..store.folder import MARKER_FILE, RunFolder
from ..store.hosts import host_troubles
from ..store.plans import read_plans
from ..text import count
from .arguments import public
from .looking import backends_of, code_of, launched_jobs
from .waiting import follow

if TYPE_CHECKING:
    from ..results import settling
    from ..results.searches import Search

_WATCH_SECONDS = 2
DELETED = "its folder was deleted"


@dataclass(frozen=True)
class Status:
    """One job. From `exit_code` to `error`, all but `dir` describes its last attempt."""

    id: str
    params: dict[str, Any]
    state: StateName
    attempts: int
    exit_code: int | None
    host: str | None
    gpu: str | None
    dir: str
    log: str | None
    heartbeat_age: float | None
    argv: list[str] | None
    commit: str | None
    diff: str | None
    """This is a file of the uncommitted changes to tracked files."""
    started: float | None
    ended: float | None
    peak_memory_mb: int | None
    error: str | None
    reachable: bool
    """This is false if the job's host has not answered, so that this is its last known state."""
    slurm_job: str | None
    slurm_reason: str | None
    metric: str | None
    """For a running job, this names its newest metric, which has `value` at `step`."""
    value: float | None
    step: float | None
    progress: float | None
    """This runs from 0 to 1, for a running job whose last step is known."""
    silent_seconds: float | None
    """A running job has neither printed nor written for this long, if it is over ten minutes."""
    peak_gpu_memory_mb: int | None
    """This is known for an attempt that has ended, with jobs_per_gpu="auto"."""
    stage: str
    needs: dict[str, list[str]]
    """This has the ids of the jobs or searches that the job needs, by their stage's name."""
    waits_for: list[str]
    """For a pending job, these are the needs that are not done."""
    held_back: bool
    """One of those needs will not be done without another launch."""
    in_grid: bool | None
    """The experiment still gives this job. For a run folder, this is None."""
    code: str | None
    """This labels the code that the job ran. Across an edit, it joins two labels with +."""
    outdated: bool
    """That code disagrees with the project as it is now."""
    setup: str | None
    """This is a file with the job's Python version, packages and GPU models."""


@dataclass(frozen=True)
class Overview:
    """One stage of a sweep at one moment, with all that the status board draws."""

    folder: RunFolder
    everything: Sequence[JobStatus] = field(repr=False)
    """These are all the jobs that were launched in the folder."""
    chosen: Sequence[JobStatus] = field(repr=False)
    comparison: Comparison | None = field(default=None, repr=False)
    """For an experiment, this says how its grid differs from what was launched."""
    names_ids: bool = False
    """The jobs were chosen by their ids."""
    troubles: Sequence[str] = ()
    earlier: "Sequence[Overview]" = field(default=(), repr=False)
    """This has one overview for each stage before this one."""
    codes: Mapping[str, JobCode] = field(default_factory=dict, repr=False)
    """This has the code of each job that has a record of it."""
    typed: str = ""
    """This is how a command that we suggest should name the study."""
    is_wanted: bool = True
    """The stage is meant for its own sake, and not only because another needs it."""

    @property
    def place(self) -> str:
        """This has the run folder of each sweep that is meant, for a message."""
        return " or ".join(stage.folder.path for stage in self.stages if stage.is_wanted)

    @property
    def is_launched(self) -> bool:
        """This is false for a study's sweep that has never been launched, while others have."""
        return self.comparison is None or self.comparison.is_launched

    @property
    def stages(self) -> "list[Overview]":
        return [*self.earlier, self]

    @property
    def reasons(self) -> list[str]:
        """This says why jobs are waiting, which GPUs are set aside, and if `on_finish` failed."""
        sentences = []
        for stage in self.stages:
            sentences += reasons_everywhere(stage.folder, stage._of_grid_or_live())
            sentences += stage._why_edited()
            sentences += filter(None, [changed_while_running(stage.everything, stage.codes)])
        sentences += outdated_lines((stage.typed, stage._codes_of_grid()) for stage in self.stages)
        return list(dict.fromkeys(sentences))

    def _codes_of_grid(self) -> Iterable[JobCode | None]:
        if not any(code.is_outdated for code in set(self.codes.values())):
            return ()
        return codes_that_matter(self._of_grid_or_live(), self.codes)

    def _of_grid_or_live(self) -> Sequence[JobStatus]:
        if not (self.comparison and self.comparison.former):
            return self.everything
        return [status for status in self.everything if self.is_current(status)]

    @property
    def searches(self) -> "list[Search]":
        """This has one search for each task that is tuned."""
        from ..results.searches import searches_of
        from ..results.settling import without_settling

        return searches_of(without_settling(self._of_grid_or_live()))

    @property
    def comparisons(self) -> "list[settling.Comparison]":
        """With `settle`, this says how each column of each task stands against its baseline."""
        from ..results.settling import comparisons_of

        return comparisons_of(self._of_grid_or_live(), self.codes, self.typed)

    def in_grid(self, status: JobStatus) -> bool | None:
        if self.comparison is None:
            return None
        return status.job.id not in self.comparison.former

    def is_current(self, status: JobStatus) -> bool:
        """Return False for a job that has ended, and that the grid no longer has."""
        return self.in_grid(status) is not False or status.is_live

    def __iter__(self) -> Iterator[Status]:
        for earlier in self.earlier:
            yield from earlier
        troubled = host_troubles(self.folder)
        progress = ProgressReader(self.folder, self.everything)
        for status in self.chosen:
            latest = None
            if status.is_running:
                latest = progress.of(status)
            yield _status(self, status, status.host not in troubled, latest)

    def _why_edited(self) -> list[str]:
        name, comparison = self.folder.name, self.comparison or Comparison()
        if not self.is_launched:
            return [f"{name} has not been launched. `run` starts it with the rest of the study."]
        if comparison.has_new_search:
            return [f"The search of {name} has changed, and is not launched. Launch again."]
        if comparison.new:
            jobs = count(len(comparison.new), "job")
            return [f"The grid of {name} has changed, with {jobs} not launched. Launch again."]
        return []


@public
def status(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    ssh: bool = True,
) -> list[Status]:
    """Return every launched job, after asking the sweep's hosts and scheduler.

    If an edit has added jobs to the experiment since its last launch, they are listed too, as
    "not launched". So are those of a study's sweep that has yet to be launched.

    `ids` (or their first digits), `where`, `state` and `host` choose some jobs, and so does the
    `set` that they were launched with. `stage` keeps to one stage of a study. With `ssh=False`,
    hosts are taken at their last word.
    """
    study = overview(
        source, ids, set=set, where=where, state=state, host=host, stage=stage, ssh=ssh
    )
    for reason in study.reasons:
        log.warning(reason)
    with gc_paused():
        return list(study)


@public
def overview(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    ssh: bool = True,
) -> Overview:
    """Return what `status` does, together with the sweep's other jobs."""
    selection = Selection(source, Filters(ids, set, where, state, host, stage))
    return _overview(selection, launched_jobs(selection, ssh))


@public
def watch(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    ssh: bool = True,
) -> Iterator[Overview]:
    """Yield the sweep every two seconds, without end. Iterating over one gives its jobs."""
    filters = Filters(ids, set, where, state, host, stage)
    return _watch(source, filters, Selection(source, filters), ssh)


@public
def sweeps(runs: str | os.PathLike[str] = "runs") -> list[Overview]:
    """Return each sweep in a folder, as it was last known."""
    overviews = []
    look = open_study().look()
    for marker in sorted(Path(runs).glob(f"*/{MARKER_FILE}")):
        try:
            folder = RunFolder(marker.parent)
            statuses = best_copies(look, folder)
        except SweepError as error:
            log.warning(error)
        else:
            overviews.append(Overview(folder, statuses, statuses))
    return overviews


def _watch(source: Source, filters: Filters, selection: Selection, ssh: bool) -> Iterator[Overview]:
    folders = selection.folders
    launches = None
    for update in follow(folders, lambda: backends_of(folders, ssh), _WATCH_SECONDS, warns=False):
        before = launches
        launches = {status.plan.id for stage in update.stages.values() for status in stage}
        if before is not None and launches != before:  # the launch may have followed an edit
            with contextlib.suppress(SweepError):
                reloaded = Selection(source, filters)
                if reloaded.folders == folders:
                    selection = reloaded
        yield _overview(selection, update.stages, update.troubles)


def _overview(selection: Selection, stages: Stages, troubles: Sequence[str] = ()) -> Overview:
    comparisons = selection.compared(stages)
    if selection.scope and selection.scope.study and any(stages.values()):
        for folder in selection.sweeps:
            if not stages[folder] and not read_plans(folder):
                comparisons[folder] = _never_launched(selection, folder)
    with_new = {
        folder: [*statuses, *comparisons.get(folder, Comparison()).new]
        for folder, statuses in stages.items()
    }
    code = code_of(selection, stages)
    *earlier, last = (
        Overview(
            folder,
            stages[folder],
            chosen,
            comparisons.get(folder),
            selection.names_ids,
            codes=code.jobs(folder),
            typed=selection.typed_for(folder),
            is_wanted=folder in selection.sweeps,
        )
        for folder, chosen in selection.among(with_new).items()
    )
    return replace(last, troubles=troubles, earlier=earlier)


def _never_launched(selection: Selection, folder: RunFolder) -> Comparison:
    """List the jobs of a study's sweep that has no plan. Those of a search are not known yet."""
    # `status` seldom needs these, and they are slow to import.
    from ..launch.drafts import plan_of
    from ..loading.request import Request

    grids = selection.grids[folder]
    flags = selection.default_flags(folder, ())
    if grids.ids_under(flags) is None or grids.under(flags).tuning:
        return Comparison(is_launched=False)
    grid, experiment = grids.under(flags), grids.experiment
    plan = plan_of(Request(experiment, flags.overrides, Share(), grid, grid.jobs, experiment))
    return Comparison([not_launched(job, plan) for job in grid.jobs], is_launched=False)


def _status(stage: Overview, status: JobStatus, reachable: bool, latest: Latest | None) -> Status:
    folder, job, last = stage.folder, status.job, status.last
    claim, outcome = last.claim, last.outcome
    log_path = None
    if last.number:
        log_path = folder.log(job.id, last.number)
    error = outcome and outcome.error
    if last.is_deleted and not status.is_done:
        error = DELETED
    allocation = last.allocation
    if status.is_pending or claim is None:
        allocation = status.allocation
    code = stage.codes.get(job.id)
    return Status(
        id=job.id,
        params=status.params,
        state=status.state.name,
        attempts=last.number,
        exit_code=outcome and outcome.exit_code,
        host=status.place,
        gpu=claim and claim.gpu,
        dir=folder.job_dir(job.id),
        log=log_path,
        heartbeat_age=last.heartbeat_age,
        argv=claim and claim.argv,
        commit=claim and claim.commit,
        diff=claim and claim.diff and f"{folder.diffs}/{claim.diff}",
        started=claim and claim.started,
        ended=outcome and outcome.ended,
        peak_memory_mb=outcome and outcome.peak_memory_mb,
        error=error,
        reachable=reachable,
        slurm_job=allocation and allocation.name,
        slurm_reason=status.state.note,
        metric=latest and latest.name,
        value=latest and latest.value,
        step=latest and latest.step,
        progress=latest and latest.progress,
        silent_seconds=seconds_silent(folder, status),
        peak_gpu_memory_mb=outcome and outcome.peak_gpu_memory_mb,
        stage=folder.name,
        needs=needs_as_lists(job.needs),
        waits_for=[wait.id for wait in status.waits],
        held_back=status.is_held_back,
        in_grid=stage.in_grid(status),
        code=code.label if code else None,
        outdated=code is not None and code.is_outdated,
        setup=outcome and outcome.setup and setup_path(folder, outcome.setup),
    )
