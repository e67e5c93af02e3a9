"""A plan's job array, and what Slurm last said of its tasks. That is kept, since Slurm forgets."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ...records.plans import Plan
from ...state.facts import Allocation, Phase
from ...store.encoding import as_json, decode, read_record, write_record
from ...store.folder import RunFolder

FORGOTTEN = "GONE"
"""This is our word for a task that ended so long ago that Slurm no longer lists it."""

# Any other state, known to us or not, means that the task may yet run.
_ENDINGS = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT", FORGOTTEN),
}


@dataclass(frozen=True)
class JobArray:
    """What a plan's `scheduler` holds under Slurm."""

    settings: dict[str, Any]
    """These are the sweep's `slurm` settings."""
    size: int
    user: int | None


def array_of(plan: Plan) -> JobArray:
    return decode(JobArray, plan.scheduler)


def with_array(plan: Plan, array: JobArray) -> Plan:
    return replace(plan, backend="slurm", scheduler=as_json(array))


def slurm_folder(folder: RunFolder) -> str:
    return f"{folder.path}/slurm"


class ArrayTask(NamedTuple):
    """One task of an array, in Slurm's words. One that Slurm has yet to list is taken to wait."""

    state: str = "PENDING"
    reason: str = ""
    restarts: int = 0

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDINGS

    @property
    def is_held(self) -> bool:
        return "held" in self.reason.lower()


@dataclass(frozen=True)
class ArrayState:
    job_id: str | None = None
    """This is None until Slurm is known to have accepted the array."""
    tasks: dict[int, ArrayTask] = field(default_factory=dict)
    cluster: str | None = None
    """This is set if sbatch has named a cluster."""

    def task(self, index: int) -> ArrayTask:
        return self.tasks.get(index, ArrayTask())


def read_array(folder: RunFolder, plan_id: str) -> ArrayState:
    return read_record(f"{slurm_folder(folder)}/{plan_id}.json", ArrayState) or ArrayState()


def write_array(folder: RunFolder, plan_id: str, array: ArrayState) -> None:
    write_record(f"{slurm_folder(folder)}/{plan_id}.json", array)


def own_array(folder: RunFolder, plan: Plan) -> ArrayState:
    """Return a plan's array as this folder sees it. For a copy, the original's tasks are gone."""
    array = read_array(folder, plan.id)
    if not folder.is_copy_of(plan.folder):
        return array
    gone = dict.fromkeys(range(array_of(plan).size), ArrayTask(FORGOTTEN))
    ended = {index: task for index, task in array.tasks.items() if task.has_ended}
    return replace(array, tasks=gone | ended)


def allocations_of(folder: RunFolder, plan: Plan) -> list[Allocation]:
    """Return a plan's array tasks in the terms that the rest of the launcher knows."""
    array = own_array(folder, plan)
    return [_as_allocation(array, index) for index in range(array_of(plan).size)]


def _as_allocation(array: ArrayState, index: int) -> Allocation:
    task = array.task(index)
    name = None
    if array.job_id:
        name = f"{array.job_id}_{index}"
    return Allocation(index, _phase(task), task.restarts, _note(task), name)


def _phase(task: ArrayTask) -> Phase:
    if task.state in ("RUNNING", "COMPLETING"):
        return "running"
    if task.state in ("SUSPENDED", "STOPPED"):
        return "suspended"
    if task.state in ("COMPLETED", "CANCELLED"):
        return "left"
    if task.state == FORGOTTEN:
        return "forgotten"
    if task.has_ended:
        return "failed"
    return "queued"


def _note(task: ArrayTask) -> str | None:
    """Return why a task does not run, if that is worth telling."""
    if task.state in ("RUNNING", "COMPLETING", "COMPLETED", FORGOTTEN):
        return None
    if task.state == "PENDING":
        return task.reason or None
    if task.has_ended or not task.reason:
        return task.state.lower()
    return f"{task.state.lower()} ({task.reason})"
