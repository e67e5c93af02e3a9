"""What else a launch of stored jobs must start, for the chosen jobs to be of use."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..state.copies import Stages
from ..state.states import JobStatus
from ..store.folder import RunFolder


def brought_along(study: Stages, chosen: Stages, redo: bool) -> Stages:
    """Return the chosen jobs' unfinished needs.

    For a rerun, this also has the jobs that only the chosen ones were holding back.
    """
    launched = {
        folder: {status.job.id: status for status in chosen.get(folder, ())} for folder in study
    }
    if redo:
        _add_held_back(study, launched)
    wanted: set[tuple[str, str]] = set()
    for folder in reversed(study):
        for status in study[folder]:
            is_unfinished = not status.is_finished or status.is_undecided
            if is_unfinished and (folder.path, status.plan.unit(status.job)) in wanted:
                launched[folder].setdefault(status.job.id, status)
        to_run = [status for status in launched[folder].values() if redo or not status.is_finished]
        wanted |= _needs(folder, to_run)
    for folder, statuses in chosen.items():
        for status in statuses:
            launched[folder].pop(status.job.id, None)
    return {folder: list(statuses.values()) for folder, statuses in launched.items()}


def with_needed_copies(chosen: Stages, copies: Stages) -> Stages:
    """Return the chosen jobs, and those of `copies` that one of them needs on the same disk.

    `copies` has an entry for every stage, and each comes after those that it needs.
    """
    stages = {folder: list(statuses) for folder, statuses in chosen.items()}
    wanted: dict[str | None, set[tuple[str, str]]] = defaultdict(set)
    for folder in reversed(copies):
        for status in copies[folder]:
            if (folder.path, status.plan.unit(status.job)) in wanted[status.disk]:
                stages.setdefault(folder, []).append(status)
        for status in stages.get(folder, ()):
            wanted[status.disk] |= _needs(folder, [status])
    return stages


def _add_held_back(study: Stages, launched: Mapping[RunFolder, dict[str, JobStatus]]) -> None:
    coming = {
        (folder.name, status.plan.unit(status.job))
        for folder, statuses in launched.items()
        for status in statuses.values()
    }
    for folder, statuses in study.items():
        for status in statuses:
            blocking = {(wait.stage, wait.id) for wait in status.waits if not wait.is_coming}
            if blocking and blocking <= coming:
                launched[folder].setdefault(status.job.id, status)
                coming.add((folder.name, status.plan.unit(status.job)))


def _needs(folder: RunFolder, statuses: Iterable[JobStatus]) -> set[tuple[str, str]]:
    """Return each need as the path of its run folder, and its id there."""
    places = {
        (status.plan.needs[name], need)
        for status in statuses
        for name, ids in (status.job.needs or {}).items()
        for need in ids
    }
    return {(os.path.normpath(f"{folder.path}/{place}"), need) for place, need in places}
