"""What Slurm last said of a plan's array tasks. It is kept, because Slurm soon forgets."""

from typing import NamedTuple

from . import files
from .folder import RunFolder
from .records import json_line

FORGOTTEN = "GONE"
"""Our word for a task that ended so long ago that Slurm no longer lists it."""

# Any other state, known to us or not, means that the task may yet run.
_ENDINGS = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT", FORGOTTEN),
}


class Task(NamedTuple):
    state: str = "PENDING"
    reason: str = ""
    restarts: int = 0

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDINGS

    def has_left(self, restarts: int) -> bool:
        """Whether the allocation that it had after that many requeues is over."""
        return self.restarts > restarts or (self.has_ended and self.restarts == restarts)


class Array(NamedTuple):
    job_id: str | None
    """None until Slurm is known to have accepted it."""
    tasks: dict[int, Task]


def read_array(folder: RunFolder, plan_id: str) -> Array:
    match files.read_record(f"{folder.slurm}/{plan_id}.json"):
        case {"job_id": job_id, "tasks": dict(tasks)}:
            return Array(job_id, {int(index): Task(*task[:3]) for index, task in tasks.items()})
    return Array(None, {})


def write_array(folder: RunFolder, plan_id: str, array: Array) -> None:
    files.replace(f"{folder.slurm}/{plan_id}.json", [json_line(array._asdict())])


class Tasks:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._arrays: dict[str, Array] = {}

    def array(self, plan_id: str) -> Array:
        if plan_id not in self._arrays:
            self._arrays[plan_id] = read_array(self._folder, plan_id)
        return self._arrays[plan_id]

    def task(self, plan_id: str, index: int) -> Task:
        return self.array(plan_id).tasks.get(index, Task())
