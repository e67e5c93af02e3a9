"""The run folder's layout and format version. docs/run-folder.md describes every file."""

import glob
import json
import os
from pathlib import Path

from ..errors import SweepError
from . import files

FORMAT = 2
"""Format 1 has the same files, but its first readers would take a tuned plan for a plain one."""


class RunFolder:
    """Paths are strings, because workers and `status` build several for every job."""

    def __init__(self, path: Path) -> None:
        self.path = os.path.abspath(path)
        self.plans = f"{self.path}/plans"
        # Beside the jobs' folders, not in them: many trainers wipe their output folder at start.
        self.attempts = f"{self.path}/attempts"
        self.workers = f"{self.path}/workers"
        self.stops = f"{self.path}/stops"
        self.events = f"{self.path}/events"
        self.durations = f"{self.path}/durations"
        self.peaks = f"{self.path}/peaks"
        self.cards = f"{self.path}/cards"
        self.diffs = f"{self.path}/diffs"
        self.snapshots = f"{self.path}/snapshots"
        self.earlier = f"{self.path}/earlier"
        self.decisions = f"{self.path}/decisions"
        self.needed_by = f"{self.path}/needed_by"
        self.hosts = f"{self.path}/hosts"
        self.arrays = f"{self.path}/slurm"
        self.damaged: set[str] = set()
        """The plans that could not be read to their end, so far."""
        self._marker = f"{self.path}/gen-sweep.json"
        if self.exists():
            self._stored_format()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunFolder) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def beside(self, place: str) -> "RunFolder":
        """Another stage's, by its path from this one."""
        return RunFolder(Path(self.path, place))

    def exists(self) -> bool:
        return os.path.exists(self._marker)

    def create(self) -> None:
        """Make the folder ready for writing. That raises the format of an older one."""
        for folder in (self.plans, self.attempts, self.workers, self.stops):
            os.makedirs(folder, exist_ok=True)
        if not self.exists() or self._stored_format() < FORMAT:
            files.replace(self._marker, [json.dumps({"format": FORMAT}), "\n"], durable=True)

    def job_dir(self, job_id: str) -> str:
        return f"{self.path}/{job_id}"

    def log(self, job_id: str, attempt: int) -> str:
        return f"{self.path}/{job_id}/attempt-{attempt}.log"

    def set_aside(self, job_id: str, last_attempt: int) -> None:
        """Move a job's output away, so that its next attempt starts from nothing."""
        if os.path.exists(self.job_dir(job_id)):
            os.makedirs(self.earlier, exist_ok=True)
            target = f"{self.earlier}/{job_id}.{last_attempt}"
            while os.path.exists(target):
                target += "+"
            os.rename(self.job_dir(job_id), target)

    def find_log(self, job_id: str, attempt: int) -> str:
        """Where `log` is now, if a rerun has set it aside."""
        if os.path.exists(log := self.log(job_id, attempt)):
            return log
        pattern = f"{glob.escape(self.earlier)}/{job_id}.*/{os.path.basename(log)}"
        return next(glob.iglob(pattern), log)

    def _stored_format(self) -> int:
        """Return the folder's format, or raise SweepError if we cannot read that format."""
        found = (files.read_record(self._marker) or {}).get("format")
        if not isinstance(found, int):
            raise SweepError(f'{self._marker} is damaged. It should read {{"format": {FORMAT}}}.')
        if found > FORMAT:
            raise SweepError(
                f"{self.path} has format {found}, and this gen-sweep reads up to {FORMAT}. "
                "Upgrade gen-sweep."
            )
        return found
