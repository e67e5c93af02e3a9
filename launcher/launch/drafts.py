"""A launch before any backend has taken it."""

import dataclasses
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import SweepError
from ..loading.experiment import Experiment
from ..loading.request import Request
from ..parameters.jobs import Job
from ..parameters.values import numbers_kept_as_text
from ..planning.settings import Measure, Policy, Resources, Session
from ..planning.shares import EVERY_SHARE
from ..planning.sweep import Sweep, program_words
from ..records.plans import Origin, Plan, PlannedJob, Program, plan_order
from ..state.grids import grid_digest
from ..state.states import JobStatus
from ..store.encoding import Record, as_json, decode
from ..store.folder import RunFolder
from ..store.processes import this_host
from .environment import KNOWN_SAFE, carried
from .scripts import with_aids
from .settling import is_spare, with_more_to_run


class Batch(NamedTuple):
    """Jobs that have the same settings. Their plan gets a new id when it is written."""

    plan: Plan
    jobs: Sequence[Job | PlannedJob]
    host: str | None = None
    """Jobs that are launched again go back to the host with this name."""


@dataclass(frozen=True)
class Draft:
    """One stage's part of a launch."""

    folder: RunFolder
    batches: Sequence[Batch]
    """A launch of a file has one. Launching again has one for each plan that the jobs are from."""
    experiment: Experiment | None = None
    """This is set if the settings come from an experiment as it is now. A host never has it."""
    request: Request | None = None
    """This is set if the jobs come from the experiment's grid, and not from the run folder."""
    statuses: Sequence[JobStatus] = ()
    """For a request, these are all of the sweep's jobs. Otherwise they are the chosen ones."""
    attempts_elsewhere: Mapping[str, int] = field(default_factory=dict)
    """A host is told how many attempts each job has had on other disks, so the count goes on."""
    takes_snapshot: bool = False
    redo: bool = False
    """Jobs that are done, or lost on another host, get an attempt too."""
    kept_copies: Sequence[JobStatus] = ()
    """With `redo`, a job's copies on other disks are voided, except for these."""
    takes_todays_code: bool = False
    """Stored jobs are to run the project's code as it is now, wherever they run."""
    set_aside: bool = False
    """The output of earlier attempts is moved away."""
    notes: Sequence[str] = ()

    @property
    def plan(self) -> Plan:
        """This is the first plan. Workers start on it, and go on to the others."""
        return self.batches[0].plan

    @property
    def newest(self) -> Plan:
        """This plan says what the workers need of their machine."""
        return max((batch.plan for batch in self.batches), key=lambda plan: plan.number)

    @property
    def job_ids(self) -> list[str]:
        return [job.id for batch in self.batches for job in batch.jobs]

    def with_plans(self, change: Callable[[Plan], Plan]) -> "Draft":
        """Return a copy in which each plan has been changed."""
        batches = [batch._replace(plan=change(batch.plan)) for batch in self.batches]
        return replace(self, batches=batches)

    def without_searches(self, search_ids: Collection[str]) -> "Draft":
        """Return a copy without the jobs of these searches."""
        if not search_ids:
            return self
        batches = []
        for batch in self.batches:
            jobs = [job for job in batch.jobs if batch.plan.unit(job) not in search_ids]
            batches.append(batch._replace(jobs=jobs))
        return replace(self, batches=batches)

    def without_finished_searches(self) -> "Draft":
        """Return a copy without the searches that are over.

        Such a search stays with its plan, unless it has changed or another has come since.
        """
        newest: dict[str, str] = {}
        unfinished = set()
        in_searches = (status for status in self.statuses if status.search)
        for status in sorted(in_searches, key=lambda status: plan_order(status.plan.id)):
            assert status.job.role
            search_id = status.plan.unit(status.job)
            newest[status.job.role.search] = search_id
            if status.is_undecided or not (status.is_finished or is_spare(status)):
                unfinished.add(search_id)
        for batch in self.batches:
            unfinished |= with_more_to_run(batch.plan, batch.jobs, self.statuses)
        return self.without_searches(set(newest.values()) - unfinished)

    def error(self, problem: str) -> SweepError:
        """Return an error that names the experiment."""
        if self.experiment:
            return self.experiment.error(problem)
        return SweepError(f"{self.plan.origin.experiment}: {problem}")


def from_request(request: Request) -> Draft:
    """Return the draft of a launch of an experiment. This reads nothing from its run folder."""
    experiment = request.experiment
    return Draft(
        folder=RunFolder(experiment.run_folder),
        batches=[Batch(plan_of(request), request.jobs)],
        experiment=experiment,
        request=request,
        takes_snapshot=experiment.sweep.snapshot,
    )


def plan_of(request: Request) -> Plan:
    experiment, grid = request.experiment, request.grid
    sweep = experiment.sweep
    origin = Origin(
        experiment=experiment.origin,
        overrides=list(request.overrides),
        share=[request.share.index, request.share.total],
        grid_digest=grid_digest(grid),
        label_keys=grid.axis_keys,
        good_config_key=sweep.good_config_key,
        good_config=grid.good_config,
        search=request.search or None,
        trials=request.trials,
        defaults=dict(grid.defaults),
        replaced=list(grid.replaced),
        variants=dict(grid.variants),
    )
    if request.share.index != EVERY_SHARE:
        origin = replace(origin, shared_with=list(map(grid_digest, request.shared_with)))
    study = None
    if experiment.study:
        study = os.path.relpath(experiment.study, experiment.directory)
    return Plan(
        id="",
        host=this_host(),
        created=time.time(),
        origin=origin,
        program=program_of(request),
        resources=_settings(sweep, Resources),
        policy=_settings(sweep, Policy),
        session=_settings(sweep, Session),
        measure=_settings(sweep, Measure),
        tuning=grid.tuning,
        searches=dict(grid.searches),
        needs=experiment.places,
        follows_search=any(stage.sweep.tune is not None for stage in experiment.stages[:-1]),
        study=study,
    )


def program_of(request: Request) -> Program:
    experiment = request.experiment
    sweep = experiment.sweep
    patterns = [*KNOWN_SAFE, *sweep.carry_env]
    program = Program(
        directory=str(experiment.directory),
        command=program_words(sweep),
        env=experiment.env,
        carried_patterns=patterns,
        carried_env=carried(os.environ, patterns),
        start_from=str(sweep.start_from or "") or None,
        variant_key=request.grid.variant_key,
    )
    tuned = [job for stage in request.earlier if stage.grid.tuning for job in stage.jobs]
    program = with_aids(program, sweep, [*request.jobs, *tuned])
    if not tuned:
        return program
    values = (parameter.value for job in tuned for parameter in job.parameters)
    as_typed = sorted({text for value in values for text in numbers_kept_as_text(value)})
    style = sweep.style
    if isinstance(style, Mapping):
        style = dict(style)
    return replace(program, style=style, positional=sweep.positional, as_typed=as_typed)


def _settings(sweep: Sweep, group: type[Record]) -> Record:
    """Return one group of a sweep's settings, just as a worker will read it from the plan."""
    assert dataclasses.is_dataclass(group)
    values = {setting.name: getattr(sweep, setting.name) for setting in dataclasses.fields(group)}
    return decode(group, as_json(values))
