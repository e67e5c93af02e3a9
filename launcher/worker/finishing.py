"""Running a sweep's `on_finish`, once, when its last worker leaves."""

import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence

from ..records.plans import Plan
from ..state.states import STATES, JobStatus
from ..state.study import Study
from ..store.events import claim_ending, note_on_finish_failure
from ..store.folder import RunFolder
from ..store.plans import plan_ids, read_plans
from ..store.processes import this_host
from ..store.workers import Slots, group_here
from .pane import Pane


def finish_if_last(
    study: Study, folder: RunFolder, plan: Plan, env: Mapping[str, str], pane: Pane
) -> None:
    """Run `on_finish` unless any job of the sweep can still run.

    A worker calls this after giving up its slot, so that of two who leave together one sees nobody.
    """
    if not plan.policy.on_finish:
        return
    groups = {group_here(other) for other in read_plans(folder)}
    if any(Slots(folder, group).count_holders() for group in groups):
        return
    statuses = study.look().at(folder).statuses
    if any(_is_in_other_hands(status, plan) for status in statuses):
        return
    newest = plan_ids(folder)[-1]
    if not claim_ending(folder, newest):
        return
    code = subprocess.call(
        ["/bin/sh", "-c", plan.policy.on_finish],
        cwd=plan.program.directory,
        env={**env, **_summary_variables(folder, statuses)},
        stdin=subprocess.DEVNULL,
    )
    if code:
        failure = f"on_finish exited with code {code}: {plan.policy.on_finish}"
        pane.warn(failure)
        note_on_finish_failure(folder, newest, failure)


def _is_in_other_hands(status: JobStatus, plan: Plan) -> bool:
    """Say whether a job is running, or waits for workers that this host has no record of."""
    if status.is_running:
        return True
    if status.is_queued:
        return status.workers != "none"
    pending_plan = status.pending_plan
    return pending_plan is not None and pending_plan.host not in (this_host(), plan.host)


def _summary_variables(folder: RunFolder, statuses: Sequence[JobStatus]) -> dict[str, str]:
    counts = Counter(status.state.name for status in statuses if not status.is_reserve)
    summary = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
    return {
        "GEN_SWEEP_RUN_DIR": folder.path,
        "GEN_SWEEP_SUMMARY": f"{folder.name}: {summary}",
        **{f"GEN_SWEEP_{state.upper()}": str(counts[state]) for state in STATES},
    }
