"""Showing the library's log on stderr."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from ...runtime import log
from ...text import printable


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno >= logging.WARNING:
            message = f"warning: {message}"
        print(message, file=sys.stderr)


@contextlib.contextmanager
def showing_log() -> Iterator[None]:
    """Print the library's log on stderr while the block runs.

    The log goes nowhere else meanwhile, since an experiment file that sets up logging would
    otherwise show each line twice.
    """
    handler = _Handler()
    old_level = log.level
    old_propagate = log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(old_level)
        log.propagate = old_propagate
