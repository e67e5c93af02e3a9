"""Running a pack's process on a pseudo-terminal, with its output shown and logged."""

import contextlib
import errno
import fcntl
import math
import os
import shutil
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..records.attempts import Process
from ..store.attempts import HEARTBEAT_SECONDS
from ..store.files import is_gone
from ..store.output import silence
from ..store.processes import MARKER_VARIABLE, ProcessTable, end_processes, identify
from .leftovers import adopted, oom_kills, sent_to_background, ticks_since_boot
from .packs import Pack
from .pane import Pane
from .signals import Signals
from .source import Watch

Cause = Literal["stop", "timeout", "silence", "pause", "moved"]

_LOOK_SECONDS = 0.5
_LINGER_SECONDS = 2  # for helpers, such as a `tee`, that end just after the job does


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    directory: str
    log: str
    timeout: float | None
    grace: float
    silence_timeout: float | None


@dataclass(frozen=True)
class Exit:
    exit_code: int
    """As a shell reports it: 128 + N after signal N, 127 or 126 if it could not start."""
    cause: Cause | None = None
    """Why the worker ended it, if it did."""
    peak_memory_mb: int | None = None
    left_running: str | None = None
    """What it put in the background, and did not wait for."""
    is_out_of_memory: bool = False
    """Whether the kernel killed something for memory while it ran."""
    cpu_seconds: float = 0
    """The processor time of the process, and of the descendants that it waited for."""


class Hooks(NamedTuple):
    """What its worker does for a process while it runs."""

    look: Callable[[], Cause | None]
    """Called twice a second. Gives a reason to end it."""
    while_ending: Callable[[], None]
    own_children: Callable[[], Collection[int]]
    """The worker's other processes, which are no job's leftovers."""
    watch: Watch | None


def run_child(command: Command, pack: Pack, signals: Signals, pane: Pane, hooks: Hooks) -> Exit:
    if cause := hooks.look():  # a stop that came with the claim may not have seen this job running
        return Exit(128 + signal.SIGTERM, cause)
    with contextlib.closing(_Output(command.log, signals, pane)) as output:
        try:
            process = output.start(command)
        except OSError as error:
            culprit = error.filename or command.argv[0]
            output.write(os.fsencode(f"Cannot start the job: {culprit}: {error.strerror}\n"))
            return Exit(127 if error.errno == errno.ENOENT else 126)
        child = _Child(identify(process.pid), command, output, signals, hooks)
        with contextlib.suppress(OSError):  # without this record, the marker still finds it
            pack.write_child(child.process)
        if cause := child.wait(pack):
            if cause != "pause":
                pane.stopping(
                    cause in ("timeout", "silence"), signals.stop_job and not signals.stop_worker
                )
            # One whose folder has gone would save into whatever has taken its place.
            child.end_family(0 if cause == "moved" else command.grace)
        ended = ticks_since_boot()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = code = os.waitstatus_to_exitcode(status)
        output.drain(_LINGER_SECONDS)
        left_running = None
        # Whatever it leaves behind would hold the GPU, or write beside the next attempt. The search
        # takes milliseconds, so a job that is done at once, with no sign of a helper, is spared it.
        if code or child.oom_kills is not None or output.is_open or child.adopted():
            left_running = sent_to_background(child.family(), child.process, ended)
            child.end_family(command.grace)
            output.drain(_LINGER_SECONDS)
        if cause != "moved":
            output.restore_log()
        code = code if code >= 0 else 128 - code
        is_oom = child.oom_kills is not None and code > 128 and oom_kills() > child.oom_kills
        cpu_seconds = round(usage.ru_utime + usage.ru_stime, 3)
        return Exit(code, cause, usage.ru_maxrss // 1024, left_running, is_oom, cpu_seconds)


@dataclass
class _Child:
    process: Process
    command: Command
    output: "_Output"
    signals: Signals
    hooks: Hooks
    oom_kills: int | None = None
    """The machine's, at the first look."""

    def wait(self, pack: Pack) -> Cause | None:
        """Until it exits, or there is a reason to end it."""
        watch, command = self.hooks.watch, self.command
        began = looked_at = beat_at = time.monotonic()
        cause: Cause | None = None
        while not (cause or _has_exited(self.process.pid)):
            self.output.relay(
                min(_LOOK_SECONDS, watch.due - time.monotonic() if watch else math.inf)
            )
            if (now := time.monotonic()) - beat_at >= HEARTBEAT_SECONDS:
                beat_at = now
                pack.beat()
            if self.signals.stop_job:
                cause = "stop"
            elif now - began > (command.timeout or math.inf):
                cause = "timeout"
            elif watch and watch.should_pause():
                cause = "pause"
            elif now - looked_at >= _LOOK_SECONDS:
                looked_at, cause = now, self._look(now - began)
        return None if cause != "moved" and _has_exited(self.process.pid) else cause

    def adopted(self) -> list[Process]:
        return adopted({self.process.pid, *self.hooks.own_children()})

    def family(self) -> list[Process]:
        marker = self.command.env[MARKER_VARIABLE]
        return ProcessTable().family(marker, self.process, True, self.adopted())

    def end_family(self, grace: float) -> None:
        def pause(seconds: float) -> None:
            self.hooks.while_ending()
            self.output.relay_for(seconds)

        end_processes(self.family, grace, pause, hurry=lambda: self.signals.interrupts > 2)

    def _look(self, seconds: float) -> Cause | None:
        if cause := self.hooks.look():
            return cause
        self.oom_kills = oom_kills() if self.oom_kills is None else self.oom_kills
        self.adopted()  # or those that have ended would stay as zombies
        self.output.restore_log()
        limit = self.command.silence_timeout
        return "silence" if limit and seconds > limit and silence(self.command.log, limit) else None


def _has_exited(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


class _Output:
    """A pseudo-terminal, so that programs keep their colours, bars and line buffering."""

    def __init__(self, log: str, signals: Signals, pane: Pane) -> None:
        self._signals = signals
        self._pane = pane
        self._log_path = log
        self._log = open(log, "a+b", buffering=0)  # noqa: SIM115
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

    def restore_log(self) -> None:
        """Many trainers wipe their folder as they start, and a user may delete it."""
        with contextlib.suppress(OSError):
            if is_gone(self._log_path):
                with contextlib.suppress(FileExistsError):  # but never the run folder itself
                    os.mkdir(os.path.dirname(self._log_path))
                with open(self._log_path, "ab") as copy:
                    self._log.seek(0)
                    shutil.copyfileobj(self._log, copy)
                self._log.close()
                self._log = open(self._log_path, "a+b", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        os.close(self._reader)
        self._log.close()

    def _match_pane_size(self) -> None:
        columns, lines = self._pane.size()
        fcntl.ioctl(self._reader, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))
