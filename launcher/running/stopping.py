"""Stopping jobs from outside their workers."""

import time
from collections.abc import Collection, Sequence

from ..state.attempts import Attempt, Outcome
from ..state.folder import RunFolder
from ..state.processes import Process
from ..state.status import Inspector, LastAttempt
from .ending import end_processes

_WORKER_SECONDS = 15  # what a worker may need beyond the grace period, to notice and to record


def inspect(folder: RunFolder, job_ids: Collection[str]) -> dict[str, LastAttempt]:
    inspector = Inspector(folder)
    return {job_id: inspector.last_attempt(job_id) for job_id in job_ids}


def end_orphans(folder: RunFolder, job_ids: Sequence[str], grace: float) -> list[Process]:
    """End what has outlived its worker, and record that. Returns what outlasts even SIGKILL."""
    before = inspect(folder, job_ids)

    def orphans() -> list[Process]:
        return [process for last in inspect(folder, job_ids).values() for process in last.orphans]

    survivors = end_processes(orphans, grace)
    for job_id, last in inspect(folder, job_ids).items():
        if last.state == "lost" and before[job_id].orphans and before[job_id].number == last.number:
            outcome = Outcome("stopped", 143, time.time())
            Attempt(folder, job_id, last.number).write_outcome(outcome, durable=False)
    return survivors


def await_ending(folder: RunFolder, job_ids: Sequence[str], grace: float) -> list[str]:
    """After a request to stop now, wait for the workers to obey. Returns the jobs still running."""
    deadline = time.monotonic() + grace + _WORKER_SECONDS
    running = list(job_ids)
    while True:
        found = inspect(folder, running)
        if orphaned := [job_id for job_id, last in found.items() if last.orphans]:
            end_orphans(folder, orphaned, grace)
            found |= inspect(folder, orphaned)
        running = [job_id for job_id, last in found.items() if last.state == "running"]
        if not running or time.monotonic() > deadline:
            return running
        time.sleep(0.1)
