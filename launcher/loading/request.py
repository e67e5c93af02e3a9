"""What a call asks for: an experiment's jobs, narrowed to a share and to conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    Overrides,
    as_assignments,
    parse_overrides,
    split_assignment,
)
from ..planning.grid import Grid
from ..planning.shares import EVERY_SHARE, Share
from ..planning.stages import Stage, deal_groups, families, uneven, with_only_needed
from ..runtime import gc_paused, log
from ..text import count, value_text
from ..tuning.draws import read_search
from .experiment import Experiment
from .smoke import first_job_of_each_task, smoke_experiment, smoke_overrides
from .sources import Source, load_experiment


@dataclass(frozen=True)
class Request:
    """A request holds the jobs that a call asks for, and how they were chosen."""

    experiment: Experiment
    overrides: Sequence[str]
    """The `--set` assignments, as text."""
    share: Share
    grid: Grid
    """The whole grid, before it is narrowed to the share and the conditions."""
    jobs: Sequence[Job]
    """The share's jobs that meet the conditions."""
    as_written: Experiment
    """The experiment as it was loaded, before the caller's `search` and `trials` were applied."""
    search: Assignments = None
    trials: int | None = None
    earlier: "Sequence[Request]" = ()
    """A request for each upstream stage, with only the jobs that the last stage needs."""

    @property
    def stages(self) -> "list[Request]":
        """Return the request of every stage, ending with this one."""
        return [*self.earlier, self]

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
    """Load an experiment, expand its stages, and keep the jobs that `choice` asks for.

    Warnings about the experiment are logged.
    """
    search = _storable_search(choice.search)
    as_written = load_experiment(source, choice.share_index, choice.shares, choice.stage)
    experiment = as_written.searching(search, choice.trials)
    share = _choose_share(experiment, choice)
    conditions = read_conditions(choice.where)
    assignments = as_assignments(choice.overrides)
    typed_overrides = parse_overrides(assignments)
    overrides = typed_overrides
    if choice.smoke:
        experiment = smoke_experiment(experiment)
        overrides = smoke_overrides(experiment) | typed_overrides

    with gc_paused():
        grids = experiment.grids(overrides)
        _refuse_replaced_grids(experiment, grids)
        grid = grids[experiment.sweep.name]
        stages = [Stage(name, each.jobs, each.searches) for name, each in grids.items()]
        if len(stages) > 1:
            jobs = _share_of_stages(stages, share)
        else:
            jobs = _share_of_grid(grid, share)
        jobs = _apply_conditions(conditions, jobs, grid, experiment)
        if choice.smoke:
            jobs = first_job_of_each_task(jobs, experiment.sweep.good_config_key, grid.variant_key)
        upstream = _upstream_stages(stages, jobs)

    _log_warnings(experiment, grids, choice.smoke)
    earlier = _upstream_requests(experiment, upstream, grids, assignments, typed_overrides)
    return Request(
        experiment, assignments, share, grid, jobs, as_written, search, choice.trials, earlier
    )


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


def _choose_share(experiment: Experiment, choice: Choice) -> Share:
    default = experiment.share or Share()
    index = default.index if choice.share_index is None else choice.share_index
    total = default.total if choice.shares is None else choice.shares
    try:
        return Share(index, total)
    except SweepError as error:
        raise experiment.error(str(error)) from None


def _share_of_stages(stages: Sequence[Stage], share: Share) -> Sequence[Job]:
    """Return the last stage's jobs in a share. Jobs that are joined by needs stay together."""
    last = stages[-1]
    if share.index == EVERY_SHARE:
        return last.jobs
    groups = families(with_only_needed(stages))
    shares = deal_groups(groups, share.total)
    sizes = [len(units) for units in shares]
    if len(shares) < share.total:
        sizes.append(0)
    if max(sizes) - min(sizes) > 1:
        log.warning(uneven(groups, f"shares have from {min(sizes):,} to {max(sizes):,} jobs"))
    if share.index >= len(shares):
        return []
    share_units = set(shares[share.index])
    return [job for job in last.jobs if last.unit(job) in share_units]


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


def _apply_conditions(
    conditions: Sequence[Condition], jobs: Sequence[Job], grid: Grid, experiment: Experiment
) -> Sequence[Job]:
    """Return the jobs that meet `--where`, refusing conditions that cannot be what was meant."""
    if not conditions:
        return jobs
    check_keys(conditions, (job.params for job in grid.jobs))
    kept = [job for job in jobs if matches(job.params, conditions)]
    kept_searches = {job.role.search for job in kept if job.role}
    in_kept_searches = [job for job in jobs if job.role and job.role.search in kept_searches]
    if len(in_kept_searches) > len(kept):
        raise SweepError(
            f"{conditions_text(conditions)} would cut a search in two. With tune or settle, it "
            "can only choose whole tasks. --set pins a parameter."
        )
    # One share may have no match while another has, so the whole grid decides what is an error.
    if not kept and not any(matches(job.params, conditions) for job in grid.jobs):
        raise SweepError(
            f"no job of {experiment.path} meets {conditions_text(conditions)}."
            f"{nearest_values(conditions, [job.params for job in grid.jobs])} "
            "--dry-run lists the values; use --set for one that the grid lacks."
        )
    return kept


def _upstream_stages(stages: Sequence[Stage], jobs: Sequence[Job]) -> list[Stage]:
    """Return the stages before the last, narrowed to what the last stage's `jobs` need."""
    *upstream, last = stages
    if not upstream:
        return []
    return with_only_needed([*upstream, last._replace(jobs=jobs)])[:-1]


def _log_warnings(experiment: Experiment, grids: Mapping[str, Grid], is_smoke: bool) -> None:
    for stage in experiment.stages:
        label = ""
        if len(grids) > 1:
            label = f"{stage.sweep.name}: "
        for warning in (*stage.warnings, *grids[stage.sweep.name].warnings):
            if is_smoke and "duplicate" in warning:
                continue  # Shrinking jobs makes duplicates, and they do not matter.
            log.warning("%s: %s%s", stage.path, label, warning)


def _upstream_requests(
    experiment: Experiment,
    upstream: Sequence[Stage],
    grids: Mapping[str, Grid],
    assignments: Sequence[str],
    overrides: Overrides,
) -> list[Request]:
    """Return a request for each upstream stage, as if that stage had been launched alone."""
    value_texts = dict(split_assignment("--set", assignment) for assignment in assignments)
    typed_keys = experiment.set_keys(overrides)
    requests: list[Request] = []
    for stage, needed in zip(experiment.stages, upstream, strict=False):
        request = Request(
            experiment=stage,
            overrides=_assignments_for(stage, typed_keys, value_texts),
            share=Share(),
            grid=grids[needed.name],
            jobs=needed.jobs,
            as_written=stage,
            earlier=requests.copy(),
        )
        requests.append(request)
    return requests


def _assignments_for(
    experiment: Experiment,
    typed_keys: Mapping[str, Mapping[str, str]],
    value_texts: Mapping[str, str],
) -> list[str]:
    """Return the `--set` that would give an upstream stage the same jobs if it ran alone."""
    assignments = []
    for stage in experiment.stages:
        for key, typed in typed_keys[stage.sweep.name].items():
            assignments.append(f"{experiment.set_prefix(stage)}{key}={value_texts[typed]}")
    return assignments
