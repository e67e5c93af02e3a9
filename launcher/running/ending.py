"""Ending an attempt's processes: SIGTERM, time to save, then SIGKILL."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterable

from ..state.processes import Process

_KILL_SECONDS = 10


def end_processes(
    find: Callable[[], Iterable[Process]],
    grace: float,
    pause: Callable[[float], None] = time.sleep,
    hurry: Callable[[], bool] = lambda: False,
) -> list[Process]:
    """Return those that outlast even SIGKILL, as one stuck in a driver or on NFS can.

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
