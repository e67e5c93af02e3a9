"""`clean`: finding what a sweep no longer needs, and removing it only while that is still so."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..backends.protocol import Leftover
from ..backends.registry import LOCAL, open_backend, open_study
from ..errors import SweepError
from ..loading.sources import Source, folder_named
from ..records.plans import Plan
from ..state.selection import Filters, Selection
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, known_hosts
from ..store.links import remove_dead_links
from ..store.plans import plan_ids, read_plans
from .arguments import public
from .looking import backends_of, current_stages
from .statuses import sweeps

_SCRATCH = (".debug", ".dry-run", ".check")


@public
def clean(source: Source | None = None, *, remove: bool = False) -> list[Leftover]:
    """List what a sweep, or every sweep here, no longer needs on this machine. `remove` removes it.

    That is finished tmux sessions, snapshots that no unfinished job runs from, the output of
    withdrawn and pruned jobs, and scratch folders. Each `Leftover` also has its own `remove()`,
    which does nothing and returns False if a launch has since needed it again.
    """
    if source is None:
        folders = [sweep.folder for sweep in sweeps()]
    else:
        folders = Selection(source).folders
    listed = (leftover for folder in folders for leftover in _Cleaner(folder, source).leftovers())
    leftovers = list(dict.fromkeys(listed))  # stages share a session
    if remove:
        return [leftover for leftover in leftovers if leftover.remove()]
    return leftovers


class _Cleaner:
    """This lists one folder's leftovers, and decides again when each is to be removed."""

    def __init__(self, folder: RunFolder, source: Source | None) -> None:
        self._folder = folder
        self._source = source
        self._launches_seen: object = None
        self._still_unneeded: set[str] = set()

    def leftovers(self) -> Iterator[Leftover]:
        for leftover in _find_leftovers(self._folder, self._source):
            yield replace(leftover, remove=functools.partial(self._remove, leftover))

    def _remove(self, leftover: Leftover) -> bool:
        # Only a launch can make a job needed again, so one look serves until there is another.
        launches = _launches(self._folder)
        if launches != self._launches_seen:
            self._launches_seen = launches
            unneeded = _find_leftovers(self._folder, self._source)
            self._still_unneeded = {each.name for each in unneeded}
        if leftover.name not in self._still_unneeded:
            return False
        self._still_unneeded.remove(leftover.name)
        leftover.remove()
        if not self._still_unneeded:
            remove_dead_links(self._folder)
        return True


def _launches(folder: RunFolder) -> object:
    """Return a value that changes with every launch, here or on a host."""
    contacts = [HostFiles(folder, name).read_contact() for name in known_hosts(folder)]
    return plan_ids(folder), contacts


def _find_leftovers(folder: RunFolder, source: Source | None) -> Iterator[Leftover]:
    statuses = current_stages([folder], backends_of([folder], ssh=False))[folder]
    yield from open_backend(LOCAL, folder).leftovers()
    reader = open_study().look().at(folder).reader
    reader.entries()
    if reader.damaged:  # then it is unknown what is needed
        return
    runs = os.path.dirname(folder.path)
    paths = [("scratch folder", f"{runs}/{name}/{folder.name}") for name in _SCRATCH]
    abandoned = _abandoned(folder, source, statuses)
    unfinished = []
    for status in statuses:
        if status.state.name == "pruned":
            paths.append(("pruned job folder", folder.job_dir(status.job.id)))
        elif status.job.id in abandoned:
            paths.append(("withdrawn job folder", folder.job_dir(status.job.id)))
        elif not status.is_done:
            unfinished.append(status)
    for name in _unused_snapshots(reader.plans, unfinished):
        paths.append(("snapshot", f"{folder.snapshots}/{name}"))
    for kind, path in paths:
        if os.path.isdir(path) and not os.path.islink(path):
            yield Leftover(kind, path, _size_of(path), functools.partial(shutil.rmtree, path))


def _abandoned(folder: RunFolder, source: Source | None, statuses: Sequence[JobStatus]) -> set[str]:
    """Return the unfinished jobs that were withdrawn, and that no experiment has taken back."""
    withdrawn = [
        status
        for status in statuses
        if status.entry.grant is None and not status.is_remote and status.last.needs_attempt
    ]
    if not withdrawn:
        return set()
    ever_withdrawn = {job_id for plan in read_plans(folder) for job_id in plan.withdrawn}
    withdrawn = [status for status in withdrawn if status.job.id in ever_withdrawn]
    for experiment in _experiments(folder, source, withdrawn):
        with contextlib.suppress(SweepError):  # the file is gone, or no longer has this stage
            selection = Selection(experiment, Filters(stage=folder.name))
            grids = selection.grids.get(folder)
            if grids:
                default = selection.default_flags(folder, statuses)
                withdrawn = [s for s in withdrawn if not grids.gives(s, default)]
    return {status.job.id for status in withdrawn}


def _experiments(
    folder: RunFolder, source: Source | None, statuses: Iterable[JobStatus]
) -> Iterator[Source]:
    """Yield the experiment that was named, if one was, and each file that launched these jobs."""
    if source is not None and not folder_named(source):
        yield source
    for origin in {status.plan.origin.experiment for status in statuses}:
        yield os.path.join(folder.project, origin)


def _unused_snapshots(plans: Sequence[Plan], unfinished: Sequence[JobStatus]) -> list[str]:
    """Return the snapshots that neither the newest plan nor an unfinished job runs from."""
    needed_plans = {plan.id for plan in plans[-1:]}
    for status in unfinished:
        needed_plans |= {status.plan.id, status.entry.granting_plan.id}
        if status.is_running and status.last.claim:
            needed_plans.add(status.last.claim.plan)
    names = {plan.id: plan.program.snapshot.name for plan in plans if plan.program.snapshot}
    needed = {name for plan_id, name in names.items() if plan_id in needed_plans}
    return sorted(set(names.values()) - needed)


def _size_of(folder: str) -> int:
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return sum(os.lstat(path).st_size for path in paths)
