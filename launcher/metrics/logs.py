"""Reading a metric that a job only prints, by a regular expression over its logs."""

import re

from ..parameters.metric import compile_pattern
from ..store import files
from ..store.output import ESCAPES
from .series import Series, as_number

_LONGEST_LINE = 1 << 16
_LOG_NAME = re.compile(r"attempt-([0-9]+)\.log")


def read(job_dir: str, expression: str, name: str) -> list[Series]:
    """Return a series for each attempt's log, oldest first."""
    pattern, group = compile_pattern(expression, name)
    attempt_of = {}
    for file_name in files.names(job_dir):
        match = _LOG_NAME.fullmatch(file_name)
        if match:
            attempt_of[file_name] = int(match[1])
    log_names = sorted(attempt_of, key=lambda log_name: attempt_of[log_name])
    return [_read_log(f"{job_dir}/{log_name}", pattern, group) for log_name in log_names]


def _read_log(path: str, pattern: re.Pattern[str], group: str | int) -> Series:
    series = Series(path, steps=[], values=[])
    if "step" in pattern.groupindex:
        series.step_key = "step"
    with open(path, encoding="utf-8", errors="replace") as log:
        while line := log.readline(_LONGEST_LINE):
            line = ESCAPES.sub("", line)
            for match in pattern.finditer(line):
                if match.end(group) == len(line):  # the number may be cut off
                    continue
                if series.step_key:
                    step = _number(match["step"])
                else:
                    step = len(series.steps) + 1
                value = _number(match[group])
                if step is not None and value is not None:
                    series.steps.append(step)
                    series.values.append(value)
    return series


def _number(text: str | None) -> float | None:
    """Read a number without the punctuation after it, which `(\\S+)` also takes."""
    return as_number((text or "").rstrip(",;%)]|").removesuffix("."))
