"""The exact command and environment of an attempt."""

import os
from collections.abc import Mapping

from ..planning.jobs import JOB_DIR, with_job_dir
from ..state.attempts import MARKER_VARIABLE
from ..state.folder import RunFolder
from ..state.records import from_json
from .child import Command
from .packs import PACK_VARIABLE
from .provenance import Code, record_code
from .queue import Ticket
from .snapshot import Snapshot


def command_line(folder: RunFolder, ticket: Ticket) -> list[str]:
    words = [*ticket.plan.command, *ticket.job.arguments]
    return with_job_dir(words, folder.job_dir(ticket.job.id))


def make_command(
    folder: RunFolder, ticket: Ticket, environment: Mapping[str, str], gpu: str | None
) -> tuple[Command, Code]:
    plan, job, attempt, _ = ticket
    job_dir = folder.job_dir(job.id)
    env = {
        **environment,
        **{name: value.replace(JOB_DIR, job_dir) for name, value in plan.env.items()},
        "PWD": plan.directory,
        "GEN_SWEEP_JOB_DIR": job_dir,
        "GEN_SWEEP_JOB_ID": job.id,
        MARKER_VARIABLE: os.urandom(8).hex(),
        # Without this, CUDA numbers GPUs fastest first, and nvidia-smi's indices mislead.
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": gpu or "",
    }
    env.pop(PACK_VARIABLE, None)  # that of a pack from within which this sweep was launched
    argv = command_line(folder, ticket)
    if plan.snapshot:
        snapshot = from_json(Snapshot, plan.snapshot)
        argv, env = snapshot.redirect(folder, plan.directory, argv, env)
        code = Code(snapshot.commit, snapshot.diff)
    else:
        code = record_code(folder, plan.directory, env)
    log = folder.log(job.id, attempt.number)
    return Command(argv, env, plan.directory, log, plan.timeout, plan.grace), code
