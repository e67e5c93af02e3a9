"""A job's whole command, environment and directory, as a worker or `debug` starts it."""

import socket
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
    if "MASTER_PORT" not in env:
        env = _port_variables() | env
    return Invocation(call.argv, env, call.directory)


def _port_variables() -> dict[str, str]:
    """Return a free port for a distributed job, since jobs side by side cannot share the usual one.

    torchrun ignores MASTER_PORT, and reads PET_MASTER_PORT unless it is given --master-port.
    """
    try:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = str(probe.getsockname()[1])
    except OSError:  # A job that needs no network must still run where there is none.
        return {}
    return {"MASTER_PORT": port, "PET_MASTER_PORT": port}
