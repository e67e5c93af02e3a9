"""What runs on a host: one request from stdin, and one reply on stdout.

The machine that asks is the hub. It expands the grid, so a host needs no experiment file.
"""

import dataclasses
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
from ...gpus.devices import Devices, parallel_here, usable_devices
from ...gpus.torch_check import check_jobs_torch
from ...launch.drafts import Batch, Draft, from_statuses
from ...launch.environment import carried
from ...launch.programs import missing_program, missing_script
from ...launch.provenance import git
from ...launch.stops import void_jobs
from ...metrics.progress import ProgressReader
from ...runtime import version
from ...state.idleness import own_reasons
from ...state.needs import Outlook
from ...state.overview import from_listing, to_listing
from ...state.settings import own_plans
from ...state.status import JobStatus, LastAttempt, read_statuses, seconds_silent
from ...store import files
from ...store.attempts import Attempt
from ...store.files import from_json
from ...store.folder import RunFolder
from ...store.plans import Plan, PlannedJob
from ...store.processes import this_host
from ...store.workers import SHELL_START_SECONDS, Slots, registered_workers, slot_group
from ...tuning.sampler import check_sampler
from ..local.backend import LocalBackend
from ..local.workspace import check_typeable, tmux_problem
from ..protocol import Options
from ..registry import LOCAL, refresh, remote_backends, stop_jobs
from .connection import PROTOCOL, REPLY
from .shares import moved, take_over

Message = dict[str, Any]


def main() -> None:
    request = json.load(sys.stdin)
    try:
        reply = _serve(request)
    except (SweepError, ActionFailed, OSError) as error:
        reply = {"error": str(error)}
    reply["protocol"] = PROTOCOL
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
            void_jobs(folder, jobs, through)
        else:
            now, waits = action != "stop-after", request["waits"]
            unended += stop_jobs(folder, jobs, now, through_plan=through, waits=waits)
    reply = _ACTIONS[request["action"]](folder, directory, request)
    shared = request.get("shared") or os.path.exists(f"{directory}/runs/{request.get('token')}")
    return {
        "directory": directory,
        "machine": this_host(),
        "shared": shared,
        "rsync": shutil.which("rsync"),
        "unended": unended,
        **_state(folder, shared),
        **reply,
    }


def _state(folder: RunFolder, shared: bool) -> Message:
    backends = [] if shared else list(remote_backends(folder, ssh=False).values())
    refresh(backends)
    attended = _is_attended(folder)  # first, so that what a worker did before it left is reported
    statuses = Outlook(folder).statuses
    live = [status for status in statuses if status.is_live]
    attended = attended or any(backend.is_at_work(live) for backend in backends)
    for status in statuses:
        claim = status.last.claim
        if status.last.state == "lost" and claim and claim.worker.is_local:
            Attempt(folder, status.job.id, status.last.number).mark_lost()
    facts = {"attended": attended, "reasons": own_reasons(folder, statuses)}
    if shared:
        return facts
    set_aside = Counter(name.partition(".")[0] for name in files.names(folder.earlier))
    listed = (
        dataclasses.replace(
            status,
            metric=latest and latest[:2],
            progress=latest and latest[2:],
            times_set_aside=set_aside[status.job.id],
            silence=seconds_silent(folder, status),
        )
        for status, latest in zip(
            statuses, map(ProgressReader(folder, statuses).of, statuses), strict=True
        )
    )
    return {**facts, "report": to_listing(listed)}


def _is_attended(folder: RunFolder) -> bool:
    """Whether a worker is here, or on its way."""
    plans = own_plans(folder, LOCAL)
    is_starting = any(
        time.time() - plan.created < SHELL_START_SECONDS and not registered_workers(folder, plan.id)
        for plan in plans[-1:]
    )
    groups = (Slots(folder, name) for name in set(map(slot_group, plans)))
    return is_starting or any(slots.anyone_alive() for slots in groups)


def _check(folder: RunFolder, directory: str, request: Message) -> Message:
    plan = Plan.from_json(request["plan"])
    environment = {**os.environ, **plan.program.env}
    facts: Message = {
        "python": sys.executable,
        "wanted_gpus": plan.resources.gpu_names,
        "problems": [],
    }
    if version() != request["version"]:
        facts["problems"].append(f"its gen-sweep is {version()}, and ours {request['version']}.")
    try:
        devices = usable_devices(plan, environment)
        facts["gpus"] = "none"
        if devices.gpus or devices.trouble or devices.unplaced_amd_gpus:
            facts["gpus"] = str(devices)
        facts["slots"] = parallel_here(plan.resources, devices, environment)
        check_typeable(folder, plan.session.typed_lines)
        check_sampler(plan.tuning)
        if request.get("checks_torch"):
            _check_torch(moved(plan, directory, sys.executable), devices, facts)
    except (SweepError, ActionFailed) as error:
        facts["problems"].append(str(error))
    if problem := tmux_problem():
        facts["problems"].append(f"{problem}. Install it there.")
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


def _check_torch(plan: Plan, devices: Devices, facts: Message) -> None:
    """Add a problem or a warning to `facts`, unless torch is seen to be able to use the GPUs."""
    environment = {**os.environ, **plan.program.env}
    check = check_jobs_torch(plan.program, devices, environment, runs_kernel=False)
    if check.fault:
        facts["problems"].append(check.refusal)
    elif check.is_inconclusive:
        facts["warning"] = check.text


def _cannot_start(plan: Plan) -> str | None:
    return missing_program(plan) or missing_script(plan)


def _launch(folder: RunFolder, _directory: str, request: Message) -> Message:
    """Each job's `attempt` says how many it has had anywhere, so that the count goes on."""
    plan = Plan.from_json(request["plan"])
    if problem := _cannot_start(plan):
        raise SweepError(problem)
    if request["taken_over"] and folder.exists():  # the host that had them may share this disk
        take_over(folder, request["taken_over"])
    own = carried(os.environ, plan.program.carried_patterns)
    plan = plan.changed(created=time.time(), carried_env=own | plan.program.carried_env)
    jobs = [from_json(PlannedJob, job) for job in request["jobs"]]
    earlier = [
        JobStatus(job, LastAttempt(job.attempt, "stopped"), plan, None, "stopped", is_remote=True)
        for job in jobs
        if job.attempt
    ]
    return _start(Draft(folder, [Batch(plan, jobs)], None, earlier, request["snapshot"]))


def _relaunch(folder: RunFolder, _directory: str, request: Message) -> Message:
    chosen, choices = from_listing(request["chosen"]), request["choices"]
    if other := next((s.plan.backend for s in chosen if s.plan.backend != LOCAL), None):
        raise ActionFailed(f"these jobs ran under {other} there. Launch them again on that host.")
    draft = from_statuses(folder, chosen, choices["redo"], choices["set_aside"])
    draft = draft.changed(tmux_session=choices.get("tmux_session"))
    return _start(draft, choices["parallel"], choices["gpus"])


def _start(draft: Draft, parallel: int | None = None, gpus: list[str] | None = None) -> Message:
    events: list[Any] = []
    LocalBackend(draft.folder, Options(parallel, gpus, progress=events.append)).start(draft)
    [started] = events
    return {"granted": started.granted, "workers": started.workers, "notes": started.notes}


def _attach(folder: RunFolder, _directory: str, request: Message) -> Message:
    from ..local import tmux  # libtmux and tmuxp are slow to import

    wanted = request["jobs"] and set(request["jobs"])
    chosen = [status for status in read_statuses(folder) if not wanted or status.job.id in wanted]
    target = tmux.find_target(folder, chosen, to_pane=bool(wanted))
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
