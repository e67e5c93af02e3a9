"""The end of what a job has written, however much that is, and how long ago that was."""

import contextlib
import itertools
import os
import re

from .clock import disk_time

_TAIL_BYTES = 32 * 1024
ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_ERROR = re.compile(r"error\b|exception\b|\bfatal\b", re.IGNORECASE)


def last_lines(path: str) -> list[str]:
    """Return a file's last lines, with no colours or blank lines. A bar's redraw is a line."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        text = ESCAPES.sub("", file.read(_TAIL_BYTES).decode(errors="replace"))
        return [line.rstrip() for line in text.splitlines() if line.strip()]
    return []


def last_error(log: str) -> str | None:
    """Return the log's last error line. Advice or a shutdown message often follows that."""
    lines = last_lines(log)[-10:]
    if not lines:
        return None
    errors = [line for line in lines if _ERROR.search(line)] or lines
    return errors[-1].strip()[:300]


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
