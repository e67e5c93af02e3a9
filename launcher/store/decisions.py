"""What tuning has decided and measured: numbered records, each claimed as an attempt is.

A worker decides from all records so far, and then links the next number. If another got there
first, it reads that one and decides again. So no decision rests on stale state, or is made twice.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..tuning.records import Ask, Close, Result, Trial, step_of
from . import files
from .files import from_json, json_line
from .folder import RunFolder

_KINDS: dict[str, Any] = {"ask": Ask, "result": Result, "close": Close}


class Decisions:
    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.decisions
        self.count = 0
        self.trials: dict[str, Trial] = defaultdict(Trial)
        self.closed: dict[Close, list[str]] = {}
        self.refresh()

    def refresh(self) -> set[str]:
        """Read the new records. Returns the jobs that they speak of."""
        changed: set[str] = set()
        while os.access(path := f"{self._path}/{self.count + 1}.json", os.F_OK):
            self.count += 1
            stored = files.read_record(path) or {}
            with contextlib.suppress(KeyError, TypeError):  # as a power cut may leave it
                changed.update(self._apply(from_json(_KINDS[stored["kind"]], stored)))
        return changed

    def forget(self, void: Mapping[str, int]) -> None:
        """Each job's results up to the attempt that a rerun has made void."""
        for job_id in void.keys() & self.trials.keys():
            trial = self.trials[job_id]
            trial.results = {n: result for n, result in trial.results.items() if n > void[job_id]}

    def try_add(self, record: Ask | Result | Close) -> bool:
        """False if there are records that `refresh` has yet to read. It reads this one too."""
        line = json_line({"kind": type(record).__name__.lower(), **vars(record)})
        return files.create_once(f"{self._path}/{self.count + 1}.json", line)

    def _apply(self, record: Ask | Result | Close) -> Sequence[str]:
        if isinstance(record, Close):
            self.closed[record] = list(record.winner)
            return []
        if isinstance(record, Result):
            self.trials[record.job].results[record.attempt] = record
            return [record.job]
        for job_id in record.jobs:
            trial = self.trials[job_id]
            trial.asked = max(trial.asked, step_of(record.step))
        return record.jobs
