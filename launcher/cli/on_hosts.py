"""`gen-sweep run EXP --hosts`: check the hosts, share out the jobs, and start each share."""

import dataclasses
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..backends.control import stop_here, take_over
from ..backends.ssh.checking import Checked, check_hosts, remember, with_defaults
from ..backends.ssh.connection import HostFailed, Unreachable, on_each
from ..backends.ssh.contact import ask_hosts
from ..backends.ssh.copying import code_files, send_code
from ..backends.ssh.sharing import share_out
from ..backends.ssh.starting import send_share
from ..backends.updates import host_troubles
from ..errors import ActionFailed, SweepError, suggest
from ..planning.hosts import Host, read_hosts
from ..planning.jobs import program_words
from ..release import version
from ..running.drafts import Draft, make_draft
from ..running.provenance import git
from ..running.request import Request
from ..state.folder import RunFolder
from ..state.hosts import HostFiles, known_hosts
from ..state.overview import read_overview
from ..state.status import JobStatus
from ..text import count
from .awaiting import conclude
from .dry_run import dry_run
from .flags import read_gpus, warn
from .host_tables import show_checks, show_starts
from .launching import withdraw_elsewhere
from .summary import show_title


def run_on_hosts(request: Request, arguments: Namespace) -> int:
    folder = RunFolder(request.experiment.run_folder)
    handed_over = _handed_over(folder, arguments.hand_over)
    hosts = [host for host in read_hosts(arguments.hosts) if host.name not in handed_over]
    if not hosts:
        raise SweepError("--hand-over leaves no host to take the jobs. Name another in --hosts.")
    checked = _check(request, folder, with_defaults(folder, hosts), arguments)
    usable = _usable(checked, arguments.skip_bad_hosts)
    if arguments.dry_run:
        return dry_run(request, arguments.json, checks_script=False)
    remember(folder, checked)
    if arguments.sync:
        usable = _usable(_sync(str(request.experiment.directory), usable), arguments.skip_bad_hosts)

    statuses = read_overview(folder)
    draft = make_draft(request, statuses, None, None)
    withdraw_elsewhere(draft, statuses)
    by_id = _release(folder, request, statuses, handed_over)
    slots = {one.host.name: one.reply["slots"] for one in usable}
    shares = share_out(request.jobs, by_id, slots, handed_over)
    for note in draft.notes:
        warn(note)
    for (name, state), number in shares.left.items():
        warn(f"{name} keeps {count(number, f'{state} job')}. --hand-over {name} moves them.")

    def start(one: Checked) -> dict[str, Any]:
        jobs = shares.by_host[one.host.name]
        if not (jobs or draft.plan.withdrawn):
            return {"granted": 0, "workers": 0, "notes": []}
        return send_share(draft, request.experiment.sweep, one, jobs, by_id)

    replies = dict(zip(slots, on_each(start, usable), strict=True))
    show_title(request)
    all_started = show_starts(replies)
    _deliver_orders(draft, tried=slots)
    return conclude(folder, [job.id for job in request.jobs], arguments) or int(not all_started)


def _handed_over(folder: RunFolder, text: str | None) -> list[str]:
    names, known = (text or "").replace(",", " ").split(), known_hosts(folder)
    for name in names:
        if name not in known:
            raise SweepError(
                f"--hand-over: {name} has no jobs of this sweep. {suggest(name, known)}"
            )
    return names


def _check(
    request: Request, folder: RunFolder, hosts: Sequence[Host], arguments: Namespace
) -> list[Checked]:
    plan, gpus = make_draft(request, [], None, None).plan, read_gpus(arguments)

    def details(host: Host) -> dict[str, Any]:
        wanted = next((g for g in (gpus, host.gpus, plan.gpus) if g is not None), None)
        slots = arguments.parallel or host.slots or plan.parallel
        command = program_words(request.experiment.sweep, "{python}")
        return {
            "plan": vars(dataclasses.replace(plan, gpus=wanted, parallel=slots, command=command)),
            "version": version(),
            "syncs": arguments.sync,
        }

    checked = check_hosts(folder, hosts, "check", details)
    show_checks(checked)
    ours = (git(plan.directory, "rev-parse", "HEAD") or "").strip()
    for one in checked:
        if ours and (theirs := one.reply.get("commit")) and theirs != ours:
            warn(f"{one.host.name} is at commit {theirs[:8]}, and we at {ours[:8]}. See --sync.")
    return checked


def _usable(checked: Sequence[Checked], skip_bad: bool) -> list[Checked]:
    usable = [one for one in checked if not one.problems]
    bad = ", ".join(one.host.name for one in checked if one.problems)
    if not usable:
        raise ActionFailed("no host can be used, so nothing was started.")
    if bad and not skip_bad:
        raise ActionFailed(f"nothing was started. --skip-bad-hosts goes on without {bad}.")
    return usable


def _sync(directory: str, hosts: Sequence[Checked]) -> list[Checked]:
    apart = [one for one in hosts if not one.known.shared]
    names = code_files(directory) if apart else []
    results = on_each(lambda one: send_code(directory, names, one.known), apart)
    failures = {}
    for one, result in zip(apart, results, strict=True):
        if result and not isinstance(result, Unreachable):  # two hosts may share one disk
            result = on_each(lambda one: send_code(directory, names, one.known), [one])[0]
        if isinstance(result, HostFailed):
            warn(f"{one.host.name}: {result}")
            failures[one.host.name] = [str(result)]
    return [dataclasses.replace(one, problems=failures.get(one.host.name, [])) for one in hosts]


def _release(
    folder: RunFolder, request: Request, statuses: Sequence[JobStatus], handed_over: Collection[str]
) -> dict[str, JobStatus]:
    """Stop the jobs that are about to move. Returns the statuses as they are after that."""
    launching = {job.id for job in request.jobs}
    unfinished = [s for s in statuses if s.job.id in launching and s.state != "done"]
    waiting_here = [
        s.job.id for s in unfinished if s.state == "pending" and s.host is None and s.task is None
    ]
    if waiting_here:
        stop_here(folder, waiting_here, now=False)
    hosts = known_hosts(folder)
    for name in handed_over:
        job_ids = [status.job.id for status in unfinished if status.host == name]
        if not hosts[name].shared:
            HostFiles(folder, name).add_order("hand-over", job_ids)
        elif job_ids:
            warn(f"Waiting for the jobs on {name} to stop, if it is still alive.")
            take_over(folder, job_ids)
    troubled = host_troubles(folder)
    ask_hosts(folder, (hosts[name] for name in handed_over if name not in troubled), waits=True)
    if not (waiting_here or handed_over):
        return _by_id(statuses)
    return _by_id(statuses) | _by_id(read_overview(folder))


def _by_id(statuses: Sequence[JobStatus]) -> dict[str, JobStatus]:
    return {status.job.id: status for status in statuses}


def _deliver_orders(draft: Draft, tried: Mapping[str, int]) -> None:
    folder = draft.folder
    skipped = {*tried, *host_troubles(folder)}
    owed = (known for name, known in known_hosts(folder).items() if name not in skipped)
    ask_hosts(folder, (known for known in owed if HostFiles(folder, known.name).orders()))
