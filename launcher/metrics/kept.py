"""Keeping what a job has logged before its next attempt, whose logger may empty the file.

Before attempt N, the metric files are copied to `.kept/N/` in the job's folder, and `.kept/N.json`
records how long each was. A copy is removed again once its file is seen to have only grown.
"""

import contextlib
import itertools
import json
import os
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..errors import SweepError
from ..parameters.metric import Metric
from ..store import files
from ..store.encoding import read_json
from ..store.job_folders import KEPT
from .discovery import MetricFile, find_files
from .following import CHUNK_BYTES, edges


class _Extent(NamedTuple):
    """This is a file's length at some time, with a checksum of both ends of that content."""

    size: int
    checksum: int


class History(NamedTuple):
    """This is what was recorded of a job's files before each of its later attempts."""

    lost: list[MetricFile]
    """These are the copies of content that is no longer in the job's own files."""
    attempt_offsets: dict[str, tuple[int, ...]]
    """This has the offsets in each file at which a later attempt went on writing."""
    attempts: dict[str, tuple[int, ...]]
    """This has the attempt that began each file, and then the one at each of its offsets."""
    last_attempt: int
    """This is the last attempt that has a record, or 1 if none has."""

    @property
    def is_recorded(self) -> bool:
        """This is False if no worker has made a record, so that the offsets are unknown."""
        return self.last_attempt > 1

    def attempts_in(self, path: str) -> tuple[int, ...]:
        """Return the attempts that wrote a file. One that is in no record is the last attempt's."""
        return self.attempts.get(path, (self.last_attempt,))


def keep_metric_files(job_dir: str, attempt: int, metrics: Sequence[Metric]) -> None:
    """Copy the files that may hold metrics, with their times, before an attempt starts."""
    paths: set[str] = set()
    for pattern, name in {(None, ""), *((metric.file, metric.name) for metric in metrics)}:
        with contextlib.suppress(SweepError):  # a report cannot read that folder either
            paths.update(file.path for file in find_files(job_dir, pattern, name).files)
    extents = {}
    for path in paths:
        name = path[len(job_dir) + 1 :]
        copy = f"{job_dir}/{KEPT}/{attempt}/{name}"
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            shutil.copy2(path, copy)
            extents[name] = _extent(copy, os.path.getsize(copy))
    files.replace(f"{job_dir}/{KEPT}/{attempt}.json", [json.dumps(extents)])


def drop_needless_copies(job_dir: str, attempt: int) -> None:
    """Remove the copies made before an attempt, where that attempt has only added to the file."""
    root = f"{job_dir}/{KEPT}/{attempt}"
    for parent, _, names in os.walk(root, topdown=False):
        for copy in (f"{parent}/{name}" for name in names):
            with contextlib.suppress(OSError):
                if _starts_with(job_dir + copy[len(root) :], copy):
                    os.unlink(copy)
        with contextlib.suppress(OSError):  # it is not empty
            os.rmdir(parent)


def read_history(job_dir: str, metric: Metric) -> History:
    """Return the copies that a reader of this metric needs, and where attempts began."""
    root = f"{job_dir}/{KEPT}"
    stems = (name.removesuffix(".json") for name in files.names(root) if name.endswith(".json"))
    attempts = sorted(map(int, filter(str.isdecimal, stems)), reverse=True)
    lost = []
    attempt_at: dict[str, dict[int, int]] = defaultdict(dict)
    begun_by = {}
    successors: dict[str, str] = {}
    for attempt, previous in itertools.pairwise([*attempts, 1]):
        lost_paths = set()
        for name, extent in _extents(f"{root}/{attempt}.json"):
            successor = successors.get(name, f"{job_dir}/{name}")
            if _extent(successor, extent.size) == extent:
                attempt_at[successor].setdefault(extent.size, attempt)
            else:
                successors[name] = f"{root}/{attempt}/{name}"
                lost_paths.add(successors[name])
            begun_by[successors.get(name, successor)] = previous
        if lost_paths:
            copies = find_files(f"{root}/{attempt}", metric.file, metric.name).files
            lost += [copy for copy in copies if copy.path in lost_paths]
    offsets = {path: tuple(sorted(by_offset)) for path, by_offset in attempt_at.items()}
    writers = {
        path: (first, *(attempt_at[path][offset] for offset in offsets.get(path, ())))
        for path, first in begun_by.items()
    }
    return History(lost, offsets, writers, last_attempt=max(attempts, default=1))


def _extents(path: str) -> Iterable[tuple[str, _Extent]]:
    recorded = read_json(path)
    if isinstance(recorded, dict):
        for name, extent in recorded.items():
            match extent:
                case [int(size), int(checksum)] if size >= 0:
                    yield name, _Extent(size, checksum)


def _extent(path: str, size: int) -> _Extent | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return _Extent(size, zlib.crc32(edges(file, size)))
    except OSError:
        return None


def _starts_with(path: str, start_path: str) -> bool:
    with open(path, "rb") as file, open(start_path, "rb") as start:
        chunks = iter(lambda: start.read(CHUNK_BYTES), b"")
        return all(file.read(len(chunk)) == chunk for chunk in chunks)
