"""How long jobs have run, how long they have been silent, and how long is left."""

import time
from collections import defaultdict
from collections.abc import Sequence

from ..store.folder import RunFolder
from ..store.output import silence
from .states import JobStatus

_WORTH_SHOWING_SECONDS = 600


def seconds_taken(status: JobStatus) -> float | None:
    """Return how long the job's last attempt ran, or has run so far."""
    claim, outcome = status.last.claim, status.last.outcome
    if claim is None or status.state.name in ("pending", "lost"):
        return None
    if outcome:
        return max(0.0, outcome.ended - claim.started)
    if status.is_running:
        return max(0.0, time.time() - claim.started)
    return None


def seconds_silent(folder: RunFolder, status: JobStatus) -> float | None:
    """Return how long a running job has neither printed nor written, if that is a long time."""
    if status.report:
        return status.report.silence
    if not status.is_running:
        return None
    return silence(folder.log(status.job.id, status.last.number), _WORTH_SHOWING_SECONDS)


def seconds_left(statuses: Sequence[JobStatus]) -> float | None:
    """Estimate how long the live jobs will take, or return None if there is nothing to go by.

    A job is expected to take as long as its other seeds did. If none has finished, it is expected
    to take as long as the average job, or as any of them has been running.
    """
    live = [status for status in statuses if status.is_live]
    running = sum(status.is_running for status in live)
    if not running or any(status.search for status in live):  # a search may skip any job
        return None
    taken = defaultdict(list)
    for status in statuses:
        seconds = seconds_taken(status)
        if status.is_done and seconds is not None:
            taken[status.plan.group_of(status.job)].append(seconds)
    if not taken:
        return None
    by_group = {group: sum(seconds) / len(seconds) for group, seconds in taken.items()}
    average = sum(by_group.values()) / len(by_group)
    groups = [status.plan.group_of(status.job) for status in live]
    so_far = [seconds_taken(status) or 0 for status in live]
    untimed = dict.fromkeys(set(groups) - by_group.keys(), average)
    for group, seconds in zip(groups, so_far, strict=True):
        if group in untimed:
            untimed[group] = max(untimed[group], seconds)
    is_overdue = any(seconds > average for seconds in untimed.values())
    if is_overdue and running == len(live):  # nothing says when the last job will end
        return None
    expected = by_group | untimed
    left = [max(0.0, expected[group] - spent) for group, spent in zip(groups, so_far, strict=True)]
    return max(sum(left) / running, *left)
