"""Launching from a run folder alone, with the settings that its plans have stored."""

import dataclasses
import os
import time
from collections import defaultdict
from collections.abc import Sequence

from ..errors import SweepError
from ..planning.selection import EVERY_SHARE
from ..state.attempts import Attempt
from ..state.folder import RunFolder
from ..state.plans import Plan, new_plan_id, plan_order, write_plan
from ..state.processes import this_host
from ..state.status import JobStatus, LastAttempt
from ..text import count
from .launch import Launch, find_devices, inspect_without_orphans, staffed


def relaunch(
    folder: RunFolder,
    chosen: Sequence[JobStatus],
    parallel: int | None,
    gpus: list[str] | None,
    *,
    redo: bool = False,
    set_aside: bool = False,
) -> Launch:
    """With `redo`, jobs that are done, or lost on another host, get an attempt too."""
    newest = max((status.plan for status in chosen), key=lambda plan: plan_order(plan.id))
    if not os.path.isdir(newest.directory):
        raise SweepError(f"these jobs run in {newest.directory}, which is gone.")
    visible = newest.carried_env if newest.host == this_host() else os.environ
    place = {k: v for k, v in visible.items() if k == "CUDA_VISIBLE_DEVICES"}
    gpus = newest.gpus if gpus is None else gpus
    devices = find_devices({**os.environ, **place, **newest.env}, gpus, newest)

    notes: list[str] = []
    job_ids = [status.job.id for status in chosen]
    before = inspect_without_orphans(folder, job_ids, newest.grace, notes)
    if redo:
        before = {job_id: _voided(folder, job_id, last) for job_id, last in before.items()}
    grants = {job_id: last.number + 1 for job_id, last in before.items() if last.needs_attempt}
    if set_aside and (started := [job_id for job_id in grants if before[job_id].number]):
        for job_id in started:
            folder.set_aside(job_id, before[job_id].number)
        notes.append(f"Moved the output of {count(len(started), 'job')} to {folder.earlier}")

    by_plan = defaultdict(list)
    for status in chosen:
        by_plan[status.plan.id].append(status)
    plans: list[Plan] = []
    for statuses in by_plan.values():
        old = statuses[0].plan
        carried = {k: v for k, v in old.carried_env.items() if k != "CUDA_VISIBLE_DEVICES"}
        plan = dataclasses.replace(
            old,
            id=new_plan_id(folder),
            host=this_host(),
            created=time.time(),
            share=[EVERY_SHARE, old.share[1]],
            withdrawn=[],
            gpus=gpus,
            carried_env=carried | place,
            parallel=parallel or newest.parallel or newest.workers,
        )
        plans.append(staffed(folder, plan, len(grants)))
        jobs = (dataclasses.replace(s.job, attempt=grants.get(s.job.id)) for s in statuses)
        write_plan(folder, plans[-1], jobs)
    # Workers start on the first of these plans, and go on to the later ones.
    return Launch.of(folder, plans[0], devices, before, notes)


def _voided(folder: RunFolder, job_id: str, last: LastAttempt) -> LastAttempt:
    if last.state == "running" or last.needs_attempt:
        return last
    Attempt(folder, job_id, last.number).void()
    return dataclasses.replace(last, state="stopped", heartbeat_age=None)
