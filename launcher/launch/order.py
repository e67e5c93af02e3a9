"""The order in which a plan's jobs start, and which of them start together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..parameters.jobs import Job
from ..store.plans import Plan, PlannedJob

Item = TypeVar("Item")


def longest_first(items: Iterable[Item], seconds: Callable[[Item], float | None]) -> Iterator[Item]:
    """Those of unknown length first, as they come. Then the rest, longest first.

    `seconds` is asked as late as can be, since lengths become known while the first ones run.
    """
    known = []
    for item in items:
        if length := seconds(item):
            known.append((length, item))
        else:
            yield item
    yield from (item for _, item in sorted(known, key=lambda entry: -entry[0]))


def packs_of(plan: Plan, jobs: Iterable[Job | PlannedJob]) -> list[list[str]]:
    """The ids that each process would be given: up to `pack` jobs that differ only in seed."""
    groups, size = defaultdict(list), plan.resources.pack
    for job in jobs:
        groups[plan.group_of(job) if size > 1 else job.id].append(job.id)
    return [ids[at : at + size] for ids in groups.values() for at in range(0, len(ids), size)]
