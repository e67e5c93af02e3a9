"""What runs on a host: it reads one request from stdin, and writes one reply to stdout.

The hub expands the grid, so a host needs no experiment file.
"""

import json
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...code.study import versions_of
from ...code.usage import Versions
from ...errors import ActionFailed, SweepError
from ...launch.drafts import Batch, Draft
from ...launch.environment import carried
from ...launch.programs import missing_program, missing_script
from ...launch.relaunching import on_this_machine
from ...launch.stops import void_jobs
from ...metrics.discovery import curve_arrays
from ...metrics.progress import ProgressReader
from ...records.plans import Plan
from ...runtime import version
from ...state.listings import to_listing
from ...state.states import HostReport, JobStatus
from ...state.study import FolderLook
from ...state.timing import seconds_silent
from ...store import files
from ...store.attempts import Attempt
from ...store.code import write_acceptance
from ...store.encoding import decode, json_line
from ...store.folder import RunFolder
from ...store.processes import is_local, this_host
from ..local.backend import LocalBackend
from ..protocol import HostsChecked, Options, Started, Waiting
from ..reasons import reasons_here
from ..registry import LOCAL, open_study, refresh, remote_backends
from ..stopping import stop_jobs
from . import connection
from .messages import AskAttach, AskCheck, AskLaunch, HostLaunch, HostReply, HostRequest
from .outputs import has_checkpoints
from .readiness import check_this_host, with_own_python
from .shares import take_over


def main() -> None:
    stored = json.load(sys.stdin)
    reply: object
    try:
        if stored["protocol"] != connection.PROTOCOL:
            raise ActionFailed(f"its gen-sweep is {version()}. Install the same one as here.")
        reply = _serve(decode(HostRequest, stored))
    except (SweepError, ActionFailed, OSError) as error:
        reply = {"protocol": connection.PROTOCOL, "error": str(error)}
    print(f"\n{connection.REPLY}{json_line(reply)}", end="")


def _serve(request: HostRequest) -> HostReply:
    directory = os.path.normpath(Path.home() / os.path.expanduser(request.directory))
    if os.path.isdir(directory):
        os.chdir(directory)
    folder = RunFolder(Path(directory, "runs", request.sweep))
    sees_token = bool(request.token) and os.path.exists(f"{directory}/runs/{request.token}")
    reply = HostReply(
        protocol=connection.PROTOCOL,
        directory=directory,
        machine=this_host(),
        shared=request.shared or sees_token,
        rsync=shutil.which("rsync"),
        unended=_obey(folder, request),
    )
    action = request.action
    if isinstance(action, AskCheck):
        reply.findings = check_this_host(folder, action, reply.shared)
    elif isinstance(action, AskLaunch):
        reply.launch = _launch(folder, action)
    elif isinstance(action, AskAttach):
        reply.command = _attach_command(folder, action)
    _add_state(folder, reply)
    return reply


def _obey(folder: RunFolder, request: HostRequest) -> list[str]:
    """Carry out the hub's orders, and return the jobs that would not end."""
    unended: list[str] = []
    if not folder.exists():
        return unended
    for order in request.orders:
        if order.action == "void":
            void_jobs(open_study(), folder, order.jobs, order.through_plan)
        else:
            unended += stop_jobs(
                {folder: order.jobs},
                now=order.action != "stop-after",
                through_plan=order.through_plan,
                waits=request.waits,
            )
    return unended


def _add_state(folder: RunFolder, reply: HostReply) -> None:
    if not reply.shared:
        refresh(remote_backends(folder, ssh=False).values())
    # The hub starts this host's workers at once, so they are not expected for long.
    here = open_study(since=0).look().at(folder)
    for status in here.statuses:
        claim = status.last.claim
        if status.last.state == "lost" and claim and is_local(claim.worker):
            Attempt(folder, status.job.id, status.last.number).mark_lost()
        is_ours = this_host() in (status.machine, status.entry.granting_plan.host)
        if is_ours and (status.can_advance or status.awaits_decision):
            reply.attended = True
    reply.reasons = reasons_here(folder, here.statuses)
    if not reply.shared:
        versions = Versions(folder)
        statuses = list(_with_reports(here, versions))
        reply.listing = to_listing(statuses)
        for version_id in {each for s in statuses if s.report for each in s.report.code}:
            version = versions.get(version_id)
            if version:
                reply.versions[version_id] = version


def _with_reports(here: FolderLook, versions: Versions) -> Iterator[JobStatus]:
    """Yield each status with what the hub cannot see of the job's folder."""
    folder = here.folder
    times_set_aside = Counter(name.partition(".")[0] for name in files.names(folder.earlier))
    progress = ProgressReader(folder, here.statuses)
    for status in here.statuses:
        job_id = status.job.id
        arrays = tuple(curve_arrays(folder.job_dir(job_id)))
        report = HostReport(
            metric=progress.of(status),
            silence=seconds_silent(folder, status),
            times_set_aside=times_set_aside[job_id],
            last_void=here.list_attempts().last_void.get(job_id, 0),
            has_checkpoints=not status.is_done or has_checkpoints(folder.job_dir(job_id), arrays),
            curve_arrays=arrays,
            code=versions_of(folder, status, versions),
        )
        yield status._replace(report=report)


def _launch(folder: RunFolder, action: AskLaunch) -> HostLaunch:
    batches = [Batch(_for_this_host(sent.plan), sent.jobs) for sent in action.batches]
    if action.taken_over and folder.exists():
        take_over(folder, action.taken_over)
    if folder.exists():
        for acceptance in action.accepted:
            write_acceptance(folder, acceptance)
    statuses = []
    if action.chosen:
        chosen = set(action.chosen)
        every = open_study().look().at(folder).statuses
        statuses = [status for status in every if status.job.id in chosen]
    draft = Draft(
        folder=folder,
        batches=batches,
        statuses=statuses,
        attempts_elsewhere=action.attempts_elsewhere,
        takes_snapshot=action.takes_snapshot,
        redo=action.redo,
        set_aside=action.set_aside,
    )
    if draft.plan.id:
        draft = on_this_machine(draft)
    events: list[HostsChecked | Started | Waiting] = []
    LocalBackend(folder, Options(action.parallel, action.gpus, progress=events.append)).start(draft)
    [started] = events
    assert isinstance(started, Started)
    return HostLaunch(started.granted, started.workers, list(started.notes))


def _for_this_host(plan: Plan) -> Plan:
    """Return a plan that the hub has sent, with what only this host knows filled in."""
    if plan.backend != LOCAL:
        raise ActionFailed(
            f"these jobs ran under {plan.backend} there. Launch them again on that host."
        )
    if plan.id:  # it is one of our own, which is launched again
        return plan
    plan = with_own_python(plan)
    problem = missing_program(plan) or missing_script(plan)
    if problem:
        raise SweepError(problem)
    program = plan.program
    variables = carried(os.environ, program.carried_patterns) | program.carried_env
    program = replace(program, carried_env=variables)
    return replace(plan, host=this_host(), created=time.time(), program=program)


def _attach_command(folder: RunFolder, action: AskAttach) -> list[str]:
    from ..local import tmux  # libtmux and tmuxp are slow to import

    statuses = open_study().look().at(folder).statuses
    if action.jobs:
        wanted = set(action.jobs)
        statuses = [status for status in statuses if status.job.id in wanted]
    target = tmux.find_target(folder, statuses, to_pane=bool(action.jobs))
    command = ["env"]
    if "TMUX_TMPDIR" in os.environ:
        command.append(f"TMUX_TMPDIR={os.environ['TMUX_TMPDIR']}")
    return [*command, shutil.which("tmux") or "tmux", "attach", "-t", target]


if __name__ == "__main__":
    main()
