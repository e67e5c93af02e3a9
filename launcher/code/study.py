"""Each job's code in a whole study: its label, and what has changed since it ran."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..records.attempts import MadeFrom
from ..records.code import ENV
from ..records.plans import Plan
from ..state.copies import Stages, best_copies, spare_copies
from ..state.states import JobStatus
from ..state.study import Look
from ..store.attempts import Attempt
from ..store.folder import RunFolder
from .agreement import Code, Part, differing_parts, joined, labels
from .stage import StageCode
from .today import Today
from .usage import Versions
from .variables import hashed_variables, variables_of


@dataclass(frozen=True, eq=False)
class JobCode:
    """The code that a job's result rests on. Jobs with the same code share one of these."""

    label: str
    """Jobs with one label agree. A job that ran two versions has both labels, joined by +."""
    code: Code
    versions: Mapping[str, str]
    """This has the label of each of the job's own versions, by the version's id."""
    changed: Sequence[str]
    """These files and variables have changed since it, or a job that it was made from, ran."""
    is_mixed: bool
    """The job's own code changed while it ran, or before it was resumed."""

    @property
    def is_outdated(self) -> bool:
        return bool(self.changed)


class _Basis(NamedTuple):
    """What decides a job's code."""

    versions: tuple[str, ...]
    upstream: frozenset[JobCode]


class _Copy(NamedTuple):
    """One run of a job. A job that was needed on two disks has run on each of them."""

    job_id: str
    marker: str


def _copy_of(status: JobStatus) -> _Copy:
    claim = status.last.claim
    return _Copy(status.job.id, claim.marker if claim else "")


class StudyCode:
    """The code of a study's jobs. A stage is worked out when it is first asked for.

    `stages` has the jobs that the caller has already read. `envs` has today's `env` for the stages
    of an experiment. For any other stage, that is its newest launch's.
    """

    def __init__(self, look: Look, stages: Stages, envs: Mapping[RunFolder, Mapping[str, str]]):
        self._look = look
        self._stages = dict(stages)
        self._envs = envs
        self._jobs: dict[RunFolder, dict[str, JobCode]] = {}
        self._spare: Stages = {}
        self._copies: dict[RunFolder, dict[_Copy, JobCode]] = {}
        self._stage_code: dict[RunFolder, StageCode] = {}

    def statuses(self, folder: RunFolder) -> Sequence[JobStatus]:
        if folder not in self._stages:
            self._stages[folder] = best_copies(self._look, folder)
        return self._stages[folder]

    def spare_copies(self, folder: RunFolder) -> Sequence[JobStatus]:
        """Return the done copies of jobs for which `statuses` has another disk's copy."""
        if folder not in self._spare:
            self._spare[folder] = spare_copies(self._look, folder)
        return self._spare[folder]

    def jobs(self, folder: RunFolder) -> Mapping[str, JobCode]:
        """Return the code of each job that has a record of it, by the job's id."""
        if folder not in self._jobs:
            # The empty ones are met only if two stages have come to need each other.
            self._jobs[folder], self._copies[folder] = {}, {}
            copies = self._copies[folder] = self._work_out(folder)
            best = filter(copies.__contains__, map(_copy_of, self.statuses(folder)))
            self._jobs[folder] = {copy.job_id: copies[copy] for copy in best}
        return self._jobs[folder]

    def of_copy(self, folder: RunFolder, status: JobStatus) -> JobCode | None:
        """Return the code of one disk's copy of a job, even if another copy is what counts."""
        self.jobs(folder)
        return self._copies[folder].get(_copy_of(status))

    def stage(self, folder: RunFolder) -> StageCode:
        if folder not in self._stage_code:
            self._stage_code[folder] = StageCode(folder, Versions(folder), self._today(folder))
        return self._stage_code[folder]

    def _work_out(self, folder: RunFolder) -> dict[_Copy, JobCode]:
        stage = self.stage(folder)
        basis_of = {}
        first_used: dict[_Basis, float] = {}
        for status in [*self.statuses(folder), *self.spare_copies(folder)]:
            claim = status.last.claim
            if claim is None or status.last.is_stale:
                continue
            versions = versions_of(folder, status, stage.versions)
            upstream: frozenset[JobCode] = frozenset()
            if claim.made_from and not status.last.is_void:
                upstream = self._upstream(folder, claim.made_from)
            if versions or upstream:
                basis = basis_of[_copy_of(status)] = _Basis(versions, upstream)
                first_used[basis] = min(claim.started, first_used.get(basis, claim.started))
        codes = _job_codes(stage, first_used)
        return {copy: codes[basis] for copy, basis in basis_of.items()}

    def _upstream(self, folder: RunFolder, made_from: MadeFrom) -> frozenset[JobCode]:
        codes = set()
        for place, sources in made_from.items():
            upstream = self._look.study.upstream(folder, place)
            jobs = self.jobs(upstream)
            for need, (_, marker) in sources.items():
                codes.add(self._copies[upstream].get(_Copy(need, marker)) or jobs.get(need))
        return frozenset(filter(None, codes))

    def _today(self, folder: RunFolder) -> Today:
        plans = {id(status.plan): status.plan for status in self.statuses(folder)}.values()
        newest = max(plans, key=lambda plan: plan.created, default=None)
        variables = None
        if folder in self._envs:
            variables = hashed_variables(self._envs[folder], folder.project)
        elif newest and newest.program.has_variables:
            variables = variables_of(newest.program)
        return Today(_project(folder, newest), variables)


def _project(folder: RunFolder, newest: Plan | None) -> str | None:
    """Return the project whose code the folder's jobs would run now, if it is on this machine."""
    if newest is None:
        return folder.project
    scripts = [word for word in newest.program.command if word.endswith((".py", ".sh"))]
    for directory in (folder.project, newest.program.directory):
        # A run folder may have been taken out of its project, or the code be only on a host.
        has_scripts = all(os.path.exists(os.path.join(directory, script)) for script in scripts[:1])
        if has_scripts and os.path.isdir(f"{directory}/runs"):
            return directory
    return None


def versions_of(folder: RunFolder, status: JobStatus, versions: Versions) -> tuple[str, ...]:
    """Return the ids of the versions that a job's own output rests on."""
    last = status.last
    if last.is_void or (last.is_deleted and not status.is_done):
        return ()
    if last.outcome:
        ids = last.outcome.code
    elif status.report:
        ids = status.report.code
    elif last.number:
        ids = versions.of_attempt(Attempt(folder, status.job.id, last.number), status.job.id)
    else:
        return ()
    if status.search:  # its scores at earlier rungs still count
        ids = tuple(dict.fromkeys([*status.search.trial.scored_code, *ids]))
    return ids


def _job_codes(stage: StageCode, first_used: Mapping[_Basis, float]) -> dict[_Basis, JobCode]:
    """Label each version with what it was made from, and then name each job by its versions."""
    pieces: dict[_Basis, float] = {}
    for basis, time in first_used.items():
        for piece in _pieces(basis):
            pieces[piece] = min(time, pieces.get(piece, time))
    changed = {piece: _changed(stage, piece) for piece in pieces}
    todays_first = sorted(pieces, key=lambda piece: (bool(changed[piece]), -pieces[piece]))
    codes = {piece: _code(stage, piece) for piece in todays_first}
    names = labels(list(codes.values()), [pieces[piece] for piece in codes])
    label_of = dict(zip(codes, names, strict=True))

    job_codes = {}
    for basis in first_used:
        its_pieces = _pieces(basis)
        code = joined(codes[piece] for piece in its_pieces)
        its_labels = [label_of[piece] for piece in its_pieces]
        if not differing_parts(codes[piece] for piece in its_pieces):
            its_labels = its_labels[-1:] * len(its_labels)
        job_codes[basis] = JobCode(
            label="+".join(dict.fromkeys(its_labels)),
            code=code,
            versions=dict(zip(basis.versions, its_labels, strict=False)),
            changed=list(dict.fromkeys(name for piece in its_pieces for name in changed[piece])),
            is_mixed=any(len(code[part]) > 1 for part in code if part.stage == stage.folder.name),
        )
    return job_codes


def _pieces(basis: _Basis) -> list[_Basis]:
    if len(basis.versions) <= 1:
        return [basis]
    return [_Basis((version,), basis.upstream) for version in basis.versions]


def _code(stage: StageCode, basis: _Basis) -> Code:
    return joined([*map(stage.code, basis.versions), *(job.code for job in basis.upstream)])


def _changed(stage: StageCode, basis: _Basis) -> list[str]:
    names = []
    for version in basis.versions:
        for difference in stage.differences(version):
            if difference.name == ENV:
                names += [f"${name}" for name in stage.changed_variables(version)]
            else:
                names.append(difference.name)
    return names + sorted({name for job in basis.upstream for name in job.changed})


def disagreement(codes: Iterable[JobCode | None]) -> list[Part]:
    """Return the parts on which any two of these jobs disagree."""
    return differing_parts(job.code for job in set(codes) if job)
