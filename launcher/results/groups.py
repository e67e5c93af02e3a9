"""Gathering jobs that differ only in seed, and finding the settings that tell groups apart."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..parameters.conditions import varying_keys
from ..parameters.seeds import SEED, seed_keys, without
from ..parameters.tasks import overlooked_task
from ..planning.replacements import replacement_lines
from ..text import printable, value_text
from .code_axis import code_notes, what_differs
from .searches import Search
from .seed_axes import SeedAxes, edited_between_launches, find_seed_axes, full_settings, group_by
from .sweeps import ReportJob, ReportSweep

Values = dict[str, Any]

WINNER = "(winner)"
"""A search that is repeated on another disk may find another winner. This axis tells them apart."""

FLATTERING = (
    "These scores also chose the best settings, and so overstate them. "
    "Only a winner's fresh seeds, which tune's confirm runs, give a fair score."
)


@dataclass(frozen=True)
class SeedGroup:
    """Jobs of one task that differ only in seed, or in what the user has asked to average over."""

    sweep: ReportSweep
    task: Any
    settings: Values
    """The values that set this group apart from the other groups of its task."""
    params: Values
    """All the parameters that its jobs have in common."""
    jobs: list[ReportJob]
    seed_keys: Sequence[str]
    search: Search | None = None
    """The search of which this group is the winner or a runner-up, if any."""
    rank: int = 1
    """The group's rank in that search."""

    @property
    def code(self) -> str | None:
        """The label of the group's code, if the report keeps several versions of it apart."""
        label: str | None = self.settings.get(self.sweep.code_key)
        return label

    def is_comparable(self, other: "SeedGroup") -> bool:
        """Return whether two groups may be ranked together. Within a sweep, code must agree."""
        if self.is_flattered or other.is_flattered:
            return False
        return self.sweep is not other.sweep or self.code == other.code

    @functools.cached_property
    def row(self) -> str:
        """The name of the group's row, which is its task's label."""
        if self.task is None:
            return ""
        label = self.sweep.labels.of_value(self.sweep.task_key, value_text(self.task))
        return printable(label or value_text(self.task))

    @property
    def is_flattered(self) -> bool:
        """Whether a search chose these settings by these very jobs, so that they overstate them."""
        return self.is_confirmed is False

    @property
    def is_confirmed(self) -> bool | None:
        """Whether its jobs are fresh ones, which had no part in choosing it. None if not tuned."""
        if self.search is None:
            return None
        return self.rank == 1 and self.search.tuning.confirm > 0


class Pooling(NamedTuple):
    """Differences that the user has asked to average over: all but `group_by`, and `ignore`."""

    group_by: Sequence[str] | None = None
    ignore: Sequence[str] = ()

    def with_alias(self, alias: str, key: str | None) -> "Pooling":
        """Return the pooling with a key in place of another name for it."""

        def spelt(keys: Sequence[str]) -> tuple[str, ...]:
            return tuple(key if key and each == alias else each for each in keys)

        return Pooling(self.group_by and spelt(self.group_by), spelt(self.ignore))

    def keeps(self, key: str) -> bool:
        """Return whether jobs that differ in this key stay in separate groups."""
        return key not in self.ignore and (self.group_by is None or key in self.group_by)


class _Point(NamedTuple):
    """The jobs of a group, with the values by which they were gathered, the task among them."""

    values: Values
    jobs: list[ReportJob]


def make_groups(
    sweep: ReportSweep, chosen: Sequence[ReportJob], pooling: Pooling
) -> tuple[list[SeedGroup], list[str]]:
    """Gather the chosen jobs into groups.

    Also return notes on whatever was averaged, or kept apart, that the user may not expect.
    """
    task_key = sweep.task_key
    seed_axes = find_seed_axes(sweep)
    averaged = {*seed_axes.seeds, *seed_axes.followers} - {task_key, *(pooling.group_by or ())}
    points = _gather_points(chosen, task_key, seed_axes.seeds, averaged, pooling)

    points = [part for point in points for part in _split_by_winner(point)]

    is_code_apart = sweep.code_key not in pooling.ignore and bool(what_differs(chosen))
    if is_code_apart:
        points = [part for point in points for part in _split_by_code(point, sweep.code_key)]

    axes = {key: None for point in points for key in point.values if key != task_key}
    # A key that is an axis in one launch may be a fixed value in another.
    for point in points:
        settings = full_settings(point.jobs[0])
        for key in axes:
            if key in settings:
                point.values.setdefault(key, settings[key])

    by_task = group_by(points, lambda point: repr(point.values[task_key]))
    varying_by_task = [varying_keys(point.values for point in same_task) for same_task in by_task]
    shown_keys = [
        key
        for key in axes
        if any(key in varying for varying in varying_by_task) or _names_method(sweep, key, points)
    ]
    if is_code_apart:  # even if each task has only one version, those must not share a column
        shown_keys = [*(key for key in shown_keys if key != sweep.code_key), sweep.code_key]
    groups = []
    for same_task, varying in zip(by_task, varying_by_task, strict=True):
        for point in same_task:
            params = _common_params(point.jobs, averaged)
            group = SeedGroup(
                sweep=sweep,
                task=point.values[task_key],
                settings=_shown_settings(point.values, params, shown_keys, varying),
                params=params,
                jobs=point.jobs,
                seed_keys=seed_axes.seeds,
            )
            groups.append(group)

    notes = [*sweep.notes, *_seed_notes(sweep, seed_axes, pooling)]
    overlooked = overlooked_task(task_key, chosen[0].params, shown_keys) if chosen else None
    if overlooked:
        notes.append(
            f"{overlooked} is compared like a setting. If it is the task, set the sweep's "
            f"good_config_key to {overlooked!r}, and each gets a row."
        )
    if pooling != Pooling():
        notes += _pooling_notes(groups, averaged)
    if WINNER in axes:
        notes.append(
            f"Kept apart by {WINNER}: jobs that got different settings from a search, because it "
            "was repeated on another disk. `gen-sweep status --json` has each job's settings."
        )
    notes += replacement_lines(sweep.replaced)
    notes += code_notes(sweep, chosen, is_code_apart)
    return groups, [printable(note) for note in notes]


def _names_method(sweep: ReportSweep, key: str, points: Sequence[_Point]) -> bool:
    """Return whether a key belongs in a column's name even if it has only one value."""
    if key == sweep.method_key:
        return True
    values = (point.values[key] for point in points if key in point.values)
    return key != sweep.variant_key and any(sweep.labels.of_value(key, value) for value in values)


def _gather_points(
    jobs: Sequence[ReportJob],
    task_key: str,
    seeds: Sequence[str],
    averaged: Collection[str],
    pooling: Pooling,
) -> list[_Point]:
    """Gather jobs by their point of the grid, and then by anything edited between launches."""

    def grid_values(job: ReportJob) -> Values:
        values: Values = {task_key: None}
        if task_key not in pooling.ignore:
            values[task_key] = job.params.get(task_key)
        requested = {key: job.params[key] for key in pooling.group_by or () if key in job.params}
        for key, value in (job.coordinates | requested).items():
            if key not in averaged and pooling.keeps(key):
                values[key] = value
        return values

    points = []
    for same_point in group_by(jobs, lambda job: without((), grid_values(job))):
        edited = [key for key in edited_between_launches(same_point, seeds) if pooling.keeps(key)]
        for alike in _split_by(same_point, edited):
            points.append(_Point(grid_values(alike[0]) | _values_of(alike[0], edited), alike))
    return points


def _split_by_winner(point: _Point) -> list[_Point]:
    """Split a point whose jobs ran with several winners. Those yet to run go with the newest."""
    started = sorted(point.jobs, key=lambda job: job.output.began or math.inf)
    winners = list(dict.fromkeys(job.winner for job in started if job.winner))
    if len(winners) <= 1:
        return [point]
    by_winner = group_by(point.jobs, lambda job: job.winner or winners[-1])
    return [
        _Point(point.values | {WINNER: jobs[0].winner or winners[-1]}, jobs) for jobs in by_winner
    ]


def _split_by_code(point: _Point, code_key: str) -> list[_Point]:
    """Split a point by its jobs' code, with the code that ran first in front."""
    in_order = sorted(point.jobs, key=lambda job: job.output.began or math.inf)
    labels = dict.fromkeys(job.code_label for job in in_order)
    return [
        _Point(point.values | {code_key: label}, [j for j in point.jobs if j.code_label == label])
        for label in labels
    ]


def _split_by(jobs: Sequence[ReportJob], keys: Sequence[str]) -> list[list[ReportJob]]:
    return group_by(jobs, lambda job: repr(_values_of(job, keys)))


def _values_of(job: ReportJob, keys: Sequence[str]) -> Values:
    return {key: full_settings(job).get(key) for key in keys}


def _shown_settings(
    values: Values, params: Values, keys: Sequence[str], varying_in_task: Collection[str]
) -> Values:
    """Return a group's value of each key that tells groups apart in some task."""
    settings = {}
    for key in keys:
        # Where good_config has pinned an axis for this task, the coordinate is not what ran.
        if key not in varying_in_task and key in params:
            settings[key] = params[key]
        elif key in values:
            settings[key] = values[key]
    return settings


def winning_groups(
    sweep: ReportSweep, chosen: Sequence[ReportJob], top: int
) -> tuple[list[SeedGroup], list[str]]:
    """Return groups for each search's first `top` candidates, and notes on the searches.

    With `confirm`, a winner's group has only its fresh jobs.
    """
    jobs_by_id = {job.id: job for job in chosen}
    groups = []
    notes = []
    for search in sweep.searches:
        for rank in range(1, len(search.candidates[:top]) + 1):
            groups += _candidate_groups(sweep, search, rank, jobs_by_id)
        name = search.task or sweep.name
        if not search.candidates:
            notes.append(f"{name}: no candidate has a score.")
        elif not search.is_over:
            notes.append(f"{name}: the search is not over, so this is only its leader.")
        notes += search.notes
    if any(not search.tuning.confirm for search in sweep.searches):
        notes += [FLATTERING, "A score on tuning seeds is in no comparison."]
    notes += code_notes(sweep, chosen, is_apart=False)
    return groups, [printable(note) for note in notes]


def _candidate_groups(
    sweep: ReportSweep, search: Search, rank: int, jobs_by_id: Mapping[str, ReportJob]
) -> list[SeedGroup]:
    """Return a group for each task of the search's candidate of this rank, from 1."""
    candidate = search.candidates[rank - 1]
    job_ids = candidate.jobs
    if rank == 1 and search.tuning.confirm:
        job_ids = candidate.fresh_jobs
    jobs = [jobs_by_id[job_id] for job_id in job_ids if job_id in jobs_by_id]
    if not jobs:
        return []
    seeds = seed_keys(sweep.measure.seed_key, jobs[0].coordinates)
    return [
        SeedGroup(
            sweep=sweep,
            task=same_task[0].params.get(sweep.task_key),
            settings=candidate.settings,
            params=_common_params(same_task, seeds),
            jobs=same_task,
            seed_keys=seeds,
            search=search,
            rank=rank,
        )
        for same_task in group_by(jobs, lambda job: repr(job.params.get(sweep.task_key)))
    ]


def _common_params(jobs: Sequence[ReportJob], averaged: Collection[str]) -> Values:
    differing = {*averaged, *varying_keys(job.params for job in jobs)}
    return {key: value for key, value in jobs[0].params.items() if key not in differing}


def _seed_notes(sweep: ReportSweep, seed_axes: SeedAxes, pooling: Pooling) -> list[str]:
    """Return notes on each guess that was made about the seeds."""
    notes = []
    if sweep.measure.seed_key is None and seed_axes.seeds != [SEED]:
        notes.append(
            f"{seed_axes.seeds[0]} is taken for the seed. The sweep's seed_key can name another."
        )
    if seed_axes.followers:
        notes.append(f"Averaged with the seed, which it follows: {', '.join(seed_axes.followers)}.")
    if pooling.group_by is not None:  # the user has said what to keep apart
        return notes
    for keys, why in (
        (seed_axes.possible_followers, "changes with the seed, but may be a setting"),
        (seed_axes.possible_seeds, "may or may not be a seed"),
    ):
        kept = [key for key in keys if pooling.keeps(key)]
        if kept:
            notes.append(
                f"Kept apart: {', '.join(kept)}, which {why}. To average over it, add it to the "
                "sweep's seed_key, or give --ignore."
            )
    return notes


def _pooling_notes(groups: Sequence[SeedGroup], averaged: Collection[str]) -> list[str]:
    """Return a note on what varies within the groups besides seeds, if anything does."""
    keys: dict[str, None] = {}
    for group in groups:
        if len({job.grid for job in group.jobs}) == 1:
            varying = varying_keys(job.coordinates for job in group.jobs)
        else:
            varying = varying_keys(full_settings(job) for job in group.jobs)
        keys |= {key: None for key in varying if key not in averaged}
    if not keys:
        return []
    return [f"Averaged as asked, besides seeds: {', '.join(keys)}."]
