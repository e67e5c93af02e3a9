"""Bringing a launch's settings to jobs that are already in Slurm's queue."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Sequence

from ...launch.drafts import Draft, without_searches
from ...state.status import JobStatus, read_statuses
from ...store.arrays import ArrayState, ArrayTask, read_array
from ...store.folder import RunFolder
from ...store.plans import Plan
from .arrays import control

_BEHIND = 100  # Slurm's nice, for the tasks that others are to go before


def steered(draft: Draft) -> Draft:
    """For a draft of one plan. Tasks keep their place in the queue where scontrol can change them.

    Jobs for which anything else has changed are withdrawn, and so submitted again.
    """
    plan, job_ids = draft.plan, set(draft.job_ids)
    every = [s for s in read_statuses(draft.folder) if s.is_live and s.array_index is not None]
    own = [status for status in every if status.job.id in job_ids and status.last_grant]
    stale = {s.job.id for s in own if s.granted_by and _fixed(s.granted_by) != _fixed(plan)}
    kept = [status for status in own if status.job.id not in stale]
    for plan_id, statuses in _by_array(kept).items():
        _change(draft.folder, plan_id, statuses, plan)
    if plan.is_urgent:
        behind = [s for s in every if s.job.id not in job_ids and s.is_queued]
        for statuses, nice in ((behind, _BEHIND), ([s for s in kept if s.is_queued], 0)):
            # A new nice value would lift a task's hold, so paused and held tasks keep theirs.
            unpaused = [status for status in statuses if not status.plan.is_paused]
            for plan_id, alike in _by_array(unpaused).items():
                array = read_array(draft.folder, plan_id)
                tasks = _tasks(array, alike).items()
                waiting = (i for i, task in tasks if task.state == "PENDING" and not _is_held(task))
                control(array, waiting, "update", "JobId={}", f"Nice={nice}")
    # A search that is queued as it stands needs no second array.
    queued = {s.plan.searches.get(s.job.role.search) for s in kept if s.job.role and s.is_queued}
    draft = without_searches(draft, queued) if not draft.redo else draft
    statuses = [status for status in draft.statuses if status.job.id not in stale]
    draft = draft.changed(withdrawn=[*plan.withdrawn, *sorted(stale)])
    return dataclasses.replace(draft, statuses=statuses)


def _fixed(plan: Plan) -> object:
    """What an array is submitted with, and keeps."""
    program, stored = plan.program, plan.to_json()
    facts = program.env, program.command, program.own_folder, plan.policy, plan.resources.pack
    return facts, json.dumps(stored["slurm"], default=list)


def _change(folder: RunFolder, plan_id: str, statuses: Sequence[JobStatus], plan: Plan) -> None:
    array = read_array(folder, plan_id)
    if any(s.plan.resources.parallel != plan.resources.parallel or s.trial for s in statuses):
        control(
            array, None, "update", "JobId={}", f"ArrayTaskThrottle={plan.resources.parallel or 0}"
        )
    tasks = _tasks(array, statuses)
    if plan.is_paused:
        control(array, (i for i, task in tasks.items() if task.state == "PENDING"), "uhold", "{}")
        running = (i for i, task in tasks.items() if task.state == "RUNNING" and plan.evicts)
        control(array, running, "requeuehold", "{}")
    elif not plan.needs and any(status.plan.is_paused or status.trial for status in statuses):
        control(array, (i for i, task in tasks.items() if _is_held(task)), "release", "{}")


def _is_held(task: ArrayTask) -> bool:
    return "held" in task.reason.lower()


def _by_array(statuses: Sequence[JobStatus]) -> dict[str, list[JobStatus]]:
    found = defaultdict(list)
    for status in statuses:
        found[(status.last_grant or status.plan).id].append(status)
    return found


def _tasks(array: ArrayState, statuses: Sequence[JobStatus]) -> dict[int, ArrayTask]:
    """A search has all of its array's. One that Slurm has yet to list is taken to wait."""
    indices: Sequence[int] = [status.array_index or 0 for status in statuses]
    if (planned := statuses[0].plan.array) and statuses[0].trial:
        indices = range(planned.size)
    return {index: array.tasks.get(index, ArrayTask()) for index in indices}
