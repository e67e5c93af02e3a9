"""Processes: recognising one after a reboot or a reused pid, finding its family, ending them."""

import contextlib
import functools
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

MARKER_VARIABLE = "GEN_SWEEP_ATTEMPT"
"""Its value is an attempt's own, and all of the attempt's processes inherit it."""

_KILL_SECONDS = 10


class Process(NamedTuple):
    host: str
    boot: str
    pid: int
    start: int
    """In clock ticks since boot. Unlike a wall-clock time, this does not move with NTP."""

    @property
    def is_local(self) -> bool:
        return self.host == this_host()

    def is_alive(self) -> bool:
        """Only meaningful for a local process."""
        stat = read_stat(self.pid) if self.boot == this_boot() else None
        return stat is not None and stat.start == self.start and not stat.is_zombie


class Stat(NamedTuple):
    is_zombie: bool
    parent: int
    session: int
    start: int


def this_host() -> str:
    return os.environ.get("GEN_SWEEP_HOST") or os.uname().nodename


@functools.cache
def this_boot() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def identify(pid: int) -> Process:
    """For this process, or a child that it has not yet reaped."""
    stat = read_stat(pid)
    if stat is None:
        raise ProcessLookupError(pid)
    return Process(this_host(), this_boot(), pid, stat.start)


def ancestors(pid: int) -> Iterator[int]:
    while (stat := read_stat(pid)) and (pid := stat.parent):
        yield pid


def read_stat(pid: int) -> Stat | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()  # the name may hold anything
    except OSError:
        return None
    # A process whose first thread has ended shows as a zombie while its other threads run.
    is_zombie = fields[0] in b"ZX" and int(fields[17]) <= 1
    return Stat(is_zombie, int(fields[1]), int(fields[3]), int(fields[19]))


class ProcessTable:
    """This machine's processes at one moment."""

    def __init__(self) -> None:
        import psutil  # slow to import, and seldom needed

        stats = ((pid, read_stat(pid)) for pid in psutil.pids())
        self._stats = {pid: stat for pid, stat in stats if stat and not stat.is_zombie}
        self._by_marker: dict[str, list[int]] = defaultdict(list)
        self._by_session: dict[int, list[int]] = defaultdict(list)
        self._by_parent: dict[int, list[int]] = defaultdict(list)
        for pid, stat in self._stats.items():
            self._by_session[stat.session].append(pid)
            self._by_parent[stat.parent].append(pid)
            with contextlib.suppress(psutil.Error, OSError):  # another user's, or gone
                if marker := psutil.Process(pid).environ().get(MARKER_VARIABLE):
                    self._by_marker[marker].append(pid)

    def family(
        self,
        marker: str,
        child: Process | None,
        session_is_known: bool = False,
        more: Iterable[Process] = (),
    ) -> list[Process]:
        """Whatever inherited the attempt's marker, the child's session, and their descendants.

        The marker finds daemons, and a child whose worker died before recording it. The session
        finds programs that overwrite their environment, as setproctitle does. Long after the
        child has ended its pid may name a stranger's session, so only its worker can vouch for it.
        """
        waiting = [*self._by_marker.get(marker, ()), *(p.pid for p in more if p.pid in self._stats)]
        if child and (session_is_known or child.is_alive()):
            waiting += self._by_session.get(child.pid, ())
        found: set[int] = set()
        while waiting:
            if (pid := waiting.pop()) not in found:
                found.add(pid)
                waiting += self._by_parent.get(pid, ())
        return [Process(this_host(), this_boot(), pid, self._stats[pid].start) for pid in found]


def writing_under(folder: str) -> list[Process]:
    """This user's processes whose job's folder is in that one."""
    wanted, found = os.fsencode(f"\0GEN_SWEEP_JOB_DIR={folder}/"), []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            if (
                wanted in (variables := b"\0" + file.read())
                and MARKER_VARIABLE.encode() in variables
            ):
                found.append(identify(int(pid)))
    return found


def end_processes(
    find: Callable[[], Iterable[Process]],
    grace: float,
    pause: Callable[[float], None] = time.sleep,
    hurry: Callable[[], bool] = lambda: False,
) -> list[Process]:
    """SIGTERM, time to save, then SIGKILL. Returns any that survive, stuck in a driver or on NFS.

    `find` is asked again and again, because a process may fork as it ends.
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
        alive = {process for process in alive if process.is_alive()} or set(find())
    return list(alive)


def _send(processes: Iterable[Process], number: signal.Signals) -> None:
    for process in processes:
        if process.is_alive():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(process.pid, number)
