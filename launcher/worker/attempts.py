"""An attempt's command and environment, its outcome, and `on_finish` after the last one."""

import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Mapping

from ..launch.provenance import Code, record_code
from ..launch.scripts import Invocation, invocation
from ..launch.snapshot import Snapshot
from ..planning.needs import variables_with
from ..state.status import STATES, read_statuses
from ..store.attempts import Outcome
from ..store.events import PACK_VARIABLE, claim_ending, is_halted, note_on_finish_failure
from ..store.files import from_json
from ..store.folder import RunFolder
from ..store.output import last_error
from ..store.plans import Plan, PlannedJob, command_of, needed_folders, plan_ids, read_plans
from ..store.processes import MARKER_VARIABLE, this_host
from ..store.workers import Slots, slot_group
from ..text import duration
from .child import Command, Exit
from .packs import PackResult
from .pane import Pane
from .queue import Grant

_LONGEST_BACKOFF_SECONDS = 3600
_NO_RESULT = (
    "the program opened its pack, and wrote no outcome for this job. Write one, or remove pack"
)


def code_of(folder: RunFolder, plan: Plan, environment: Mapping[str, str]) -> Code:
    if plan.program.snapshot:
        snapshot = from_json(Snapshot, plan.program.snapshot)
        return Code(snapshot.commit, snapshot.diff)
    return record_code(folder, plan.program.directory, environment)


def make_command(
    folder: RunFolder,
    grant: Grant,
    environment: Mapping[str, str],
    gpu_variables: Mapping[str, str],
) -> Command:
    """Return an attempt's command. `gpu_variables` override all other variables."""
    plan, job, attempt = grant.plan, grant.as_run, grant.attempt
    job_dir = folder.job_dir(job.id)
    argv, env, directory = prepared(folder, plan, job, job_dir, environment, gpu_variables)
    env[MARKER_VARIABLE] = os.urandom(8).hex()
    policy, log = plan.policy, folder.log(job.id, attempt.number)
    return Command(argv, env, directory, log, policy.timeout, policy.grace, policy.silence_timeout)


def prepared(
    folder: RunFolder,
    plan: Plan,
    job: PlannedJob,
    job_dir: str,
    environment: Mapping[str, str],
    gpu_variables: Mapping[str, str],
) -> Invocation:
    """With the job's whole environment."""
    program = plan.program
    argv = command_of(folder, plan, job, job_dir)
    if job.needs and program.env:
        folders = needed_folders(folder.path, plan.needs, job.needs)
        environment = {**environment, **variables_with(folders, environment, program.env)}
    if program.snapshot:
        snapshot = from_json(Snapshot, program.snapshot)
        argv, environment = snapshot.redirect(folder, program.directory, argv, environment)
    argv, own, directory = invocation(program, argv, job_dir, environment)
    env = {**environment, **own, **gpu_variables, "PWD": directory}
    env.pop(PACK_VARIABLE, None)  # that of a pack from within which this sweep was launched
    return Invocation(argv, env, directory)


def outcome_of_process(grant: Grant, ending: Exit, log: str, is_alone: bool) -> Outcome:
    """From the exit alone: for a job with no result in its pack, or one that was signalled."""
    facts, policy = (ending.exit_code, time.time(), ending.peak_memory_mb), grant.plan.policy
    error: str | None
    if ending.cause in ("stop", "pause", "moved"):
        error = "its run folder was moved" if ending.cause == "moved" else None
        return Outcome("stopped", *facts, error, is_paused=ending.cause == "pause")
    if ending.cause == "timeout":
        error = f"timeout of {duration(policy.timeout or 0)} reached"
    elif ending.cause:
        error = f"no output for {duration(policy.silence_timeout or 0)}"
    elif ending.exit_code == 128 + signal.SIGKILL:  # so its last line says nothing of why
        error = "killed by SIGKILL" + ": the machine ran out of memory" * ending.is_out_of_memory
    elif ending.exit_code:
        error = last_error(log)
    elif ending.left_running:
        error = (
            f"it left {ending.left_running} in the background, which was ended. Drop the &, or wait"
        )
    elif is_alone:
        return Outcome("done", *facts)
    else:
        error = _NO_RESULT
    return Outcome("failed", *facts, error, _retry_at(grant))


def outcome_of_result(
    grant: Grant, result: PackResult, peak_memory_mb: int | None = None
) -> Outcome:
    facts = result.exit_code, result.at, peak_memory_mb
    if not result.exit_code:
        return Outcome("done", *facts)
    return Outcome("failed", *facts, result.error, _retry_at(grant))


def _retry_at(grant: Grant) -> float | None:
    plan, retried = grant.plan, grant.retried
    backoff: float = min(
        plan.policy.retry_backoff * 2 ** min(retried, 30), _LONGEST_BACKOFF_SECONDS
    )
    return time.time() + backoff if retried < plan.policy.retries else None


def finish_if_last(folder: RunFolder, plan: Plan, env: Mapping[str, str], pane: Pane) -> None:
    """Call this after giving up the slot, so that of two who leave together, one sees nobody."""
    if not plan.policy.on_finish:
        return
    groups = {slot_group(other, this_host()) for other in read_plans(folder)}
    if any(Slots(folder, name).members() for name in groups):
        return
    statuses = read_statuses(folder)
    for status in statuses:
        elsewhere = status.granted_by and status.granted_by.host not in (this_host(), plan.host)
        if status.granted_by and status.is_queued:
            elsewhere = not is_halted(folder, status.granted_by)
        if status.state == "running" or elsewhere:
            return
    if not claim_ending(folder, newest := plan_ids(folder)[-1]):
        return
    counts = Counter(status.state for status in statuses if not status.is_reserve)
    summary = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
    variables = {
        "GEN_SWEEP_RUN_DIR": folder.path,
        "GEN_SWEEP_SUMMARY": f"{folder.name}: {summary}",
        **{f"GEN_SWEEP_{state.upper()}": str(counts[state]) for state in STATES},
    }
    command = ["/bin/sh", "-c", plan.policy.on_finish]
    code = subprocess.call(
        command, cwd=plan.program.directory, env={**env, **variables}, stdin=subprocess.DEVNULL
    )
    if code:
        pane.warn(failure := f"on_finish exited with code {code}: {plan.policy.on_finish}")
        note_on_finish_failure(folder, newest, failure)
