"""Launching: write plans that grant one more attempt to every job that is not done or live."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from ..errors import SweepError
from ..parameters.jobs import Job
from ..state.status import JobStatus, LastAttempt, last_attempts_of
from ..store import files
from ..store.attempts import Attempt
from ..store.folder import RunFolder
from ..store.plans import Plan, PlannedJob, new_plan_id, write_plan
from ..store.processes import end_processes, writing_under
from ..text import count, duration
from .drafts import Batch, Draft
from .order import packs_of
from .programs import missing_script
from .snapshot import take_snapshot
from .stops import end_orphans

Sizer = Callable[[Plan, list[list[str]], int], tuple[Plan, Mapping[str, int]]]
"""A backend's part. From a plan, the packs that it grants, and the number of jobs that the launch's
other plans grant, it gives the plan with its workers counted, and each job's array index if any."""


@dataclass(frozen=True)
class Granted:
    plan: Plan
    """The first that was written, which workers start on."""
    before: dict[str, LastAttempt]
    """Each job, as the launch found it."""
    notes: list[str]

    @property
    def count(self) -> int:
        needing = sum(last.needs_attempt for last in self.before.values())
        # Even with every job done, a worker must come to decide among them.
        return max(needing, bool(self.plan.tuning and self.before))


def grant_attempts(draft: Draft, size: Sizer) -> Granted:
    """Every launch comes through here: first or repeated, of new jobs or done ones, anywhere."""
    folder, notes = draft.folder, list(draft.notes)
    if not os.path.isdir(directory := draft.newest.program.directory):
        raise SweepError(f"these jobs run in {directory}, which is gone.")
    if not draft.is_relaunch and (problem := missing_script(draft.plan)):
        raise draft.error(problem)
    for plan, _ in draft.batches if draft.is_relaunch else ():
        if (own := plan.program.snapshot) and not os.path.isdir(
            f"{folder.snapshots}/{own['name']}"
        ):
            raise SweepError(
                "these jobs' snapshot is gone. Launch the experiment file, and then rerun."
            )
    if files.lacks_hard_links(_nearest_folder(folder.path)):
        raise SweepError(
            f"the filesystem of {folder.path} has no hard links, which workers need to claim jobs. "
            "Make runs/ a symbolic link to a folder on another disk, or set directory."
        )
    if not folder.exists() and (stale := writing_under(folder.path)):
        end_processes(
            lambda: writing_under(folder.path), grace=0
        )  # one that saved would write here
        notes.append(f"Ended {len(stale)} processes of a run folder that was deleted or moved.")
    before = _last_attempts(draft, notes)
    for job_id, last in before.items():
        if last.is_deleted or (last.is_stale and last.needs_attempt):
            Attempt(folder, job_id, last.number).void()
    again = draft.statuses if draft.redo else ()
    before |= {status.job.id: _voided(folder, status, before[status.job.id]) for status in again}
    started = [s.job.id for s in again if (last := before[s.job.id]).needs_attempt and last.number]
    if draft.set_aside and started:
        for job_id in started:
            folder.set_aside(job_id, before[job_id].number)
        notes.append(f"Moved the output of {count(len(started), 'job')} to {folder.earlier}")
    if draft.takes_snapshot:
        program = draft.plan.program
        environment = {**os.environ, **program.env}
        snapshot = take_snapshot(folder, program.directory, program.command[0], environment)
        draft = draft.changed(snapshot=vars(snapshot))
    folder.create()
    plans = [_write(folder, batch, before, size) for batch in draft.batches]
    return Granted(plans[0], before, [*notes, *_silent_hosts(before.values())])


def _nearest_folder(path: str) -> str:
    """Return this folder, or the nearest one above it that exists."""
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _last_attempts(draft: Draft, notes: list[str]) -> dict[str, LastAttempt]:
    """Once whatever has outlived its worker is ended. Attempts in other places count too."""
    found = last_attempts_of(draft.folder, draft.job_ids)
    if orphaned := [job_id for job_id, last in found.items() if last.orphans]:
        survivors = end_orphans(draft.folder, orphaned, draft.newest.policy.grace)
        notes.append(f"Ended {count(len(orphaned), 'job')} still running with no worker.")
        if survivors:
            pids = ", ".join(str(process.pid) for process in survivors)
            notes.append(f"SIGKILL did not end the processes {pids}. Their jobs stay as they are.")
        found |= last_attempts_of(draft.folder, orphaned)
    for status in draft.statuses:
        own = found.get(status.job.id)
        if own and own.needs_attempt and (status.is_remote or status.is_queued):
            is_held = status.is_live or status.state == "done"
            if is_held or status.last.number > own.number:
                found[status.job.id] = LastAttempt(
                    status.last.number, status.state, is_held=is_held
                )
    return found


def _voided(folder: RunFolder, status: JobStatus, last: LastAttempt) -> LastAttempt:
    """In a search, even a job that is not done has scores that must no longer count."""
    has_counted = not last.needs_attempt or (status.trial and last.number)
    if last.state == "running" or last.is_held or not has_counted:
        return last
    Attempt(folder, status.job.id, last.number).void()
    return dataclasses.replace(last, state="stopped", heartbeat_age=None)


def _write(folder: RunFolder, batch: Batch, before: Mapping[str, LastAttempt], size: Sizer) -> Plan:
    wanting = [job for job in batch.jobs if before[job.id].needs_attempt or job.role]
    others = max(0, sum(last.needs_attempt for last in before.values()) - len(wanting))
    own = {job.role.search for job in wanting if job.role}
    searches = {name: search for name, search in batch.plan.searches.items() if name in own}
    plan = batch.plan.changed(id=new_plan_id(folder), searches=searches)
    plan, indices = size(plan, packs_of(plan, wanting), others)
    attempts = {job.id: before[job.id].number + 1 for job in wanting if not job.role}
    lines = (planned(job, attempts.get(job.id), indices.get(job.id)) for job in batch.jobs)
    write_plan(folder, plan, lines)
    return plan


def planned(job: Job | PlannedJob, attempt: int | None, index: int | None = None) -> PlannedJob:
    facts = job.params, job.coordinates, job.arguments, job.position
    return PlannedJob(job.id, attempt, *facts, index, job.role, job.needs)


def _silent_hosts(attempts: Iterable[LastAttempt]) -> list[str]:
    ages: dict[str, list[float]] = {}
    for last in attempts:
        if last.state == "lost" and last.claim and last.heartbeat_age is not None:
            ages.setdefault(last.claim.host, []).append(last.heartbeat_age)
    return [
        f"{host} holds {count(len(silences), 'job')} with no heartbeat for "
        f"{duration(min(silences))}. Only a launch on {host} can tell whether they still run, "
        "so they are left alone. If they do not: gen-sweep rerun EXP --state lost --resume"
        for host, silences in ages.items()
    ]
