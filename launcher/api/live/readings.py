"""Remembering each job's curves until the files in its folder change."""

import contextlib
import os
import time
from array import array
from collections import OrderedDict
from dataclasses import dataclass, field, replace

from ...metrics.reading import Output, Reading, read_metric
from ...parameters.metric import Metric
from ...results.readings import Readings
from ...results.sweeps import ReportJob

_MOST_POINTS = 20_000_000  # which take 320 MB
_MOST_FILES = 500
_LONGEST_GAP = 60.0
_GAP_PER_QUIET_SECOND = 0.2


@dataclass
class _Folder:
    """How a job's folder was when it was last looked at, and what has been read from it since."""

    output: Output
    is_running: bool
    stamp: int = 0
    next_look: float = 0
    readings: dict[Metric, Reading | None] = field(default_factory=dict)

    @property
    def points(self) -> int:
        return sum(len(reading.curve.steps) for reading in self.readings.values() if reading)


class LiveReadings(Readings):
    """This gives the same `Reading` again for as long as a job's files stay the same."""

    def __init__(self) -> None:
        super().__init__()
        self._folders: OrderedDict[str, _Folder] = OrderedDict()
        self._points = 0

    def forget_changed(self) -> bool:
        """Forget what was read from each folder that has changed, and return whether any has.

        A running job's folder is always looked at. Any other is looked at less often the longer
        it has been quiet.
        """
        now = time.time()
        has_changed = False
        for folder in self._folders.values():
            if now >= folder.next_look and _look(folder):
                self._points -= folder.points
                folder.readings.clear()
                has_changed = True
        return has_changed

    def stamp(self, job: ReportJob) -> int:
        """Return a number that changes when the job's files are seen to have changed."""
        if job.reader:
            return 0
        return self._folder(job).stamp

    def _folder(self, job: ReportJob) -> _Folder:
        folder = self._folders.get(job.output.dir)
        is_running = job.state == "running"
        if folder is None or (folder.output, folder.is_running) != (job.output, is_running):
            if folder:
                self._points -= folder.points
            folder = self._folders[job.output.dir] = _Folder(job.output, is_running)
            _look(folder)
        return folder

    def _read(self, job: ReportJob, metric: Metric) -> Reading | None:
        if job.reader:
            return job.reader(metric)
        folder = self._folder(job)
        place = replace(metric, at=None, last=1)  # how it is scored makes no difference here
        if place in folder.readings:
            return folder.readings[place]
        reading = read_metric(job.output, metric)
        if reading:
            reading = _compact(reading)
            self._make_room(len(reading.curve.steps))
        folder.readings[place] = reading
        self._folders.move_to_end(job.output.dir)
        return reading

    def _make_room(self, points: int) -> None:
        self._points += points
        for folder in self._folders.values():
            if self._points <= _MOST_POINTS:
                return
            self._points -= folder.points
            folder.readings.clear()


def _compact(reading: Reading) -> Reading:
    """Return the reading with arrays in place of lists, which take four times the memory."""
    curve = reading.curve
    if isinstance(curve.steps, list):
        curve = curve._replace(steps=array("d", curve.steps))
    if isinstance(curve.values, list):
        curve = curve._replace(values=array("d", curve.values))
    return replace(reading, curve=curve)


def _look(folder: _Folder) -> bool:
    """Take a folder's stamp again, and return whether it has changed."""
    now = time.time()
    files = _files(folder.output.dir)
    stamp = hash(tuple(files))
    if len(files) >= _MOST_FILES and folder.is_running:
        stamp = hash(now)  # the file that has changed may be among those not listed
    if not folder.is_running:
        quiet = now - max((modified for _, _, modified in files), default=0)
        folder.next_look = now + min(_LONGEST_GAP, _GAP_PER_QUIET_SECOND * quiet)
    has_changed = stamp != folder.stamp
    folder.stamp = stamp
    return has_changed


def _files(root: str) -> list[tuple[str, int, float]]:
    """Return the name, size and time of the files under a folder, with the nearest first."""
    files: list[tuple[str, int, float]] = []
    folders = [root]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if len(files) >= _MOST_FILES:
                    return files
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.is_file():
                    status = entry.stat()
                    files.append((entry.name, status.st_size, status.st_mtime))
    return files
