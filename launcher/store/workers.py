"""A host's workers, and the slots that keep their number to `parallel` across launches."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..records.attempts import Process
from ..records.plans import Plan
from . import files
from .encoding import json_line, read_record, write_record
from .folder import RunFolder
from .processes import is_alive, is_local, this_host

SHELL_START_SECONDS = 120  # a pane whose worker has not started by then never will


def works_in(worker: Process, folder: RunFolder) -> bool:
    """Say whether a local worker is alive, and is not the worker of another run folder.

    A copy of a run folder names the workers of its original, which will never look at the copy.
    """
    place = f"/proc/{worker.pid}/cwd"  # every script of ours starts a worker in its run folder
    return is_alive(worker) and not folder.is_copy_of(place)


def register_worker(folder: RunFolder, plan_id: str, worker: Process) -> None:
    write_record(f"{folder.workers}/{plan_id}.{os.urandom(4).hex()}.json", worker)


def registered_workers(folder: RunFolder) -> dict[str, list[Process]]:
    """Return every worker that has ever started, by the id of the plan that it started on."""
    workers = defaultdict(list)
    for name in files.names(folder.workers):
        if name.endswith(".json"):
            worker = read_record(f"{folder.workers}/{name}", Process)
            if worker:
                workers[name.partition(".")[0]].append(worker)
    return dict(workers)


def count_registered(folder: RunFolder, plan_id: str) -> int:
    """Return how many workers have ever started on this plan."""
    return sum(name.startswith(f"{plan_id}.") for name in files.names(folder.workers))


@dataclass(frozen=True)
class _WaitingWorker:
    worker: Process
    why: str


def note_waiting(folder: RunFolder, worker: Process, why: str) -> None:
    """Record why a worker is waiting. An empty reason means that it no longer is."""
    path = f"{folder.workers}/waiting-{worker.boot[:8]}-{worker.pid}"
    with contextlib.suppress(OSError):
        if why:
            write_record(path, _WaitingWorker(worker, why))
        else:
            os.unlink(path)


def why_workers_wait(folder: RunFolder) -> Iterator[str]:
    """Yield the reason of each live worker on this host that has recorded one."""
    for name in sorted(files.names(folder.workers)):
        if name.startswith("waiting-"):
            waiting = read_record(f"{folder.workers}/{name}", _WaitingWorker)
            if waiting and is_local(waiting.worker) and works_in(waiting.worker, folder):
                yield waiting.why


def group_here(plan: Plan) -> str:
    """Return the group that a worker for this plan joins on this host."""
    if plan.is_scheduled or plan.host == this_host():
        return plan.worker_group
    return plan.default_group(this_host())


class Slots:
    """The slots of one group of workers.

    They are claimed as attempts are: the Nth holder of a slot links the file numbered N.
    """

    def __init__(self, folder: RunFolder, group: str) -> None:
        self._folder = folder
        self._group = group
        self._held: str | None = None

    @property
    def is_held(self) -> bool:
        """This is true while the caller has a slot."""
        return self._held is not None

    def count_holders(self) -> int:
        """Return how many live workers have a slot.

        Each of them will see any plan written so far, since it looks again after leaving its slot.
        """
        return sum(self._is_taken(slot, turn) for slot, turn in self._turns().items())

    def join(self, worker: Process, slots: int) -> bool:
        """Take one of the first `slots` slots if one is free. Return whether one is now held."""
        if self._held:
            return True
        turns = self._turns()
        for slot in range(slots):
            turn = turns.get(slot, 0)
            path = self._path(slot, turn + 1)
            if not self._is_taken(slot, turn) and files.create_once(path, json_line(worker)):
                self._held = path
                return True
        return False

    def leave(self) -> None:
        if self._held:
            files.replace(f"{self._held}.left", [])
            self._held = None

    def _is_taken(self, slot: int, turn: int) -> bool:
        path = self._path(slot, turn)
        if os.path.exists(f"{path}.left"):
            return False
        worker = read_record(path, Process)
        return worker is not None and works_in(worker, self._folder)

    def _turns(self) -> dict[int, int]:
        """Return the number of each slot's newest holder."""
        turns: dict[int, int] = {}
        for path in self._paths():
            slot, turn = map(int, path.rsplit(".", 2)[1:])
            turns[slot] = max(turn, turns.get(slot, 0))
        return turns

    def _paths(self) -> list[str]:
        pattern = re.compile(rf"slot-{self._group}\.[0-9]+\.[0-9]+")
        names = filter(pattern.fullmatch, files.names(self._folder.workers))
        return [f"{self._folder.workers}/{name}" for name in names]

    def _path(self, slot: int, turn: int) -> str:
        return f"{self._folder.workers}/slot-{self._group}.{slot}.{turn}"
