"""How a trainer ends. This module needs no extra, so that it can report a missing one."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class BadInput(Exception):
    """The flags or the files they name cannot be used. The message says how to fix them."""


class TrainingFailed(Exception):
    """Training cannot go on, for a reason that needs no traceback."""


class Stopped(BaseException):
    """A signal asked the trainer to end.

    This is not an Exception, so that no library swallows it.
    """

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def exit_codes(extra: str, resumes: bool = True) -> Iterator[None]:
    """Turn the expected ways to end into a message and an exit code.

    The code is 2 for bad input or a missing module, 1 for failed training, and 128 + its number for
    a signal. `extra` is the pip extra to suggest for a missing module.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        _leave(f"error: {missing_extra(error, extra)}", 2)
    except BadInput as error:
        _leave(f"error: {error}", 2)
    except TrainingFailed as error:
        _leave(f"error: {error}", 1)
    except Stopped as stop:
        name = signal.Signals(stop.signal_number).name
        sequel = "The same command resumes." if resumes else "Nothing was written."
        _leave(f"Stopped by {name}. {sequel}", 128 + stop.signal_number)


def missing_extra(error: ModuleNotFoundError, extra: str) -> str:
    """Return a message that names the missing module and says how to install its extra."""
    install = f'In a clone of gen-sweep, run: pip install ".[{extra}]"'
    return f"the module {error.name} is not installed. {install}"


def _leave(message: str, code: int) -> None:
    print(message, file=sys.stderr)
    raise SystemExit(code)
