"""Drafts for jobs that were launched before: with their stored settings, or with the file's."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..gpus.visibility import GPU_LISTS
from ..loading.experiment import Experiment
from ..loading.request import Choice, Request, make_request
from ..parameters.jobs import Job
from ..parameters.paths import Mover
from ..planning.shares import EVERY_SHARE
from ..records.plans import Origin, Plan, PlannedJob, Program, planned
from ..state.grids import Flags, TodaysGrids
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..store.plans import plan_path, read_jobs
from ..store.processes import this_host
from ..store.variables import require_variables
from .drafts import Batch, Draft, plan_of
from .environment import carried, carried_to_this_host
from .programs import missing_script

PlanChange = Callable[[Plan, Sequence[JobStatus]], Plan]
"""This gives the plan for some jobs, from the plan that they have had."""


def unsteered(plan: Plan, _statuses: Sequence[JobStatus]) -> Plan:
    """Return the plan without any pause or hurry that `steer` has given it."""
    return replace(plan, is_paused=False, paused_jobs=[], is_urgent=False, evicts=False)


def as_launched(
    folder: RunFolder,
    chosen: Sequence[JobStatus],
    change: PlanChange = unsteered,
    as_they_ran: bool = False,
) -> Draft:
    """Return a draft in which each job has the settings that are in force for it.

    With `as_they_ran`, a done job has the variables and snapshot of the launch that ran it, and
    not those of a later launch that found it done.
    """

    def program_of(status: JobStatus) -> Program:
        if as_they_ran and status.is_done and not status.search:
            return status.entry.granting_plan.program
        return status.entry.plan_in_force.program

    batches = []
    for statuses in _by_plan(chosen, lambda status: id(program_of(status))):
        stored = replace(statuses[0].entry.plan_in_force, program=program_of(statuses[0]))
        require_variables(stored)
        plan = replace(change(stored, statuses), withdrawn=[], tmux_session=None)
        plan = replace(plan, origin=_for_every_share(plan.origin, stored))
        batch = Batch(plan, [status.job for status in statuses], statuses[0].host)
        if not statuses[0].is_remote:
            batch = _with_whole_searches(folder, batch)
        batches.append(batch)
    return Draft(folder, batches, statuses=chosen)


def as_in_file(
    folder: RunFolder, chosen: Sequence[JobStatus], grids: TodaysGrids, default: Flags
) -> Draft:
    """Return a draft in which each job has the settings and code that its experiment has now.

    The experiment must still give every one of the jobs.
    """
    requests: dict[str, Request] = {}
    batches: list[Batch] = []
    for statuses in _by_plan(chosen):
        by_flags = defaultdict(list)
        for status in statuses:
            flags = grids.flags_for(status, default)
            assert flags
            if flags.key not in requests:
                requests[flags.key] = _request(grids.experiment, flags)
            by_flags[flags.key].append(status)
        batches += (_batch_from(requests[key], alike) for key, alike in by_flags.items())
    experiment = grids.experiment
    return Draft(
        folder, batches, experiment, statuses=chosen, takes_snapshot=experiment.sweep.snapshot
    )


def on_this_machine(draft: Draft) -> Draft:
    """Return a draft of stored plans as this machine launches it, in the project where it now is.

    The plans share their workers, so all of them see the GPUs that the newest one saw.
    """
    newest = draft.newest
    batches = []
    for batch in draft.batches:
        batch = in_this_project(draft.folder, _with_whole_searches(draft.folder, batch))
        program = batch.plan.program
        program = replace(program, carried_env=carried_to_this_host(program.carried_env, newest))
        plan = replace(batch.plan, host=this_host(), created=time.time(), program=program)
        batches.append(batch._replace(plan=plan))
    draft = replace(draft, batches=batches)
    if draft.redo:
        return draft
    return draft.without_finished_searches()


def in_this_project(folder: RunFolder, batch: Batch) -> Batch:
    """Return a stored batch with its paths where its project has been moved or copied to."""
    old = batch.plan.program
    if not _is_in_another_project(folder, old.directory):
        return batch
    plan = with_directory(batch.plan, folder.project)
    if not os.path.exists(plan.program.command[0]):  # a copy may have left out its virtualenv
        command = [old.command[0], *plan.program.command[1:]]
        plan = replace(plan, program=replace(plan.program, command=command))
    if missing_script(plan) and os.path.isdir(old.directory):  # only the run folder was moved
        return batch
    move = Mover(old.directory, folder.project)
    return batch._replace(plan=plan, jobs=[with_paths_moved(job, move) for job in batch.jobs])


def with_directory(plan: Plan, directory: str) -> Plan:
    """Return the plan as it is for the same project in another directory."""
    old = plan.program
    move = Mover(old.directory, directory)
    program = replace(
        old,
        directory=directory,
        command=list(map(move, old.command)),
        env=move.within(old.env),
        carried_env=move.within(old.carried_env),
    )
    return replace(plan, program=program)


def with_paths_moved(job: Job | PlannedJob, move: Mover) -> PlannedJob:
    line = planned(job, None)
    if line.needs:  # a worker finds a winner's place in the arguments by these parameters
        line = replace(line, params=move.within(line.params))
    return replace(line, arguments=list(map(move, line.arguments)))


def _is_in_another_project(folder: RunFolder, directory: str) -> bool:
    runs = os.path.dirname(folder.path)
    if os.path.basename(runs) != "runs" or _is_same(folder.project, directory):
        return False
    # `runs` may be a link to another disk, where the folder can be named by its real path.
    return os.path.islink(runs) or not _is_same(folder.path, f"{directory}/runs/{folder.name}")


def _is_same(path: str, other: str) -> bool:
    return os.path.exists(other) and os.path.samefile(path, other)


def _by_plan(
    statuses: Iterable[JobStatus], also_by: Callable[[JobStatus], int] = lambda _: 0
) -> Iterable[list[JobStatus]]:
    groups = defaultdict(list)
    for status in statuses:
        groups[status.host, status.entry.plan_in_force.id, also_by(status)].append(status)
    return groups.values()


def _with_whole_searches(folder: RunFolder, batch: Batch) -> Batch:
    """Return a stored plan's batch with all the jobs of each search of which it has any."""
    if not batch.plan.tuning or not os.path.exists(plan_path(folder, batch.plan.id)):
        return batch
    return batch._replace(jobs=_whole_searches(batch.jobs, read_jobs(folder, batch.plan.id)))


def _whole_searches(
    some: Iterable[Job | PlannedJob], every: Iterable[Job | PlannedJob]
) -> list[Job | PlannedJob]:
    names = {job.role.search for job in some if job.role}
    return [job for job in every if job.role and job.role.search in names]


def _for_every_share(origin: Origin, stored: Plan) -> Origin:
    """Return the origin of a plan that repeats jobs of a stored one, and cuts no shares anew."""
    share = [EVERY_SHARE, stored.origin.share[1]]
    return replace(origin, share=share, grid_digest=stored.origin.grid_digest)


def _request(experiment: Experiment, flags: Flags) -> Request:
    choice = Choice(flags.overrides, None, EVERY_SHARE, None, False, flags.search, flags.trials)
    return make_request(experiment, choice)


def _batch_from(request: Request, statuses: Sequence[JobStatus]) -> Batch:
    """Return jobs of one stored plan as the request has them, in the place where they ran."""
    ids = {status.job.id for status in statuses}
    jobs: Sequence[Job | PlannedJob] = [job for job in request.jobs if job.id in ids]
    if request.grid.tuning:
        jobs = _whole_searches(jobs, request.jobs)
    stored = statuses[0].entry.plan_in_force
    plan = plan_of(request)
    # What the file leaves open stays as it was, so that a rerun takes no GPU which was not its own.
    gpus = plan.resources.gpus
    if gpus is None:
        gpus = stored.resources.gpus
    plan = plan.with_resources(gpus, plan.resources.parallel or stored.resources.parallel)
    variables = plan.program.carried_env
    if stored.host == this_host():
        variables = carried(stored.program.carried_env, GPU_LISTS) | variables
    plan = replace(
        plan,
        backend=stored.backend,
        origin=_for_every_share(plan.origin, stored),
        program=replace(plan.program, carried_env=variables),
    )
    return Batch(plan, jobs, statuses[0].host)
