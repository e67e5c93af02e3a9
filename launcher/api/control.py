"""`stop`, `pull` and `attach_command`: acting on launched jobs, wherever they are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..backends.registry import by_backend, open_backend, stop_stages
from ..errors import ActionFailed, SweepError
from ..launch.stops import still_running
from ..loading.hosts import read_hosts
from ..loading.sources import Source
from ..parameters.overrides import Assignments
from ..planning.hosts import Host
from ..runtime import log
from ..store.hosts import known_hosts
from ..text import count
from .arguments import public
from .selection import Names, Selection


@dataclass(frozen=True)
class Stopped:
    pending: list[str]
    """The ids of the jobs that will not start."""
    running: list[str]
    """Of those that were running. They have ended, unless they were let finish."""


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
    """Hold back pending jobs, and end running ones: SIGTERM, time to save, then SIGKILL.

    With `after`, running jobs finish. Raises ActionFailed if one would not end, or a host with a
    disk of its own does not answer. The request stands even so.
    """
    selection = Selection(source, ids, set, where, state, host, stage)
    stages = selection.chosen()
    chosen = [status for statuses in stages.values() for status in statuses]
    pending, running = ([s.job.id for s in chosen if s.state == x] for x in ("pending", "running"))
    waiting = sum(status.state == "pending" and not status.is_reserve for status in chosen)
    log.info("%s will not start.", count(waiting, "pending job"))
    if after:
        log.info("%s will finish.", count(len(running), "running job"))
    elif running:
        grace = max(status.plan.policy.grace for status in chosen)
        log.info("Stopping %s, with %g s to save.", count(len(running), "running job"), grace)
    job_ids = {folder: [status.job.id for status in own] for folder, own in stages.items()}
    if unended := stop_stages(job_ids, not after, everything=selection.is_everything, ssh=True):
        raise ActionFailed(still_running(unended))
    return Stopped(pending, running)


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

    Returns how many jobs' folders each has given. Raises ActionFailed if one could not be asked.
    """
    from ..backends.ssh.pulls import pull_from  # only for a sweep that has hosts

    selection = Selection(source, ids, set, where, state, host, stage)
    folders = selection.folders
    known = dict.fromkeys(name for folder in folders for name in known_hosts(folder))
    if not (named := list(map(Host, known)) if hosts is None else read_hosts(hosts)):
        raise SweepError(f"{folders[-1].name} knows of no host yet. Name them: --hosts gpu1,gpu2.")
    return pull_from(folders, named, selection.among, checkpoints)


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
    """The command that takes a terminal to the sweep's tmux session, or to a chosen job's pane."""
    selection = Selection(source, ids, set, where, state, host, stage)
    stages = reversed(selection.chosen().items())
    folder, own = max(stages, key=lambda stage: any(s.state == "running" for s in stage[1]))
    chosen = sorted(own, key=lambda status: status.state != "running")
    [backend] = by_backend(folder, chosen[:1])
    return open_backend(backend, folder).attach(chosen, selection.names_jobs)
