"""The end of what a job has written, however much that is, and how long ago that was."""

import contextlib
import itertools
import os
import re

from .clock import disk_time

_TAIL_BYTES = 32 * 1024
ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_ERROR = re.compile(r"error\b|exception\b|\bfatal\b", re.IGNORECASE)
_EXCEPTION = re.compile(r"(\[\w+\]: ?)*[\w.]*(Error|Exception|Interrupt)(: |$)")
_TORCHRUN_FAILED = "elastic.multiprocessing.errors.ChildFailedError"
_TORCHRUN_NOTICE = re.compile(r"failed \(exitcode: -?\d+\)|Sending process \d+ closing signal")
_HYDRA_HINT = "Set the environment variable HYDRA_FULL_ERROR=1"
_HYDRA_REFUSAL = re.compile(
    r"Could not |Cannot |Error (?!executing job)|In '.*': |Ambiguous value|You must specify"
    r"|(Primary|Missing) |mismatched input|no viable alternative|extraneous input"
)


def last_lines(path: str) -> list[str]:
    """Return a file's last lines, with no colours or blank lines. A bar's redraw is a line."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        text = ESCAPES.sub("", file.read(_TAIL_BYTES).decode(errors="replace"))
        return [line.rstrip() for line in text.splitlines() if line.strip()]
    return []


def last_error(log: str) -> str | None:
    """Return the log's last error line. Advice or a shutdown message often follows that."""
    lines = last_lines(log)
    if not lines:
        return None
    errors = _torchrun_errors(lines) or _hydra_errors(lines)
    if not errors:
        errors = [line for line in lines[-10:] if _ERROR.search(line)] or lines
    return errors[-1].strip()[:300]


def _torchrun_errors(lines: list[str]) -> list[str]:
    """Return what the ranks said went wrong. torchrun's own traceback and summary follow that."""
    if not any(_TORCHRUN_FAILED in line for line in lines):
        return []
    from_ranks = list(itertools.takewhile(lambda line: not _TORCHRUN_NOTICE.search(line), lines))
    exceptions = [
        line for line in from_ranks if _EXCEPTION.match(line) and _TORCHRUN_FAILED not in line
    ]
    # Once one rank has failed, the others complain that it has gone.
    causes = [line for line in exceptions if "by peer" not in line] or exceptions
    complaints = [line for line in from_ranks[-10:] if _ERROR.search(line)]
    notices = [line for line in lines if "failed (exitcode" in line]
    return _hydra_errors(from_ranks) or causes or complaints or notices


def _hydra_errors(lines: list[str]) -> list[str]:
    """Return the lines that say what went wrong, if the log ends with Hydra's hint."""
    if not any(_HYDRA_HINT in line for line in lines[-10:]):
        return []
    others = [line for line in lines if _HYDRA_HINT not in line]
    errors = [line for line in others if _EXCEPTION.match(line) or _HYDRA_REFUSAL.match(line)]
    return errors or [line for line in others if not line[0].isspace()]


def silence(log: str, least: float) -> float | None:
    """Return the seconds since a job printed or wrote a file, or None if fewer than `least`."""
    job_dir = os.path.dirname(log)
    walk = os.walk(job_dir)
    paths = (f"{folder}/{name}" for folder, _, names in walk for name in names)
    now = disk_time(os.path.dirname(job_dir))
    newest = None
    for path in itertools.chain([log], paths):
        with contextlib.suppress(OSError):
            newest = max(newest or 0, os.stat(path).st_mtime)
            if now - newest < least:
                return None
    return newest and now - newest
