"""`status`, `watch` and `sweeps`: how launched jobs stand."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import SweepError
from ..loading.sources import Source
from ..metrics.progress import Latest, ProgressReader
from ..parameters.overrides import Assignments
from ..planning.needs import needs_as_lists
from ..runtime import gc_paused, log
from ..state.idleness import reasons
from ..state.overview import Stages, read_overview
from ..state.status import JobStatus, State, array_task_name, seconds_silent
from ..store.arrays import Arrays
from ..store.folder import RunFolder
from ..store.hosts import host_troubles
from .arguments import public
from .selection import Names, Selection, current_stages
from .waiting import follow

if TYPE_CHECKING:
    from ..results.searches import Search

_WATCH_SECONDS = 2
DELETED = "its folder was deleted"


@dataclass(frozen=True)
class Status:
    """A launched job. From `exit_code` on, all but `dir` and `reachable` is of its last attempt."""

    id: str
    params: dict[str, Any]
    state: State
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
    """A file of the uncommitted changes to tracked files."""
    started: float | None
    ended: float | None
    peak_memory_mb: int | None
    error: str | None
    reachable: bool
    """False if its host has not answered, so that this is its last known state."""
    slurm_job: str | None
    slurm_reason: str | None
    metric: str | None
    """This and the rest are only for a running job: its newest metric, with value and step."""
    value: float | None
    step: float | None
    progress: float | None
    """From 0 to 1, where its last step is known."""
    silent_seconds: float | None
    """Since it last printed or wrote in its folder, if that is ten minutes or more."""
    peak_gpu_memory_mb: int | None
    """Of an attempt that has ended, with jobs_per_gpu="auto"."""
    stage: str
    needs: dict[str, list[str]]
    """By each upstream stage's name, the ids of its jobs or searches that this job needs."""
    waits_for: list[str]
    """Those of them that are not done, for a pending job."""
    held_back: bool
    """Whether one of those will not be done without another launch."""


@dataclass(frozen=True)
class Overview:
    """A sweep at one moment, with all that the status board draws."""

    folder: RunFolder
    everything: Sequence[JobStatus] = field(repr=False)
    chosen: Sequence[JobStatus] = field(repr=False)
    troubles: Sequence[str] = ()
    earlier: "Sequence[Overview]" = field(default=(), repr=False)
    """One for each stage before it."""

    @property
    def stages(self) -> "list[Overview]":
        return [*self.earlier, self]

    @property
    def reasons(self) -> list[str]:
        """Why jobs are waiting, which GPUs are set aside, and whether `on_finish` has failed."""
        found = (text for one in self.stages for text in reasons(one.folder, one.everything))
        return list(dict.fromkeys(found))

    @property
    def searches(self) -> "list[Search]":
        """One for each task that is tuned."""
        from ..results.searches import searches_of

        return searches_of(self.everything)

    def __iter__(self) -> Iterator[Status]:
        for earlier in self.earlier:
            yield from earlier
        arrays, troubled = Arrays(self.folder), host_troubles(self.folder)
        progress = ProgressReader(self.folder, self.everything)
        for status in self.chosen:
            latest = progress.of(status) if status.state == "running" else None
            yield _status(self.folder, status, arrays, troubled, latest)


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
    """Every launched job, after asking the sweep's hosts and scheduler.

    `ids` (or their first digits), `where`, `state` and `host` choose some, and so does the `set`
    that they were launched with. `stage` keeps to one stage of a study.
    With `ssh=False`, hosts are taken at their last word.
    """
    found = overview(
        source, ids, set=set, where=where, state=state, host=host, stage=stage, ssh=ssh
    )
    for reason in found.reasons:
        log.warning(reason)
    with gc_paused():
        return list(found)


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
    """As `status`, with the sweep's other jobs too."""
    selection = Selection(source, ids, set, where, state, host, stage)
    return _overview(selection, current_stages(selection.folders, selection.backends(ssh)))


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
    """The sweep every two seconds, without end. Iterating over one gives what `status` would."""
    selection = Selection(source, ids, set, where, state, host, stage)
    looks = follow(selection.folders, lambda: selection.backends(ssh), _WATCH_SECONDS, warns=False)
    return (_overview(selection, look.stages, look.troubles) for look in looks)


@public
def sweeps(runs: str | os.PathLike[str] = "runs") -> list[Overview]:
    """Each sweep in a folder, as it was last known."""
    found = []
    for marker in sorted(Path(runs).glob("*/gen-sweep.json")):
        try:
            statuses = read_overview(folder := RunFolder(marker.parent))
        except SweepError as error:
            log.warning(error)
        else:
            found.append(Overview(folder, statuses, statuses))
    return found


def _overview(selection: Selection, stages: Stages, troubles: Sequence[str] = ()) -> Overview:
    *earlier, last = (Overview(f, stages[f], own) for f, own in selection.among(stages).items())
    return replace(last, troubles=troubles, earlier=earlier)


def _status(
    folder: RunFolder,
    status: JobStatus,
    arrays: Arrays,
    troubled: Container[str | None],
    latest: Latest | None,
) -> Status:
    job, last = status.job, status.last
    claim, outcome = last.claim, last.outcome
    return Status(
        id=job.id,
        params=status.params,
        state=status.state,
        attempts=last.number,
        exit_code=outcome.exit_code if outcome else None,
        host=status.place,
        gpu=claim.gpu if claim else None,
        dir=folder.job_dir(job.id),
        log=folder.log(job.id, last.number) if last.number else None,
        heartbeat_age=last.heartbeat_age,
        argv=claim.argv if claim else None,
        commit=claim.commit if claim else None,
        diff=f"{folder.diffs}/{claim.diff}" if claim and claim.diff else None,
        started=claim.started if claim else None,
        ended=outcome.ended if outcome else None,
        peak_memory_mb=outcome.peak_memory_mb if outcome else None,
        error=DELETED if last.is_deleted else outcome.error if outcome else None,
        reachable=status.host not in troubled,
        slurm_job=array_task_name(status, arrays),
        slurm_reason=status.note,
        metric=latest and latest.name,
        value=latest and latest.value,
        step=latest and latest.step,
        progress=latest and latest.progress,
        silent_seconds=seconds_silent(folder, status),
        peak_gpu_memory_mb=outcome.peak_gpu_memory_mb if outcome else None,
        stage=folder.name,
        needs=needs_as_lists(job.needs),
        waits_for=[wait.id for wait in status.waits],
        held_back=status.is_held_back,
    )
