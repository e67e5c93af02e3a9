"""The stages of a study: which jobs need each other, and so belong on one machine."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..parameters.jobs import Job
from ..text import count
from .sweep import Sweep

Unit = tuple[str, str]
"""A unit is what a job can need: a stage's name, with the id of a job or of a whole search."""

EVERY_STAGE = "*"
FILE_ENDINGS = (".py", ".yaml", ".yml", ".json")


class Stage(NamedTuple):
    """A stage is one sweep of a study, with its jobs and the id of each of its searches."""

    name: str
    jobs: Sequence[Job]
    searches: Mapping[str, str]

    def unit(self, job: Job) -> Unit:
        """Return the unit that a job belongs to: its search if it is tuned, or else itself."""
        if job.role:
            return self.name, self.searches[job.role.search]
        return self.name, job.id


def is_stage_name(need: object) -> bool:
    """Return whether an entry of `needs` is a stage's name, rather than a file or a `Sweep`."""
    return isinstance(need, str) and not need.lower().endswith(FILE_ENDINGS)


def last_stages(defined: Mapping[str, Sweep]) -> dict[str, Sweep]:
    """Return those of the defined sweeps that no other sweep needs."""
    to_visit = list(defined.values())
    needed: set[object] = set()
    while to_visit:
        for need in to_visit.pop().needs:
            if not isinstance(need, Sweep):
                needed.add(need)
            elif need.name not in needed:
                needed.add(need.name)
                to_visit.append(need)
    return {key: sweep for key, sweep in defined.items() if sweep.name not in needed}


def with_only_needed(stages: Sequence[Stage], wanted: Sequence[Sequence[Job]]) -> list[Stage]:
    """Narrow each stage to its `wanted` jobs, and those that any wanted job needs, directly or not.

    Each stage must come after those that it needs.
    """
    narrowed = []
    needed: set[Unit] = set()
    for stage, jobs in zip(reversed(stages), reversed(wanted), strict=True):
        if needed:
            ids = {job.id for job in jobs}
            jobs = [job for job in stage.jobs if job.id in ids or stage.unit(job) in needed]
        narrowed.append(stage._replace(jobs=jobs))
        if stage is not stages[0]:  # the first needs nothing, and may be large
            needed |= needed_by(jobs)
    narrowed.reverse()
    return narrowed


def needed_by(jobs: Iterable[Job]) -> set[Unit]:
    """Return the units that any of the jobs needs directly."""
    # Many jobs share one long list of ids, so each list is read only once.
    distinct_lists = {}
    for job in jobs:
        for name, ids in (job.needs or {}).items():
            distinct_lists[id(ids)] = (name, ids)
    return {(name, needed_id) for name, ids in distinct_lists.values() for needed_id in ids}


def families(stages: Sequence[Stage]) -> list[list[Unit]]:
    """Group the units that are joined by needs, and so must share a disk.

    The groups come in the order of the last stage's jobs.
    """
    # This is a union-find: two units are in one group if their parents lead to the same root.
    parents: dict[Unit, Unit] = {}

    def root(unit: Unit) -> Unit:
        parent = parents.setdefault(unit, unit)
        while parent != unit:
            grandparent = parents[parent]
            parents[unit] = grandparent  # This shortens the path for the next search.
            unit = parent
            parent = grandparent
        return unit

    for stage in stages:
        for job in stage.jobs:
            for need in needed_by([job]):
                parents[root(need)] = root(stage.unit(job))
    groups: dict[Unit, list[Unit]] = defaultdict(list)
    for stage in reversed(stages):
        for unit in dict.fromkeys(map(stage.unit, stage.jobs)):
            groups[root(unit)].append(unit)
    return list(groups.values())


def deal_groups(groups: Sequence[list[Unit]], share_count: int) -> list[list[Unit]]:
    """Deal out whole groups, largest first, each to the share that has the fewest units so far.

    Shares that get nothing are left out.
    """
    shares: list[list[Unit]] = [[] for _ in range(min(share_count, len(groups)))]
    loads = [(0, index) for index in range(len(shares))]
    for group in sorted(groups, key=len, reverse=True):
        load, index = loads[0]
        shares[index] += group
        heapq.heapreplace(loads, (load + len(group), index))
    return shares


def uneven(groups: Sequence[list[Unit]], outcome: str) -> str:
    """Return a message that explains why machines get uneven shares. It ends with `outcome`."""
    return (
        f"Jobs that need each other go to one machine. They form {count(len(groups), 'group')} "
        f"of up to {max(map(len, groups)):,}, so {outcome}."
    )
