"""An attempt's files: its claim, its child process, and its outcome."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..records.attempts import Claim, Outcome, Process, Span, Start, span_of
from . import files, migrations
from .clock import disk_time
from .encoding import json_line, read_often, read_record, write_record
from .folder import RunFolder

HEARTBEAT_SECONDS = 30

_CLAIM_FILE = re.compile(r"([0-9a-f]+)\.([0-9]+)\.(claim|void)")


class Attempt:
    """The files of one attempt at one job, whether or not they exist yet."""

    def __init__(self, folder: RunFolder, job_id: str, number: int) -> None:
        self.number = number
        self._folder = folder
        self._job_id = job_id
        self._stem = f"{folder.attempts}/{job_id}.{number}"

    @property
    def pack_path(self) -> str:
        return f"{self._stem}.pack"

    @property
    def result_path(self) -> str:
        return f"{self._stem}.told"

    @property
    def usage_path(self) -> str:
        """This lists the code that the attempt has used, until it has an outcome."""
        return f"{self._stem}.used"

    def earlier(self) -> "Iterator[Attempt]":
        """Yield the job's attempts before this one, newest first."""
        for number in range(self.number - 1, 0, -1):
            yield Attempt(self._folder, self._job_id, number)

    def is_claimed(self) -> bool:
        return os.access(f"{self._stem}.claim", os.F_OK)

    def try_claim(self, claim: Claim) -> bool:
        """Claim the attempt. Of several workers that try, exactly one gets True."""
        return files.create_once(f"{self._stem}.claim", json_line(claim))

    def read_claim(self) -> Claim | None:
        return read_often(f"{self._stem}.claim", Claim, migrations.allocation, migrations.OLD_CLAIM)

    def beat(self) -> None:
        """Show other hosts that the attempt is still alive."""
        with contextlib.suppress(OSError):  # a file server's hiccup must not end the job
            os.utime(f"{self._stem}.claim")

    def seconds_since_beat(self) -> float:
        last_beat = os.stat(f"{self._stem}.claim").st_mtime
        return max(0.0, disk_time(self._folder.path) - last_beat)

    def write_start(self, start: Start) -> None:
        write_record(f"{self._stem}.start", start)

    def read_start(self) -> Start | None:
        return read_record(f"{self._stem}.start", Start)

    def write_child(self, child: Process) -> None:
        write_record(f"{self._stem}.child", child)

    def read_child(self) -> Process | None:
        return read_record(f"{self._stem}.child", Process)

    def write_outcome(self, outcome: Outcome, durable: bool) -> None:
        write_record(f"{self._stem}.outcome", outcome, durable)
        if outcome.code:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.usage_path)

    def read_outcome(self) -> Outcome | None:
        return read_often(
            f"{self._stem}.outcome", Outcome, migrations.outcome, migrations.OLD_OUTCOME
        )

    def read_span(self) -> Span | None:
        """Return what the attempt took, or None if it was not made on this disk."""
        claim = self.read_claim()
        if claim is None:
            return None
        outcome = self.read_outcome()
        seconds_alive = None
        if outcome is None:
            seconds_alive = self._seconds_to_last_beat(claim)
        return span_of(self.number, claim, outcome, self.is_void(), seconds_alive)

    def earlier_spans(self) -> tuple[Span, ...]:
        """Return what the job's attempts before this one took, newest first."""
        return tuple(filter(None, (attempt.read_span() for attempt in self.earlier())))

    def _seconds_to_last_beat(self, claim: Claim) -> float | None:
        """Return how long the attempt showed signs of life, or None if a copy has lost the times.

        A copy gives all files one time. In the original, the record of the child is as old as the
        process, and the heartbeats come after it.
        """
        try:
            last_beat = os.stat(f"{self._stem}.claim").st_mtime
            child_written = os.stat(f"{self._stem}.child").st_mtime
        except FileNotFoundError:  # its process never started
            return 0.0
        seconds = max(0.0, last_beat - claim.first_file_time)
        if seconds > HEARTBEAT_SECONDS and last_beat - child_written < seconds / 2:
            return None
        return seconds

    def void(self) -> None:
        """Record that the job is to run again, so this attempt counts as neither done nor live."""
        files.replace(f"{self._stem}.void", [], durable=True)

    def is_void(self) -> bool:
        return os.access(f"{self._stem}.void", os.F_OK)

    def mark_lost(self) -> None:
        """Record that its process is dead, for hosts that cannot see that for themselves."""
        files.replace(f"{self._stem}.lost", [])

    def is_marked_lost(self) -> bool:
        return os.access(f"{self._stem}.lost", os.F_OK)


class AttemptNumbers(NamedTuple):
    """The numbers of each job's attempts, by the job's id."""

    last: dict[str, int]
    last_void: dict[str, int]


def list_attempts(folder: RunFolder) -> AttemptNumbers:
    """Return every job's last attempt and last void attempt, from one listing of the folder."""
    numbers = AttemptNumbers({}, {})
    for match in filter(None, map(_CLAIM_FILE.fullmatch, files.names(folder.attempts))):
        job_id, digits, ending = match.groups()
        if ending == "void":
            highest = numbers.last_void
        else:
            highest = numbers.last
        highest[job_id] = max(int(digits), highest.get(job_id, 0))
    return numbers
