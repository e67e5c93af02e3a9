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

_STDOUT = 1
_STDERR = 2
_TAIL_LINES = 5

# These are ANSI codes for the style of a line.
_BOLD = "1"
_DIM = "2"
_RED = "1;31"
_GREEN = "32"
_YELLOW = "33"


class Pane:
    """The terminal that a worker prints to.

    With `shared`, several workers print to one terminal, so jobs' output goes only to their logs.
    """

    def __init__(self, directory: str, shared: bool = False) -> None:
        self._directory = directory
        self._shared = shared
        self._colour = os.isatty(_STDERR) and not os.environ.get("NO_COLOR")
        self._mid_line = False
        self._waiting_for = ""

    @contextlib.contextmanager
    def flowing(self) -> Iterator[None]:
        """Turn Ctrl-S off for the duration. It would block our output, and so the job's."""
        before = None
        with contextlib.suppress(termios.error, OSError):
            settings = termios.tcgetattr(_STDERR)
            input_flags, *other_settings = settings
            if input_flags & termios.IXON and _may_set_terminal():
                before = settings
                without_ctrl_s = [input_flags & ~termios.IXON, *other_settings]
                termios.tcsetattr(_STDERR, termios.TCSANOW, without_ctrl_s)
        try:
            yield
        finally:
            with contextlib.suppress(termios.error):
                if before:
                    termios.tcsetattr(_STDERR, termios.TCSANOW, before)

    def size(self) -> tuple[int, int]:
        """Return the terminal's columns and lines, or 80 by 24 if there is no terminal."""
        with contextlib.suppress(OSError):
            columns, lines = os.get_terminal_size(_STDOUT)
            if columns and lines:
                return columns, lines
        return 80, 24

    def echo(self, data: bytes) -> None:
        """Show a piece of the job's output, unless the pane is shared."""
        if not self._shared:
            _write(_STDOUT, data)
            self._mid_line = not data.endswith(b"\n")

    def opening(self, text: str) -> None:
        """Show the worker's first line. In a shared pane, the launch's summary has just said it."""
        if not self._shared:
            self._say(text, _DIM)

    def waiting(self, text: str) -> None:
        """Say what the worker is waiting for, if that has changed."""
        if text != self._waiting_for:
            self._say(text, _DIM)
        self._waiting_for = text

    def warn(self, text: str) -> None:
        self._say(text, _YELLOW)

    def starting(self, label: str, gpu: str | None, attempt: int) -> None:
        """Say that a job starts."""
        self._waiting_for = ""
        line = f"start {label}"
        if gpu is not None:
            line += f" on GPU {gpu}"
        if attempt > 1:
            line += f", attempt {attempt}"
        self._say(line, _BOLD)

    def stopping(self, timed_out: bool, by_ctrl_c: bool) -> None:
        """Say that the running job is being stopped."""
        line = "Stopping the job, which may save first."
        if timed_out:
            line = f"Its timeout is reached. {line}"
        if by_ctrl_c:
            line += " Ctrl-C again stops this worker too."
        self.warn(line)

    def ended(self, label: str, outcome: Outcome, seconds: float, log: str) -> None:
        """Say how a job ended. For a failure, also say why, and where its log is."""
        verb = "pause" if outcome.is_paused else outcome.state
        line = f"{verb:5} {label} after {duration(seconds)}"
        if outcome.state == "failed":
            self._say_failure(line, outcome, log)
        elif outcome.state == "done":
            self._say(line, _GREEN)
        elif outcome.is_paused:
            self._say(line, _DIM)
        elif outcome.fault:
            self._say(f"{line}: {outcome.error}", _YELLOW)
        else:
            self._say(line, _YELLOW)

    def leaving(self, tally: Counter[str], stopped: bool) -> None:
        """Say why the worker leaves, and how many of its jobs ended in each way."""
        if self._shared:
            return
        why = "Worker stopped" if stopped else "No jobs left"
        ran = ", ".join(f"{number} {state}" for state, number in sorted(tally.items()))
        style = _RED if tally["failed"] else _BOLD
        self._say(f"{why}. This worker's jobs: {ran or 'none'}.", style)

    def _say_failure(self, line: str, outcome: Outcome, log: str) -> None:
        if outcome.exit_code:
            line += f": {_exit_text(outcome.exit_code)}"
        else:
            line += f": {outcome.error}"
        if outcome.is_excused:
            line += ". That may be the GPU's fault, so it is tried again"
        elif outcome.retry_at:
            line += f". Retrying in {duration(outcome.retry_at - outcome.ended)}"
        self._say(line, _RED)
        if self._shared:
            for text in last_lines(log)[-_TAIL_LINES:]:
                self._say(f"  | {text[:300]}", _DIM)
        self._say(f"  log: {os.path.relpath(log, self._directory)}", _DIM)

    def _say(self, text: str, style: str) -> None:
        text = printable(text)
        if self._colour:
            text = f"\x1b[0;{style}m{text}\x1b[0m"
        if self._mid_line:
            text = f"\n{text}"
        self._mid_line = False
        _write(_STDERR, f"{text}\n".encode())


def _may_set_terminal() -> bool:
    """Return False in a shell's background job, which changing the terminal would suspend."""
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
