"""Ending attempts from outside their workers, in a run folder that this machine can see."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..state.overview import read_every_copy
from ..state.settings import longest_grace
from ..state.status import JobStatus, LastAttempt, last_attempts_of
from ..store.attempts import Attempt, Outcome
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, known_hosts
from ..store.plans import read_plans
from ..store.processes import Process, ProcessTable, end_processes
from ..store.stops import Stops, request_stop
from ..text import short_id
from .drafts import Draft

_RECORDING_SECONDS = 6
_WORKER_SECONDS = 15  # what a worker may need beyond the grace period, to notice and to record


def end_orphans(folder: RunFolder, job_ids: Sequence[str], grace: float) -> list[Process]:
    """End what has outlived its worker, and record that. Returns what outlasts even SIGKILL."""
    before = last_attempts_of(folder, job_ids)

    def orphans() -> list[Process]:
        return [
            process
            for last in last_attempts_of(folder, job_ids).values()
            for process in last.orphans
        ]

    survivors = end_processes(orphans, grace)
    for job_id, last in last_attempts_of(folder, job_ids).items():
        if last.state == "lost" and before[job_id].orphans and before[job_id].number == last.number:
            outcome = Outcome("stopped", 143, time.time())
            Attempt(folder, job_id, last.number).write_outcome(outcome, durable=False)
    return survivors


def await_stop(folder: RunFolder, job_ids: Sequence[str], backend: str) -> list[str]:
    """After a request to stop now, wait for a backend's workers. Returns the jobs still running."""
    others = {plan.id for plan in read_plans(folder) if plan.backend != backend}
    grace = longest_grace(folder)
    deadline = time.monotonic() + grace + _WORKER_SECONDS
    found, alive_at = _called_off(folder, job_ids), time.monotonic()
    found = {
        job: last for job, last in found.items() if last.claim and last.claim.plan not in others
    }
    while True:
        if orphaned := [job_id for job_id, last in found.items() if last.orphans]:
            end_orphans(folder, orphaned, grace)
            found |= last_attempts_of(folder, orphaned)
        running = [job_id for job_id, last in found.items() if last.state == "running"]
        if any(_may_be_alive(folder, job_id, found[job_id]) for job_id in running):
            alive_at = time.monotonic()
        if not running or time.monotonic() > alive_at + _RECORDING_SECONDS:
            return []  # on a full disk, workers cannot say so
        if time.monotonic() > deadline:
            return running
        time.sleep(0.1)
        found = last_attempts_of(folder, running)


def _may_be_alive(folder: RunFolder, job_id: str, last: LastAttempt) -> bool:
    child = Attempt(folder, job_id, last.number).read_child()
    if not (last.claim and child and child.is_local) or child.is_alive():
        return True
    return bool(ProcessTable().family(last.claim.marker, child))


def void_jobs(folder: RunFolder, job_ids: Sequence[str], through_plan: int | None = None) -> None:
    """The jobs are to run again elsewhere, so what they did here no longer counts."""
    request_stop(folder, job_ids, True, through_plan)
    for job_id, last in _called_off(folder, job_ids).items():
        if not last.needs_attempt:
            Attempt(folder, job_id, last.number).void()


def _called_off(folder: RunFolder, job_ids: Sequence[str]) -> dict[str, LastAttempt]:
    stops, found = Stops(folder), last_attempts_of(folder, job_ids)
    return {
        job: last for job, last in found.items() if last.claim and stops.end(job, last.claim.plan)
    }


def still_running(job_ids: Iterable[str]) -> str:
    return (
        f"still running: {', '.join(map(short_id, sorted(job_ids)))}. Their workers do not "
        "answer, and may be suspended or on a host that is down. The request to stop stands."
    )


def withdraw_on_hosts(draft: Draft) -> None:
    """A plan withdraws jobs only in the folder that it is written to."""
    withdrawn, by_host = set(draft.plan.withdrawn), defaultdict(list)
    for status in draft.statuses:
        if status.job.id in withdrawn and status.is_remote and status.host:
            by_host[status.host].append(status.job.id)
    for name, job_ids in by_host.items():
        HostFiles(draft.folder, name).add_order("stop-after", job_ids)


def void_other_copies(folder: RunFolder, chosen: Sequence[JobStatus]) -> None:
    """A job that is done in two places would otherwise still count as done."""
    if not known_hosts(folder):
        return
    places = {status.job.id: status.is_remote and status.host for status in chosen}
    others = defaultdict(list)
    for copy in read_every_copy(folder):
        place = copy.is_remote and copy.host
        if copy.state == "done" and places.get(copy.job.id, place) != place:
            others[place].append(copy.job.id)
    for place, job_ids in others.items():
        if place:
            HostFiles(folder, place).add_order("void", job_ids)
        else:
            void_jobs(folder, job_ids)
