"""Processes that a job leaves behind. The worker adopts them, so that none can slip away."""

import contextlib
import os
import signal
import time
from collections.abc import Collection, Iterable

from ..records.attempts import Process
from ..store.processes import identify, read_stat

_SET_CHILD_SUBREAPER = 36
_LAST_MOMENT_SECONDS = 0.25
_SIGQUIT_BIT = 1 << (signal.SIGQUIT - 1)


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose own parent ends."""
    import ctypes  # slow to import

    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def adopted(started: Collection[int]) -> list[Process]:
    """Return this process's live children, except those that it `started`. Reap ended ones."""
    orphans = []
    with contextlib.suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as file:
        children = {int(pid) for pid in file.read().split()}
        for pid in children.difference(started):
            with contextlib.suppress(ChildProcessError, ProcessLookupError):
                reaped_pid, _ = os.waitpid(pid, os.WNOHANG)
                if not reaped_pid:
                    orphans.append(identify(pid))
    return orphans


def ticks_since_boot() -> float:
    """Return the present time on the clock that /proc uses for the start of a process."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")


def sent_to_background(left: Iterable[Process], job: Process, ended: float) -> str | None:
    """Return the name of a process that the job's shell started with & just before it ended.

    A helper process does not count, because it is started sooner. `ended` is in ticks since boot.
    """
    for process in left:
        stat = read_stat(process.pid)
        age_seconds = (ended - process.start) / os.sysconf("SC_CLK_TCK")
        if stat and stat.session == job.pid and age_seconds < _LAST_MOMENT_SECONDS:
            with contextlib.suppress(OSError), open(f"/proc/{process.pid}/status") as file:
                fields = dict(line.split(":", 1) for line in file)
                # A shell makes what it starts with & ignore SIGQUIT.
                if int(fields["SigIgn"], 16) & _SIGQUIT_BIT:
                    return fields["Name"].strip()
    return None


def oom_kills() -> int:
    """Return how many processes the kernel has killed for memory since it booted."""
    with contextlib.suppress(OSError, ValueError), open("/proc/vmstat") as file:
        _, _, rest = file.read().partition("\noom_kill ")
        return int(rest.partition("\n")[0])
    return 0
