"""Sentences that say why jobs are waiting, and what else has gone wrong outside any job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..parameters.jobs import SEARCH
from ..store.events import on_finish_failure, why_halted
from ..store.folder import RunFolder
from ..store.workers import why_workers_wait
from ..text import count, short_id
from .states import JobStatus, Waiting

PAUSED = "Paused. `steer --continue` goes on."

_MOST_NAMED = 3


def why_held_back(folder: RunFolder, statuses: Sequence[JobStatus]) -> Iterator[str]:
    """Yield a sentence for each upstream stage and state that holds jobs back."""
    causes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for status in statuses:
        if status.is_held_back:
            wait = next(wait for wait in status.waits if not wait.is_coming)
            causes[wait.stage, wait.state].append(wait.id)
    for (stage, state), needs in causes.items():
        if state == "pending":
            state = "pending, with no worker"
        culprits = _name_some(list(dict.fromkeys(needs)))
        jobs = count(len(needs), "job")
        yield f"{jobs} of {folder.name} held back by {culprits} of {stage} ({state})."


def why_stale(folder: RunFolder, statuses: Sequence[JobStatus]) -> Iterator[str]:
    stale = sum(status.state.name == "stale" for status in statuses)
    if stale:
        yield (
            f"{count(stale, 'job')} of {folder.name} stale: made from what has since been run "
            "again. Launch again."
        )


def why_unfinished(folder: RunFolder, statuses: Sequence[JobStatus]) -> Iterator[str]:
    """Yield what has gone wrong outside the jobs of a launch that has been waited for."""
    yield from filter(None, [on_finish_failure(folder)])
    yield from why_held_back(folder, statuses)
    waiting = (status for status in statuses if isinstance(status.state, Waiting))
    plans = {status.entry.granting_plan.id: status.entry.granting_plan for status in waiting}
    yield from filter(None, {why_halted(folder, plan) for plan in plans.values()})
    if not folder.exists():
        yield f"{folder.path} was moved or deleted, so its jobs were stopped."
    if any(status.last.orphans for status in statuses):
        yield "A worker has died, and has left its job running with nobody to record it."


def why_idle(folder: RunFolder, statuses: Sequence[JobStatus]) -> Iterator[str]:
    """Yield why jobs on this disk do not start, other than for their needs."""
    unattended = 0
    halted = {}
    is_paused = False
    for status in statuses:
        if not isinstance(status.state, Waiting) or status.is_remote or status.is_held_back:
            continue
        if status.state.why == "pause":
            is_paused = True
        elif status.state.why == "halt":
            halted[status.entry.granting_plan.id] = status.entry.granting_plan
        elif status.workers != "present":
            unattended += 1
    if is_paused:
        yield PAUSED
    yield from filter(None, (why_halted(folder, plan) for plan in halted.values()))
    if unattended:
        yield (
            f"There is no worker for {count(unattended, 'pending job')}. Load the tmuxp file, or "
            "launch again. If you just have, `attach` shows whether a shell is asking something."
        )
    yield from why_workers_wait(folder)


def _name_some(needs: Sequence[str]) -> str:
    if needs[0].startswith(SEARCH):
        return "the search"
    names = [short_id(need) for need in needs[:_MOST_NAMED]]
    if len(needs) > _MOST_NAMED:
        names.append("...")
    return ", ".join(names)
