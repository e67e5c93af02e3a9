"""Stopping and voiding jobs in a run folder that this machine can see."""

from collections.abc import Sequence

from ..running.stopping import await_ending, inspect
from ..state.attempts import Attempt
from ..state.folder import RunFolder
from ..state.plans import read_plans
from ..state.stops import request_stop
from .slurm.arrays import ask_slurm, cancel_idle_tasks


def stop_here(
    folder: RunFolder, job_ids: Sequence[str], now: bool, everything: bool = False
) -> list[str]:
    """With `now`, wait for the jobs to end. Returns those that would not."""
    request_stop(folder, None if everything else job_ids, now)
    # Looked at after the request: a worker that claims a job later than this sees the request.
    found = inspect(folder, job_ids)
    running = [job_id for job_id, last in found.items() if last.state == "running"]
    cancel_idle_tasks(folder)
    if not now or not running:
        return []
    grace = max((plan.grace for plan in read_plans(folder)), default=0)
    if unended := await_ending(folder, running, grace):
        cancel_idle_tasks(folder, given_up=unended)
        ask_slurm(folder)
    return unended


def void_here(folder: RunFolder, job_ids: Sequence[str]) -> None:
    """The jobs are to run again elsewhere, so what they did here no longer counts."""
    request_stop(folder, job_ids, now=True)
    for job_id, last in inspect(folder, job_ids).items():
        if last.number and not last.needs_attempt:
            Attempt(folder, job_id, last.number).void()
