"""What a call asks for: the jobs of each stage, narrowed to a share and to conditions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..errors import SweepError
from ..parameters.conditions import (
    Condition,
    check_keys,
    conditions_text,
    matches,
    nearest_values,
    read_conditions,
)
from ..parameters.jobs import Job
from ..parameters.overrides import (
    Assignments,
    as_assignments,
    parse_overrides,
    split_assignment,
)
from ..planning.grid import Grid
from ..planning.shares import EVERY_SHARE, Share
from ..planning.stages import Stage, Unit, deal_groups, families, uneven, with_only_needed
from ..runtime import gc_paused, log
from ..text import count, value_text
from ..tuning.draws import read_search
from .experiment import Experiment
from .scope import Scope, load_scope
from .smoke import first_job_of_each_task, smoke_experiments, smoke_overrides
from .sources import Source


@dataclass(frozen=True)
class Request:
    """A request holds the jobs of one stage that a call asks for, and how they were chosen."""

    experiment: Experiment
    overrides: Sequence[str]
    """The `--set` assignments, as text."""
    share: Share
    grid: Grid
    """The whole grid, before it is narrowed to the share and the conditions."""
    jobs: Sequence[Job]
    """The jobs that are wanted, and those that the wanted jobs of later stages need."""
    as_written: Experiment
    """The experiment as it was loaded, before the caller's `search` and `trials` were applied."""
    search: Assignments = None
    trials: int | None = None
    earlier: "Sequence[Request]" = ()
    """The requests of the stages that this one needs, directly or not."""
    wanted: Sequence[Job] | None = None
    """The share's jobs that meet the conditions, or None if the stage is only needed by others."""
    shared_with: Sequence[Grid] = ()
    """The grids of the study's other sweeps, which were cut into shares together with this one."""

    @property
    def name(self) -> str:
        return self.experiment.sweep.name

    @property
    def stage(self) -> Stage:
        return Stage(self.name, self.jobs, self.grid.searches)

    @property
    def listed(self) -> Sequence[Job]:
        """Return the jobs to show in a listing.

        A sampler chooses from many draws, so only as many are shown as it may try.
        """
        tuning = self.grid.tuning
        if not tuning or not tuning.trials:
            return self.jobs
        return [job for job in self.jobs if job.role and job.role.candidate < tuning.trials]


class Choice(NamedTuple):
    """A choice holds the options that pick an experiment's jobs, such as `--set` and `--where`."""

    overrides: Assignments
    where: Assignments
    share_index: int | None
    shares: int | None
    smoke: bool
    search: Assignments = None
    trials: int | None = None
    stage: str | None = None

    def check_for_folder(self, dry_run: bool = False) -> None:
        """Refuse the options that change or cut a grid, since a run folder has no grid."""
        if self.overrides or self.share_index not in (None, EVERY_SHARE) or self.smoke or dry_run:
            raise SweepError("--set, -idx, --dry-run and --smoke need the experiment file.")
        if self.search or self.trials is not None:
            raise SweepError("--search and --trials need the experiment file.")


def make_request(source: Source, choice: Choice) -> Request:
    """Return the request of an experiment's last stage. See `make_requests`."""
    return make_requests(source, choice)[-1]


def make_requests(source: Source | Scope, choice: Choice) -> list[Request]:
    """Load a source, expand its stages, and keep the jobs that `choice` asks for.

    Each request comes after those that it needs, and no job of a stage is in two of them. Warnings
    about the experiments are logged.
    """
    search = _storable_search(choice.search)
    if isinstance(source, Scope):
        scope = source
    else:
        scope = load_scope(source, choice.stage, choice.share_index, choice.shares)
    if scope.study and (search or choice.trials is not None):
        raise scope.error(
            "--search and --trials are for one sweep. Name it, as in "
            f"--stage {scope.sweeps[0].sweep.name}."
        )
    share = _choose_share(scope, choice)
    conditions = read_conditions(choice.where)
    with gc_paused():
        requests = _each_job_once(list(_whole_requests(scope, choice._replace(search=search))))
        requests = _in_share(requests, share)
        requests = _meeting(conditions, requests, scope)
        if choice.smoke:
            requests = list(map(_one_job_for_each_task, requests))
        requests = _with_needed_jobs(requests)
    _log_warnings(requests, choice.smoke)
    return requests


def _whole_requests(scope: Scope, choice: Choice) -> Iterator[Request]:
    """Yield the stages of each sweep with their whole grids, as if it were launched alone."""
    by_sweep = scope.overrides_by_sweep(as_assignments(choice.overrides))
    experiments = [each.searching(choice.search, choice.trials) for each in scope.sweeps]
    if choice.smoke:
        experiments = smoke_experiments(experiments)
    for as_written, experiment in zip(scope.sweeps, experiments, strict=True):
        assignments = by_sweep[experiment.sweep.name]
        overrides = parse_overrides(assignments)
        if choice.smoke:
            grids = experiment.grids(smoke_overrides(experiment) | overrides)
        else:
            grids = experiment.grids(overrides)
        _refuse_replaced_grids(experiment, grids)
        value_texts = dict(split_assignment("--set", assignment) for assignment in assignments)
        typed_keys = experiment.set_keys(overrides)
        for stage in experiment.stages[:-1]:
            grid = grids[stage.sweep.name]
            stage_assignments = _assignments_for(stage, typed_keys, value_texts)
            yield Request(stage, stage_assignments, Share(), grid, grid.jobs, as_written=stage)
        grid = grids[experiment.sweep.name]
        request = Request(experiment, assignments, Share(), grid, grid.jobs, as_written)
        yield replace(request, search=choice.search, trials=choice.trials, wanted=grid.jobs)


def _each_job_once(requests: Sequence[Request]) -> list[Request]:
    """Merge the requests that several sweeps have for one stage.

    A stage keeps a further request only if `--set` has given it other jobs for one of them.
    """
    by_name = defaultdict(list)
    for request in requests:
        by_name[request.name].append(request)
    merged = []
    for alike in by_name.values():
        first, *others = sorted(alike, key=lambda request: request.wanted is None)
        kept = [first]
        for other in others:
            known = {unit for each in kept for unit in map(each.stage.unit, each.jobs)}
            unit_of = other.stage.unit
            jobs = [job for job in other.jobs if unit_of(job) not in known]
            if jobs:
                kept.append(replace(other, jobs=jobs))
        merged += kept
    return merged


def _refuse_replaced_grids(experiment: Experiment, grids: Mapping[str, Grid]) -> None:
    """Refuse a value of `grids` that `good_config` replaces, since its column would mislead."""
    for stage in experiment.stages:
        for replaced in grids[stage.sweep.name].replaced:
            if replaced.written_in == "grids":
                example = {"a name": {replaced.key: replaced.written}}
                raise stage.error(
                    f"grids sets {replaced.key}={value_text(replaced.written)}, but good_config "
                    f"would replace that with {value_text(replaced.value)} for {replaced.task}. "
                    "Use ablate, whose values override good_config, as in "
                    f"ablate={example!r}."
                )


def _storable_search(search: Assignments) -> Assignments:
    """Return `--search` as plain values that a plan can store."""
    if isinstance(search, Mapping):
        return read_search(search)
    return as_assignments(search)


def _choose_share(scope: Scope, choice: Choice) -> Share:
    default = scope.sweeps[0].share or Share()
    index = default.index if choice.share_index is None else choice.share_index
    total = default.total if choice.shares is None else choice.shares
    try:
        return Share(index, total)
    except SweepError as error:
        raise scope.error(str(error)) from None


def _in_share(requests: Sequence[Request], share: Share) -> list[Request]:
    """Return the requests with only the share's jobs wanted."""
    if len(requests) == 1:
        [only] = requests
        return [replace(only, share=share, wanted=_share_of_grid(only.grid, share))]
    units = None
    if share.index != EVERY_SHARE:
        units = _units_of_share(_needed_stages(requests), share)
    grids = [request.grid for request in requests if request.wanted is not None]
    narrowed = []
    for request in requests:
        wanted = request.wanted
        if wanted is not None:
            if units is not None:
                unit_of = request.stage.unit
                wanted = [job for job in wanted if unit_of(job) in units]
            others = [grid for grid in grids if grid is not request.grid]
            request = replace(request, share=share, wanted=wanted, shared_with=others)
        narrowed.append(request)
    return narrowed


def _units_of_share(stages: Sequence[Stage], share: Share) -> set[Unit]:
    """Return one share of several stages. Jobs that are joined by needs stay together."""
    groups = families(stages)
    shares = deal_groups(groups, share.total)
    sizes = [len(units) for units in shares]
    if len(shares) < share.total:
        sizes.append(0)
    if max(sizes) - min(sizes) > 1:
        log.warning(uneven(groups, f"shares have from {min(sizes):,} to {max(sizes):,} jobs"))
    if share.index >= len(shares):
        return set()
    return set(shares[share.index])


def _share_of_grid(grid: Grid, share: Share) -> Sequence[Job]:
    """Return a grid's jobs in a share.

    A search is never split, because its candidates are compared within one run folder.
    """
    if not grid.tuning:
        return share.cut(grid.jobs)
    searches = sorted({job.role.search for job in grid.jobs if job.role})
    share_searches = set(share.cut(searches))
    if not share_searches:
        log.warning(
            f"A task is tuned or settled on one machine, so only "
            f"{count(len(searches), 'share')} can work."
        )
    return [job for job in grid.jobs if job.role and job.role.search in share_searches]


def _meeting(
    conditions: Sequence[Condition], requests: Sequence[Request], scope: Scope
) -> list[Request]:
    """Apply `--where`. A sweep with no match is no longer wanted, but some sweep must have one."""
    if not conditions:
        return list(requests)
    narrowed = [replace(each, wanted=_jobs_meeting(conditions, each)) for each in requests]
    if all(request.wanted is None for request in narrowed):
        grids = (request.grid for request in requests if request.wanted is not None)
        every_params = [job.params for grid in grids for job in grid.jobs]
        check_keys(conditions, every_params)
        raise SweepError(
            f"no job of {(scope.study or scope.sweeps[0]).path} meets "
            f"{conditions_text(conditions)}.{nearest_values(conditions, every_params)} "
            "--dry-run lists the values; use --set for one that the grid lacks."
        )
    return narrowed


def _jobs_meeting(conditions: Sequence[Condition], request: Request) -> list[Job] | None:
    """Return the wanted jobs that meet `--where`, or None if no job of the grid does."""
    jobs, grid = request.wanted, request.grid
    if jobs is None:
        return None
    # A sweep that lacks one of the parameters has no job that meets even `key!=value`.
    if not all(any(each.key in job.params for job in grid.jobs) for each in conditions):
        return None
    kept = [job for job in jobs if matches(job.params, conditions)]
    kept_searches = {job.role.search for job in kept if job.role}
    in_kept_searches = [job for job in jobs if job.role and job.role.search in kept_searches]
    if len(in_kept_searches) > len(kept):
        raise SweepError(
            f"{conditions_text(conditions)} would cut a search in two, in {request.name}. With "
            "tune or settle, it can only choose whole tasks. --set pins a parameter."
        )
    # One share may have no match while another has, so the whole grid decides what is an error.
    if not kept and not any(matches(job.params, conditions) for job in grid.jobs):
        return None
    return kept


def _one_job_for_each_task(request: Request) -> Request:
    """Narrow a request for `--smoke`. A sweep that is still tuned needs its whole searches."""
    if request.wanted is None or request.grid.tuning:
        return request
    task_key, variant_key = request.experiment.sweep.good_config_key, request.grid.variant_key
    return replace(request, wanted=first_job_of_each_task(request.wanted, task_key, variant_key))


def _needed_stages(requests: Sequence[Request]) -> list[Stage]:
    stages = [request.stage for request in requests]
    return with_only_needed(stages, [request.wanted or () for request in requests])


def _with_needed_jobs(requests: Sequence[Request]) -> list[Request]:
    """Give each request the jobs that are wanted or needed, and drop those that have no part."""
    wanted = [request.experiment for request in requests if request.wanted is not None]
    narrowed: list[Request] = []
    for request, stage in zip(requests, _needed_stages(requests), strict=True):
        has_part = any(experiment.has_stage(request.name) for experiment in wanted)
        is_first = all(other.name != request.name for other in narrowed)
        if stage.jobs or (has_part and is_first):
            upstream = {each.sweep.name for each in request.experiment.stages[:-1]}
            earlier = [other for other in narrowed if other.name in upstream]
            narrowed.append(replace(request, jobs=stage.jobs, earlier=earlier))
    return narrowed


def _log_warnings(requests: Sequence[Request], is_smoke: bool) -> None:
    for request in {request.name: request for request in requests}.values():
        stage = request.experiment
        label = ""
        if len(requests) > 1:
            label = f"{request.name}: "
        for warning in (*stage.warnings, *request.grid.warnings):
            if is_smoke and "duplicate" in warning:
                continue  # Shrinking jobs makes duplicates, and they do not matter.
            log.warning("%s: %s%s", stage.path, label, warning)


def _assignments_for(
    experiment: Experiment,
    typed_keys: Mapping[str, Mapping[str, str]],
    value_texts: Mapping[str, str],
) -> list[str]:
    """Return the `--set` that would give an upstream stage the same jobs if it ran alone."""
    assignments = []
    for stage in experiment.stages:
        for key, typed in typed_keys[stage.sweep.name].items():
            prefix = experiment.set_prefix(stage.sweep.name)
            assignments.append(f"{prefix}{key}={value_texts[typed]}")
    return assignments
