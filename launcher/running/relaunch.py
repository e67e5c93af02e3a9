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
from ..state.plans import Plan, plan_order
from ..state.processes import this_host
from ..state.status import JobStatus, LastAttempt
from ..text import count
from .drafts import known_elsewhere
from .gpus import Devices
from .launch import Launch, default_parallel, find_devices, grant, look_before_launch


def relaunch(
    folder: RunFolder,
    chosen: Sequence[JobStatus],
    parallel: int | None,
    gpus: list[str] | None,
    *,
    redo: bool = False,
    set_aside: bool = False,
    most_tasks: int = 0,
) -> Launch:
    """With `redo`, jobs that are done, or lost on another host, get an attempt too.

    With `most_tasks`, jobs of one array's plan get a plan for a new array.
    """
    newest = max((status.plan for status in chosen), key=lambda plan: plan_order(plan.id))
    if not os.path.isdir(newest.directory):
        raise SweepError(f"these jobs run in {newest.directory}, which is gone.")
    visible = newest.carried_env if newest.host == this_host() else os.environ
    place = {k: v for k, v in visible.items() if k == "CUDA_VISIBLE_DEVICES"}
    gpus = newest.gpus if gpus is None else gpus
    environment = {**os.environ, **place, **newest.env}
    if most_tasks or newest.slurm is None:  # an array's throttle says nothing of this machine
        parallel = parallel or newest.parallel
    devices = Devices()
    if not most_tasks:
        devices = find_devices(environment, gpus, newest)
        parallel = parallel or default_parallel(newest, devices, environment)

    notes: list[str] = []
    job_ids = [status.job.id for status in chosen]
    before = look_before_launch(folder, job_ids, known_elsewhere(chosen), newest.grace, notes)
    if redo:
        before = {job_id: _voided(folder, job_id, last) for job_id, last in before.items()}
    started = [job_id for job_id, last in before.items() if last.needs_attempt and last.number]
    if set_aside and started:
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
            host=this_host(),
            created=time.time(),
            share=[EVERY_SHARE, old.share[1]],
            withdrawn=[],
            gpus=gpus,
            carried_env=carried | place,
            parallel=parallel,
            slurm=old.slurm if most_tasks else None,
            tasks=most_tasks,
            user=os.getuid(),
        )
        plans.append(grant(folder, plan, [status.job for status in statuses], before))
    # Workers start on the first of these plans, and go on to the later ones.
    return Launch.of(folder, plans[0], devices, before, notes)


def _voided(folder: RunFolder, job_id: str, last: LastAttempt) -> LastAttempt:
    if last.state == "running" or last.needs_attempt or last.is_held:
        return last
    Attempt(folder, job_id, last.number).void()
    return dataclasses.replace(last, state="stopped", heartbeat_age=None)
