"""The run folder's layout and format version. docs/run-folder.md describes every file."""

import glob
import os

from ..errors import SweepError
from .encoding import read_json, write_record

FORMAT = 2
MARKER_FILE = "gen-sweep.json"


class RunFolder:
    """The paths of one sweep's files.

    They are strings, because workers and `status` build several for every job.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self.name = os.path.basename(self.path)
        self.plans = f"{self.path}/plans"
        # Beside the jobs' folders, not in them: many trainers wipe their output folder at start.
        self.attempts = f"{self.path}/attempts"
        self.workers = f"{self.path}/workers"
        self.stops = f"{self.path}/stops"
        self.events = f"{self.path}/events"
        self.durations = f"{self.path}/durations"
        self.peaks = f"{self.path}/peaks"
        self.cards = f"{self.path}/cards"
        self.code = f"{self.path}/code"
        self.diffs = f"{self.path}/diffs"
        self.snapshots = f"{self.path}/snapshots"
        self.earlier = f"{self.path}/earlier"
        self.edited = f"{self.path}/edited"
        self.decisions = f"{self.path}/decisions"
        self.needed_by = f"{self.path}/needed_by"
        self.hosts = f"{self.path}/hosts"
        self.links = f"{self.path}/by-name"
        self._marker = f"{self.path}/{MARKER_FILE}"
        if self.exists():
            self.stored_format()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunFolder) and other.path == self.path

    def __hash__(self) -> int:
        return hash(self.path)

    def beside(self, place: str) -> "RunFolder":
        """Return another stage's run folder, given its path from this one."""
        return RunFolder(os.path.join(self.path, place))

    @property
    def project(self) -> str:
        """This is the directory that holds `runs/`."""
        return os.path.dirname(os.path.dirname(self.path))

    def exists(self) -> bool:
        return os.path.exists(self._marker)

    def is_copy_of(self, path: str | None) -> bool:
        """Say whether a path that this folder's records name as its own is another run folder.

        That is so after a copy. It is not after a move, or for another name of this folder.
        """
        if path is None or not os.path.exists(f"{path}/{MARKER_FILE}"):
            return False
        try:
            # Devices are not compared, because two mounts of one network disk may differ in them.
            return os.stat(path).st_ino != os.stat(self.path).st_ino
        except OSError:
            return False

    def create(self) -> None:
        """Make the folder ready for writing. That raises the format of an older one."""
        for folder in (self.plans, self.attempts, self.workers, self.stops):
            os.makedirs(folder, exist_ok=True)
        if not self.exists() or self.stored_format() < FORMAT:
            write_record(self._marker, {"format": FORMAT}, durable=True)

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
        """Return the path of an attempt's log, also if a rerun has set it aside."""
        log = self.log(job_id, attempt)
        if os.path.exists(log):
            return log
        pattern = f"{glob.escape(self.earlier)}/{job_id}.*/{os.path.basename(log)}"
        return next(glob.iglob(pattern), log)

    def stored_format(self) -> int:
        """Return the folder's format, or raise SweepError if we cannot read that format."""
        stored = (read_json(self._marker) or {}).get("format")
        if not isinstance(stored, int):
            raise SweepError(f'{self._marker} is damaged. It should read {{"format": {FORMAT}}}.')
        if stored > FORMAT:
            raise SweepError(
                f"{self.path} has format {stored}, and this gen-sweep reads up to {FORMAT}. "
                "Upgrade gen-sweep."
            )
        return stored
