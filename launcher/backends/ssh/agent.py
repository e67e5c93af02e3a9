"""What runs on a host: one request from stdin, and one reply on stdout.

The machine that asks is the hub. It expands the grid, so a host needs no experiment file.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import ActionFailed, SweepError
from ...release import version
from ...running.drafts import Draft
from ...running.environment import carried
from ...running.launch import Launch, default_parallel, find_devices, launch
from ...running.programs import missing_program, missing_script
from ...running.provenance import git
from ...running.relaunch import relaunch
from ...running.waiting import SHELL_START_SECONDS
from ...state import files
from ...state.attempts import Attempt
from ...state.folder import RunFolder
from ...state.output import latest_metric
from ...state.plans import Plan, PlannedJob, read_plans
from ...state.processes import this_host
from ...state.records import from_json
from ...state.reports import from_report, to_report
from ...state.status import JobStatus, LastAttempt, read_statuses
from ...state.workers import Crew, crew_name, registered_workers
from ..control import stop_here, take_over, void_here
from ..slurm.arrays import ask_slurm, live_arrays
from ..worker_script import write_worker_script
from ..workspace import check_typeable, make_workspace
from .connection import PROTOCOL, REPLY
from .paths import moved

Message = dict[str, Any]


def main() -> None:
    request = json.load(sys.stdin)
    try:
        reply = _serve(request)
    except (SweepError, ActionFailed, OSError) as error:
        reply = {"error": str(error)}
    print(f"\n{REPLY}{json.dumps(reply)}")


def _serve(request: Message) -> Message:
    if request["protocol"] != PROTOCOL:
        raise ActionFailed(f"its gen-sweep is {version()}. Install the same one as here.")
    directory = os.path.normpath(Path.home() / os.path.expanduser(request["directory"]))
    if os.path.isdir(directory):
        os.chdir(directory)
    folder = RunFolder(Path(directory, "runs", request["sweep"]))
    unended = []
    for order in request["orders"] if folder.exists() else ():
        action, jobs, through = order["action"], order["jobs"], order["through_plan"]
        if action == "void":
            void_here(folder, jobs, through)
        else:
            now, waits = action != "stop-after", request["waits"]
            unended += stop_here(folder, jobs, now, through_plan=through, waits=waits)
    reply = _ACTIONS[request["action"]](folder, directory, request)
    shared = request.get("shared") or os.path.exists(f"{directory}/runs/{request.get('token')}")
    return {
        "directory": directory,
        "machine": this_host(),
        "shared": shared,
        "unended": unended,
        **_state(folder, shared),
        **reply,
    }


def _state(folder: RunFolder, shared: bool) -> Message:
    if not shared:
        with contextlib.suppress(ActionFailed):  # its last known word will do
            ask_slurm(folder)
    attended = _is_attended(folder)  # first, so that what a worker did before it left is reported
    statuses = read_statuses(folder)
    for status in statuses:
        claim = status.last.claim
        if status.last.state == "lost" and claim and claim.worker.is_local:
            Attempt(folder, status.job.id, status.last.number).mark_lost()
    if shared:
        return {"attended": attended}
    set_aside = Counter(name.partition(".")[0] for name in files.names(folder.earlier))
    told = (
        dataclasses.replace(
            status,
            metric=latest_metric(folder.job_dir(status.job.id)) if status.last.number else None,
            times_set_aside=set_aside[status.job.id],
        )
        for status in statuses
    )
    return {"attended": attended, "report": to_report(told)}


def _is_attended(folder: RunFolder) -> bool:
    plans = [p for p in read_plans(folder) if p.host == this_host() and p.slurm is None]
    is_starting = any(
        time.time() - plan.created < SHELL_START_SECONDS and not registered_workers(folder, plan.id)
        for plan in plans[-1:]
    )
    crews = (Crew(folder, name) for name in set(map(crew_name, plans)))
    return is_starting or any(crew.anyone_alive() for crew in crews) or bool(live_arrays(folder))


def _check(folder: RunFolder, directory: str, request: Message) -> Message:
    plan = from_json(Plan, request["plan"])
    environment = {**os.environ, **plan.env}
    facts: Message = {"python": sys.executable, "wanted_gpus": plan.gpus, "problems": []}
    if version() != request["version"]:
        facts["problems"].append(f"its gen-sweep is {version()}, and ours {request['version']}.")
    try:
        devices = find_devices(environment, plan.gpus, plan)
        facts["gpus"] = str(devices) if devices.gpus else "none"
        facts["slots"] = plan.parallel or default_parallel(plan, devices, environment)
        check_typeable(folder, [*plan.monitors, *itertools.chain(*plan.windows.values())])
    except SweepError as error:
        facts["problems"].append(str(error))
    if not shutil.which("tmux"):
        facts["problems"].append("tmux is not installed there.")
    if request["syncs"]:
        if not shutil.which("rsync") and not os.path.exists(f"{directory}/runs/{request['token']}"):
            facts["problems"].append("rsync is not installed there.")
    elif not os.path.isdir(directory):
        facts["problems"].append(f"{directory} is not there. Add --sync, or set its directory.")
    elif problem := _cannot_start(moved(plan, directory, sys.executable)):
        facts["problems"].append(f"{problem} --sync sends the code.")
    else:
        facts["commit"] = (git(directory, "rev-parse", "HEAD") or "").strip()
    return facts


def _cannot_start(plan: Plan) -> str | None:
    project = Path(plan.directory)
    problem = missing_program(plan.command[0], project, plan.env)
    return problem or missing_script(plan.command, project)


def _launch(folder: RunFolder, _directory: str, request: Message) -> Message:
    """Each job's `attempt` says how many it has had anywhere, so that the count goes on."""
    plan = from_json(Plan, request["plan"])
    if problem := _cannot_start(plan):
        raise SweepError(problem)
    if request["taken_over"] and folder.exists():  # the host that had them may share this disk
        take_over(folder, request["taken_over"])
    own = carried(os.environ, plan.carried_patterns)
    plan = dataclasses.replace(plan, created=time.time(), carried_env=own | plan.carried_env)
    jobs = [from_json(PlannedJob, job) for job in request["jobs"]]
    earlier = {job.id: LastAttempt(job.attempt, "stopped") for job in jobs if job.attempt}
    return _start(launch(Draft(folder, plan, jobs, request["snapshot"], earlier)))


def _relaunch(folder: RunFolder, _directory: str, request: Message) -> Message:
    chosen: list[JobStatus] = from_report(request["chosen"])
    if any(status.plan.slurm is not None for status in chosen):
        raise ActionFailed("these jobs ran under Slurm there. Launch them again on that host.")
    folder.create()
    return _start(relaunch(folder, chosen, **request["choices"]))


def _start(launched: Launch) -> Message:
    from .. import tmux  # libtmux and tmuxp are slow to import

    write_worker_script(launched.folder, launched.plan)
    if launched.new_workers:
        tmux.start_session(make_workspace(launched.folder, launched.plan, launched.new_workers))
    workers = launched.new_workers + launched.live_workers
    return {"granted": launched.granted, "workers": workers, "notes": launched.notes}


def _attach(folder: RunFolder, _directory: str, request: Message) -> Message:
    from .. import tmux

    wanted = request["jobs"] and set(request["jobs"])
    chosen = [status for status in read_statuses(folder) if not wanted or status.job.id in wanted]
    target = tmux.find_target(folder, chosen, must_be_pane=bool(wanted))
    socket = [f"TMUX_TMPDIR={os.environ['TMUX_TMPDIR']}"] if "TMUX_TMPDIR" in os.environ else []
    return {"command": ["env", *socket, shutil.which("tmux"), "attach", "-t", target]}


_ACTIONS: dict[str, Callable[[RunFolder, str, Message], Message]] = {
    "state": lambda *_: {},
    "check": _check,
    "launch": _launch,
    "relaunch": _relaunch,
    "attach": _attach,
}

if __name__ == "__main__":
    main()
