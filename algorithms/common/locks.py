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
    """Return whether another job holds the lock on `path`."""
    try:
        with _lock(path).acquire(blocking=False):
            return False
    except OSError as error:  # any other fault is for `sole_writer` to report
        return isinstance(error, filelock.Timeout)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold the lock on `path` for the block, after waiting for any other job that has it.

    The operating system frees the lock of a job that is killed.
    """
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
