"""An attempt's files: its claim, its child process, and its outcome."""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from . import files
from .clock import disk_time
from .files import from_json, json_line, to_json
from .folder import RunFolder
from .processes import Process

HEARTBEAT_SECONDS = 30

_CLAIM_FILE = re.compile(r"([0-9a-f]+)\.([0-9]+)\.(claim|void)")

Record = TypeVar("Record")

MadeFrom = Mapping[str, Mapping[str, tuple[int, str]]]
"""By an upstream folder and an id there, the attempt and its marker. For a search, its winner."""


@dataclass(frozen=True)
class Claim:
    host: str
    boot: str
    pid: int
    start: int
    plan: str
    gpu: str | None
    started: float
    marker: str
    """Inherited by every process of the attempt, as MARKER_VARIABLE."""
    argv: list[str] | None = None
    commit: str | None = None
    diff: str | None = None
    """The name of the file in `diffs/` that holds the uncommitted changes."""
    pane: str | None = None
    array_index: int | None = None
    """The worker's place in its plan's job array, if that has one."""
    restarts: int = 0
    """How often that array task had been requeued."""
    made_from: MadeFrom | None = None
    given: dict[str, Any] | None = None
    """The parameters that an upstream search's winner has settled."""
    started_on_disk: float | None = None
    """This is `started` by the disk's clock. Claims of format 1 do not have it."""

    @property
    def first_file_time(self) -> float:
        """A file with this time or a later one was written by this attempt or a later one."""
        return self.started_on_disk or self.started

    @property
    def worker(self) -> Process:
        return Process(self.host, self.boot, self.pid, self.start)


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "failed", "stopped"]
    exit_code: int
    """As a shell reports it: 128 + N after signal N."""
    ended: float
    peak_memory_mb: int | None = None
    error: str | None = None
    """Why it failed: the last error line of its output, or the timeout."""
    retry_at: float | None = None
    """Set if the plan grants another attempt, which may start at this time."""
    first_step: float | None = None
    """In tuning, the step from which it ran."""
    is_paused: bool = False
    """It was stopped at a rung."""
    peak_gpu_memory_mb: int | None = None
    need: dict[str, Any] | None = None
    """What its next attempt needs of a GPU."""
    is_excused: bool = False
    """The machine may be at fault, so it uses up no retry."""


class Attempt:
    def __init__(self, folder: RunFolder, job_id: str, number: int) -> None:
        self.number, self._folder, self._job_id = number, folder, job_id
        self._stem = f"{folder.attempts}/{job_id}.{number}"

    @property
    def pack_path(self) -> str:
        return f"{self._stem}.pack"

    @property
    def result_path(self) -> str:
        return f"{self._stem}.told"

    def is_claimed(self) -> bool:
        return os.access(f"{self._stem}.claim", os.F_OK)

    def try_claim(self, claim: Claim) -> bool:
        return files.create_once(f"{self._stem}.claim", json_line(to_json(claim)))

    def read_claim(self) -> Claim | None:
        return self._read("claim", Claim)

    def beat(self) -> None:
        with contextlib.suppress(OSError):  # a file server's hiccup must not end the job
            os.utime(f"{self._stem}.claim")

    def seconds_since_beat(self) -> float:
        last_beat = os.stat(f"{self._stem}.claim").st_mtime
        return max(0.0, disk_time(self._folder.path) - last_beat)

    def write_child(self, child: Process) -> None:
        files.replace(f"{self._stem}.child", [json_line(child._asdict())])

    def read_child(self) -> Process | None:
        return read_process(f"{self._stem}.child")

    def write_outcome(self, outcome: Outcome, durable: bool) -> None:
        files.replace(f"{self._stem}.outcome", [json_line(vars(outcome))], durable)

    def read_outcome(self) -> Outcome | None:
        outcome = self._read("outcome", Outcome)
        return outcome if outcome and outcome.state in ("done", "failed", "stopped") else None

    def previous_outcome(self) -> Outcome | None:
        if self.number == 1:
            return None
        return Attempt(self._folder, self._job_id, self.number - 1).read_outcome()

    def void(self) -> None:
        """The user has asked for a rerun, so this attempt counts as neither done nor live."""
        files.replace(f"{self._stem}.void", [], durable=True)

    def is_void(self) -> bool:
        return os.access(f"{self._stem}.void", os.F_OK)

    def mark_lost(self) -> None:
        """Record that its process is dead, for hosts that cannot see that for themselves."""
        files.replace(f"{self._stem}.lost", [])

    def is_marked_lost(self) -> bool:
        return os.access(f"{self._stem}.lost", os.F_OK)

    def _read(self, ending: str, record_type: type[Record]) -> Record | None:
        try:
            return from_json(record_type, files.read_record(f"{self._stem}.{ending}") or {})
        except TypeError:
            return None


def read_process(path: str) -> Process | None:
    record = files.read_record(path) or {}
    try:
        return Process(*(record[field] for field in Process._fields))
    except KeyError:
        return None


def last_attempts(folder: RunFolder) -> tuple[dict[str, int], dict[str, int]]:
    """The highest claim of every job that has one, and its highest void one, from one listing."""
    last: dict[str, int] = {}
    void: dict[str, int] = {}
    for match in filter(None, map(_CLAIM_FILE.fullmatch, files.names(folder.attempts))):
        job_id, number, highest = match[1], int(match[2]), void if match[3] == "void" else last
        if number > highest.get(job_id, 0):
            highest[job_id] = number
    return last, void
