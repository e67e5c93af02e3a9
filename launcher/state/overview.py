"""Every job of a sweep: this folder's own, and those that hosts with their own disks reported."""

import dataclasses
from collections.abc import Iterator, Mapping

from .folder import RunFolder
from .hosts import HostFiles, KnownHost, known_hosts
from .processes import this_host
from .reports import from_report
from .status import JobStatus, read_statuses

_RANK = {"done": 3, "running": 2, "pending": 1}


def read_overview(folder: RunFolder) -> list[JobStatus]:
    """Where two places have the same job, the one that has come furthest speaks for it."""
    best: dict[str, JobStatus] = {}
    for status in read_every_copy(folder):
        rival = best.get(status.job.id)
        if rival is None or _progress(status) > _progress(rival):
            best[status.job.id] = status
    return list(best.values())


def read_every_copy(folder: RunFolder) -> Iterator[JobStatus]:
    hosts = known_hosts(folder)
    sharing = {known.machine: name for name, known in hosts.items() if known.shared}
    for status in read_statuses(folder):
        name = sharing.get(status.machine) if sharing and status.task is None else None
        yield dataclasses.replace(status, host=name) if name else status
    for known in hosts.values():
        if not known.shared:
            yield from _reported(folder, known, hosts)


def _reported(
    folder: RunFolder, known: KnownHost, hosts: Mapping[str, KnownHost]
) -> Iterator[JobStatus]:
    host_files = HostFiles(folder, known.name)
    orders = host_files.orders().values()
    handed_over = {job for order in orders if order.action == "hand-over" for job in order.jobs}
    void = {job for order in orders if order.action == "void" for job in order.jobs}
    # Hosts may share a disk with each other. Each knows best about its own jobs.
    others = {other.machine for other in hosts.values()} - {known.machine, this_host()}
    for status in from_report(host_files.read_report(), host=known.name, is_reported=True):
        job_id = status.job.id
        is_given_up = job_id in void or (job_id in handed_over and status.state != "done")
        if not is_given_up and status.machine not in others:
            yield status


def _progress(status: JobStatus) -> tuple[int, float]:
    outcome = status.last.outcome
    if status.state == "done" and outcome:  # the first to finish, so that a result never changes
        return _RANK["done"], -outcome.ended
    return _RANK.get(status.state, 0), status.last.number
