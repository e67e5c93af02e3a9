"""Which of a plan's jobs start together."""

from collections import defaultdict
from collections.abc import Iterable

from ..parameters.jobs import Job
from ..records.plans import Plan, PlannedJob


def packs_of(plan: Plan, jobs: Iterable[Job | PlannedJob]) -> list[list[str]]:
    """Return the ids that each process would be given: up to `pack` that differ only in seed."""
    size = plan.resources.pack
    if size == 1:
        return [[job.id] for job in jobs]
    groups = defaultdict(list)
    for job in jobs:
        groups[plan.group_of(job)].append(job.id)
    return [ids[at : at + size] for ids in groups.values() for at in range(0, len(ids), size)]
