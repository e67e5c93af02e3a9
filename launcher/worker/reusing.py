"""Keeping finished work when a changed search gives a job a new id, but the very same inputs.

A job's id covers the whole search that it follows. A larger budget therefore makes new jobs
downstream, even if the same settings win. Such a job takes a copy of the done one's output.
"""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from ..parameters.jobs import SEARCH, with_job_dir
from ..parameters.paths import Mover
from ..planning.needs import OPENING
from ..records.attempts import MadeFrom, Outcome, Process
from ..records.plans import Plan, command_text
from ..state.inputs import Assignment
from ..state.states import JobStatus
from ..state.study import Study
from ..store.folder import RunFolder
from ..store.job_folders import copy_output
from ..store.links import link_job
from ..store.plans import plan_ids
from .packs import write_parameters

_JOB_ID = re.compile(r"[0-9a-f]{16}")


class DoneWork:
    """The done jobs of a folder's other launches, by what they were given."""

    def __init__(self, study: Study, folder: RunFolder) -> None:
        self._study = study
        self._folder = folder
        self._by_plan: dict[str, dict[str, JobStatus]] = {}

    def twin_of(self, assignment: Assignment) -> JobStatus | None:
        """Return a done job that ran just what this attempt would, if this is a job's first."""
        plan, job = assignment.plan, assignment.inputs.job
        if not plan.follows_search or _tunes(plan) or assignment.attempt.number > 1:
            return None
        if plan.id not in self._by_plan:
            self._by_plan[plan.id] = self._index(plan)
        arguments = with_job_dir(job.arguments, self._folder.job_dir(job.id))
        work = _work(plan, job.id, arguments, assignment.inputs.made_from or {})
        twin = self._by_plan[plan.id].get(work)
        if twin is None:
            return None
        last = self._study.look().at(self._folder).last_attempt(twin.job.id)
        if (last.state, last.number) != ("done", twin.last.number):
            return None
        return twin

    def take_over(self, assignment: Assignment, twin: JobStatus, worker: Process) -> Outcome | None:
        """Give the attempt its twin's output and outcome. Return None if another has claimed it."""
        original, outcome, inputs = twin.last.claim, twin.last.outcome, assignment.inputs
        assert original and outcome
        # The marker stays, so that jobs of later stages also find their twins.
        claim = replace(
            original,
            host=worker.host,
            boot=worker.boot,
            pid=worker.pid,
            start=worker.start,
            plan=assignment.plan.id,
            allocation=None,
            made_from=inputs.made_from,
            given=inputs.given,
            argv=[word.replace(twin.job.id, inputs.job.id) for word in original.argv or ()],
            copy_of=twin.job.id,
            inherited_attempts=original.inherited_attempts + twin.last.number - 1,
            earlier=(),
        )
        if not assignment.attempt.try_claim(claim):
            return None
        job_dir = self._folder.job_dir(inputs.job.id)
        try:
            copy_output(self._folder.job_dir(twin.job.id), job_dir, with_logs=True)
            write_parameters(assignment.plan, inputs.job, job_dir)
        except OSError:  # then it has to be run after all
            now = time.time()
            return Outcome("stopped", 0, now, retry_at=now)
        link_job(self._folder, assignment.plan, assignment.job)
        return outcome

    def _index(self, plan: Plan) -> dict[str, JobStatus]:
        if len(plan_ids(self._folder)) == 1:
            return {}
        done = {}
        for status in self._study.look().at(self._folder).statuses:
            claim = status.last.claim
            is_usable = status.is_done and not _tunes(status.plan)
            if is_usable and claim and claim.made_from and claim.argv:
                arguments = claim.argv[len(status.plan.program.command) :]
                done[_work(status.plan, status.job.id, arguments, claim.made_from)] = status
        return done


def _tunes(plan: Plan) -> bool:
    """Say whether a plan pauses and charges its jobs. With `settle`, they are ordinary runs."""
    return plan.tuning is not None and not plan.settling


def _work(plan: Plan, job_id: str, arguments: Sequence[str], made_from: MadeFrom) -> str:
    """Return a text that is the same for jobs which run one program on the same inputs."""
    program = plan.program
    markers = {job_id: "itself"}
    unnamed: set[str] = set()
    for name, place in plan.needs.items():
        sources = made_from.get(place, {})
        of_jobs = {need: marker for need, (_, marker) in sources.items() if _JOB_ID.fullmatch(need)}
        markers |= of_jobs
        is_search = any(need.startswith(SEARCH) for need in sources)
        elsewhere = " ".join([*program.command, *program.env.values()])
        # Of a search, a job gets only the winner's settings, unless it is given the folders.
        if not is_search or f"{OPENING}{name}}}" in elsewhere or program.start_from == name:
            unnamed.update(of_jobs.values())
    without_project = Mover(program.directory, os.curdir)
    words = [
        _JOB_ID.sub(lambda match: markers.get(match[0], match[0]), without_project(word))
        for word in arguments
    ]
    return repr([without_project(command_text(plan)), program.start_from, words, sorted(unnamed)])
