"""The marker in a job's folder that says that the folder is a copy of a host's."""

import os

from ..records.hosts import Pulled
from . import migrations
from .encoding import decode, write_record
from .folder import RunFolder

PULLED_MARKER = ".pulled"


def read_pulled(folder: RunFolder, job_id: str) -> Pulled | None:
    try:
        with open(_path(folder, job_id)) as file:
            return decode(Pulled, migrations.pulled(file.read()))
    except (FileNotFoundError, ValueError):
        return None


def write_pulled(folder: RunFolder, job_id: str, pulled: Pulled) -> None:
    write_record(_path(folder, job_id), pulled)


def was_pulled_when_done(folder: RunFolder, job_id: str, host: str, attempt: int) -> bool:
    """Say whether the job's folder has what this attempt had written by the time that it ended."""
    pulled = read_pulled(folder, job_id)
    if pulled is None or pulled.host != host:
        return False
    is_of_format_1 = pulled.last_void is None  # which did not record when it was pulled
    return is_of_format_1 or pulled.done_attempt == attempt


def take_back_from_host(folder: RunFolder, job_id: str, last_attempt: int) -> None:
    """Before a job runs here, make sure that it does not build on part of a host's output.

    It may only resume from unfinished work that was pulled with its checkpoints.
    """
    pulled = read_pulled(folder, job_id)
    if pulled is None:
        return
    if pulled.is_whole and pulled.done_attempt is None:
        os.unlink(_path(folder, job_id))
    else:
        folder.set_aside(job_id, last_attempt)


def _path(folder: RunFolder, job_id: str) -> str:
    return f"{folder.job_dir(job_id)}/{PULLED_MARKER}"
