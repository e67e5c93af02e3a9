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


def adopt_orphans() -> None:
    import ctypes  # slow to import

    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def adopted(own: Collection[int]) -> list[Process]:
    """This process's live children, other than `own`. Those that have ended are reaped."""
    found = []
    with contextlib.suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as file:
        for pid in set(map(int, file.read().split())).difference(own):
            with contextlib.suppress(ChildProcessError, ProcessLookupError):
                if not os.waitpid(pid, os.WNOHANG)[0]:
                    found.append(identify(pid))
    return found


def ticks_since_boot() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")


def sent_to_background(left: Iterable[Process], job: Process, ended: float) -> str | None:
    """The name of what a shell started with & as its last act. A helper is started sooner."""
    for process in left:
        stat, age = read_stat(process.pid), (ended - process.start) / os.sysconf("SC_CLK_TCK")
        if stat and stat.session == job.pid and age < _LAST_MOMENT_SECONDS:
            with contextlib.suppress(OSError), open(f"/proc/{process.pid}/status") as file:
                facts = dict(line.split(":", 1) for line in file)
                if int(facts["SigIgn"], 16) >> signal.SIGQUIT - 1 & 1:  # which is how & marks it
                    return facts["Name"].strip()
    return None


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it booted."""
    with contextlib.suppress(OSError, ValueError), open("/proc/vmstat") as file:
        return int(file.read().partition("\noom_kill ")[2].partition("\n")[0])
    return 0
