"""`clean`: finding what a sweep no longer needs, and removing it only while that is still so."""

import contextlib
import dataclasses
import functools
import os
import shutil
from collections.abc import Iterator, Sequence

from ..backends.protocol import Leftover
from ..backends.registry import LOCAL, open_backend, remote_backends
from ..errors import SweepError
from ..loading.sources import Source, folder_named, load_experiment
from ..state.status import JobStatus
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, known_hosts
from ..store.plans import Plan, plan_ids, read_plans
from .arguments import public
from .selection import Selection, as_last_searched, current_statuses
from .statuses import sweeps

_SCRATCH = (".debug", ".dry-run")


@public
def clean(source: Source | None = None, *, remove: bool = False) -> list[Leftover]:
    """List what a sweep, or every sweep here, no longer needs on this machine. `remove` removes it.

    That is finished tmux sessions, snapshots that no unfinished job runs from, the output of
    withdrawn and pruned jobs, and scratch folders. Each `Leftover` also has its own `remove()`,
    which does nothing and returns False if a launch has since needed it again.
    """
    if source is None:
        folders = [one.folder for one in sweeps()]
    else:
        folders = Selection(source).folders
    listed = (leftover for folder in folders for leftover in _Cleaner(folder, source).leftovers())
    found = list(dict.fromkeys(listed))  # stages share a session
    if remove:
        return [leftover for leftover in found if leftover.remove()]
    return found


class _Cleaner:
    """Lists one folder's leftovers, and decides again when each is to be removed."""

    def __init__(self, folder: RunFolder, source: Source | None) -> None:
        self._folder, self._source = folder, source
        self._launches_seen: object = None
        self._still_unneeded: set[str] = set()

    def leftovers(self) -> Iterator[Leftover]:
        for leftover in _find_leftovers(self._folder, self._source):
            yield dataclasses.replace(leftover, remove=functools.partial(self._remove, leftover))

    def _remove(self, leftover: Leftover) -> bool:
        # Only a launch can make a job needed again, so one look serves until there is another.
        launches = _launches(self._folder)
        if launches != self._launches_seen:
            found = _find_leftovers(self._folder, self._source)
            self._launches_seen, self._still_unneeded = launches, {one.name for one in found}
        if leftover.name not in self._still_unneeded:
            return False
        self._still_unneeded.remove(leftover.name)
        leftover.remove()
        return True


def _launches(folder: RunFolder) -> object:
    """Return a value that changes with every launch, here or on a host."""
    contacts = [HostFiles(folder, name).read_contact() for name in known_hosts(folder)]
    return plan_ids(folder), contacts


def _find_leftovers(folder: RunFolder, source: Source | None) -> Iterator[Leftover]:
    statuses = current_statuses(folder, remote_backends(folder, ssh=False).values())
    yield from open_backend(LOCAL, folder).leftovers()
    if folder.damaged:  # then what is needed is unknown
        return
    runs = os.path.dirname(folder.path)
    paths = [("scratch folder", f"{runs}/{name}/{folder.name}") for name in _SCRATCH]
    plans = read_plans(folder)
    withdrawn = {job_id for plan in plans for job_id in plan.withdrawn}
    if withdrawn:
        withdrawn -= _todays_jobs(source, plans)
    unfinished = []
    for status in statuses:
        is_withdrawn = status.job.id in withdrawn and not (status.last_grant or status.is_remote)
        if status.state == "pruned":
            paths.append(("pruned job folder", folder.job_dir(status.job.id)))
        elif is_withdrawn and status.last.needs_attempt:
            paths.append(("withdrawn job folder", folder.job_dir(status.job.id)))
        elif status.state != "done":
            unfinished.append(status)
    for name in _unused_snapshots(plans, unfinished):
        paths.append(("snapshot", f"{folder.snapshots}/{name}"))
    for kind, path in paths:
        if os.path.isdir(path) and not os.path.islink(path):
            yield Leftover(kind, path, _size_of(path), functools.partial(shutil.rmtree, path))


def _todays_jobs(source: Source | None, plans: Sequence[Plan]) -> set[str]:
    """Return the ids in the experiment's grid as it is now, which the next launch would resume.

    For a run folder, the experiment is the file of its newest launch, if that can still be loaded.
    """
    if source is not None and not folder_named(source):
        return _ids_in_grid(source, plans)
    newest = plans[-1]
    with contextlib.suppress(SweepError):
        return _ids_in_grid(os.path.join(newest.program.directory, newest.origin.experiment), plans)
    return set()


def _ids_in_grid(source: Source, plans: Sequence[Plan]) -> set[str]:
    grids = as_last_searched(load_experiment(source), plans).grids({})
    return {job.id for grid in grids.values() for job in grid.jobs}


def _unused_snapshots(plans: Sequence[Plan], unfinished: Sequence[JobStatus]) -> list[str]:
    """Return the snapshots that neither the newest plan nor an unfinished job runs from."""
    needed_plans = {plan.id for plan in plans[-1:]}
    for status in unfinished:
        needed_plans.add(status.plan.id)
        if status.last_grant:
            needed_plans.add(status.last_grant.id)
        if status.state == "running" and status.last.claim:
            needed_plans.add(status.last.claim.plan)
    names = {plan.id: plan.program.snapshot["name"] for plan in plans if plan.program.snapshot}
    needed = {name for plan_id, name in names.items() if plan_id in needed_plans}
    return sorted(set(names.values()) - needed)


def _size_of(folder: str) -> int:
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return sum(os.lstat(path).st_size for path in paths)
