"""Bringing a launch's settings to jobs that are already in Slurm's queue."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...launch.drafts import Draft
from ...records.plans import Plan
from ...state.states import JobStatus
from ...store.folder import RunFolder
from ..registry import open_study
from .arrays import control
from .tasks import ArrayState, ArrayTask, array_of, read_array

_BEHIND = 100  # Slurm's nice, for the tasks that others are to go before


def steered(draft: Draft) -> Draft:
    """Apply a draft of one plan to the tasks that have its jobs, and return what is left to submit.

    Tasks keep their place in the queue if scontrol can change them. Jobs for which anything else
    has changed are withdrawn, and so are submitted again.
    """
    plan, folder = draft.plan, draft.folder
    job_ids = set(draft.job_ids)
    in_arrays = [
        status
        for status in open_study().look().at(folder).statuses
        if status.is_queued or (status.is_running and status.allocation)
    ]
    kept = []
    others = []
    changed = set()
    for status in in_arrays:
        if status.job.id not in job_ids:
            others.append(status)
        elif status.pending_plan and _fixed(status.pending_plan) != _fixed(plan):
            changed.add(status.job.id)
        else:
            kept.append(status)
    for plan_id, statuses in _by_array(kept).items():
        _change(read_array(folder, plan_id), statuses, plan)
    if plan.is_urgent:
        _set_nice(folder, others, _BEHIND)
        _set_nice(folder, kept, 0)
    if not draft.redo:  # a search that is queued as it stands needs no second array
        queued = (status for status in kept if status.search and status.is_queued)
        draft = draft.without_searches({status.plan.unit(status.job) for status in queued})
    withdrawn = [*plan.withdrawn, *sorted(changed)]
    draft = draft.with_plans(lambda plan: replace(plan, withdrawn=withdrawn))
    statuses = [status for status in draft.statuses if status.job.id not in changed]
    return replace(draft, statuses=statuses)


def _fixed(plan: Plan) -> object:
    """Return the settings that an array is submitted with, and then keeps."""
    program = plan.program
    of_program = program.env, program.command, program.own_folder
    return of_program, plan.policy, plan.resources.pack, array_of(plan).settings


def _change(array: ArrayState, statuses: Sequence[JobStatus], plan: Plan) -> None:
    """Give the tasks that have these jobs the plan's throttle, and its pause or the end of one."""
    parallel = plan.resources.parallel
    if any(status.search or status.plan.resources.parallel != parallel for status in statuses):
        control(array, None, "update", "JobId={}", f"ArrayTaskThrottle={parallel or 0}")
    tasks = _tasks(array, statuses).items()
    if plan.is_paused:
        control(array, [index for index, task in tasks if task.state == "PENDING"], "uhold", "{}")
        if plan.evicts:
            running = [index for index, task in tasks if task.state == "RUNNING"]
            control(array, running, "requeuehold", "{}")
    elif not plan.needs and any(status.plan.is_paused or status.search for status in statuses):
        control(array, [index for index, task in tasks if task.is_held], "release", "{}")


def _set_nice(folder: RunFolder, statuses: Sequence[JobStatus], nice: int) -> None:
    # A new nice value would lift a task's hold, so paused and held tasks keep theirs.
    unpaused = [status for status in statuses if status.is_queued and not status.plan.is_paused]
    for plan_id, alike in _by_array(unpaused).items():
        array = read_array(folder, plan_id)
        tasks = _tasks(array, alike).items()
        waiting = [index for index, task in tasks if task.state == "PENDING" and not task.is_held]
        control(array, waiting, "update", "JobId={}", f"Nice={nice}")


def _by_array(statuses: Sequence[JobStatus]) -> dict[str, list[JobStatus]]:
    groups = defaultdict(list)
    for status in statuses:
        groups[status.entry.granting_plan.id].append(status)
    return groups


def _tasks(array: ArrayState, statuses: Sequence[JobStatus]) -> dict[int, ArrayTask]:
    """Return the tasks that have these jobs of one array. A search has all of its array's."""
    indices: Iterable[int] = [status.allocation.number for status in statuses if status.allocation]
    if statuses[0].search:
        indices = range(array_of(statuses[0].entry.granting_plan).size)
    return {index: array.task(index) for index in indices}
