"""Processes: recognising one after a reboot or a reused pid, finding its family, ending them."""

import contextlib
import functools
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..records.attempts import Process

MARKER_VARIABLE = "GEN_SWEEP_ATTEMPT"
"""Its value is an attempt's own, and all of the attempt's processes inherit it."""

_KILL_SECONDS = 10


class Stat(NamedTuple):
    is_zombie: bool
    parent: int
    session: int
    start: int


def is_local(process: Process) -> bool:
    return process.host == this_host()


def is_alive(process: Process) -> bool:
    """Say whether a process of this machine is still running."""
    if process.boot != this_boot():
        return False
    status = read_stat(process.pid)
    return status is not None and status.start == process.start and not status.is_zombie


def this_host() -> str:
    return os.environ.get("GEN_SWEEP_HOST") or os.uname().nodename


@functools.cache
def this_boot() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def identify(pid: int) -> Process:
    """Return the identity of this process, or of a child that it has not yet reaped."""
    stat = read_stat(pid)
    if stat is None:
        raise ProcessLookupError(pid)
    return Process(this_host(), this_boot(), pid, stat.start)


def ancestors(pid: int) -> Iterator[int]:
    stat = read_stat(pid)
    while stat and stat.parent:
        yield stat.parent
        stat = read_stat(stat.parent)


def read_stat(pid: int) -> Stat | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()  # the name may hold anything
    except OSError:
        return None
    # A process whose first thread has ended shows as a zombie while its other threads run.
    is_zombie = fields[0] in b"ZX" and int(fields[17]) <= 1
    return Stat(is_zombie, int(fields[1]), int(fields[3]), int(fields[19]))


def _read_marker(pid: int) -> str:
    """Return a process's value of MARKER_VARIABLE, which is empty if it has none."""
    try:
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            variables = b"\0" + file.read()
    except OSError:  # it is another user's, or gone
        return ""
    _, _, rest = variables.partition(f"\0{MARKER_VARIABLE}=".encode())
    return os.fsdecode(rest.partition(b"\0")[0])


class ProcessTable:
    """This machine's processes at one moment."""

    def __init__(self) -> None:
        # A job runs on past its rung for as long as this takes, so it reads /proc directly.
        pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
        stats = ((pid, read_stat(pid)) for pid in pids)
        self._stats = {pid: stat for pid, stat in stats if stat and not stat.is_zombie}
        self._by_marker: dict[str, list[int]] = defaultdict(list)
        self._by_session: dict[int, list[int]] = defaultdict(list)
        self._by_parent: dict[int, list[int]] = defaultdict(list)
        for pid, stat in self._stats.items():
            self._by_session[stat.session].append(pid)
            self._by_parent[stat.parent].append(pid)
            marker = _read_marker(pid)
            if marker:
                self._by_marker[marker].append(pid)

    def family(
        self,
        marker: str,
        child: Process | None,
        session_is_known: bool = False,
        more: Iterable[Process] = (),
    ) -> list[Process]:
        """Return whatever inherited the marker, the child's session, and their descendants.

        The marker finds daemons, and a child whose worker died before recording it. The session
        finds programs that overwrite their environment, as setproctitle does. Long after the
        child has ended its pid may name a stranger's session, so only its worker can vouch for it.
        """
        waiting = [*self._by_marker.get(marker, ()), *(p.pid for p in more if p.pid in self._stats)]
        if child and (session_is_known or is_alive(child)):
            waiting += self._by_session.get(child.pid, ())
        found: set[int] = set()
        while waiting:
            pid = waiting.pop()
            if pid not in found:
                found.add(pid)
                waiting += self._by_parent.get(pid, ())
        return [Process(this_host(), this_boot(), pid, self._stats[pid].start) for pid in found]


def writing_under(folder: str) -> list[Process]:
    """Return this user's processes whose job has its folder inside this one."""
    wanted = os.fsencode(f"\0GEN_SWEEP_JOB_DIR={folder}/")
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            variables = b"\0" + file.read()
            if wanted in variables and MARKER_VARIABLE.encode() in variables:
                found.append(identify(int(pid)))
    return found


def end_processes(
    find: Callable[[], Iterable[Process]],
    grace: float,
    pause: Callable[[float], None] = time.sleep,
    hurry: Callable[[], bool] = lambda: False,
) -> list[Process]:
    """Send SIGTERM, allow time to save, and then send SIGKILL.

    `find` is asked again and again, because a process may fork as it ends. This returns the
    processes that survive, as one does that is stuck in a driver or on NFS.
    """
    began = time.monotonic()
    killing_since: float | None = None
    alive = set(find())
    _send(alive, signal.SIGTERM)
    _send(alive, signal.SIGCONT)  # a suspended process acts on SIGTERM only once it runs
    while alive:
        now = time.monotonic()
        if killing_since is None and (hurry() or now - began > grace):
            killing_since = now
        if killing_since is not None:
            if now - killing_since > _KILL_SECONDS:
                break
            _send(alive, signal.SIGKILL)
        pause(0.05)
        alive = {process for process in alive if is_alive(process)} or set(find())
    return list(alive)


def _send(processes: Iterable[Process], number: signal.Signals) -> None:
    for process in processes:
        if is_alive(process):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(process.pid, number)
