"""`stop`, `pull` and `attach_command`: acting on launched jobs, wherever they are."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..backends.registry import by_backend, open_backend
from ..backends.stopping import stop_jobs
from ..errors import ActionFailed, SweepError
from ..launch.stops import still_running
from ..loading.hosts import read_hosts
from ..loading.sources import Source
from ..parameters.overrides import Assignments
from ..planning.hosts import Host
from ..runtime import log
from ..state.selection import Filters, Names, Selection
from ..state.states import JobStatus
from ..store.hosts import known_hosts
from ..text import count
from .arguments import public
from .looking import chosen_jobs, launched_jobs


@dataclass(frozen=True)
class Stopped:
    """The ids of the jobs that `stop` found live."""

    pending: list[str]
    """These jobs will not start."""
    running: list[str]
    """These jobs were running. They have ended, unless they were allowed to finish."""


@public
def stop(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    after: bool = False,
) -> Stopped:
    """Keep pending jobs from starting, and end running ones, which get time to save.

    With `after`, running jobs finish. This raises ActionFailed if a job would not end, or if a host
    with a disk of its own does not answer. The request stands even so.
    """
    selection = Selection(source, Filters(ids, set, where, state, host, stage))
    launched = launched_jobs(selection)
    stages = selection.at_least_one(launched)
    chosen = [status for statuses in stages.values() for status in statuses]
    pending = [status for status in chosen if status.is_pending]
    running = [status for status in chosen if status.is_running]
    asked_for = sum(not status.is_reserve for status in pending)
    log.info("%s will not start.", count(asked_for, "pending job"))
    if after:
        log.info("%s will finish.", count(len(running), "running job"))
    elif running:
        grace = max(status.plan.policy.grace for status in chosen)
        log.info("Stopping %s, with %g s to save.", count(len(running), "running job"), grace)
    job_ids = {folder: _ids(statuses) for folder, statuses in stages.items()}
    whole = []
    if not (selection.names_jobs or host):
        whole = [folder for folder in stages if len(stages[folder]) == len(launched[folder])]
    unended = stop_jobs(job_ids, now=not after, everything=whole, ssh=True)
    if unended:
        raise ActionFailed(still_running(unended))
    return Stopped(_ids(pending), _ids(running))


@public
def pull(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    hosts: str | os.PathLike[str] | Sequence[str] | None = None,
    checkpoints: bool = False,
) -> dict[str, int]:
    """Bring state, logs and metrics from hosts with their own disks: those named, or all known.

    This returns how many jobs' folders each host has given. It raises ActionFailed if one of them
    could not be asked.
    """
    from ..backends.ssh.pulls import pull_from  # only a sweep that has hosts needs this

    selection = Selection(source, Filters(ids, set, where, state, host, stage))
    if hosts is None:
        asked = {folder: list(map(Host, known_hosts(folder))) for folder in selection.folders}
    else:
        named = read_hosts(hosts)
        asked = {folder: list(named) for folder in selection.folders}
    if not any(asked.values()):
        raise SweepError(f"{selection.name} knows of no host yet. Name them: --hosts gpu1,gpu2.")
    return pull_from(asked, selection.among, checkpoints)


@public
def attach_command(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
) -> list[str]:
    """Return the command that takes a terminal to the sweep's tmux session, or to a job's pane."""
    selection = Selection(source, Filters(ids, set, where, state, host, stage))
    stages = chosen_jobs(selection)
    at_work = [folder for folder in stages if any(status.is_running for status in stages[folder])]
    folder = (at_work or list(stages))[-1]
    running_first = sorted(stages[folder], key=lambda status: not status.is_running)
    [backend] = by_backend(folder, running_first[:1])
    return open_backend(backend, folder).attach(running_first, selection.names_jobs)


def _ids(statuses: Iterable[JobStatus]) -> list[str]:
    return [status.job.id for status in statuses]
