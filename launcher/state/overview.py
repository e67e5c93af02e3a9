"""Every job of a sweep: this folder's own, and those in the listings of hosts with own disks."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..store.attempts import Claim, Outcome
from ..store.files import from_json, to_json
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, KnownHost, known_hosts
from ..store.plans import Plan, PlannedJob
from ..store.processes import this_host
from ..tuning.records import Result, Trial, step_of, stored_step
from .needs import Outlook
from .status import JobStatus, LastAttempt, Wait

Stages = dict[RunFolder, list[JobStatus]]
"""Jobs by their stage, each stage after those that it needs."""

_RANK = {"done": 4, "running": 3, "pending": 2, "pruned": 1}

_PLAIN_FIELDS = ("state", "note", "metric", "times_set_aside")


def read_overviews(folders: Iterable[RunFolder]) -> Stages:
    """Of several stages, reading each once."""
    known: dict[str, Outlook] = {}
    return {f: read_overview(f, known.setdefault(f.path, Outlook(f, known=known))) for f in folders}


def read_overview(folder: RunFolder, outlook: Outlook | None = None) -> list[JobStatus]:
    """One status a job. Where two places have it, that of the one which has come furthest."""
    best: dict[str, JobStatus] = {}
    for status in read_every_copy(folder, outlook):
        rival = best.get(status.job.id)
        if rival is None or _progress(status) > _progress(rival):
            best[status.job.id] = status
    return list(best.values())


def read_every_copy(folder: RunFolder, outlook: Outlook | None = None) -> Iterator[JobStatus]:
    hosts = known_hosts(folder)
    sharing = {known.machine: name for name, known in hosts.items() if known.shared}
    for status in (outlook or Outlook(folder)).statuses:
        name = sharing.get(status.machine) if sharing and status.array_index is None else None
        yield dataclasses.replace(status, host=name) if name else status
    for known in hosts.values():
        if not known.shared:
            yield from _listed(folder, known, hosts)


def _listed(
    folder: RunFolder, known: KnownHost, hosts: Mapping[str, KnownHost]
) -> Iterator[JobStatus]:
    host_files = HostFiles(folder, known.name)
    orders = host_files.orders().values()
    handed_over = {job for order in orders if order.action == "hand-over" for job in order.jobs}
    void = {job for order in orders if order.action == "void" for job in order.jobs}
    # Hosts may share a disk with each other. Each knows best about its own jobs.
    others = {other.machine for other in hosts.values()} - {known.machine, this_host()}
    for status in from_listing(host_files.read_listing(), host=known.name, is_remote=True):
        job_id = status.job.id
        is_given_up = job_id in void or (job_id in handed_over and status.state != "done")
        if not is_given_up and status.machine not in others:
            yield status


def _progress(status: JobStatus) -> tuple[int, float]:
    outcome = status.last.outcome
    if status.state == "done" and outcome:  # the first to finish, so that a result never changes
        return _RANK["done"], -outcome.ended
    return _RANK.get(status.state, 0), status.last.number


def to_listing(statuses: Iterable[JobStatus]) -> dict[str, Any]:
    """What a host with a disk of its own sends, and what is kept of that."""
    plans: dict[str, Plan] = {}
    jobs = []
    for status in statuses:
        last, granter = status.last, status.granted_by
        plans |= {plan.id: plan for plan in (status.plan, granter) if plan}
        jobs.append(
            {
                "job": to_json(status.job),
                "last": [last.number, last.state, last.heartbeat_age],
                "claim": last.claim and to_json(last.claim),
                "outcome": last.outcome and vars(last.outcome),
                "plan": status.plan.id,
                "granted_by": granter and granter.id,
                "task": status.array_index,
                "progress": status.progress,
                "trial": status.trial
                and {
                    "asked": stored_step(status.trial.asked),
                    "results": list(map(vars, status.trial.results.values())),
                },
                "is_decided": status.is_decided,
                "silence": status.silence,
                "is_deleted": last.is_deleted,
                "is_stale": last.is_stale,
                "waits": list(map(vars, status.waits)),
                **{name: getattr(status, name) for name in _PLAIN_FIELDS},
            }
        )
    return {"plans": {key: plan.to_json() for key, plan in plans.items()}, "jobs": jobs}


def from_listing(listing: Mapping[str, Any], **extra: Any) -> list[JobStatus]:
    plans = {key: Plan.from_json(plan) for key, plan in listing.get("plans", {}).items()}
    statuses = []
    for entry in listing.get("jobs", ()):
        number, state, heartbeat_age = entry["last"]
        claim = entry["claim"] and from_json(Claim, entry["claim"])
        outcome = entry["outcome"] and from_json(Outcome, entry["outcome"])
        status = JobStatus(
            from_json(PlannedJob, entry["job"]),
            LastAttempt(
                number,
                state,
                claim,
                outcome,
                heartbeat_age,
                is_deleted=entry.get("is_deleted", False),
                is_stale=entry.get("is_stale", False),
            ),
            plans[entry["plan"]],
            plans.get(entry["granted_by"]),
            array_index=entry["task"],
            progress=entry.get("progress"),
            trial=entry.get("trial")
            and Trial(
                step_of(entry["trial"]["asked"]),
                {one["attempt"]: from_json(Result, one) for one in entry["trial"]["results"]},
            ),
            silence=entry.get("silence"),
            is_decided=entry.get("is_decided", False),
            waits=[from_json(Wait, wait) for wait in entry.get("waits", ())],
            **{name: entry[name] for name in _PLAIN_FIELDS},
            **extra,
        )
        statuses.append(status)
    return statuses
