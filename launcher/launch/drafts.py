"""A launch before any backend has taken it: from an experiment, or from a run folder alone."""

import dataclasses
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import SweepError
from ..loading.request import Request
from ..parameters.jobs import Job
from ..parameters.overrides import parse_overrides
from ..parameters.values import AsTyped
from ..planning.settings import Measure, Policy, Resources, Session
from ..planning.shares import EVERY_SHARE
from ..planning.stages import Unit, needed_by
from ..planning.sweep import program_words
from ..state.status import FINISHED, JobStatus
from ..store.files import from_json
from ..store.folder import RunFolder
from ..store.plans import Origin, Plan, PlannedJob, Program, plan_order, read_jobs, read_plans
from ..store.processes import this_host
from ..text import count
from .environment import KNOWN_SAFE, carried, carried_to_this_host
from .scripts import aids_for


class Batch(NamedTuple):
    """Jobs that have the same settings. The plan gets a new id when it is written."""

    plan: Plan
    jobs: Sequence[Job] | Sequence[PlannedJob]


@dataclass(frozen=True)
class Draft:
    folder: RunFolder
    batches: Sequence[Batch]
    """An experiment gives one, and a run folder one for each plan that the jobs are from."""
    request: Request | None = None
    """None for a launch from the run folder, and on a host, which has no experiment file."""
    statuses: Sequence[JobStatus] = ()
    """What is known of the sweep's jobs, on every backend."""
    takes_snapshot: bool = False
    redo: bool = False
    """Jobs that are done, or lost on another host, get an attempt too."""
    set_aside: bool = False
    """The output of earlier attempts is moved away."""
    notes: Sequence[str] = ()

    @property
    def plan(self) -> Plan:
        """The first, which workers start on. They go on to the others."""
        return self.batches[0].plan

    @property
    def newest(self) -> Plan:
        """The one that says what the workers need of their machine."""
        return max((plan for plan, _ in self.batches), key=lambda plan: plan_order(plan.id or "0"))

    @property
    def is_relaunch(self) -> bool:
        return bool(self.plan.id)

    @property
    def job_ids(self) -> list[str]:
        return [job.id for batch in self.batches for job in batch.jobs]

    def changed(self, **changes: Any) -> "Draft":
        """A copy in which every plan has these fields."""
        batches = [Batch(plan.changed(**changes), jobs) for plan, jobs in self.batches]
        return dataclasses.replace(self, batches=batches)

    def error(self, problem: str) -> SweepError:
        source = self.request.experiment.path if self.request else self.plan.origin.experiment
        return SweepError(f"{source}: {problem}")


def from_request(request: Request) -> Draft:
    """Reads no plan. `brought_up_to_date` does, once the launch has passed its checks."""
    experiment, sweep, share = request.experiment, request.experiment.sweep, request.share
    origin = Origin(
        experiment.origin,
        list(request.overrides),
        [share.index, share.total],
        request.grid_digest,
        request.grid.axis_keys,
        sweep.good_config_key,
        request.grid.good_config,
        request.search or None,
        request.trials,
    )
    groups = Resources, Policy, Session, Measure
    settings: list[Any] = [from_json(group, vars(sweep)) for group in groups]
    plan = Plan("", this_host(), time.time(), origin, program_of(request), *settings)
    grid = request.grid
    plan = plan.changed(tuning=grid.tuning, searches=dict(grid.searches), needs=experiment.places)
    folder = RunFolder(experiment.run_folder)
    return Draft(folder, [Batch(plan, request.jobs)], request, takes_snapshot=sweep.snapshot)


def program_of(request: Request) -> Program:
    experiment, sweep = request.experiment, request.experiment.sweep
    directory, patterns = str(experiment.directory), [*KNOWN_SAFE, *sweep.carry_env]
    variables, aids = carried(os.environ, patterns), aids_for(sweep, directory, request.jobs)
    if tuned := [job for one in request.earlier if one.grid.tuning for job in one.jobs]:
        typed = {str(p.value) for job in tuned for p in job.parameters if type(p.value) is AsTyped}
        aids |= {"style": sweep.style, "positional": sweep.positional, "as_typed": sorted(typed)}
    return Program(directory, program_words(sweep), experiment.env, patterns, variables, **aids)


def brought_up_to_date(draft: Draft, statuses: Sequence[JobStatus]) -> Draft:
    """An experiment's draft that knows the sweep's state, and withdraws what an edit removed."""
    assert draft.request
    notes = _share_warnings(draft.folder, draft.request)
    if withdrawn := _withdrawn(statuses, draft.request):
        notes.append(
            f"Withdrew {count(len(withdrawn), 'pending job')} that the grid no longer has."
        )
    if draft.plan.tuning:  # which takes over what a plain launch has yet to start
        own, plain = set(draft.job_ids), (s for s in statuses if s.granted_by and not s.trial)
        withdrawn += [status.job.id for status in plain if status.job.id in own]
    draft = dataclasses.replace(draft.changed(withdrawn=withdrawn), statuses=statuses, notes=notes)
    return _without_finished_searches(draft)


def only_as_needed(drafts: Sequence[Draft], is_on_this_disk: bool) -> list[Draft]:
    """Of a study's stages, once they are up to date.

    What has been deleted is not made again for jobs that are done. What lies on a host's own disk
    is made again, if a job on this one needs it.
    """
    if not drafts[1:]:
        return list(drafts)
    found, wanted = list[Draft](), set[Unit]()
    for draft in reversed(drafts):
        assert draft.request
        name, plan, own = draft.request.experiment.sweep.name, draft.plan, set(draft.job_ids)
        jobs = [job for job in draft.request.jobs if job.id in own]
        statuses, notes = draft.statuses, draft.notes
        if found:
            afar = {
                s.job.id for s in statuses if s.is_remote and (name, s.plan.unit(s.job)) in wanted
            }
            if afar and is_on_this_disk:
                own |= {job.id for job in draft.request.jobs if (name, plan.unit(job)) in wanted}
                statuses = [status for status in statuses if status.job.id not in afar]
                notes = [
                    *notes,
                    f"{name}: {count(len(afar), 'job')} of another disk must also run here.",
                ]
            there = {plan.unit(s.job) for s in statuses if not s.last.is_deleted}
            units = ((job, plan.unit(job)) for job in draft.request.jobs)
            jobs = [
                j for j, unit in units if j.id in own and (unit in there or (name, unit) in wanted)
            ]
        settled = {
            s.job.id
            for s in statuses
            if s.state == "done" or (s.is_remote and s.is_live and is_on_this_disk)
        }
        wanted |= needed_by(job for job in jobs if job.id not in settled)
        found.append(
            dataclasses.replace(draft, batches=[Batch(plan, jobs)], statuses=statuses, notes=notes)
        )
    return found[::-1]


def _without_finished_searches(draft: Draft) -> Draft:
    """One that is over stays with its plan, unless it has changed or another has come since."""
    newest: dict[str, JobStatus] = {}
    unfinished = set()
    for status in sorted(draft.statuses, key=lambda status: plan_order(status.plan.id)):
        if status.job.role:
            newest[name := status.job.role.search] = status
            if not (status.is_decided and status.state in FINISHED):
                unfinished.add(status.plan.searches.get(name))
    finished = {status.plan.searches.get(name) for name, status in newest.items()} - unfinished
    return without_searches(draft, finished)


def without_searches(draft: Draft, digests: Collection[str | None]) -> Draft:
    batches: list[Any] = [
        Batch(plan, [j for j in jobs if not (j.role and plan.searches[j.role.search] in digests)])  # type: ignore[arg-type]
        for plan, jobs in draft.batches
    ]
    return dataclasses.replace(draft, batches=batches) if digests else draft


def from_statuses(
    folder: RunFolder, chosen: Sequence[JobStatus], redo: bool = False, set_aside: bool = False
) -> Draft:
    """Each job keeps its plan's settings. They share workers, so all see the newest plan's GPUs."""
    by_plan = defaultdict(list)
    for status in chosen:
        by_plan[status.plan.id].append(status)
    newest = by_plan[max(by_plan, key=plan_order)][0].plan
    batches = []
    for statuses in by_plan.values():
        old = statuses[0].plan
        plan = old.changed(
            host=this_host(),
            created=time.time(),
            share=[EVERY_SHARE, old.origin.share[1]],
            withdrawn=[],
            tmux_session=None,
            carried_env=carried_to_this_host(old.program.carried_env, newest),
        )
        jobs = [status.job for status in statuses]
        if old.tuning and not statuses[0].is_remote:  # a search is launched whole
            searches = {job.role.search for job in jobs if job.role}
            jobs = [j for j in read_jobs(folder, old.id) if j.role and j.role.search in searches]
        batches.append(Batch(plan, jobs))
    draft = Draft(folder, batches, statuses=chosen, redo=redo, set_aside=set_aside)
    return draft if redo else _without_finished_searches(draft)


def _withdrawn(statuses: Iterable[JobStatus], request: Request) -> list[str]:
    """Pending jobs that this file, with the same `--set`, no longer gives."""
    today = {job.id for job in request.grid.jobs}
    grids: dict[str, set[str] | None] = {
        repr((list(request.overrides), request.search or None, request.trials)): today
    }
    withdrawn = []
    for status in statuses:
        plan = status.granted_by
        if (
            plan is None
            or plan.origin.experiment != request.experiment.origin
            or status.job.id in today
        ):
            continue
        origin = plan.origin
        if (flags := repr((origin.overrides, origin.search, origin.trials))) not in grids:
            try:
                experiment = request.as_written.searching(origin.search, origin.trials)
                jobs = experiment.grid(parse_overrides(origin.overrides)).jobs
                grids[flags] = {job.id for job in jobs}
            except SweepError:  # we cannot tell, and keeping a job is the smaller harm
                grids[flags] = None
        if (ids := grids[flags]) is not None and status.job.id not in ids:
            withdrawn.append(status.job.id)
    return withdrawn


def _share_warnings(folder: RunFolder, request: Request) -> list[str]:
    shared_out = [plan for plan in read_plans(folder) if plan.origin.share[0] != EVERY_SHARE]
    if request.share.index == EVERY_SHARE or not shared_out:
        return []
    last_id, last = shared_out[-1].id, shared_out[-1].origin
    if (last.grid_digest, last.share[1]) == (request.grid_digest, request.share.total):
        return []
    if {job.id for job in request.grid.jobs}.isdisjoint(j.id for j in read_jobs(folder, last_id)):
        return []
    what = "-tn" if last.grid_digest == request.grid_digest else "The grid"
    return [
        f"{what} has changed since the last launch, and so have the shares. Launch every share "
        "again. A machine with its own disk may repeat jobs that another has done."
    ]
