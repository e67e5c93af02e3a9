"""What a host checks of itself before the hub sends it any job."""

import os
import shutil
import sys
from dataclasses import replace

from ...errors import ActionFailed, SweepError
from ...gpus.devices import parallel_here, usable_devices
from ...gpus.torch_check import check_jobs_torch
from ...launch.programs import missing_program, missing_script
from ...launch.provenance import git
from ...launch.relaunching import with_directory
from ...records.plans import Plan
from ...runtime import version
from ...store.folder import RunFolder
from ...tuning.sampler import check_sampler
from ..local.workspace import check_typeable, tmux_problem
from .messages import AskCheck, HostFindings


def check_this_host(folder: RunFolder, action: AskCheck, is_shared: bool) -> HostFindings:
    directory = folder.project
    plan = with_own_python(with_directory(action.plan, directory))
    findings = HostFindings(wanted_gpus=plan.resources.gpu_names)
    problems = findings.problems
    if version() != action.version:
        problems.append(f"its gen-sweep is {version()}, and ours {action.version}.")
    try:
        _check_devices(folder, plan, action.checks_torch, findings)
    except (SweepError, ActionFailed) as error:
        problems.append(str(error))
    no_tmux = tmux_problem()
    if no_tmux:
        problems.append(f"{no_tmux}. Install it there.")
    if action.syncs:
        if not is_shared and not shutil.which("rsync"):
            problems.append("rsync is not installed there.")
    elif not os.path.isdir(directory):
        problems.append(f"{directory} is not there. Add --sync, or set its directory.")
    else:
        no_code = missing_program(plan) or missing_script(plan)
        if no_code:
            problems.append(f"{no_code} --sync sends the code.")
        findings.commit = (git(directory, "rev-parse", "HEAD") or "").strip()
    return findings


def with_own_python(plan: Plan) -> Plan:
    """Return the plan with this host's interpreter in place of `{python}`."""
    command = [word.replace("{python}", sys.executable) for word in plan.program.command]
    return replace(plan, program=replace(plan.program, command=command))


def _check_devices(
    folder: RunFolder, plan: Plan, checks_torch: bool, findings: HostFindings
) -> None:
    environment = {**os.environ, **plan.program.env}
    devices = usable_devices(plan, environment)
    findings.gpus = "none"
    if devices.gpus or devices.trouble or devices.unplaced_amd_gpus:
        findings.gpus = str(devices)
    findings.slots = parallel_here(plan.resources, devices, environment)
    check_typeable(folder, plan.session.typed_lines)
    check_sampler(plan.tuning)
    if checks_torch:
        check = check_jobs_torch(plan.program, devices, environment, runs_kernel=False)
        if check.fault:
            findings.problems.append(check.refusal)
        elif check.is_inconclusive:
            findings.warning = check.text
