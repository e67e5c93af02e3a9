"""What an upstream job or search means to the jobs that need it. This module is pure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..parameters.jobs import Needs
from ..records.plans import PlannedJob
from .facts import Wait
from .states import NOT_LAUNCHED, JobStatus

HELD_BACK = "held back"


def joined_needs(jobs: Iterable[PlannedJob]) -> Needs:
    """Return all that these jobs need. A search starts only when each of its jobs could."""
    joined: dict[str, dict[str, None]] = defaultdict(dict)
    for job in jobs:
        for name, ids in (job.needs or {}).items():
            joined[name] |= dict.fromkeys(ids)
    return {name: list(ids) for name, ids in joined.items()}


def wait_for_job(stage: str, job_id: str, status: JobStatus | None) -> Wait | None:
    """Return what waiting for this upstream job amounts to, or None if it is done."""
    if status is None:
        return Wait(stage, job_id, NOT_LAUNCHED, is_coming=False)
    if status.is_done:
        return None
    if status.is_held_back:
        return Wait(stage, job_id, HELD_BACK, is_coming=False)
    return Wait(stage, job_id, status.state.name, status.can_advance)


def wait_for_search(stage: str, search_id: str, statuses: Sequence[JobStatus]) -> Wait:
    """Return what waiting for a search that is not over amounts to, given all of its jobs."""
    if not statuses:
        return Wait(stage, search_id, NOT_LAUNCHED, is_coming=False)
    # Even with every job done, a worker has yet to choose among them.
    is_choosing = all(status.awaits_decision for status in statuses)
    if is_choosing or any(status.can_advance for status in statuses):
        return Wait(stage, search_id, "tuning", is_coming=True)
    if any(status.is_held_back for status in statuses):
        return Wait(stage, search_id, HELD_BACK, is_coming=False)
    return Wait(stage, search_id, "stopped", is_coming=False)
