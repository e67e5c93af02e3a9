"""Telling a later stage of an earlier one's progress, where it has no worker to look for itself."""

import hashlib
import os
from dataclasses import dataclass

from ..errors import ActionFailed, SweepError
from ..records.plans import Plan
from ..store import files
from ..store.encoding import json_line, read_record, write_record
from ..store.folder import RunFolder
from .registry import open_backend


@dataclass(frozen=True)
class _LaterStage:
    folder: str
    """This is its run folder, as a path from the one that it needs."""
    backend: str


def ask_to_be_woken(folder: RunFolder, plan: Plan) -> None:
    """Have the workers of each stage that this plan needs call its backend's `wake`."""
    for upstream in filter(RunFolder.exists, map(folder.beside, plan.needs.values())):
        stage = _LaterStage(os.path.relpath(folder.path, upstream.path), plan.backend)
        name = hashlib.sha256(json_line(stage).encode()).hexdigest()[:16]
        write_record(f"{upstream.needed_by}/{name}.json", stage, durable=True)


def wake_later_stages(folder: RunFolder) -> list[str]:
    """Wake each stage that has asked for that, and return a sentence for each that failed."""
    troubles = []
    for name in files.names(folder.needed_by):
        stage = read_record(f"{folder.needed_by}/{name}", _LaterStage)
        if stage is None:
            continue
        try:
            later = folder.beside(stage.folder)
            if open_backend(stage.backend, later).wake():
                troubles += wake_later_stages(later)
        except (SweepError, ActionFailed, OSError) as error:
            troubles.append(f"{stage.folder} may go on waiting until `status` is run. {error}")
    return troubles
