"""What the scheduler last said of a plan's job array. It is kept, since a scheduler forgets."""

from typing import NamedTuple

from . import files
from .files import json_line
from .folder import RunFolder

FORGOTTEN = "GONE"
"""Our word for a task that ended so long ago that the scheduler no longer lists it."""

# Any other state, known to us or not, means that the task may yet run.
_ENDINGS = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT", FORGOTTEN),
}


class ArrayTask(NamedTuple):
    state: str = "PENDING"
    reason: str = ""
    restarts: int = 0

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDINGS

    @property
    def is_suspended(self) -> bool:
        return self.state in ("SUSPENDED", "STOPPED")

    @property
    def note(self) -> str | None:
        """Why it does not run, for one that has not ended."""
        if self.state in ("PENDING", "RUNNING", "COMPLETING"):
            return (self.state == "PENDING" and self.reason) or None
        return self.state.lower() + f" ({self.reason})" * bool(self.reason)

    def has_left(self, restarts: int) -> bool:
        """Whether the allocation that it had after that many requeues is over."""
        return self.restarts > restarts or (self.has_ended and self.restarts == restarts)


class ArrayState(NamedTuple):
    job_id: str | None
    """None until the scheduler is known to have accepted it."""
    tasks: dict[int, ArrayTask]
    cluster: str | None = None
    """Where sbatch has named one."""


def read_array(folder: RunFolder, plan_id: str) -> ArrayState:
    match files.read_record(f"{folder.arrays}/{plan_id}.json"):
        case {"job_id": job_id, "tasks": dict(tasks), **rest}:
            own = {int(index): ArrayTask(*task[:3]) for index, task in tasks.items()}
            return ArrayState(job_id, own, rest.get("cluster"))  # type: ignore[arg-type]
    return ArrayState(None, {})


def write_array(folder: RunFolder, plan_id: str, array: ArrayState) -> None:
    files.replace(f"{folder.arrays}/{plan_id}.json", [json_line(array._asdict())])


class Arrays:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._arrays: dict[str, ArrayState] = {}

    def array(self, plan_id: str) -> ArrayState:
        if plan_id not in self._arrays:
            self._arrays[plan_id] = read_array(self._folder, plan_id)
        return self._arrays[plan_id]

    def task(self, plan_id: str, index: int) -> ArrayTask:
        return self.array(plan_id).tasks.get(index, ArrayTask())
