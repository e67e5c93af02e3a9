"""Reading a metric that a job only prints, by a regular expression over its logs."""

import functools
import math
import os
import re
from typing import BinaryIO

from ..parameters.metric import compile_pattern
from ..store import files
from ..store.output import ESCAPES
from .columns import Column
from .following import Parser, follow, next_line, whole_lines
from .series import Query, Series, as_number

_LONGEST_LINE = 1 << 16
_LOG_NAME = re.compile(r"attempt-([0-9]+)\.log")
_OTHER_LOGS = (".log", ".out", ".txt")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def read(job_dir: str, expression: str, query: Query) -> list[Series]:
    """Return a series for each attempt's log, oldest first.

    A folder that gen-sweep did not launch has no such logs, so there every file of output is read.
    """
    pattern, group = compile_pattern(expression, query.key)
    log_names = sorted(
        filter(attempt_of, files.names(job_dir)), key=lambda name: attempt_of(name) or 0
    )
    if not log_names:
        log_names = sorted(name for name in files.names(job_dir) if name.endswith(_OTHER_LOGS))
    all_series = []
    for log_name in log_names:
        path = f"{job_dir}/{log_name}"
        # An attempt that was killed may have stopped in the middle of a number.
        is_whole = query.is_whole and (log_name == log_names[-1] or not attempt_of(log_name))
        own_query = Query(query.key, is_whole=is_whole, only_newest=query.only_newest)
        log = follow(path, own_query, functools.partial(_Log, pattern, group), expression)
        all_series.append(Series(path, log.steps, log.values, log.step_key))
    return all_series


def attempt_of(path: str) -> int | None:
    """Return the attempt whose log a worker kept in this file, or None for any other file."""
    match = _LOG_NAME.fullmatch(os.path.basename(path))
    if match is None:
        return None
    return int(match[1])


class _Log(Parser):
    def __init__(self, pattern: re.Pattern[str], group: str | int) -> None:
        self._pattern = pattern
        self._group = group
        self.steps = Column()
        self.values = Column()
        self.step_key = "step" if "step" in pattern.groupindex else None

    def consume(self, data: bytes, is_last: bool) -> int:
        lines = whole_lines(data, is_last)
        if not lines and len(data) > _LONGEST_LINE:  # so much without an ending must not pile up
            lines = data[: data.rfind(b" ") + 1] or data
        text = lines.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
        for line in _LINE.findall(text):
            for match in self._pattern.finditer(ESCAPES.sub("", line)):
                step: float | None = len(self.steps) + 1
                if self.step_key:
                    step = _number(match["step"])
                value = _number(match[self._group])
                if step is not None and math.isfinite(step) and value is not None:
                    self.steps.append(step)
                    self.values.append(value)
        return len(lines)

    def found(self) -> int:
        return len(self.values)

    def skip(self, file: BinaryIO, start: int, end: int) -> int | None:
        if self.step_key:
            return next_line(file, end)
        return None


def _number(text: str | None) -> float | None:
    """Read a number without the punctuation after it, which `(\\S+)` also takes."""
    return as_number((text or "").rstrip(",;%)]|").removesuffix("."))
