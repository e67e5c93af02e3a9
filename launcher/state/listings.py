"""A host's listing: the status of each job on its own disk, in a form that can be stored."""

from collections.abc import Iterable

import msgspec

from ..records.plans import PlannedJob
from ..store.encoding import as_json, decode
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, StoredListing
from .facts import Allocation, Entry, Grant, SearchFacts, Workers
from .states import HostReport, JobStatus, LastAttempt, State


class _ListedJob(msgspec.Struct):
    """A `JobStatus` that names its plans by their ids."""

    job: PlannedJob
    plan: str
    last: LastAttempt
    state: State
    report: HostReport
    grant: tuple[str, int | None, int | None] | None = None
    workers: Workers = "present"
    allocation: Allocation | None = None
    search: SearchFacts | None = None


def to_listing(statuses: Iterable[JobStatus]) -> StoredListing:
    plans = {}
    jobs = []
    for status in statuses:
        job, plan, grant, _ = status.entry
        plans[plan.id] = plan
        listed = _ListedJob(
            job=job,
            plan=plan.id,
            last=status.last,
            state=status.state,
            report=status.report or HostReport(),
            workers=status.workers,
            allocation=status.allocation,
            search=status.search,
        )
        if grant:
            plans[grant.plan.id] = grant.plan
            listed.grant = grant.plan.id, grant.attempt, grant.allocation
        jobs.append(listed)
    return StoredListing(plans, as_json(jobs))


def from_listing(listing: StoredListing, host: str) -> list[JobStatus]:
    """Return the statuses in the listing of the host with this name."""
    statuses = []
    for listed in decode(list[_ListedJob], listing.jobs):
        grant = None
        if listed.grant:
            plan_id, attempt, allocation = listed.grant
            grant = Grant(listing.plans[plan_id], attempt, allocation)
        status = JobStatus(
            entry=Entry(listed.job, listing.plans[listed.plan], grant, listed.job.needs),
            last=listed.last,
            state=listed.state,
            workers=listed.workers,
            allocation=listed.allocation,
            search=listed.search,
            host=host,
            report=listed.report,
        )
        statuses.append(status)
    return statuses


def listed_statuses(folder: RunFolder, host: str) -> list[JobStatus]:
    """Return what a host with its own disk last said of its jobs."""
    return from_listing(HostFiles(folder, host).read_listing(), host)
