"""Running `on_finish`, once, when the last worker of a sweep leaves."""

import subprocess
from collections import Counter
from collections.abc import Mapping

from ..state.folder import RunFolder
from ..state.plans import Plan, plan_ids, read_plans
from ..state.processes import this_host
from ..state.status import STATES, read_statuses
from ..state.tallies import claim_ending, is_halted
from ..state.workers import Crew, crew_name
from .pane import Pane


def finish_if_last(folder: RunFolder, plan: Plan, env: Mapping[str, str], pane: Pane) -> None:
    """Call this after leaving the crew, so that of two who leave together, one sees nobody."""
    if not plan.on_finish:
        return
    crews = {crew_name(other, this_host()) for other in read_plans(folder)}
    if any(Crew(folder, name).members() for name in crews):
        return
    statuses = read_statuses(folder)
    for status in statuses:
        elsewhere = status.granted_by and status.granted_by.host not in (this_host(), plan.host)
        if status.granted_by and status.task is not None:
            elsewhere = not is_halted(folder, status.granted_by)
        if status.state == "running" or elsewhere:
            return
    if not claim_ending(folder, plan_ids(folder)[-1]):
        return
    counts = Counter(status.state for status in statuses)
    summary = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
    told = {
        "GEN_SWEEP_RUN_DIR": folder.path,
        "GEN_SWEEP_SUMMARY": f"{folder.name}: {summary}",
        **{f"GEN_SWEEP_{state.upper()}": str(counts[state]) for state in STATES},
    }
    command = ["/bin/sh", "-c", plan.on_finish]
    code = subprocess.call(
        command, cwd=plan.directory, env={**env, **told}, stdin=subprocess.DEVNULL
    )
    if code:
        pane.warn(f"on_finish exited with code {code}.")
