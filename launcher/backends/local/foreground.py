"""Workers as children of this process, with no tmux."""

import signal
import subprocess
import threading
from collections.abc import Sequence
from types import FrameType
from typing import IO, Any

from ...errors import Interrupted
from ...runtime import log

_LAST_LINES_SECONDS = 1  # something that `on_finish` left running may hold a pipe open for good


class Foreground:
    """A group of workers that run as children of this process.

    If it is made in the main thread, Ctrl-C stops the workers and their jobs. Other threads get
    no signals.
    """

    def __init__(self, script: str, count: int, echo: bool, is_alone: bool) -> None:
        """Start `count` workers with a plan's script.

        With `echo` they write to our stdout and stderr, and otherwise to the log. `is_alone`
        means that no other stage has workers that write there too.
        """
        self.is_interrupted = False
        self._workers: list[subprocess.Popen[bytes]] = []
        self._readers: list[threading.Thread] = []
        self._handlers: dict[int, Any] = {}
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            is_heeded = signal.getsignal(number) not in (signal.SIG_IGN, None)  # not under nohup
            if is_heeded and threading.current_thread() is threading.main_thread():
                self._handlers[number] = signal.signal(number, self._interrupt)
        if any(earlier.is_interrupted for earlier in self._earlier()):
            self.is_interrupted = True
        command = ["/bin/sh", script]
        if count > 1 or not echo or not is_alone:
            command.append("--shared")
        try:
            while len(self._workers) < count and not self.is_interrupted:
                self._start([*command, "--pane", str(len(self._workers) + 1)], echo)
        except OSError:
            self.close(stop=True)
            raise
        if self.is_interrupted and self._workers:  # it may have come as the last one was starting
            self._workers[-1].terminate()

    def is_running(self) -> bool:
        return any(worker.poll() is None for worker in self._workers)

    def close(self, stop: bool = False) -> None:
        """Wait for the workers to leave, or with `stop` end them.

        Without `stop`, raise Interrupted if a signal has stopped them.
        """
        try:
            if stop:
                for worker in self._workers:
                    worker.terminate()
            for worker in self._workers:
                worker.wait()
            for reader in self._readers:
                reader.join(_LAST_LINES_SECONDS)
        finally:
            for number, before in self._handlers.items():
                if signal.getsignal(number) == self._interrupt:  # and not a later stage's
                    signal.signal(number, before)
        if self.is_interrupted and not stop:
            raise Interrupted

    def _start(self, command: Sequence[str], echo: bool) -> None:
        worker = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=None if echo else subprocess.PIPE,
            stderr=None if echo else subprocess.STDOUT,
            start_new_session=True,  # so that the terminal's Ctrl-C reaches only us
        )
        self._workers.append(worker)
        if worker.stdout:
            reader = threading.Thread(target=_log_lines, args=[worker.stdout], daemon=True)
            self._readers.append(reader)
            reader.start()

    def _earlier(self) -> "set[Foreground]":
        """Return the workers of any earlier stage whose signal handlers this group has replaced."""
        owners = (getattr(handler, "__self__", None) for handler in self._handlers.values())
        return {owner for owner in owners if isinstance(owner, Foreground)}

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        for earlier in self._earlier():
            earlier._interrupt(number, frame)
        # To a worker, SIGTERM means stop, and the third SIGINT means do not wait for the job.
        for worker in self._workers:
            worker.send_signal(signal.SIGINT if self.is_interrupted else signal.SIGTERM)
        self.is_interrupted = True


def _log_lines(pipe: IO[bytes]) -> None:
    with pipe:
        for line in pipe:
            log.info(line.decode(errors="replace").rstrip())
