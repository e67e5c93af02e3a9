"""Launching a run folder's jobs again, each where it ran: here, on its host, or under Slurm."""

import dataclasses
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import SweepError
from ..running.relaunch import relaunch
from ..state.folder import RunFolder
from ..state.hosts import HostFiles, known_hosts
from ..state.overview import read_every_copy
from ..state.processes import this_host
from ..state.status import JobStatus
from .flags import check_worker_choices, read_gpus
from .launching import from_statuses
from .selecting import chosen_jobs
from .starting import start


def launch_again(arguments: Namespace, redo: bool = False, set_aside: bool = False) -> int:
    check_worker_choices(arguments)
    folder, chosen = chosen_jobs(arguments)
    hosts = {n for n, known in known_hosts(folder).items() if known.machine != this_host()}
    here: list[JobStatus] = []
    by_host, by_array = defaultdict(list), defaultdict(list)
    for status in map(_as_it_ran, chosen):
        if arguments.no_tmux:
            here.append(status)
        elif status.host and (status.is_reported or status.host in hosts):
            by_host[status.host].append(status)
        elif status.plan.slurm is not None:
            by_array[status.plan.id].append(status)
        else:
            here.append(status)
    source = from_statuses(folder, here, arguments, redo, set_aside) if here else None
    if not (by_host or by_array) and source:
        if redo:
            _void_other_copies(folder, chosen)
        return start(source, arguments)

    from .awaiting import conclude
    from .on_slurm import refuse_gpus

    if arguments.output and not here:
        raise SweepError("these jobs run elsewhere, so there is no tmuxp file. Drop -o.")
    if by_array:
        refuse_gpus(arguments)
    if redo:
        _void_other_copies(folder, chosen)
    choices = {"parallel": arguments.parallel, "gpus": read_gpus(arguments)}
    choices |= {"redo": redo, "set_aside": set_aside}
    for statuses in by_array.values():
        _to_slurm(folder, statuses, choices)
    code = 0 if _to_hosts(folder, by_host, choices) else 1
    code = max(code, start(source, arguments) if source else 0)
    return conclude(folder, [status.job.id for status in chosen], arguments) or code


def _as_it_ran(status: JobStatus) -> JobStatus:
    """A plan that only listed the job has newer settings, but may be for another place."""
    ran, newest = status.last_grant, status.plan
    if ran and (ran.host, ran.slurm is None) != (newest.host, newest.slurm is None):
        return dataclasses.replace(status, plan=ran)
    return status


def _to_slurm(folder: RunFolder, statuses: Sequence[JobStatus], choices: dict[str, Any]) -> None:
    from ..backends.slurm.commands import most_tasks
    from .on_slurm import submit_and_show

    if choices["redo"] or any(status.last.needs_attempt for status in statuses):
        submit_and_show(None, relaunch(folder, statuses, **choices, most_tasks=most_tasks()))


def _to_hosts(
    folder: RunFolder, by_host: Mapping[str, Sequence[JobStatus]], choices: dict[str, Any]
) -> bool:
    from ..backends.ssh.connection import on_each
    from ..backends.ssh.starting import send_again
    from .host_tables import show_starts

    hosts = known_hosts(folder)

    def send(name: str) -> dict[str, Any]:
        reply = send_again(folder, hosts[name], by_host[name], choices)
        for status in by_host[name] if choices["set_aside"] else ():
            if status.is_reported and status.state != "running":  # the copy that was pulled
                folder.set_aside(status.job.id, status.last.number)
        return reply

    return show_starts(dict(zip(by_host, on_each(send, by_host), strict=True)))


def _void_other_copies(folder: RunFolder, chosen: Sequence[JobStatus]) -> None:
    """A job that is done in two places would otherwise still count as done."""
    if not known_hosts(folder):
        return
    from ..backends.control import void_here

    places = {status.job.id: status.is_reported and status.host for status in chosen}
    others = defaultdict(list)
    for copy in read_every_copy(folder):
        place = copy.is_reported and copy.host
        if copy.state == "done" and places.get(copy.job.id, place) != place:
            others[place].append(copy.job.id)
    for place, job_ids in others.items():
        if place:
            HostFiles(folder, place).add_order("void", job_ids)
        else:
            void_here(folder, job_ids)
