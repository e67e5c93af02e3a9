"""Stopping and voiding jobs in a run folder that this machine can see."""

from collections.abc import Sequence

from ..running.stopping import await_ending, inspect
from ..state.attempts import Attempt
from ..state.folder import RunFolder
from ..state.plans import read_plans
from ..state.status import LastAttempt
from ..state.stops import Stops, request_stop
from .slurm.arrays import ask_slurm, cancel_idle_tasks


def stop_here(
    folder: RunFolder,
    job_ids: Sequence[str],
    now: bool,
    *,
    everything: bool = False,
    through_plan: int | None = None,
    waits: bool = True,
) -> list[str]:
    """Returns the jobs that were waited for, and would not end."""
    request_stop(folder, None if everything else job_ids, now, through_plan)
    # Looked at after the request: a worker that claims a job later than this sees the request.
    running = [job for job, last in _called_off(folder, job_ids).items() if last.state == "running"]
    cancel_idle_tasks(folder)
    if not (now and waits and running):
        return []
    grace = max((plan.grace for plan in read_plans(folder)), default=0)
    if unended := await_ending(folder, running, grace):
        cancel_idle_tasks(folder, given_up=unended)
        ask_slurm(folder)
    return unended


def void_here(folder: RunFolder, job_ids: Sequence[str], through_plan: int | None = None) -> None:
    """The jobs are to run again elsewhere, so what they did here no longer counts."""
    request_stop(folder, job_ids, True, through_plan)
    for job_id, last in _called_off(folder, job_ids).items():
        if not last.needs_attempt:
            Attempt(folder, job_id, last.number).void()


def take_over(folder: RunFolder, job_ids: Sequence[str]) -> None:
    """From a host on this disk. If it is alive, its jobs save. If not, they count as ended."""
    stop_here(folder, job_ids, now=True)
    void_here(
        folder, [job for job, last in inspect(folder, job_ids).items() if last.state != "done"]
    )


def _called_off(folder: RunFolder, job_ids: Sequence[str]) -> dict[str, LastAttempt]:
    stops, found = Stops(folder), inspect(folder, job_ids)
    return {
        job: last for job, last in found.items() if last.claim and stops.end(job, last.claim.plan)
    }
