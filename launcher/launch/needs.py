"""What else a launch from the run folders must start, for the chosen jobs to be of use."""

import os
from collections.abc import Iterable

from ..state.overview import Stages
from ..state.status import FINISHED, JobStatus
from ..store.folder import RunFolder


def brought_along(study: Stages, chosen: Stages, redo: bool) -> Stages:
    """Their unfinished needs and, after a rerun, the jobs that only they were holding back."""
    launched = {folder: {s.job.id: s for s in chosen.get(folder, ())} for folder in study}
    again = {(f.name, s.plan.unit(s.job)) for f, own in chosen.items() for s in own if redo}
    for folder, statuses in study.items() if again else ():
        for status in (status for status in statuses if status.is_held_back):
            if all(wait.is_coming or (wait.stage, wait.id) in again for wait in status.waits):
                launched[folder].setdefault(status.job.id, status)
                again.add((folder.name, status.plan.unit(status.job)))
    wanted: set[tuple[str, str]] = set()
    for folder in reversed(study):
        for status in study[folder]:
            is_unfinished = status.state not in FINISHED or (status.trial and not status.is_decided)
            if is_unfinished and (folder.path, status.plan.unit(status.job)) in wanted:
                launched[folder].setdefault(status.job.id, status)
        own = launched[folder].values()
        wanted |= _needs(folder, (s for s in own if redo or s.state not in FINISHED))
    for folder, statuses in chosen.items():
        for status in statuses:
            del launched[folder][status.job.id]
    return {folder: list(own.values()) for folder, own in launched.items()}


def _needs(folder: RunFolder, statuses: Iterable[JobStatus]) -> set[tuple[str, str]]:
    places = {
        (status.plan.needs[name], need)
        for status in statuses
        for name, ids in (status.job.needs or {}).items()
        for need in ids
    }
    return {(os.path.normpath(f"{folder.path}/{place}"), need) for place, need in places}
