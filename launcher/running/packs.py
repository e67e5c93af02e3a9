"""Attempts that one process serves, and the files through which it hears and tells of each."""

import contextlib
import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..planning.jobs import with_job_dir
from ..state import files
from ..state.folder import RunFolder
from ..state.processes import Process
from ..state.records import json_line
from .queue import Ticket

PACK_FORMAT = 1
PACK_VARIABLE = "GEN_SWEEP_PACK"


class Told(NamedTuple):
    """What the program has said of one job."""

    exit_code: int
    error: str | None
    at: float


class Pack:
    """A job that runs alone is a pack of one. Only a sweep with `pack` above 1 uses the files."""

    def __init__(self, folder: RunFolder, tickets: Sequence[Ticket]) -> None:
        self._folder, self.tickets = folder, tickets
        self.open = list(tickets)
        """Those with no outcome yet."""
        self.uses_files = tickets[0].plan.pack > 1

    def prepare(self) -> dict[str, str]:
        """Returns the variables that the process needs. Every job's log is the same file."""
        logs = [self.log(ticket) for ticket in self.tickets]
        for log in logs:
            os.makedirs(os.path.dirname(log), exist_ok=True)
            if log != logs[0] and not os.path.exists(log):
                os.link(logs[0], log)
            open(log, "ab").close()
        if not self.uses_files:
            return {}
        jobs = [
            {
                "id": ticket.job.id,
                "seed": ticket.job.params.get("seed"),
                "dir": (job_dir := self._folder.job_dir(ticket.job.id)),
                "arguments": with_job_dir(ticket.job.arguments, job_dir),
                "outcome": ticket.attempt.told_path,
            }
            for ticket in self.tickets
        ]
        path = self.tickets[0].attempt.pack_path
        files.replace(path, [json_line({"format": PACK_FORMAT, "jobs": jobs})])
        return {PACK_VARIABLE: path}

    def log(self, ticket: Ticket) -> str:
        return self._folder.log(ticket.job.id, ticket.attempt.number)

    def told(self, ticket: Ticket, has_exited: bool = False) -> Told | None:
        """Until the process has exited, the file may be half written."""
        with contextlib.suppress(OSError):  # a file server's hiccup must not end the jobs
            path = ticket.attempt.told_path
            match self.uses_files and files.read_record(path):
                case {"exit_code": code, **rest} if type(code) is int:
                    error = rest.get("error")
                    return Told(code, str(error)[:300] if error else None, time.time())
                case _ if self.uses_files and has_exited and os.path.exists(path):
                    return Told(1, f'{path} is not JSON with a whole "exit_code"', time.time())
        return None

    def write_child(self, child: Process) -> None:
        for ticket in self.open:
            ticket.attempt.write_child(child)

    def beat(self) -> None:
        for ticket in self.open:
            ticket.attempt.beat()
