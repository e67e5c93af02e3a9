"""What a worker shows: its job's output, and a line as each job starts and ends."""

import contextlib
import os
import signal
import termios
from collections import Counter
from collections.abc import Iterator

from ..records.attempts import Outcome
from ..store.output import last_lines
from ..text import duration, printable

_STDOUT, _STDERR = 1, 2
_BOLD, _DIM, _RED, _GREEN, _YELLOW = "1", "2", "1;31", "32", "33"
_TAIL_LINES = 5


class Pane:
    """With `shared`, several workers print to one terminal, so jobs' output goes to logs only."""

    def __init__(self, directory: str, shared: bool = False) -> None:
        self._directory = directory
        self._shared = shared
        self._colour = os.isatty(_STDERR) and not os.environ.get("NO_COLOR")
        self._mid_line = False
        self._waiting_for = ""

    @contextlib.contextmanager
    def flowing(self) -> Iterator[None]:
        """With Ctrl-S turned off. It would block our output, and so the job's."""
        before = None
        with contextlib.suppress(termios.error, OSError):
            if (settings := termios.tcgetattr(_STDERR))[0] & termios.IXON and _may_set_terminal():
                before = settings
                termios.tcsetattr(
                    _STDERR, termios.TCSANOW, [before[0] & ~termios.IXON, *before[1:]]
                )
        try:
            yield
        finally:
            with contextlib.suppress(termios.error):
                if before:
                    termios.tcsetattr(_STDERR, termios.TCSANOW, before)

    def size(self) -> tuple[int, int]:
        with contextlib.suppress(OSError):
            columns, lines = os.get_terminal_size(_STDOUT)
            if columns and lines:
                return columns, lines
        return 80, 24

    def echo(self, data: bytes) -> None:
        if not self._shared:
            _write(_STDOUT, data)
            self._mid_line = not data.endswith(b"\n")

    def opening(self, text: str) -> None:
        if not self._shared:  # where the launch's summary has just said it
            self._say(text, _DIM)

    def waiting(self, text: str) -> None:
        if text != self._waiting_for:
            self._say(text, _DIM)
        self._waiting_for = text

    def warn(self, text: str) -> None:
        self._say(text, _YELLOW)

    def starting(self, label: str, gpu: str | None, attempt: int) -> None:
        self._waiting_for = ""
        where = "" if gpu is None else f" on GPU {gpu}"
        again = f", attempt {attempt}" if attempt > 1 else ""
        self._say(f"start {label}{where}{again}", _BOLD)

    def stopping(self, timed_out: bool, by_ctrl_c: bool) -> None:
        why = "Its timeout is reached. " if timed_out else ""
        more = " Ctrl-C again stops this worker too." if by_ctrl_c else ""
        self.warn(f"{why}Stopping the job, which may save first.{more}")

    def ended(self, label: str, outcome: Outcome, seconds: float, log: str) -> None:
        line = (
            f"{'pause' if outcome.is_paused else outcome.state:5} {label} after {duration(seconds)}"
        )
        if outcome.state != "failed":
            self._say(
                line, _GREEN if outcome.state == "done" else _DIM if outcome.is_paused else _YELLOW
            )
            return
        retry = outcome.retry_at and f". Retrying in {duration(outcome.retry_at - outcome.ended)}"
        if outcome.is_excused:
            retry = ". That may be the GPU's fault, so it is tried again"
        why = _exit_text(outcome.exit_code) if outcome.exit_code else outcome.error
        self._say(f"{line}: {why}{retry or ''}", _RED)
        if self._shared:
            for text in last_lines(log)[-_TAIL_LINES:]:
                self._say(f"  | {text[:300]}", _DIM)
        self._say(f"  log: {os.path.relpath(log, self._directory)}", _DIM)

    def leaving(self, tally: Counter[str], stopped: bool) -> None:
        if self._shared:
            return
        why = "Worker stopped" if stopped else "No jobs left"
        ran = ", ".join(f"{number} {state}" for state, number in sorted(tally.items()))
        style = _RED if tally["failed"] else _BOLD
        self._say(f"{why}. This worker's jobs: {ran or 'none'}.", style)

    def _say(self, text: str, style: str) -> None:
        text = printable(text)
        if self._colour:
            text = f"\x1b[0;{style}m{text}\x1b[0m"
        start = "\n" if self._mid_line else ""
        self._mid_line = False
        _write(_STDERR, f"{start}{text}\n".encode())


def _may_set_terminal() -> bool:
    """A shell's background job would be suspended for that."""
    try:
        return os.tcgetpgrp(_STDERR) == os.getpgrp()
    except OSError:  # it is not this session's own terminal
        return True


def _write(descriptor: int, data: bytes) -> None:
    with contextlib.suppress(OSError):  # a closed pane must not keep an outcome from being written
        while data:
            data = data[os.write(descriptor, data) :]


def _exit_text(code: int) -> str:
    with contextlib.suppress(ValueError):
        return f"exit code {code} ({signal.Signals(code - 128).name})"
    return f"exit code {code}"
