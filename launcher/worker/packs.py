"""Attempts that one process serves, and the files that list its jobs and hold their results."""

import contextlib
import json
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..errors import ActionFailed
from ..launch.scripts import parameter_files
from ..parameters.jobs import with_job_dir
from ..parameters.metric import read_metrics
from ..parameters.values import json_text
from ..records.attempts import Process
from ..records.plans import Plan, PlannedJob
from ..state.inputs import Assignment, Inputs
from ..state.study import FolderLook
from ..store import files
from ..store.encoding import json_line, read_json
from ..store.events import PACK_VARIABLE
from ..store.folder import RunFolder
from ..store.job_folders import copy_output
from ..store.links import link_job
from ..store.pulled import take_back_from_host
from .source import Watch

if TYPE_CHECKING:
    from .inotify import OpenWatch

PACK_FORMAT = 1

# How long a program may work before it opens the pack's file: at all, and once it has output.
_LONGEST_START_SECONDS = 120
_LONGEST_START_WITH_OUTPUT_SECONDS = 15
_OPENING_SECONDS = 0.25


class CannotCopy(ActionFailed):
    """The folder that a job is to start from could not be copied."""


class PackResult(NamedTuple):
    """What the program has written for one job of its pack."""

    exit_code: int
    error: str | None
    at: float


class Pack:
    """A job that runs alone is a pack of one. Only a sweep with `pack` above 1 uses the files."""

    def __init__(self, folder: RunFolder, assignments: Sequence[Assignment]) -> None:
        self._folder, self.assignments = folder, assignments
        self.open = list(assignments)
        """These attempts have no outcome yet."""
        self.uses_files = assignments[0].plan.resources.pack > 1
        self._watch: OpenWatch | None = None
        self._names_at_start: set[str] = set()
        self._child: Process | None = None
        self._started = time.monotonic()

    def prepare(self, here: FolderLook) -> dict[str, str]:
        """Set up the jobs' folders, whose logs are one file. Return the process's variables."""
        for assignment in self.assignments:
            set_aside_if_unusable(here, assignment)
            if assignment.attempt.number > 1:
                from .resuming import begin  # most workers never need the readers

                begin(self._folder, assignment)
            job_dir = self._folder.job_dir(assignment.job.id)
            start_from_upstream(self._folder, assignment.inputs, job_dir)
        logs = [self.log(assignment) for assignment in self.assignments]
        for log in logs:
            with contextlib.suppress(FileExistsError):  # but never the run folder itself
                os.mkdir(os.path.dirname(log))
            if log != logs[0] and not os.path.exists(log):
                os.link(logs[0], log)
            open(log, "ab").close()
        for assignment in self.assignments:
            job_dir = self._folder.job_dir(assignment.job.id)
            _keep_what_was_logged(assignment, job_dir)
            write_parameters(assignment.plan, assignment.inputs.job, job_dir)
            link_job(self._folder, assignment.plan, assignment.job)
        if not self.uses_files:
            return {}
        path = self._write_file(self.assignments)
        if len(self.assignments) > 1:
            from .inotify import OpenWatch  # ctypes and psutil are slow to import

            self._watch = OpenWatch(path)
            self._names_at_start = set(files.names(os.path.dirname(logs[0])))
        return {PACK_VARIABLE: path}

    @property
    def has_started(self) -> bool:
        return self._child is not None

    def is_unread(self) -> bool:
        """Say whether there are jobs besides the first, and no sign that the program knows it."""
        if self._watch is None or len(self.assignments) == 1 or self._watch.was_opened():
            return False
        return not any(
            os.path.exists(assignment.attempt.result_path) for assignment in self.assignments
        )

    def is_overdue(self) -> bool:
        """Say whether the program has run too long without opening its pack to be using it."""
        if not (self._watch and self._child) or self._watch.is_blind or not self.is_unread():
            return False
        seconds = time.monotonic() - self._started
        if seconds < _LONGEST_START_WITH_OUTPUT_SECONDS:
            return False
        from .inotify import is_on_local_disk

        if not is_on_local_disk(self._folder.attempts):
            # A wrapper such as srun hides its program from us. It also takes no processor time.
            seconds = min(seconds, _processor_seconds(self._child.pid))
        job_dir = self._folder.job_dir(self.assignments[0].job.id)
        has_output = not self._names_at_start.issuperset(files.names(job_dir))
        return seconds >= (
            _LONGEST_START_WITH_OUTPUT_SECONDS if has_output else _LONGEST_START_SECONDS
        )

    def keep_first_only(self, is_running: bool) -> list[Assignment]:
        """Cut the pack to its first job and return the others, unless the program reads it now."""
        if is_running:
            self._write_file(self.assignments[:1])
            time.sleep(_OPENING_SECONDS)  # an open that has already found the old file completes
            if not self.is_unread():
                self._write_file(self.assignments)
                return []
        self.assignments, others = self.assignments[:1], list(self.assignments[1:])
        for assignment in others:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(
                    self.log(assignment)
                )  # or `report --regex` would read another seed's figures
        return others

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        for assignment in self.assignments:
            # Until an attempt has an outcome, only the copies show what it has added.
            if assignment.attempt.number > 1 and assignment not in self.open:
                from ..metrics.kept import drop_needless_copies

                job_dir = self._folder.job_dir(assignment.job.id)
                drop_needless_copies(job_dir, assignment.attempt.number)

    def log(self, assignment: Assignment) -> str:
        return self._folder.log(assignment.job.id, assignment.attempt.number)

    def result(self, assignment: Assignment, has_exited: bool = False) -> PackResult | None:
        """Return the job's result, if any. Until the process exits, it may be half written."""
        with contextlib.suppress(OSError):  # a file server's hiccup must not end the jobs
            path = assignment.attempt.result_path
            match self.uses_files and read_json(path):
                case {"exit_code": code, **rest} if type(code) is int:
                    error = rest.get("error")
                    return PackResult(code, str(error)[:300] if error else None, time.time())
                case _ if self.uses_files and has_exited and os.path.exists(path):
                    return PackResult(
                        1, f'{path} is not JSON with a whole "exit_code"', time.time()
                    )
        return None

    def write_child(self, child: Process) -> None:
        self._child, self._started = child, time.monotonic()
        for assignment in self.open:
            assignment.attempt.write_child(child)

    def beat(self) -> None:
        for assignment in self.open:
            assignment.attempt.beat()

    def _write_file(self, assignments: Sequence[Assignment]) -> str:
        jobs = []
        for plan, job, attempt, inputs, *_ in assignments:
            job_dir = self._folder.job_dir(job.id)
            jobs.append(pack_entry(plan, inputs.job, job_dir, attempt.result_path))
        path = assignments[0].attempt.pack_path
        write_pack_file(path, jobs)
        return path


def _keep_what_was_logged(assignment: Assignment, job_dir: str) -> None:
    """Save what earlier attempts logged, since this one's logger may empty its file."""
    if assignment.attempt.number > 1:
        from ..metrics.kept import keep_metric_files  # most workers never need the readers

        metrics = read_metrics(assignment.plan.measure.metric)
        keep_metric_files(job_dir, assignment.attempt.number, metrics)


def resume_watch(folder: RunFolder, assignment: Assignment) -> Watch | None:
    """Return what follows an attempt that has to go on from a pause, if this is such a one."""
    if assignment.attempt.number == 1 or assignment.attempt.read_start() is None:
        return None
    from .resuming import ResumeWatch

    return ResumeWatch(folder, assignment.job.id, assignment.attempt)


def must_run_alone(folder: RunFolder, assignment: Assignment) -> bool:
    """Say whether tuning has left this job paused. A broken checkpoint would fail a whole pack."""
    if assignment.attempt.number == 1 or assignment.plan.tuning:  # a search packs no such job
        return False
    from .resuming import follows_interruption

    return follows_interruption(folder, assignment.attempt)


def pack_entry(plan: Plan, job: PlannedJob, job_dir: str, result_path: str) -> dict[str, object]:
    """Return what a pack's file says of one job. docs/packs.md describes it."""
    return {
        "id": job.id,
        "seed": job.params.get(next(iter(plan.seed_keys), "seed")),
        "dir": job_dir,
        "arguments": with_job_dir(job.arguments, job_dir),
        "outcome": result_path,
    }


def write_pack_file(path: str, jobs: Sequence[dict[str, object]]) -> None:
    files.replace(path, [json_line({"format": PACK_FORMAT, "jobs": jobs})])


def start_from_upstream(folder: RunFolder, inputs: Inputs, job_dir: str) -> None:
    """Copy the folder that a job starts from, unless the job has a folder of its own to resume."""
    if inputs.started_from is None or os.path.exists(job_dir):
        return
    place, job_id, _ = inputs.started_from
    source = folder.beside(place).job_dir(job_id)
    try:
        copy_output(source, job_dir, with_logs=False)
    except OSError as error:
        raise CannotCopy(f"start_from cannot copy {source}: {error}"[:300]) from None


def write_parameters(plan: Plan, job: PlannedJob, job_dir: str) -> None:
    # One that is there already is from an earlier attempt, or else is the script's own.
    path = f"{job_dir}/params.json"
    if not os.access(path, os.F_OK):
        strict = json.loads(json_line(plan.program.given_params(job.params)))
        files.replace(path, [json_text(strict) + "\n"])
    for path, text in parameter_files(plan.program, job.params, job_dir).items():
        files.replace(path, [text])


def _processor_seconds(pid: int) -> float:
    """Return the processor time of a process and its descendants."""
    import psutil

    seconds = 0.0
    with contextlib.suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def set_aside_if_unusable(here: FolderLook, assignment: Assignment) -> None:
    """Move away output that an attempt must not resume from, before that attempt starts."""
    folder, job_id, attempt = here.folder, assignment.job.id, assignment.attempt
    take_back_from_host(folder, job_id, attempt.number - 1)
    if not assignment.job.needs:
        return
    # An attempt with no process may still have filled the folder, with a copy of another job's.
    for earlier in attempt.earlier():
        claim = earlier.read_claim()
        if claim and here.is_stale(claim.made_from):  # it was made from other inputs
            folder.set_aside(job_id, earlier.number)
            return
        if earlier.read_child():
            return
