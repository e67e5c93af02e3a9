"""Ending attempts from outside their workers, in a run folder that this machine can see."""

import signal
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..records.attempts import Outcome, Process
from ..records.plans import Plan
from ..state.copies import every_copy
from ..state.states import JobStatus, LastAttempt
from ..state.study import Study
from ..store.attempts import Attempt
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, known_hosts, longest_grace
from ..store.plans import read_plans
from ..store.processes import ProcessTable, end_processes, is_alive, is_local
from ..store.stops import request_stop
from ..text import short_id

_RECORDING_SECONDS = 6
_WORKER_SECONDS = 15  # what a worker may need beyond the grace period, to notice and to record


def end_orphans(
    study: Study, folder: RunFolder, job_ids: Sequence[str], grace: float
) -> list[Process]:
    """End what has outlived its worker, and record that. Return what outlasts even SIGKILL."""
    before = _attempts(study, folder, job_ids)

    def orphans() -> list[Process]:
        attempts = _attempts(study, folder, job_ids).values()
        return [process for last in attempts for process in last.orphans]

    survivors = end_processes(orphans, grace)
    for job_id, last in _attempts(study, folder, job_ids).items():
        if last.state == "lost" and before[job_id].orphans and before[job_id].number == last.number:
            outcome = Outcome("stopped", 128 + signal.SIGTERM, time.time())
            Attempt(folder, job_id, last.number).write_outcome(outcome, durable=False)
    return survivors


def await_stop(study: Study, folder: RunFolder, job_ids: Sequence[str], backend: str) -> list[str]:
    """Wait for a backend's workers to obey a request to stop now. Return the jobs still running."""
    of_others = {plan.id for plan in read_plans(folder) if plan.backend != backend}
    grace = longest_grace(folder)
    deadline = time.monotonic() + grace + _WORKER_SECONDS
    attempts = {
        job_id: last
        for job_id, last in _called_off(study, folder, job_ids).items()
        if last.claim and last.claim.plan not in of_others
    }
    last_seen_alive = time.monotonic()
    while True:
        orphaned = [job_id for job_id, last in attempts.items() if last.orphans]
        if orphaned:
            end_orphans(study, folder, orphaned, grace)
            attempts |= _attempts(study, folder, orphaned)
        running = [job_id for job_id, last in attempts.items() if last.state == "running"]
        if any(_may_be_alive(folder, job_id, attempts[job_id]) for job_id in running):
            last_seen_alive = time.monotonic()
        if not running or time.monotonic() > last_seen_alive + _RECORDING_SECONDS:
            return []  # on a full disk, workers cannot record that their jobs have ended
        if time.monotonic() > deadline:
            return running
        time.sleep(0.1)
        attempts = _attempts(study, folder, running)


def void_jobs(
    study: Study, folder: RunFolder, job_ids: Sequence[str], through_plan: int | None = None
) -> None:
    """Make what these jobs did here no longer count, because they are to run again elsewhere."""
    request_stop(folder, job_ids, True, through_plan)
    for job_id, last in _called_off(study, folder, job_ids).items():
        if not last.needs_attempt:
            Attempt(folder, job_id, last.number).void()


def still_running(job_ids: Iterable[str]) -> str:
    """Return the message for jobs that a request to stop has not ended."""
    return (
        f"still running: {', '.join(map(short_id, sorted(job_ids)))}. Their workers do not "
        "answer, and may be suspended or on a host that is down. The request to stop stands."
    )


def withdraw_on_hosts(folder: RunFolder, plan: Plan, statuses: Iterable[JobStatus]) -> None:
    """Order hosts to drop the jobs that a plan withdraws, since they never see the plan."""
    withdrawn = set(plan.withdrawn)
    by_host = defaultdict(list)
    for status in statuses:
        if status.job.id in withdrawn and status.disk:
            by_host[status.disk].append(status.job.id)
    for name, job_ids in by_host.items():
        HostFiles(folder, name).add_order("stop-after", job_ids)


def void_other_copies(
    study: Study, folder: RunFolder, chosen: Sequence[JobStatus], kept: Sequence[JobStatus]
) -> None:
    """Before a rerun, void these jobs on every other disk, where they would still count as done.

    The copies in `kept` are left as they are.
    """
    hosts = known_hosts(folder)
    if not hosts:
        return
    copies = {(s.disk, s.job.id) for s in every_copy(study.look(), folder) if s.is_done}
    for name in hosts:  # one that has yet to hear of a hand-over may finish those jobs
        copies |= {(name, job_id) for job_id in HostFiles(folder, name).jobs_ordered("hand-over")}
    ids = {status.job.id for status in chosen}
    others = defaultdict(list)
    for disk, job_id in copies - {(status.disk, status.job.id) for status in (*chosen, *kept)}:
        if job_id in ids:
            others[disk].append(job_id)
    for host, job_ids in others.items():
        if host:
            HostFiles(folder, host).add_order("void", job_ids)
        else:
            void_jobs(study, folder, job_ids)


def _attempts(study: Study, folder: RunFolder, job_ids: Sequence[str]) -> dict[str, LastAttempt]:
    return study.look().at(folder).last_attempts(job_ids)


def _called_off(study: Study, folder: RunFolder, job_ids: Sequence[str]) -> dict[str, LastAttempt]:
    """Return those of the jobs' last attempts that a request to stop now covers."""
    here = study.look().at(folder)
    return {
        job_id: last
        for job_id, last in here.last_attempts(job_ids).items()
        if last.claim and here.reader.stops.end(job_id, last.claim.plan)
    }


def _may_be_alive(folder: RunFolder, job_id: str, last: LastAttempt) -> bool:
    child = Attempt(folder, job_id, last.number).read_child()
    if last.claim is None or child is None or not is_local(child) or is_alive(child):
        return True
    return bool(ProcessTable().family(last.claim.marker, child))
