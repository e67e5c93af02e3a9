"""Letting one of several jobs make a file that all of them need."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from .exits import BadInput
from .progress import say


def _lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path.with_name(f".{path.name}.lock"))


def is_being_made(path: Path) -> bool:
    try:
        with _lock(path).acquire(blocking=False):
            return False
    except OSError as error:  # any other fault is for `sole_writer` to report
        return isinstance(error, filelock.Timeout)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait for any other job that is making `path`. The system frees a killed job's lock."""
    lock = _lock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say(f"Waiting for the job that is making {path}")
        lock.acquire(poll_interval=0.5)
    except OSError as error:
        raise BadInput(f"cannot write to {path.parent}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
