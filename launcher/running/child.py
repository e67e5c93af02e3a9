"""Running one attempt's process on a pseudo-terminal, with its output shown and logged."""

import contextlib
import errno
import fcntl
import os
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..state.attempts import HEARTBEAT_SECONDS, MARKER_VARIABLE, Attempt
from ..state.processes import Process, identify
from .ending import end_processes
from .pane import Pane
from .signals import Signals

_LINGER_SECONDS = 2  # for helpers, such as a `tee`, that end just after the job does


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    directory: str
    log: str


@dataclass(frozen=True)
class Ending:
    exit_code: int
    """As a shell reports it: 128 + N after signal N, 127 or 126 if it could not start."""
    signalled: bool = False
    """Whether the worker told it to stop."""


def run_child(command: Command, attempt: Attempt, signals: Signals, pane: Pane) -> Ending:
    with contextlib.closing(_Output(command.log, signals, pane)) as output:
        try:
            process = output.start(command)
        except OSError as error:
            culprit = error.filename or command.argv[0]
            output.write(os.fsencode(f"Cannot start the job: {culprit}: {error.strerror}\n"))
            return Ending(127 if error.errno == errno.ENOENT else 126)
        child = identify(process.pid)
        with contextlib.suppress(OSError):  # without this record, the marker still finds it
            attempt.write_child(child)

        beat_at = time.monotonic() + HEARTBEAT_SECONDS
        while process.poll() is None and not signals.stop_job:
            output.relay(beat_at - time.monotonic())
            if time.monotonic() >= beat_at:
                attempt.beat()
                beat_at = time.monotonic() + HEARTBEAT_SECONDS

        signalled = process.returncode is None
        if signalled:
            pane.stopping(signals.stop_worker)
        else:
            output.drain(_LINGER_SECONDS)
        # Whatever it leaves behind would hold the GPU, or write beside the next attempt.
        if signalled or output.is_open or _group_exists(process.pid):
            find = _family_finder(command.env[MARKER_VARIABLE], child)
            end_processes(find, pause=output.relay_for, hurry=lambda: signals.interrupts > 2)
            output.drain(_LINGER_SECONDS)
        code = process.wait()
        return Ending(code if code >= 0 else 128 - code, signalled)


def _group_exists(leader: int) -> bool:
    try:
        os.killpg(leader, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _family_finder(marker: str, child: Process) -> Callable[[], list[Process]]:
    from ..state.families import ProcessTable  # psutil is slow to import, and seldom needed

    return lambda: ProcessTable().family(marker, child, session_is_known=True)


class _Output:
    """A pseudo-terminal, so that programs keep their colours, bars and line buffering."""

    def __init__(self, log: str, signals: Signals, pane: Pane) -> None:
        self._signals = signals
        self._pane = pane
        self._log_path = log
        self._log = open(log, "ab", buffering=0)  # noqa: SIM115
        self._log_failed = False
        self._reader, self._writer = os.openpty()
        self.is_open = True
        settings = termios.tcgetattr(self._writer)
        settings[1] &= ~termios.OPOST  # the log gets the job's own bytes, with no \r added
        termios.tcsetattr(self._writer, termios.TCSANOW, settings)
        self._match_pane_size()

    def start(self, command: Command) -> "subprocess.Popen[bytes]":
        try:
            # With no stdin and no controlling terminal, a prompt or pdb fails rather than waits,
            # and the pane's Ctrl-C reaches only the worker.
            return subprocess.Popen(
                command.argv,
                cwd=command.directory,
                env=command.env,
                stdin=subprocess.DEVNULL,
                stdout=self._writer,
                stderr=self._writer,
                start_new_session=True,
            )
        finally:
            os.close(self._writer)

    def relay(self, seconds: float) -> None:
        """Pass on one piece of output, waiting for it until a signal comes or time is up."""
        if self._signals.resized:
            self._signals.resized = False
            self._match_pane_size()
        if self._signals.wait(seconds, *([self._reader] if self.is_open else [])):
            try:
                data = os.read(self._reader, 65536)
            except OSError:  # how Linux says that the last writer has gone
                data = b""
            self.is_open = bool(data)
            self.write(data)

    def relay_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.relay(deadline - time.monotonic())

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_open and time.monotonic() < deadline:
            self.relay(deadline - time.monotonic())

    def write(self, data: bytes) -> None:
        if not data:
            return
        try:
            self._log.write(data)
        except OSError as error:  # a full disk costs part of the log, not the job
            if not self._log_failed:
                self._pane.warn(f"Cannot write to {self._log_path}: {error.strerror}")
            self._log_failed = True
        self._pane.echo(data)

    def close(self) -> None:
        os.close(self._reader)
        self._log.close()

    def _match_pane_size(self) -> None:
        columns, lines = self._pane.size()
        fcntl.ioctl(self._reader, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))
