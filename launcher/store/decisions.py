"""Tuning's records, which are numbered and claimed as attempts are.

A worker decides from all records so far, and then links the next number. If another got there
first, it reads that one and decides again. So no decision rests on stale state, or is made twice.
"""

import contextlib
import os
from collections import defaultdict

from ..tuning.records import Ask, Close, Result, Trial, step_of
from . import files
from .encoding import decode, json_line, read_json
from .folder import RunFolder

Decision = Ask | Result | Close

_KINDS: dict[str, type[Decision]] = {"ask": Ask, "result": Result, "close": Close}


class Decisions:
    """All that a folder's records say, as far as `refresh` has read them."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.decisions
        self.count = 0
        self.trials: dict[str, Trial] = defaultdict(Trial)
        self.closed: dict[Close, list[str]] = {}
        """This has the winner's finished jobs for each search that is over."""
        self.changed_jobs: list[str] = []
        """Each record adds the jobs that it names, so a reader can go on from where it stopped."""

    def refresh(self) -> None:
        """Read the records that have been added since the last call."""
        while os.access(self._next_path(), os.F_OK):
            stored = read_json(self._next_path()) or {}
            self.count += 1
            with contextlib.suppress(KeyError, ValueError):  # a power cut may have left it so
                self._apply(decode(_KINDS[stored["kind"]], stored))

    def try_add(self, record: Decision) -> bool:
        """Add a record unless another has been added since `refresh`, and then read what is new."""
        line = json_line({"kind": type(record).__name__.lower(), **vars(record)})
        was_added = files.create_once(self._next_path(), line)
        self.refresh()
        return was_added

    def _next_path(self) -> str:
        return f"{self._path}/{self.count + 1}.json"

    def _apply(self, record: Decision) -> None:
        if isinstance(record, Close):
            self.closed[record] = list(record.winner)
        elif isinstance(record, Result):
            self.trials[record.job].results[record.attempt] = record
            self.changed_jobs.append(record.job)
        else:
            for job_id in record.jobs:
                trial = self.trials[job_id]
                trial.asked = max(trial.asked, step_of(record.step))
            self.changed_jobs += record.jobs
