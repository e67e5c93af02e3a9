"""Finding every process of an attempt, including those that have left their parents."""

import contextlib
from collections import defaultdict

import psutil

from .attempts import MARKER_VARIABLE
from .processes import Process, read_stat, this_boot, this_host


class ProcessTable:
    """This machine's processes at one moment."""

    def __init__(self) -> None:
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
        self, marker: str, child: Process | None, session_is_known: bool = False
    ) -> list[Process]:
        """Whatever inherited the attempt's marker, the child's session, and their descendants.

        The marker finds daemons, and a child whose worker died before recording it. The session
        finds programs that overwrite their environment, as setproctitle does. Long after the
        child has ended its pid may name a stranger's session, so only its worker can vouch for it.
        """
        waiting = list(self._by_marker.get(marker, ()))
        if child and (session_is_known or child.is_alive()):
            waiting += self._by_session.get(child.pid, ())
        found: set[int] = set()
        while waiting:
            if (pid := waiting.pop()) not in found:
                found.add(pid)
                waiting += self._by_parent.get(pid, ())
        return [Process(this_host(), this_boot(), pid, self._stats[pid].start) for pid in found]
