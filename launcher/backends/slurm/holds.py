"""An array whose jobs have needs is submitted held. Upstream workers release it, task by task."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence

from ...errors import ActionFailed
from ...records.plans import Plan
from ...state.states import JobStatus
from ...store import files
from ...store.folder import RunFolder
from ..registry import open_study
from .arrays import ask_slurm, cancel, control, live_arrays
from .tasks import array_of, slurm_folder

_TRIES_AFTER_SECONDS = (1, 5, 20)


def release_mark(folder: RunFolder, plan: Plan, index: int) -> str:
    """Return the file which says that we have released a task. A later hold is the user's own."""
    return f"{slurm_folder(folder)}/{plan.id}.{index}.released"


def release_ready(folder: RunFolder, again: bool = False) -> bool:
    """Release the tasks whose needs are done, and cancel those whose jobs are all held back.

    This returns whether it has cancelled one. With `again`, tasks that were released count too.
    """
    arrays = [(plan, array) for plan, array in live_arrays(folder) if plan.needs and array.job_id]
    if not arrays:
        return False
    statuses = open_study().look().at(folder).statuses
    marks = set()
    if not again:
        marks = {f"{slurm_folder(folder)}/{name}" for name in files.names(slurm_folder(folder))}
    has_cancelled = False
    for plan, array in arrays:
        ready = []
        hopeless = []
        for index, queued in _queued_by_task(plan, statuses).items():
            if release_mark(folder, plan, index) in marks:
                continue
            if all(status.is_held_back for status in queued):
                hopeless.append(index)
            elif all(status.is_held_back or not status.waits for status in queued):
                ready.append(index)
        if hopeless and plan.policy.on_finish:  # some worker has to run it
            ready.append(hopeless.pop())
        control(array, ready, "release", "{}")
        if hopeless:
            cancel(array, hopeless)
            has_cancelled = True
        for index in (*ready, *hopeless):
            files.replace(release_mark(folder, plan, index), [])
    if has_cancelled:
        ask_slurm(folder)
    return has_cancelled


def release_patiently(folder: RunFolder) -> bool:
    """Try `release_ready` several times. After a worker, nobody may come to try again."""
    for pause in _TRIES_AFTER_SECONDS:
        with contextlib.suppress(ActionFailed):
            return release_ready(folder)
        time.sleep(pause)
    return release_ready(folder)


def _queued_by_task(plan: Plan, statuses: Sequence[JobStatus]) -> dict[int, list[JobStatus]]:
    by_task = defaultdict(list)
    for status in statuses:
        is_in_array = status.is_queued and status.entry.granting_plan.id == plan.id
        if is_in_array and status.allocation and not status.plan.is_paused:
            by_task[status.allocation.number].append(status)
    if plan.tuning and by_task:  # any task may take any of its jobs
        [queued] = by_task.values()
        return dict.fromkeys(range(array_of(plan).size), queued)
    return by_task
