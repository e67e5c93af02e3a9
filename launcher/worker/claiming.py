"""Claiming an attempt, with its GPUs and as many companions as its pack has room for."""

import contextlib
import itertools
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..gpus.nvidia_smi import Gpu
from ..gpus.source import DeviceSource
from ..launch.invocation import job_invocation
from ..launch.provenance import GitState, record_git_state
from ..records.attempts import Claim
from ..records.plans import Plan
from ..state.facts import Allocation
from ..state.inputs import Assignment
from ..store.clock import disk_time
from ..store.events import ignores_packs
from ..store.folder import RunFolder
from ..store.paths import command_of
from ..store.processes import MARKER_VARIABLE
from .child import Command
from .packs import Pack, must_run_alone
from .source import JobSource
from .station import Station


class Claimed(NamedTuple):
    """A pack that this worker has claimed and not yet started."""

    pack: Pack
    claim: Claim
    """This is the claim of the pack's first attempt."""
    command: Command
    gpus: Sequence[Gpu]


def claim_pack(
    station: Station,
    jobs: JobSource,
    devices: DeviceSource,
    assignment: Assignment,
    environment: Mapping[str, str],
    allocation: Allocation | None,
) -> Claimed | None:
    """Return the claimed pack, or None if another worker has taken the attempt or its GPUs."""
    folder = station.folder
    git = _git_state(folder, assignment.plan, environment)  # git may be slow, so no lock is held
    with devices.leasing(assignment) as gpus:
        if gpus is None:
            return None
        station.handle.check()
        if not gpus and devices.devices.trouble:
            station.pane.waiting(f"GPUs: {devices.devices}.")
        command = _make_command(folder, assignment, environment, devices.variables(gpus))
        claim = _make_claim(station, assignment, command, gpus, git)
        if allocation:
            claim = replace(claim, allocation=allocation.number, restarts=allocation.restarts)
        companions = _companions(station, jobs, assignment)  # first, so no worker comes between
        if not assignment.attempt.try_claim(claim):
            devices.release()  # before another worker can count the lease
            return None
        claimed = [assignment]
        with contextlib.suppress(OSError):  # a smaller pack is no loss
            for other in companions:
                if other.attempt.try_claim(_as_companion(folder, claim, other)):
                    claimed.append(other)
        return Claimed(Pack(folder, claimed), claim, command, gpus)


def _git_state(folder: RunFolder, plan: Plan, environment: Mapping[str, str]) -> GitState:
    snapshot = plan.program.snapshot
    if snapshot:
        return GitState(snapshot.commit, snapshot.diff)
    return record_git_state(folder, plan.program.directory, environment)


def _make_command(
    folder: RunFolder,
    assignment: Assignment,
    environment: Mapping[str, str],
    gpu_variables: Mapping[str, str],
) -> Command:
    plan, job = assignment.plan, assignment.inputs.job
    call = job_invocation(folder, plan, job, folder.job_dir(job.id), environment, gpu_variables)
    call.env[MARKER_VARIABLE] = os.urandom(8).hex()
    return Command(
        argv=call.argv,
        env=call.env,
        directory=call.directory,
        log=folder.log(job.id, assignment.attempt.number),
        timeout=plan.policy.timeout,
        grace=plan.policy.grace,
        silence_timeout=plan.policy.silence_timeout,
    )


def _make_claim(
    station: Station, assignment: Assignment, command: Command, gpus: Sequence[Gpu], git: GitState
) -> Claim:
    worker = station.process
    return Claim(
        host=worker.host,
        boot=worker.boot,
        pid=worker.pid,
        start=worker.start,
        plan=assignment.plan.id,
        gpu=",".join(gpu.device for gpu in gpus) or None,
        started=time.time(),
        marker=command.env[MARKER_VARIABLE],
        argv=list(command.argv),
        commit=git.commit,
        diff=git.diff,
        pane=os.environ.get("TMUX_PANE"),
        made_from=assignment.inputs.made_from,
        given=assignment.inputs.given,
        started_on_disk=disk_time(station.folder.path),
        started_from=assignment.inputs.started_from,
        inherited_attempts=assignment.inputs.inherited_attempts,
        earlier=assignment.attempt.earlier_spans(),
    )


def _companions(station: Station, jobs: JobSource, assignment: Assignment) -> list[Assignment]:
    plan = assignment.plan
    if plan.resources.pack == 1 or ignores_packs(station.folder, plan):
        return []
    if must_run_alone(station.folder, assignment):
        return []
    others = itertools.filterfalse(station.done_work.twin_of, jobs.companions(assignment))
    to_run = (other for other in others if not must_run_alone(station.folder, other))
    return list(itertools.islice(to_run, plan.resources.pack - 1))


def _as_companion(folder: RunFolder, claim: Claim, other: Assignment) -> Claim:
    """Return the claim of an attempt that runs in the process of another."""
    inputs = other.inputs
    argv = command_of(folder, other.plan, inputs.job)
    return replace(
        claim,
        argv=argv,
        made_from=inputs.made_from,
        given=inputs.given,
        started_from=inputs.started_from,
        inherited_attempts=inputs.inherited_attempts,
        earlier=other.attempt.earlier_spans(),
    )
