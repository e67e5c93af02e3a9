"""A host's workers, and the slots that keep their number to `parallel` across launches."""

import hashlib
import os
import re

from . import files
from .attempts import read_process
from .files import json_line
from .folder import RunFolder
from .plans import Plan
from .processes import Process

SHELL_START_SECONDS = 120  # a pane whose worker has not started by then never will


def register_worker(folder: RunFolder, plan_id: str, worker: Process) -> None:
    name = f"{plan_id}.{os.urandom(4).hex()}.json"
    files.replace(f"{folder.workers}/{name}", [json_line(worker._asdict())])


def registered_workers(folder: RunFolder, plan_id: str) -> list[Process]:
    names = (name for name in files.names(folder.workers) if name.startswith(f"{plan_id}."))
    return [worker for name in names if (worker := read_process(f"{folder.workers}/{name}"))]


def slot_group(plan: Plan, host: str | None = None) -> str:
    """Launches on one host for the same GPUs share their workers. A job array shares none."""
    if plan.array:
        return plan.id
    if plan.slots and host in (None, plan.host):
        return plan.slots
    place = (
        host or plan.host,
        plan.resources.gpu_names,
        plan.program.carried_env.get("CUDA_VISIBLE_DEVICES"),
    )
    return hashlib.sha256(ascii(place).encode()).hexdigest()[:8]


class Slots:
    """Slots are claimed as attempts are: the Nth holder of one links the file numbered N."""

    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder = folder
        self.name = name
        self._held: str | None = None

    def members(self) -> list[Process]:
        """The live holders. Each will see any plan written so far, as it looks again on leaving."""
        holders = (self._holder(slot, turn) for slot, turn in self._turns().items())
        return [holder for holder in holders if holder]

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def anyone_alive(self) -> bool:
        """Whether any worker lives, even one that has given up its slot and may take it again."""
        return any(holder and holder.is_alive() for holder in map(read_process, self._paths()))

    def join(self, worker: Process, slots: int) -> bool:
        if not self._held:
            turns = self._turns()
            for slot in range(slots):
                turn = turns.get(slot, 0)
                path = self._path(slot, turn + 1)
                if not self._holder(slot, turn) and files.create_once(
                    path, json_line(worker._asdict())
                ):
                    self._held = path
                    break
        return self._held is not None

    def leave(self) -> None:
        if self._held:
            files.replace(f"{self._held}.left", [])
            self._held = None

    def _holder(self, slot: int, turn: int) -> Process | None:
        path = self._path(slot, turn)
        holder = None if os.path.exists(f"{path}.left") else read_process(path)
        return holder if holder and holder.is_alive() else None

    def _turns(self) -> dict[int, int]:
        turns: dict[int, int] = {}
        for path in self._paths():
            slot, turn = map(int, path.rsplit(".", 2)[1:])
            turns[slot] = max(turn, turns.get(slot, 0))
        return turns

    def _paths(self) -> list[str]:
        pattern = re.compile(rf"slot-{self.name}\.[0-9]+\.[0-9]+")
        names = filter(pattern.fullmatch, files.names(self._folder.workers))
        return [f"{self._folder.workers}/{name}" for name in names]

    def _path(self, slot: int, turn: int) -> str:
        return f"{self._folder.workers}/slot-{self.name}.{slot}.{turn}"
