"""What signals mean to a worker."""

import math
import os
import select
import signal
import time
from types import FrameType

SECOND_CTRL_C_SECONDS = 2.0

_SCHEDULER_SIGNAL_SECONDS = 0.1  # it signals processes one by one, and the job perhaps first
_ONLY_WAKING = (signal.SIGCHLD, signal.SIGTSTP)  # after Ctrl-Z, no one would take the job's output


class Signals:
    """The signals that a worker has received, as flags that its loop reads.

    Ctrl-C stops the job. A second Ctrl-C, SIGTERM or a closed pane stops the worker too.
    """

    def __init__(self) -> None:
        self.stop_job = False
        self.stop_worker = False
        self.resized = False
        self.time_is_up = False
        self.interrupts = 0
        """This counts the Ctrl-Cs in a row."""
        self._interrupted_at = -math.inf
        self._is_under_scheduler = False
        self._wakeup, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGWINCH, *_ONLY_WAKING):
            signal.signal(number, self._note)
        for number in (signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup, for one, has them ignored
                signal.signal(number, self._note)

    def expect_scheduler(self) -> None:
        """Take SIGUSR1 as a scheduler's warning that the time limit is near."""
        self._is_under_scheduler = True
        signal.signal(signal.SIGUSR1, self._note)

    def has_reached_job_too(self) -> bool:
        """Say whether a scheduler has signalled the job itself, and not through the worker."""
        if not self._is_under_scheduler:
            return False
        self.pause(_SCHEDULER_SIGNAL_SECONDS)
        return self.stop_worker and not self.time_is_up

    def wait(self, seconds: float, *descriptors: int) -> bool:
        """Sleep until a signal comes or a descriptor is readable. Return True for the latter."""
        ready, _, _ = select.select([self._wakeup, *descriptors], [], [], max(0.0, seconds))
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        return any(descriptor in ready for descriptor in descriptors)

    def pause(self, seconds: float) -> None:
        """Sleep the whole time, unless the worker is told to stop."""
        deadline = time.monotonic() + seconds
        while not self.stop_worker and time.monotonic() < deadline:
            self.wait(deadline - time.monotonic())

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGWINCH:
            self.resized = True
        elif number == signal.SIGINT:
            is_soon = time.monotonic() - self._interrupted_at < SECOND_CTRL_C_SECONDS
            if is_soon or self.stop_job:
                self.interrupts += 1
            else:
                self.interrupts = 1
            self._interrupted_at = time.monotonic()
            self.stop_job = True
            if self.interrupts > 1:
                self.stop_worker = True
        elif number not in _ONLY_WAKING:
            self.stop_job = True
            self.stop_worker = True
            if number == signal.SIGUSR1:
                self.time_is_up = True
