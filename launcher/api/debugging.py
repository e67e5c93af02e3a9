"""`debug`: running one job on the caller's terminal."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator

from ..backends.registry import open_study
from ..errors import ActionFailed, SweepError
from ..launch.drafts import Batch, plan_of
from ..launch.programs import missing_program
from ..launch.relaunching import in_this_project
from ..loading.request import Choice, make_requests
from ..loading.sources import Source
from ..parameters.overrides import Assignments
from ..records.plans import Plan, PlannedJob, planned
from ..runtime import log
from ..state.comparing import not_launched
from ..state.copies import Stages, read_stages
from ..state.selection import Filters, Selection
from ..store.folder import RunFolder
from ..store.variables import require_variables
from ..text import count, near_path, short_id
from .arguments import public
from .launches import Gpus
from .scratch import prepare_scratch_job


@public
def debug(
    source: Source,
    id: str = "",
    *,
    set: Assignments = None,
    where: Assignments = None,
    stage: str | None = None,
    gpus: Gpus = None,
) -> int:
    """Run one job on this terminal, in a scratch folder, and return its exit code.

    The job has the environment of its launch. If it has had none, it has what a launch would give.
    """
    folder, plan, job = _one_job(source, Filters(id or None, set, where, stage=stage))
    job_dir, call = prepare_scratch_job(folder, plan, job, ".debug", gpus)
    log.info("Running %s in %s", short_id(job.id), near_path(job_dir))
    try:
        with _leaving_ctrl_c_to_the_job():
            code = subprocess.call(call.argv, cwd=call.directory, env=call.env)
    except OSError as error:
        raise ActionFailed(missing_program(plan) or str(error)) from None
    if code < 0:
        return 128 - code
    return code


def _one_job(source: Source, filters: Filters) -> tuple[RunFolder, Plan, PlannedJob]:
    """Return the job that is meant. An id may be of any stage, and otherwise a last one is."""
    selection = Selection(source, filters)
    stages = read_stages(open_study().look(), selection.folders)
    launched = (status.job.id for statuses in stages.values() for status in statuses)
    names_launched = isinstance(filters.ids, str) and any(
        job_id.startswith(filters.ids) for job_id in launched
    )
    if selection.grids and (filters.set or not names_launched):
        stages = _todays_jobs(selection, stages, filters)
    chosen = [
        (folder, status)
        for folder, statuses in selection.among(stages).items()
        for status in statuses
    ]
    if len(chosen) != 1:
        fix = "Give an id, or --where."
        if len({folder for folder, _ in chosen}) > 1:
            fix += " --stage chooses a sweep."
        raise SweepError(f"debug runs one job, and that is {count(len(chosen), 'job')}. {fix}")
    [(folder, status)] = chosen
    batch = Batch(status.entry.plan_in_force, [status.job])
    require_variables(batch.plan)
    if not status.is_remote:
        batch = in_this_project(folder, batch)
    if not os.path.isdir(batch.plan.program.directory):
        raise SweepError(
            f"that job ran on {batch.plan.host}, in a folder that is not here. Debug it there."
        )
    return folder, batch.plan, planned(batch.jobs[0], None)


def _todays_jobs(selection: Selection, launched: Stages, filters: Filters) -> Stages:
    """Return the experiment's jobs, each as it was launched if it has been."""
    assert selection.scope
    requests = make_requests(selection.scope, Choice(filters.set, None, None, None, False))
    if filters.ids is None:
        requests = [request for request in requests if request.wanted is not None]
    stages: Stages = {}
    for request in requests:
        folder = RunFolder(request.experiment.run_folder)
        plan = plan_of(request)
        known = {status.job.id: status for status in launched.get(folder, ())}
        statuses = (known.get(job.id) or not_launched(job, plan) for job in request.jobs)
        stages.setdefault(folder, []).extend(statuses)
    return stages


@contextlib.contextmanager
def _leaving_ctrl_c_to_the_job() -> Iterator[None]:
    """Ignore Ctrl-C meanwhile, since it is meant for the job's debugger."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        if before is not None:
            signal.signal(signal.SIGINT, before)
