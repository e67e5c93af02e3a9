"""An array whose jobs have needs is submitted held. Upstream workers release it, task by task."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence

from ...errors import ActionFailed
from ...state.needs import Outlook
from ...state.status import JobStatus
from ...store import files
from ...store.folder import RunFolder
from ...store.plans import Plan
from .arrays import ask_slurm, control, live_arrays
from .commands import call, on

_TRIES_AFTER_SECONDS = (1, 5, 20)


def release_mark(folder: RunFolder, plan: Plan, index: int) -> str:
    """With this file there, a hold on the task is the user's own, and is left alone."""
    return f"{folder.arrays}/{plan.id}.{index}.released"


def release_ready(folder: RunFolder, again: bool = False) -> bool:
    """Returns whether it has cancelled a task, as it does where all of its jobs are held back."""
    arrays = [(plan, array) for plan, array in live_arrays(folder) if plan.needs and array.job_id]
    statuses, has_cancelled = Outlook(folder).statuses if arrays else [], False
    marks = set() if again else {f"{folder.arrays}/{name}" for name in files.names(folder.arrays)}
    for plan, array in arrays:
        ready, idle = [], []
        for index, own in _waiting_by_task(plan, statuses).items():
            if release_mark(folder, plan, index) in marks:
                continue
            if all(status.is_held_back for status in own):
                idle.append(index)
            elif all(status.is_held_back or not status.waits for status in own):
                ready.append(index)
        if idle and plan.policy.on_finish:  # somebody has to run it
            ready.append(idle.pop())
        control(array, ready, "release", "{}")
        if idle:
            call("scancel", *on(array.cluster), f"{array.job_id}_[{','.join(map(str, idle))}]")
        for index in (*ready, *idle):
            files.replace(release_mark(folder, plan, index), [])
        has_cancelled |= bool(idle)
    if has_cancelled:
        ask_slurm(folder)
    return has_cancelled


def release_patiently(folder: RunFolder) -> bool:
    """For a worker, after which nobody may come to try again."""
    for pause in _TRIES_AFTER_SECONDS:
        with contextlib.suppress(ActionFailed):
            return release_ready(folder)
        time.sleep(pause)
    return release_ready(folder)


def _waiting_by_task(plan: Plan, statuses: Sequence[JobStatus]) -> dict[int, list[JobStatus]]:
    own = [s for s in statuses if s.granted_by and s.granted_by.id == plan.id]
    own = [status for status in own if not status.plan.is_paused]
    if plan.tuning and plan.array and own:  # any task may take any of its jobs
        return dict.fromkeys(range(plan.array.size), own)
    by_task = defaultdict(list)
    for status in own:
        by_task[status.array_index or 0].append(status)
    return by_task
