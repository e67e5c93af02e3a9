"""A job's whole command, environment and directory, as a worker or `debug` starts it."""

from collections.abc import Mapping

from ..planning.needs import variables_with
from ..records.plans import Plan, PlannedJob
from ..store.events import PACK_VARIABLE
from ..store.folder import RunFolder
from ..store.paths import command_of, needed_folders
from .scripts import Invocation, invocation
from .snapshot import redirect


def job_invocation(
    folder: RunFolder,
    plan: Plan,
    job: PlannedJob,
    job_dir: str,
    environment: Mapping[str, str],
    gpu_variables: Mapping[str, str],
) -> Invocation:
    """Return how to start a job that writes to `job_dir`. `gpu_variables` override all others."""
    program = plan.program
    argv = command_of(folder, plan, job, job_dir)
    if job.needs and program.env:
        folders = needed_folders(folder.path, plan.needs, job.needs)
        environment = {**environment, **variables_with(folders, environment, program.env)}
    if program.snapshot:
        argv, environment = redirect(program.snapshot, folder, program.directory, argv, environment)
    call = invocation(program, argv, job_dir, environment)
    env = {**environment, **call.env, **gpu_variables, "PWD": call.directory}
    env.pop(PACK_VARIABLE, None)  # it is that of a pack from within which this sweep was launched
    return Invocation(call.argv, env, call.directory)
