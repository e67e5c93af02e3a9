"""A sweep's jobs on every disk. One job may have a copy here and on several hosts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ..records.hosts import KnownHost
from ..records.plans import Plan
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, known_hosts
from ..store.plans import read_plans
from ..store.processes import this_host
from ..store.pulled import read_pulled
from .listings import listed_statuses
from .resolve import with_output_kept
from .states import JobStatus
from .study import Look

Stages = dict[RunFolder, list[JobStatus]]
"""This has the jobs of each stage. Each stage comes after those that it needs."""

_RANK = {"done": 4, "running": 3, "pending": 2, "pruned": 1}


def read_stages(look: Look, folders: Iterable[RunFolder]) -> Stages:
    """Return one status for each job of these folders."""
    return {folder: best_copies(look, folder) for folder in folders}


def best_copies(look: Look, folder: RunFolder) -> list[JobStatus]:
    """Return one status for each job. Of several copies, the one that has come furthest counts."""
    best: dict[str, JobStatus] = {}
    for status in every_copy(look, folder):
        rival = best.get(status.job.id)
        if rival is None or _progress(status) > _progress(rival):
            best[status.job.id] = status
    return list(best.values())


def spare_copies(look: Look, folder: RunFolder) -> list[JobStatus]:
    """Return the copies that are done, of jobs for which another disk's copy counts."""
    if all(known.shared for known in known_hosts(folder).values()):
        return []
    by_job = defaultdict(list)
    for status in every_copy(look, folder):
        if status.is_done:
            by_job[status.job.id].append(status)
    ranked = (sorted(copies, key=_progress, reverse=True) for copies in by_job.values())
    return [status for copies in ranked for status in copies[1:]]


def every_copy(look: Look, folder: RunFolder) -> Iterator[JobStatus]:
    """Yield the status of each job in this folder, and of each job on a host's own disk."""
    hosts = known_hosts(folder)
    sharing = {known.machine: name for name, known in hosts.items() if known.shared}
    for status in look.at(folder).statuses:
        if sharing and status.allocation is None:
            yield status._replace(host=sharing.get(status.machine))
        else:
            yield status
    for known in hosts.values():
        if not known.shared:
            yield from _on_own_disk(folder, known, hosts)


def stage_folders(folder: RunFolder) -> list[RunFolder]:
    """Return the folders that this one's plans need, each after its own needs, and then itself."""
    seen = set()
    ordered = []

    def visit(stage: RunFolder) -> None:
        if stage not in seen:
            seen.add(stage)
            for plan in _plans_on_every_disk(stage):
                for place in plan.needs.values():
                    visit(stage.beside(place))
            ordered.append(stage)

    visit(folder)
    return ordered


def _plans_on_every_disk(folder: RunFolder) -> Iterator[Plan]:
    yield from read_plans(folder)
    for name in known_hosts(folder):
        yield from HostFiles(folder, name).read_listing().plans.values()


def _on_own_disk(
    folder: RunFolder, known: KnownHost, hosts: Mapping[str, KnownHost]
) -> Iterator[JobStatus]:
    host_files = HostFiles(folder, known.name)
    handed_over = host_files.jobs_ordered("hand-over")
    void = host_files.jobs_ordered("void")
    # Hosts may share a disk with each other. Each knows best about its own jobs.
    others = {other.machine for other in hosts.values()} - {known.machine, this_host()}
    for status in listed_statuses(folder, known.name):
        job_id = status.job.id
        if status.last.is_deleted and _was_pulled_whole(folder, status):
            status = with_output_kept(status)
        is_given_up = job_id in void or (job_id in handed_over and not status.is_done)
        if not is_given_up and status.machine not in others:
            yield status


def _was_pulled_whole(folder: RunFolder, status: JobStatus) -> bool:
    pulled = read_pulled(folder, status.job.id)
    if pulled is None or not pulled.is_whole:
        return False
    return (pulled.host, pulled.done_attempt) == (status.host, status.last.number)


def _progress(status: JobStatus) -> tuple[int, bool, float]:
    outcome = status.last.outcome
    if status.is_done and outcome:
        # A pull would move this disk's own output aside, though later jobs here may need it.
        # Among hosts the first to finish counts, so that a repeat does not change the result.
        return _RANK["done"], not status.is_remote, -outcome.ended
    return _RANK.get(status.state.name, 0), False, status.last.number
