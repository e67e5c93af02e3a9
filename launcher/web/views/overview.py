"""How each sweep stands: its progress, its failures, why jobs wait, and what runs where."""

from collections import Counter
from dataclasses import replace

from ...api.statuses import Overview
from ...state.failures import group_failures
from ...state.timing import seconds_left
from ...text import count, duration
from ..asking import Asked, Data
from .jobs import progress_of

_MOST_EXAMPLES = 5
_WAITS = {
    "halt": "held back after too many failures",
    "pause": "paused",
    "needs": "waiting for an earlier stage",
    "retry": "waiting to be tried again",
    "search": "waiting for the search to decide",
    "scheduler": "waiting in the scheduler's queue",
    "worker": "waiting for a worker to start",
    None: "waiting for a free worker or GPU",
}


def data(asked: Asked) -> Data:
    snapshot = asked.snapshot
    outside = [
        {"name": sweep.name, "jobs": len(sweep.jobs), "notes": list(sweep.notes)}
        for sweep in snapshot.sweeps
        if sweep.origin != "launched" or not snapshot.stages
    ]
    return {"sweeps": list(map(_sweep, snapshot.stages)), "outside": outside}


def _sweep(stage: Overview) -> Data:
    name = stage.folder.name
    statuses = [
        status for status in stage.chosen if not status.is_reserve and stage.is_current(status)
    ]
    left = seconds_left(statuses)
    running = [status for status in statuses if status.is_running]
    waits = Counter(
        (_WAITS[getattr(status.state, "why", None)], status.state.note)
        for status in statuses
        if status.is_pending
    )
    return {
        "name": name,
        "counts": Counter(status.state.name for status in statuses),
        "left": None if left is None else duration(left),
        "failures": [
            {
                "count": len(group),
                "error": group[0][1],
                "jobs": [f"{name}/{job_id}" for job_id, _ in group[:_MOST_EXAMPLES]],
            }
            for group in group_failures(statuses)
        ],
        "waits": [
            f"{count(number, 'job')}: {why}{f' ({note})' if note else ''}."
            for (why, note), number in waits.most_common()
        ],
        "reasons": stage.reasons,
        "running": [
            progress_of(described, status.plan.origin.label_keys)
            for status, described in zip(running, replace(stage, chosen=running), strict=True)
        ],
    }
