"""What a call asks for: an experiment's jobs, narrowed to a share and to conditions."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
from ..text import count
from ..tuning.draws import read_search
from ..tuning.settings import read_tune
from .experiment import Experiment
from .sources import Source, load_experiment


@dataclass(frozen=True)
class Request:
    experiment: Experiment
    overrides: Sequence[str]
    share: Share
    grid: Grid
    jobs: Sequence[Job]
    """The share's jobs that meet the conditions."""
    as_written: Experiment
    """`experiment` is this with the caller's `search` and `trials`."""
    search: Assignments = None
    trials: int | None = None
    earlier: "Sequence[Request]" = ()
    """One for each stage before it, with only the jobs that the last stage needs."""

    @property
    def stages(self) -> "list[Request]":
        return [*self.earlier, self]

    @property
    def listed(self) -> Sequence[Job]:
        """Of the many draws that a sampler may choose from, only as many as it may try."""
        most = self.grid.tuning and self.grid.tuning.trials
        return [j for j in self.jobs if j.role and j.role.candidate < most] if most else self.jobs

    @property
    def grid_digest(self) -> str:
        return hashlib.sha256("".join(job.id for job in self.grid.jobs).encode()).hexdigest()[:16]


class Choice(NamedTuple):
    """Which of an experiment's jobs: `--set`, `--where`, `-idx`, `-tn`, `--smoke` and more."""

    overrides: Assignments
    where: Assignments
    share_index: int | None
    shares: int | None
    smoke: bool
    search: Assignments = None
    trials: int | None = None
    stage: str | None = None

    def check_for_folder(self, dry_run: bool = False) -> None:
        """A run folder has no grid to change or to cut."""
        if self.overrides or self.share_index not in (None, EVERY_SHARE) or self.smoke or dry_run:
            raise SweepError("--set, -idx, --dry-run and --smoke need the experiment file.")
        if self.search or self.trials is not None:
            raise SweepError("--search and --trials need the experiment file.")


def make_request(source: Source, choice: Choice) -> Request:
    overrides, where, index, total, smoke, search, trials, stage = choice
    search = read_search(search) if isinstance(search, Mapping) else as_assignments(search)
    experiment = as_written = load_experiment(source, index, total, stage)
    experiment = experiment.searching(search, trials)
    share = _share(experiment, index, total)
    conditions, assignments = read_conditions(where), as_assignments(overrides)
    values = typed = parse_overrides(assignments)
    if smoke:
        experiment = _for_smoke(experiment)
        values = _smoke_values(experiment) | values
    with gc_paused():
        grids = experiment.grids(values)
        *before, last = (Stage(name, grid.jobs, grid.searches) for name, grid in grids.items())
        grid = grids[last.name]
        jobs = _share_of_stages([*before, last], share) if before else _share_of(grid, share)
        jobs = _meeting(conditions, jobs, grid, experiment)
        if smoke:
            key = experiment.sweep.good_config_key
            jobs = list({repr(job.params.get(key)): job for job in reversed(jobs)}.values())[::-1]
        needed = with_only_needed([*before, last._replace(jobs=jobs)])[:-1] if before else []
    for one in experiment.stages:
        name = f"{one.sweep.name}: " * bool(before)
        for warning in (*one.warnings, *grids[one.sweep.name].warnings):
            if not (smoke and "duplicate" in warning):  # shrinking makes some, and none matters
                log.warning("%s: %s%s", one.path, name, warning)
    texts, keys = (
        dict(split_assignment("--set", a) for a in assignments),
        experiment.set_keys(typed),
    )
    earlier: list[Request] = []
    for one, own in zip(experiment.stages, needed, strict=False):
        facts = _own_overrides(one, keys, texts), Share(), grids[own.name], own.jobs
        earlier.append(Request(one, *facts, one, earlier=earlier.copy()))
    return Request(experiment, assignments, share, grid, jobs, as_written, search, trials, earlier)


def _own_overrides(
    experiment: Experiment, keys: Mapping[str, Mapping[str, str]], texts: Mapping[str, str]
) -> list[str]:
    """The `--set` that would give an upstream stage the same jobs, were it launched alone."""
    return [
        f"{f'{stage.sweep.name}:' * (stage is not experiment)}{key}={texts[typed]}"
        for stage in experiment.stages
        for key, typed in keys[stage.sweep.name].items()
    ]


def _share_of_stages(stages: Sequence[Stage], share: Share) -> Sequence[Job]:
    last = stages[-1]
    if share.index == EVERY_SHARE:
        return last.jobs
    groups = families(with_only_needed(stages))
    shares = deal_groups(groups, share.total)
    sizes = [*map(len, shares), *[0] * (len(shares) < share.total)]
    if max(sizes) - min(sizes) > 1:
        log.warning(uneven(groups, f"shares have from {min(sizes):,} to {max(sizes):,} jobs"))
    own = set(shares[share.index]) if share.index < len(shares) else set()
    return [job for job in last.jobs if last.unit(job) in own]


def _share_of(grid: Grid, share: Share) -> Sequence[Job]:
    """A search is never split: its candidates are compared in one run folder."""
    if not grid.tuning:
        return share.cut(grid.jobs)
    searches = sorted({job.role.search for job in grid.jobs if job.role})
    if not (own := set(share.cut(searches))):
        log.warning(
            f"A task is tuned on one machine, so only {count(len(searches), 'share')} can work."
        )
    return [job for job in grid.jobs if job.role and job.role.search in own]


def _share(experiment: Experiment, index: int | None, total: int | None) -> Share:
    default = experiment.share or Share()
    try:
        return Share(
            default.index if index is None else index, default.total if total is None else total
        )
    except SweepError as error:
        raise experiment.error(str(error)) from None


def _meeting(
    conditions: Sequence[Condition], jobs: Sequence[Job], grid: Grid, experiment: Experiment
) -> Sequence[Job]:
    if not conditions:
        return jobs
    check_keys(conditions, (job.params for job in grid.jobs))
    before, jobs = jobs, [job for job in jobs if matches(job.params, conditions)]
    searches = {job.role.search for job in jobs if job.role}
    if sum(job.role.search in searches for job in before if job.role) > len(jobs):
        raise SweepError(
            f"{conditions_text(conditions)} would cut a search in two. With tune, it can only "
            "choose whole tasks. --set pins a parameter."
        )
    if not jobs and not any(matches(job.params, conditions) for job in grid.jobs):
        raise SweepError(
            f"no job of {experiment.path} meets {conditions_text(conditions)}."
            f"{nearest_values(conditions, [job.params for job in grid.jobs])} "
            "--dry-run lists the values; use --set for one that the grid lacks."
        )
    return jobs


def _for_smoke(experiment: Experiment) -> Experiment:
    """A failure shows at once, nobody is notified, and the real run folder is not touched."""
    if not any(stage.sweep.smoke for stage in experiment.stages):
        raise experiment.error(
            "--smoke needs parameters that make a job tiny. Add them, as in smoke={'epoch': 1}."
        )
    changes: dict[str, Any] = {"retries": 0, "max_failures": None, "pause": 0, "on_finish": None}
    scratch, made = os.urandom(4).hex(), dict[str, Experiment]()
    for stage in experiment.stages:
        sweep, tune = stage.sweep, None
        if not sweep.smoke:
            log.warning("%s has no smoke, so its jobs run at their full size.", sweep.name)
        if sweep.tune is not None and stage is not experiment:  # a later stage takes its winner
            tune = {"budget": 1, "across_tasks": read_tune(sweep.tune).across_tasks}
        made[sweep.name] = dataclasses.replace(
            stage,
            sweep=dataclasses.replace(
                sweep, **changes, tune=tune, trials=1 if sweep.search else None
            ),
            scratch=f"{scratch}-{sweep.name}" if experiment.needs else scratch,
            needs=[made[need.sweep.name] for need in stage.needs],
        )
    return made[experiment.sweep.name]


def _smoke_values(experiment: Experiment) -> Overrides:
    return {
        f"{stage.sweep.name}:" * (stage is not experiment) + key: [value]
        for stage in experiment.stages
        for key, value in stage.sweep.smoke.items()
    }
