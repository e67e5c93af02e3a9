"""Choosing the few jobs that `accept --check` replays, so that they cover the most."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..code.study import StudyCode
from ..errors import SweepError
from ..launch.drafts import Batch
from ..launch.relaunching import as_in_file, in_this_project
from ..parameters.conditions import varying_keys
from ..parameters.jobs import Job
from ..state.selection import Selection
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..store.variables import require_variables

_MOST_CHOICES = 8  # an axis with more is a list of files or the like, and no choice of method


class Check(NamedTuple):
    """One job to replay."""

    status: JobStatus
    batch: Batch
    """This has the job as it would run today."""
    is_whole: bool
    """Its later steps ran code that its start does not show, so the replay must reach its end."""


class CheckPlan(NamedTuple):
    checks: list[Check]
    untried: list[str]
    """These parameters have values that no replay has."""


def plan_checks(
    selection: Selection, code: StudyCode, folder: RunFolder, statuses: Sequence[JobStatus]
) -> CheckPlan:
    """Choose jobs so that each task is replayed from each old version, and each choice once.

    A choice is a module, or a value of an axis that is text or a switch. Those often select
    a branch of the code. A done job that ran in one attempt is preferred.
    """
    has_output = [s for s in statuses if s.last.number and not (s.last.is_void or s.last.is_stale)]
    batches = _todays_batches(selection, folder, code.statuses(folder), has_output)
    doubts = {s.job.id: _doubts(code, folder, s, batches.get(s.job.id)) for s in has_output}
    doubted = [status for status in has_output if doubts[status.job.id]]
    usable = [s for s in doubted if s.job.id in batches and s.last.state != "failed"]
    if doubted and not usable:
        raise SweepError(
            f"--check replays a job of today's grid, and no outdated one of {folder.name} has a "
            "curve. Accept without --check."
        )
    usable = [status for status in usable if status.is_finished] or usable
    usable.sort(key=lambda status: (not status.is_done, status.last.number, status.job.position))
    choices = _choice_keys(usable)
    covers = {s.job.id: _covered_by(code, folder, s, doubts[s.job.id], choices) for s in usable}
    wanted = set().union(*covers.values())
    checks = []
    while wanted:
        status = max(usable, key=lambda status: len(covers[status.job.id] & wanted))
        wanted -= covers[status.job.id]
        job = code.jobs(folder).get(status.job.id)
        is_whole = False
        if job and job.is_mixed:
            is_whole = any(map(code.stage(folder).differences, list(job.versions)[1:]))
        checks.append(Check(status, batches[status.job.id], is_whole))
    return CheckPlan(checks, _untried(usable, [check.status for check in checks]))


def _doubts(
    code: StudyCode, folder: RunFolder, status: JobStatus, today: Batch | None
) -> frozenset[Hashable]:
    """Return the edits that a job has missed, and each of `defaults` that it was never given."""
    doubts: set[Hashable] = set()
    job = code.jobs(folder).get(status.job.id)
    for version in job.versions if job else ():
        doubts.update(difference[:2] for difference in code.stage(folder).differences(version))
    claim = status.last.claim
    if today and isinstance(today.jobs[0], Job) and claim and claim.argv and status.is_done:
        ran_with = "\0".join(["", *claim.argv, ""])
        for parameter in today.jobs[0].parameters:
            if parameter.key in today.plan.origin.defaults and parameter.arguments:
                is_default = parameter.value == today.plan.origin.defaults[parameter.key]
                if is_default and "\0".join(["", *parameter.arguments, ""]) not in ran_with:
                    doubts.add(parameter.key)
    return frozenset(doubts)


def _choice_keys(statuses: Sequence[JobStatus]) -> list[str]:
    values = defaultdict(set)
    for status in statuses:
        for key, value in status.job.coordinates.items():
            if isinstance(value, bool | str | None) and key not in status.plan.seed_keys:
                values[key].add(value)
    return [key for key, choices in values.items() if len(choices) <= _MOST_CHOICES]


def _covered_by(
    code: StudyCode,
    folder: RunFolder,
    status: JobStatus,
    doubts: frozenset[Hashable],
    choices: Sequence[str],
) -> set[Hashable]:
    task = repr(status.params.get(status.plan.origin.good_config_key))
    covered: set[Hashable] = {(task, doubts)}
    covered.update((key, repr(status.job.coordinates.get(key))) for key in choices)
    job = code.jobs(folder).get(status.job.id)
    if job:
        covered.update(part for part in job.code if part.name.endswith(".py"))
    return covered


def _untried(every: Sequence[JobStatus], chosen: Sequence[JobStatus]) -> list[str]:
    def values(key: str, statuses: Sequence[JobStatus]) -> set[str]:
        return {repr(status.job.coordinates.get(key)) for status in statuses}

    seeds = {key for status in chosen for key in status.plan.seed_keys}
    keys = varying_keys(status.job.coordinates for status in every)
    return [key for key in keys if key not in seeds and values(key, every) != values(key, chosen)]


def _todays_batches(
    selection: Selection, folder: RunFolder, every: Sequence[JobStatus], chosen: Sequence[JobStatus]
) -> dict[str, Batch]:
    """Return each job as it would run now, with no snapshot. Leave out any that the file lacks."""
    grids = selection.grids.get(folder)
    if grids:
        flags = selection.default_flags(folder, every)
        given = [status for status in chosen if grids.flags_for(status, flags)]
        batches = as_in_file(folder, given, grids, flags).batches
        return {job.id: Batch(batch.plan, [job]) for batch in batches for job in batch.jobs}
    newest = max((status.plan for status in every), key=lambda plan: plan.created)
    require_variables(newest)
    found = {}
    for status in chosen:
        program = replace(status.plan.program, snapshot=None, env=newest.program.env)
        batch = Batch(replace(status.plan, program=program), [status.job])
        found[status.job.id] = in_this_project(folder, batch)
    return found
