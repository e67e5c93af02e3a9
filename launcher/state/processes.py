"""Naming a process so that it is still recognised, or not, after a reboot or a reused pid."""

import functools
import os
from collections.abc import Iterator
from typing import NamedTuple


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
