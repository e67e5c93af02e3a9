"""Launching: writing plans that grant one more attempt to every job that is not done or live."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..errors import SweepError
from ..records.plans import Plan, planned
from ..source_code.named import named_files
from ..state.states import NOT_LAUNCHED, LastAttempt, StateName
from ..state.study import Study
from ..store import files
from ..store.attempts import Attempt
from ..store.folder import RunFolder
from ..store.links import link_job
from ..store.plans import new_plan_id, read_plans, write_plan
from ..store.processes import end_processes, is_local, writing_under
from ..store.upgrading import prepare_folder
from ..store.workers import group_here
from ..text import count, duration
from .drafts import Batch, Draft
from .packing import packs_of
from .programs import missing_script
from .snapshot import files_to_freeze, take_snapshot
from .stops import end_orphans

Sizer = Callable[[Plan, list[list[str]], int], tuple[Plan, Mapping[str, int]]]
"""This is a backend's part in writing a plan.

It is given the plan, the packs that it grants, and the number of jobs that the launch's other plans
grant. It returns the plan with its workers counted, and each job's allocation if jobs have one.
"""


class Prior(NamedTuple):
    """A job as a launch found it."""

    state: StateName
    attempts: int
    needs_attempt: bool


_NEW = Prior(NOT_LAUNCHED, 0, needs_attempt=True)


@dataclass(frozen=True)
class Granted:
    plan: Plan
    """This is the first plan that was written, which workers start on."""
    before: dict[str, Prior]
    notes: list[str]

    @property
    def count(self) -> int:
        """This is the number of jobs that have a new attempt."""
        needing = sum(prior.needs_attempt for prior in self.before.values())
        if self.plan.tuning and self.before:
            return max(1, needing)  # even with every job done, a worker must come to decide
        return needing


def grant_attempts(draft: Draft, study: Study, size: Sizer) -> Granted:
    """Write the draft's plans. Every launch comes through here, on every backend."""
    folder = draft.folder
    _refuse_what_cannot_start(draft)
    job_ids = set(draft.job_ids)
    draft = replace(draft, statuses=[s for s in draft.statuses if s.job.id in job_ids])
    notes = [*draft.notes, *_end_processes_of_deleted_folder(folder)]
    attempts = _attempts_without_orphans(draft, study, notes)
    if draft.takes_snapshot:  # first, so that a snapshot which is refused has voided nothing
        draft = _with_snapshot(draft)
    before = _priors(draft, attempts)
    for job_id, last in attempts.items():
        if last.is_deleted or (last.is_stale and last.needs_attempt):
            Attempt(folder, job_id, last.number).void()
    if draft.redo:
        before |= _void_for_rerun(draft, attempts, before)
    if draft.set_aside:
        notes += _set_aside(draft, before)
    prepare_folder(folder)
    if not os.path.isdir(folder.links):  # it is from an earlier release, or was copied without them
        for status in draft.statuses:
            if os.path.isdir(folder.job_dir(status.job.id)):
                link_job(folder, status.plan, status.job)
    running = _running_by_group(folder, attempts)
    plans = [_write(folder, batch, before, running, size) for batch in draft.batches]
    return Granted(plans[0], before, [*notes, *_silent_hosts(attempts, before)])


def check_grantable(draft: Draft) -> None:
    """Raise the SweepError that `grant_attempts` would, and write nothing."""
    _refuse_what_cannot_start(draft)
    if draft.takes_snapshot:
        files_to_freeze(draft.plan.program.directory, _named_files(draft))


def _refuse_what_cannot_start(draft: Draft) -> None:
    folder = draft.folder
    directory = draft.newest.program.directory
    if not os.path.isdir(directory):
        raise SweepError(f"these jobs run in {directory}, which is gone.")
    for batch in draft.batches:
        snapshot = batch.plan.program.snapshot
        if snapshot is None or draft.takes_snapshot:
            problem = missing_script(batch.plan)
            if problem and (draft.redo or not batch.plan.id):
                raise draft.error(problem)
        elif not os.path.isdir(f"{folder.snapshots}/{snapshot.name}"):
            raise SweepError(
                "these jobs' snapshot is gone, as `clean` leaves none for done jobs. To run them "
                "with today's code, name an experiment file that has them, with --set if need be."
            )
    if files.lacks_hard_links(_nearest_folder(folder.path)):
        raise SweepError(
            f"the filesystem of {folder.path} has no hard links, which workers need to claim jobs. "
            "Make runs/ a symbolic link to a folder on another disk, or set directory."
        )


def _nearest_folder(path: str) -> str:
    """Return this folder, or the nearest one above it that exists."""
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _end_processes_of_deleted_folder(folder: RunFolder) -> list[str]:
    """End the jobs of an earlier folder at this path, which would save into the new one."""
    if folder.exists():
        return []
    processes = writing_under(folder.path)
    if not processes:
        return []
    end_processes(lambda: writing_under(folder.path), grace=0)
    return [f"Ended {len(processes)} processes of a run folder that was deleted or moved."]


def _attempts_without_orphans(
    draft: Draft, study: Study, notes: list[str]
) -> dict[str, LastAttempt]:
    """End whatever has outlived its worker, and return each job's last attempt in this folder."""
    attempts = study.look().at(draft.folder).last_attempts(draft.job_ids)
    orphaned = [job_id for job_id, last in attempts.items() if last.orphans]
    if not orphaned:
        return attempts
    survivors = end_orphans(study, draft.folder, orphaned, draft.newest.policy.grace)
    notes.append(f"Ended {count(len(orphaned), 'job')} still running with no worker.")
    if survivors:
        pids = ", ".join(str(process.pid) for process in survivors)
        notes.append(f"SIGKILL did not end the processes {pids}. Their jobs stay as they are.")
    return attempts | study.look().at(draft.folder).last_attempts(orphaned)


def _priors(draft: Draft, attempts: Mapping[str, LastAttempt]) -> dict[str, Prior]:
    """Return how each job stands, counting what a host or a scheduler's queue has of it."""
    priors = dict.fromkeys(attempts, _NEW)
    for job_id, last in attempts.items():
        if last.number:
            priors[job_id] = Prior(last.state, last.number, last.needs_attempt)
    elsewhere = {
        job_id: Prior("stopped", number, needs_attempt=True)
        for job_id, number in draft.attempts_elsewhere.items()
    }
    for status in draft.statuses:
        if status.is_remote or status.is_queued:
            is_in_hand = status.is_live or status.is_done
            elsewhere[status.job.id] = Prior(status.state.name, status.last.number, not is_in_hand)
    for job_id in elsewhere.keys() & priors.keys():
        here, there = priors[job_id], elsewhere[job_id]
        if here.needs_attempt and (not there.needs_attempt or there.attempts > here.attempts):
            priors[job_id] = there
    return priors


def _void_for_rerun(
    draft: Draft, attempts: Mapping[str, LastAttempt], priors: Mapping[str, Prior]
) -> dict[str, Prior]:
    """Void the chosen jobs' attempts that still count, and return how those jobs then stand."""
    voided = {}
    for status in draft.statuses:
        job_id = status.job.id
        last = attempts[job_id]
        # In a search, even a job that is not done has scores that must no longer count.
        still_counts = not last.needs_attempt or (status.search and last.number)
        if still_counts and last.state != "running" and not status.is_queued:
            Attempt(draft.folder, job_id, last.number).void()
            voided[job_id] = priors[job_id]._replace(needs_attempt=True)
    return voided


def _set_aside(draft: Draft, priors: Mapping[str, Prior]) -> list[str]:
    moved = 0
    for status in draft.statuses:
        prior = priors[status.job.id]
        if prior.needs_attempt and prior.attempts:
            draft.folder.set_aside(status.job.id, prior.attempts)
            moved += 1
    if not moved:
        return []
    return [f"Moved the output of {count(moved, 'job')} to {draft.folder.earlier}"]


def _named_files(draft: Draft) -> set[str]:
    program = draft.plan.program
    named = set(named_files(program.command, len(program.command), program.directory))
    for batch in draft.batches:
        for job in batch.jobs:
            named.update(named_files(job.arguments, 0, program.directory))
    return named


def _with_snapshot(draft: Draft) -> Draft:
    program = draft.plan.program
    environment = {**os.environ, **program.env}
    snapshot = take_snapshot(draft.folder, program.directory, _named_files(draft), environment)
    return draft.with_plans(
        lambda plan: replace(plan, program=replace(plan.program, snapshot=snapshot))
    )


def _running_by_group(
    folder: RunFolder, attempts: Mapping[str, LastAttempt]
) -> dict[str, set[str]]:
    """Return the jobs that each group of this host's workers is running."""
    groups = {plan.id: group_here(plan) for plan in read_plans(folder)}
    running = defaultdict(set)
    for job_id, last in attempts.items():
        claim = last.claim
        if last.state == "running" and claim and is_local(claim.worker) and claim.plan in groups:
            running[groups[claim.plan]].add(job_id)
    return running


def _write(
    folder: RunFolder,
    batch: Batch,
    priors: Mapping[str, Prior],
    running: Mapping[str, Collection[str]],
    size: Sizer,
) -> Plan:
    wanting = [job for job in batch.jobs if priors[job.id].needs_attempt or job.role]
    others = max(0, sum(prior.needs_attempt for prior in priors.values()) - len(wanting))
    names = {job.role.search for job in wanting if job.role}
    searches = {name: search for name, search in batch.plan.searches.items() if name in names}
    plan = replace(batch.plan, id=new_plan_id(folder), folder=folder.path, searches=searches)
    plan, allocations = size(plan, packs_of(plan, wanting), others)
    granted = {job.id: priors[job.id].attempts + 1 for job in wanting if not job.role}
    if not plan.tuning:
        # The plan takes over what its workers are running, so that its settings hold for a retry.
        for job_id in running.get(plan.worker_group, ()):
            granted[job_id] = priors[job_id].attempts
    lines = (planned(job, granted.get(job.id), allocations.get(job.id)) for job in batch.jobs)
    write_plan(folder, plan, lines)
    return plan


def _silent_hosts(attempts: Mapping[str, LastAttempt], priors: Mapping[str, Prior]) -> list[str]:
    silences = defaultdict(list)
    for job_id, last in attempts.items():
        is_left_alone = last.state == "lost" and not priors[job_id].needs_attempt
        if is_left_alone and last.claim and last.heartbeat_age is not None:
            silences[last.claim.host].append(last.heartbeat_age)
    return [
        f"{host} holds {count(len(ages), 'job')} with no heartbeat for "
        f"{duration(min(ages))}. Only a launch on {host} can tell whether they still run, "
        "so they are left alone. If they do not: gen-sweep rerun EXP --state lost --resume"
        for host, ages in silences.items()
    ]
