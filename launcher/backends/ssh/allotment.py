"""Which host gets which job. A job stays where it is, unless it has nothing to lose by moving."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ...parameters.jobs import Job
from ...planning.stages import Stage, Unit, families, needed_by, uneven
from ...state.states import JobStatus
from ...text import count

Item = TypeVar("Item")


@dataclass(frozen=True)
class Shares:
    """How the jobs of one stage are divided among hosts."""

    by_host: dict[str, list[Job]]
    left: Counter[tuple[str, str]]
    """This counts the unfinished jobs that stay on hosts outside this launch, by host and state."""


def share_out(
    jobs: Sequence[Job],
    statuses: Mapping[str, JobStatus],
    slots: Mapping[str, int],
    handed_over: Collection[str],
    homes: Mapping[str, str] | None = None,
) -> Shares:
    """Divide one stage's jobs among the hosts in `slots`.

    The jobs of hosts that are `handed_over` are free to move, as are jobs that have not begun.
    `homes` names the host for each such job. Without it, they are spread by the hosts' load.
    """
    shares, movable = _keep_in_place(jobs, statuses, slots, handed_over)
    by_host = shares.by_host
    if homes:
        for group in movable:
            by_host[homes[group[0].id]] += group
    else:
        launching = {job.id for job in jobs}
        busy = Counter({host: len(kept) for host, kept in by_host.items()})
        for job_id, status in statuses.items():
            if job_id not in launching and status.is_live:
                busy[status.host or ""] += 1
        for host, groups in spread(movable, slots, busy, len).items():
            by_host[host] += itertools.chain(*groups)
    order = {job.id: number for number, job in enumerate(jobs)}
    for host_jobs in by_host.values():
        host_jobs.sort(key=lambda job: order[job.id])
    return shares


def _keep_in_place(
    jobs: Sequence[Job],
    statuses: Mapping[str, JobStatus],
    hosts: Iterable[str],
    handed_over: Collection[str],
) -> tuple[Shares, list[list[Job]]]:
    """Return the shares of the jobs that stay, and the other jobs in groups that move together."""
    by_host: dict[str, list[Job]] = {host: [] for host in hosts}
    left: Counter[tuple[str, str]] = Counter()
    movable = []
    searches = defaultdict(list)
    for job in jobs:
        status = statuses.get(job.id)
        if job.role:
            searches[job.role.search].append(job)
        elif status and status.is_done:
            continue
        elif status is None or status.host in handed_over or _may_move(status):
            movable.append([job])
        elif status.host in by_host:
            by_host[status.host].append(job)
        elif status.host:
            left[status.host, status.state.name] += 1
    # A search stays or moves whole, because its candidates are compared in one folder.
    for search in searches.values():
        launched = [statuses[job.id] for job in search if job.id in statuses]
        staying = [
            status
            for status in launched
            if status.host and status.host not in handed_over and not _may_move(status)
        ]
        if not staying:
            movable.append(search)
            continue
        host = staying[0].host or ""
        if host in by_host:
            by_host[host] += search
        else:
            left.update((host, status.state.name) for status in staying if not status.is_finished)
    return Shares(by_host, left), movable


def share_stages(
    stages: Sequence[Stage],
    statuses: Sequence[Mapping[str, JobStatus]],
    slots: Mapping[str, int],
    handed_over: Collection[str],
    sharing: Collection[str],
    over: Collection[Unit] = (),
) -> tuple[list[Shares], list[str]]:
    """Divide several stages among hosts, so that jobs that need each other go to one host.

    `sharing` names the hosts that see this machine's disk. `over` has the searches that have
    ended, which go only to a host that needs them and lacks them.
    Return each stage's shares, and notes for the user.
    """
    stages_with_statuses = list(zip(stages, statuses, strict=True))
    groups = families(stages)
    homes, load = _place_families(groups, stages_with_statuses, slots, over)
    shares = []
    for stage, stage_statuses in stages_with_statuses:
        jobs = [job for job in stage.jobs if stage.unit(job) not in over]
        job_homes = {job.id: homes[stage.unit(job)] for job in stage.jobs}
        shares.append(share_out(jobs, stage_statuses, slots, handed_over, job_homes))
    notes = []
    jobs_per_slot = load.total() / sum(slots.values())
    if any(abs(load[host] - jobs_per_slot * number) > 1 for host, number in slots.items()):
        loads = ", ".join(f"{host} has {load[host]:,}" for host in slots)
        notes.append(uneven(groups, loads))
    for host in slots:
        copies = _add_copies(host, host in sharing, stages_with_statuses, shares)
        if copies:
            notes.append(f"{host} repeats {count(copies, 'job')} that it needs, of another disk.")
    return shares, notes


def _place_families(
    groups: Sequence[list[Unit]],
    stages: Sequence[tuple[Stage, Mapping[str, JobStatus]]],
    slots: Mapping[str, int],
    over: Collection[Unit],
) -> tuple[dict[Unit, str], Counter[str]]:
    """Return the host of each unit, and how many unfinished jobs that gives each host.

    A family goes to the host that already has most of its jobs. The rest are spread, largest first.
    """
    holders: dict[Unit, Counter[str]] = defaultdict(Counter)
    unfinished: Counter[Unit] = Counter()
    for stage, statuses in stages:
        for job in stage.jobs:
            status = statuses.get(job.id)
            if stage.unit(job) not in over and not (status and status.is_finished):
                unfinished[stage.unit(job)] += 1
            if status and status.host in slots and not _may_move(status):
                holders[stage.unit(job)][status.host or ""] += 1
    homes: dict[Unit, str] = {}
    load: Counter[str] = Counter()

    def size(group: list[Unit]) -> int:
        return sum(unfinished[unit] for unit in group)

    def settle(group: list[Unit], host: str) -> None:
        homes.update(dict.fromkeys(group, host))
        load[host] += size(group)

    movable = []
    for group in groups:
        jobs_by_host: Counter[str] = Counter()
        for unit in group:
            jobs_by_host.update(holders[unit])
        if jobs_by_host:
            [(host, _)] = jobs_by_host.most_common(1)
            settle(group, host)
        else:
            movable.append(group)
    movable.sort(key=size, reverse=True)
    for host, given in spread(movable, slots, load, size).items():
        for group in given:
            settle(group, host)
    return homes, load


def _add_copies(
    host: str,
    shares_disk: bool,
    stages: Sequence[tuple[Stage, Mapping[str, JobStatus]]],
    shares: Sequence[Shares],
) -> int:
    """Add to a host's shares the jobs that it needs and would not find there. Return how many."""
    needed: set[Unit] = set()
    copies = 0
    for (stage, statuses), share in zip(reversed(stages), reversed(shares), strict=True):
        host_jobs = share.by_host[host]
        at_hand = {stage.unit(job) for job in host_jobs}
        for job in stage.jobs:
            status = statuses.get(job.id)
            if not status or _may_move(status) or status.last.is_deleted:
                continue
            if status.host == host or (shares_disk and not status.is_remote):
                at_hand.add(stage.unit(job))
        missing = needed - at_hand
        repeated = [job for job in stage.jobs if stage.unit(job) in missing]
        host_jobs.extend(repeated)
        needed |= needed_by(host_jobs)
        copies += len(repeated)
    return copies


def _may_move(status: JobStatus) -> bool:
    """Return whether a job has to run, and would lose nothing by running on another host."""
    if status.is_running or not status.last.needs_attempt:
        return False
    if status.host is None:
        return not status.is_queued
    return not status.is_pending and not status.last.number


def spread(
    jobs: Iterable[Item],
    slots: Mapping[str, int],
    busy: Mapping[str, int],
    size: Callable[[Item], int] = lambda _: 1,
) -> dict[str, list[Item]]:
    """Give each job in turn to the host that would then have the fewest for each of its slots.

    `busy` counts the jobs that each host has already. A tie goes to the host with more slots.
    """
    shares: dict[str, list[Item]] = {host: [] for host in slots}
    loads = Counter(busy)
    for job in jobs:
        added = size(job)
        _, _, host = min(
            ((loads[name] + added) / slot_count, -slot_count, name)
            for name, slot_count in slots.items()
        )
        shares[host].append(job)
        loads[host] += added
    return shares
