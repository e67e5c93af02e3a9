"""Copying jobs' folders from a host with its own disk. That never loses what is here."""

import contextlib
import fnmatch
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...records.hosts import KnownHost, Pulled
from ...runtime import log
from ...state.states import JobStatus
from ...store import files
from ...store.folder import RunFolder
from ...store.hosts import host_troubles, known_hosts
from ...store.links import link_job
from ...store.pulled import PULLED_MARKER, read_pulled, write_pulled
from ...text import count, near_path
from ..registry import open_study
from .connection import HostFailed, on_each
from .rsync import rsync

CHECKPOINTS = (
    *("*.pt", "*.pth", "*.th", "*.ckpt", "*.safetensors", "*.pkl", "*.pickle", "*.npz", "*.npy"),
    *("*.h5", "*.hdf5", "*.zip", "*.msgpack", "*.bin", "checkpoint*", "ckpt*"),
)
_IS_CHECKPOINT = re.compile("|".join(map(fnmatch.translate, CHECKPOINTS)))
_NAMED_BY_CONTENT = ("diffs", "code/files", "code/setups")
"""Two hosts may send the same file for these folders, and replacing it loses nothing."""

_Stamps = dict[str, tuple[int, int]]
"""This has each file's size and time, by its path in the job's folder."""


def has_checkpoints(job_dir: str, curve_arrays: Sequence[str]) -> bool:
    """Say whether a pull without --checkpoints would leave out any of a job's files."""
    pulled_anyway = {f"{job_dir}/{path}" for path in curve_arrays}
    for parent, folders, file_names in os.walk(job_dir):
        for name in filter(_IS_CHECKPOINT.match, folders + file_names):
            if f"{parent}/{name}" not in pulled_anyway:
                return True
    return False


def pull_outputs(
    folder: RunFolder, statuses: Sequence[JobStatus], checkpoints: bool = False
) -> dict[str, int | HostFailed]:
    """Pull from each host that has just answered. Return how many folders came, or why none did."""
    wanted = {status.disk for status in statuses if status.disk} - host_troubles(folder).keys()
    hosts = [known for name, known in known_hosts(folder).items() if name in wanted]
    results = on_each(lambda known: _pull(folder, known, statuses, checkpoints), hosts)
    return {known.name: result for known, result in zip(hosts, results, strict=True)}


def _pull(
    folder: RunFolder, known: KnownHost, statuses: Iterable[JobStatus], checkpoints: bool
) -> int:
    here = open_study().look().at(folder)
    pulls: dict[str, tuple[JobStatus, Pulled, _Stamps]] = {}
    for status in statuses:
        job_id = status.job.id
        is_there = status.disk == known.name and status.last.number
        if is_there and re.fullmatch(r"[0-9a-f]+", job_id):
            local = here.last_attempt(job_id)
            if local.state != "running":
                marker = _make_room(folder, status, local.number)
                pulls[job_id] = status, marker, _stamps(folder.job_dir(job_id))
    if not pulls:
        return 0
    # rsync moves each file that it replaces to here, and those that were edited stay.
    backups = f"{folder.edited}/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    is_complete = False
    try:
        _copy(folder, known, [status for status, _, _ in pulls.values()], checkpoints, backups)
        is_complete = True
    finally:
        for job_id, (status, marker, before) in pulls.items():
            _drop_unedited(f"{backups}/{job_id}", marker)
            updated = _with_new_files(marker, before, _stamps(folder.job_dir(job_id)))
            if is_complete and not status.last.is_deleted:
                updated = _as_pulled_now(updated, status, checkpoints)
            if updated != marker:
                write_pulled(folder, job_id, updated)
            link_job(folder, status.plan, status.job)
        for shared in _NAMED_BY_CONTENT:
            shutil.rmtree(f"{backups}/{shared}", ignore_errors=True)
        _tell_of_edits(folder, backups)
    return sum(files.names(folder.job_dir(job_id)) != [PULLED_MARKER] for job_id in pulls)


def _make_room(folder: RunFolder, status: JobStatus, local_attempts: int) -> Pulled:
    """Return the marker of the job's folder, after setting aside any other run's output."""
    report = status.report
    assert status.host and report
    wanted = Pulled(status.host, report.times_set_aside, local_attempts, report.last_void)
    marker = read_pulled(folder, status.job.id)
    if marker and _is_of_same_run(marker, wanted):
        return replace(marker, last_void=report.last_void)
    folder.set_aside(status.job.id, status.last.number - 1)
    write_pulled(folder, status.job.id, wanted)
    return wanted


def _is_of_same_run(marker: Pulled, wanted: Pulled) -> bool:
    if marker.last_void is not None and marker.last_void != wanted.last_void:
        return False
    here = marker.host, marker.times_set_aside, marker.local_attempts
    return here == (wanted.host, wanted.times_set_aside, wanted.local_attempts)


def _copy(
    folder: RunFolder,
    known: KnownHost,
    statuses: Sequence[JobStatus],
    checkpoints: bool,
    backups: str,
) -> None:
    left_out = [".*.tmp", PULLED_MARKER]
    if not checkpoints:
        left_out += CHECKPOINTS
    options = ["--links", "--safe-links", "--ignore-missing-args"]
    options += ["--backup", f"--backup-dir={os.path.relpath(backups, folder.path)}"]
    excludes = [f"--exclude={pattern}" for pattern in left_out]
    there = f"{known.host.directory}/runs/{folder.name}"
    ends = "--", f"{known.name}:.", f"{folder.path}/"
    names = [*(status.job.id for status in statuses), *_NAMED_BY_CONTENT]
    rsync(known, there, names, "--recursive", *options, *excludes, *ends)
    arrays = [
        f"{status.job.id}/{path}"
        for status in statuses
        if status.report
        for path in status.report.curve_arrays
    ]
    if arrays and not checkpoints:
        rsync(known, there, arrays, *options, *ends)


def _stamps(job_dir: str) -> _Stamps:
    stamps = {}
    for parent, _, names in os.walk(job_dir):
        for name in names:
            path = f"{parent}/{name}"
            with contextlib.suppress(FileNotFoundError):  # another pull may be under way
                status = os.lstat(path)
                stamps[path[len(job_dir) + 1 :]] = status.st_size, status.st_mtime_ns
    stamps.pop(PULLED_MARKER, None)
    return stamps


def _with_new_files(marker: Pulled, before: _Stamps, after: _Stamps) -> Pulled:
    """Return the marker with the stamps of the files that rsync has just written."""
    written = {path: stamp for path, stamp in after.items() if before.get(path) != stamp}
    return replace(marker, files=marker.files | written)


def _as_pulled_now(marker: Pulled, status: JobStatus, checkpoints: bool) -> Pulled:
    """Return the marker with how complete the copy is, after a pull that has succeeded."""
    assert status.report
    done_attempt = None
    if status.last.state in ("done", "stale"):
        done_attempt = status.last.number
    is_whole = checkpoints or not status.report.has_checkpoints
    if done_attempt is not None and marker.done_attempt == done_attempt:  # nothing has changed
        is_whole = is_whole or marker.is_whole
    return replace(marker, is_whole=is_whole, done_attempt=done_attempt)


def _drop_unedited(backups: str, marker: Pulled) -> None:
    for path, stamp in _stamps(backups).items():
        if marker.files.get(path) == stamp:
            os.unlink(f"{backups}/{path}")


def _tell_of_edits(folder: RunFolder, backups: str) -> None:
    """Warn of the edited files that were kept, and remove the folders that hold none."""
    kept = len(_stamps(backups))
    if kept:
        log.warning(
            f"The pull replaced {count(kept, 'file')} that had been changed here. "
            f"Your copies are in {near_path(backups)}"
        )
    for parent, _, _ in [*os.walk(backups, topdown=False), (folder.edited, [], [])]:
        with contextlib.suppress(OSError):  # it is not empty
            os.rmdir(parent)
