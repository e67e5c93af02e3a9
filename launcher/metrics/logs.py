"""Metrics that a job only prints."""

import re

from ..parameters.metric import compile_pattern
from ..store import files
from ..store.output import ESCAPES
from .series import Series, as_number

_LONGEST_LINE = 1 << 16


def read(job_dir: str, expression: str, name: str) -> list[Series]:
    """A series for each attempt's log, oldest first."""
    pattern, group = compile_pattern(expression, name)
    matches = (re.fullmatch(r"attempt-([0-9]+)\.log", name) for name in files.names(job_dir))
    logs = sorted(filter(None, matches), key=lambda match: int(match[1]))
    return [_series(f"{job_dir}/{log[0]}", pattern, group) for log in logs]


def _series(path: str, pattern: re.Pattern[str], group: str | int) -> Series:
    series = Series(path, [], [], "step" if "step" in pattern.groupindex else None)
    with open(path, encoding="utf-8", errors="replace") as log:
        while line := log.readline(_LONGEST_LINE):
            line = ESCAPES.sub("", line)
            for match in pattern.finditer(line):
                if match.end(group) == len(line):  # the number may be cut off
                    continue
                step = _number(match["step"]) if series.step_key else len(series.steps) + 1
                if step is not None and (value := _number(match[group])) is not None:
                    series.steps.append(step)
                    series.values.append(value)
    return series


def _number(text: str | None) -> float | None:
    """`(\\S+)` also takes the punctuation after a number."""
    return as_number((text or "").rstrip(",;%)]|").removesuffix("."))
