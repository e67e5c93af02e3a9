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
from ..launch.provenance import Code, record_code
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
from .packs import Pack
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
    code = _code_of(folder, assignment.plan, environment)  # git may be slow, so no lock is held
    with devices.leasing(assignment) as gpus:
        if gpus is None:
            return None
        station.handle.check()
        if not gpus and devices.devices.trouble:
            station.pane.waiting(f"GPUs: {devices.devices}.")
        command = _make_command(folder, assignment, environment, devices.variables(gpus))
        claim = _make_claim(station, assignment, command, gpus, code)
        if allocation:
            claim = replace(claim, allocation=allocation.number, restarts=allocation.restarts)
        companions = _companions(folder, jobs, assignment)  # first, so no worker comes between
        if not assignment.attempt.try_claim(claim):
            devices.release()  # before another worker can count the lease
            return None
        claimed = [assignment]
        with contextlib.suppress(OSError):  # a smaller pack is no loss
            for other in companions:
                if other.attempt.try_claim(_as_companion(folder, claim, other)):
                    claimed.append(other)
        return Claimed(Pack(folder, claimed), claim, command, gpus)


def _code_of(folder: RunFolder, plan: Plan, environment: Mapping[str, str]) -> Code:
    snapshot = plan.program.snapshot
    if snapshot:
        return Code(snapshot.commit, snapshot.diff)
    return record_code(folder, plan.program.directory, environment)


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
    station: Station, assignment: Assignment, command: Command, gpus: Sequence[Gpu], code: Code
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
        commit=code.commit,
        diff=code.diff,
        pane=os.environ.get("TMUX_PANE"),
        made_from=assignment.inputs.made_from,
        given=assignment.inputs.given,
        started_on_disk=disk_time(station.folder.path),
    )


def _companions(folder: RunFolder, jobs: JobSource, assignment: Assignment) -> list[Assignment]:
    plan = assignment.plan
    if plan.resources.pack == 1 or ignores_packs(folder, plan):
        return []
    return list(itertools.islice(jobs.companions(assignment), plan.resources.pack - 1))


def _as_companion(folder: RunFolder, claim: Claim, other: Assignment) -> Claim:
    """Return the claim of an attempt that runs in the process of another."""
    inputs = other.inputs
    argv = command_of(folder, other.plan, inputs.job)
    return replace(claim, argv=argv, made_from=inputs.made_from, given=inputs.given)
