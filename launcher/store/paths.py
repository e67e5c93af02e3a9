"""A job's command, with its own folder and the folders that it needs filled in."""

import os
from collections.abc import Mapping

from ..parameters.jobs import SEARCH, Needs, with_job_dir
from ..planning.needs import OPENING, with_folders
from ..records.plans import Plan, PlannedJob
from .folder import RunFolder


def needed_folders(path: str, places: Mapping[str, str], needs: Needs) -> dict[str, list[str]]:
    """Return the folders of the needed jobs, by stage. A search has none until it has a winner.

    `path` is the run folder of the job that needs them, and `places` leads from it to each stage.
    """
    folders = {}
    for name, ids in needs.items():
        stage = os.path.normpath(os.path.join(path, places[name]))
        folders[name] = [f"{stage}/{job_id}" for job_id in ids if not job_id.startswith(SEARCH)]
    return folders


def with_needed(
    command: list[str], path: str, places: Mapping[str, str], needs: Needs | None
) -> list[str]:
    """Return the command with folders in place of each `{needs.NAME}`."""
    if needs and any(OPENING in word for word in command):
        return with_folders(command, needed_folders(path, places, needs))
    return command


def command_of(
    folder: RunFolder, plan: Plan, job: PlannedJob, job_dir: str | None = None
) -> list[str]:
    """Return a job's whole command. By default it writes to its own folder."""
    program = with_needed(plan.program.command, folder.path, plan.needs, job.needs)
    if plan.program.takes_arguments:
        program = [*program, *job.arguments]
    return with_job_dir(program, job_dir or folder.job_dir(job.id))
