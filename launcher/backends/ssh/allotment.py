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
    by_host: dict[str, list[Job]]
    left: Counter[tuple[str, str]]
    """Unfinished jobs that stay with a host which is not in this launch, by host and state."""


def share_out(
    jobs: Sequence[Job],
    statuses: Mapping[str, JobStatus],
    slots: Mapping[str, int],
    handed_over: Collection[str],
    homes: Mapping[str, str] | None = None,
) -> Shares:
    """`homes` names the host for each job that is free to move. Without it they are spread."""
    own: dict[str, list[Job]] = {name: [] for name in slots}
    left: Counter[tuple[str, str]] = Counter()
    free = []
    searches = defaultdict(list)
    for job in jobs:
        status = statuses.get(job.id)
        if job.role:
            searches[job.role.search].append(job)
        elif status and status.is_done:
            continue
        elif status is None or status.host in handed_over or _may_move(status):
            free.append([job])
        elif status.host in own:
            own[status.host].append(job)
        elif status.host:
            left[status.host, status.state.name] += 1
    for search in searches.values():  # whole, since its candidates are compared in one folder
        known = (statuses[job.id] for job in search if job.id in statuses)
        held = [s for s in known if s.host and s.host not in handed_over and not _may_move(s)]
        if not held:
            free.append(search)
        elif (host := held[0].host or "") in own:
            own[host] += search
        else:
            left.update((host, s.state.name) for s in held if not s.is_finished)
    launching = {job.id for job in jobs}
    busy = Counter({name: len(kept) for name, kept in own.items()}) + Counter(
        status.host or ""
        for job_id, status in statuses.items()
        if job_id not in launching and status.is_live
    )
    order = {job.id: number for number, job in enumerate(jobs)}
    if homes:
        for part in free:
            own[homes[part[0].id]] += part
    else:
        for name, parts in spread(free, slots, busy, len).items():
            own[name] += itertools.chain(*parts)
    return Shares({name: sorted(own[name], key=lambda job: order[job.id]) for name in slots}, left)


def share_stages(
    stages: Sequence[Stage],
    statuses: Sequence[Mapping[str, JobStatus]],
    slots: Mapping[str, int],
    handed_over: Collection[str],
    sharing: Collection[str],
    over: Collection[str] = (),
) -> tuple[list[Shares], list[str]]:
    """Jobs that need each other go to one host. `sharing` has those that see this disk.

    The jobs of a search that is `over` go only to a host that needs it and lacks it.
    Returns each stage's shares, and notes.
    """
    known = list(zip(stages, statuses, strict=True))
    holders, work = defaultdict[Unit, Counter[str]](Counter), Counter[Unit]()
    for stage, own in known:
        for job in stage.jobs:
            status = own.get(job.id)
            work[stage.unit(job)] += not (job.id in over or (status and status.is_finished))
            if status and status.host in slots and not _may_move(status):
                holders[stage.unit(job)][status.host or ""] += 1
    groups, free, load = families(stages), [], Counter[str]()
    homes: dict[Unit, str] = {}

    def size(group: list[Unit]) -> int:
        return sum(work[unit] for unit in group)

    def settle(group: list[Unit], host: str) -> None:
        homes.update(dict.fromkeys(group, host))
        load[host] += size(group)

    for group in groups:
        if held := Counter(host for unit in group for host in holders[unit].elements()):
            settle(group, held.most_common(1)[0][0])
        else:
            free.append(group)
    for host, given in spread(sorted(free, key=size, reverse=True), slots, load, size).items():
        for group in given:
            settle(group, host)
    shares = [
        share_out(
            [job for job in stage.jobs if job.id not in over],
            own,
            slots,
            handed_over,
            {job.id: homes[stage.unit(job)] for job in stage.jobs},
        )
        for stage, own in known
    ]
    notes = []
    fair = load.total() / sum(slots.values())
    if any(abs(load[host] - fair * number) > 1 for host, number in slots.items()):
        loads = ", ".join(f"{host} has {load[host]:,}" for host in slots)
        notes.append(uneven(groups, loads))
    for host in slots:
        if copies := _add_copies(host, host in sharing, known, shares):
            notes.append(f"{host} repeats {count(copies, 'job')} that it needs, of another disk.")
    return shares, notes


def _add_copies(
    host: str,
    shares_disk: bool,
    stages: Sequence[tuple[Stage, Mapping[str, JobStatus]]],
    shares: Sequence[Shares],
) -> int:
    """Of what the host's jobs need, and would not find there."""
    needed, copies = set[Unit](), 0
    for (stage, statuses), share in zip(reversed(stages), reversed(shares), strict=True):
        own = share.by_host[host]
        at_hand = {stage.unit(job) for job in own} | {
            stage.unit(job)
            for job in stage.jobs
            if (status := statuses.get(job.id))
            and not (_may_move(status) or status.last.is_deleted)
            and (status.host == host or (shares_disk and not status.is_remote))
        }
        missing = needed - at_hand
        more = [job for job in stage.jobs if stage.unit(job) in missing]
        own += more
        needed |= needed_by(own)
        copies += len(more)
    return copies


def _may_move(status: JobStatus) -> bool:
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
    """Give each job in turn to the host that would then have the fewest for each of its slots."""
    shares: dict[str, list[Item]] = {host: [] for host in slots}

    loads = Counter(busy)
    for job in jobs:
        more = size(job)
        *_, host = min(((loads[name] + more) / own, -own, name) for name, own in slots.items())
        shares[host].append(job)
        loads[host] += more
    return shares
