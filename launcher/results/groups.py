"""Gathering jobs that differ only in seed, and finding the settings that tell groups apart."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ..parameters.conditions import varying_keys
from ..parameters.seeds import SEED, follows_seed, named_like_seeds, seed_keys, without
from ..text import printable
from .inputs import COMMAND
from .searches import Search
from .sweeps import ReportJob, ReportSweep

Item = TypeVar("Item")
Values = dict[str, Any]

FLATTERING = (
    "These scores also chose the best settings, and so overstate them. "
    "tune's confirm scores each winner on fresh seeds."
)


@dataclass(frozen=True)
class SeedGroup:
    sweep: ReportSweep
    task: Any
    settings: Values
    """What sets it apart from the other groups of its task."""
    params: Values
    """All that its jobs have in common."""
    jobs: list[ReportJob]
    seed_keys: Sequence[str]
    search: Search | None = None
    """Set for a search's winner, and for a runner-up."""
    rank: int = 1
    """In that search."""

    @property
    def is_confirmed(self) -> bool | None:
        """Whether its jobs are fresh ones, which had no part in choosing it."""
        return self.rank == 1 and self.search.tuning.confirm > 0 if self.search else None


class Pooling(NamedTuple):
    """Differences that the user has asked to average over: all but `group_by`, and `ignore`."""

    group_by: Sequence[str] | None = None
    ignore: Sequence[str] = ()

    def keeps(self, key: str) -> bool:
        return key not in self.ignore and (self.group_by is None or key in self.group_by)


def make_groups(
    sweep: ReportSweep, chosen: Sequence[ReportJob], pooling: Pooling
) -> tuple[list[SeedGroup], list[str]]:
    """Also returns notes on whatever was averaged, or kept apart, that the user may not expect."""
    seeds, followers, notes = _seeds(sweep, pooling)
    task_key, named = sweep.task_key, pooling.group_by or ()
    averaged = {*seeds, *followers} - {task_key, *named}

    def point_of(job: ReportJob) -> Values:
        axes = job.coordinates | {key: job.params[key] for key in named if key in job.params}
        kept = {key: v for key, v in axes.items() if key not in averaged and pooling.keeps(key)}
        return {task_key: None if task_key in pooling.ignore else job.params.get(task_key)} | kept

    points: list[tuple[Values, list[ReportJob]]] = []
    for jobs in _gather(chosen, lambda job: without((), point_of(job))):
        edited = list(filter(pooling.keeps, _edited_between_launches(jobs, seeds)))
        for alike in _gather(jobs, lambda job: repr([_facts(job).get(k) for k in edited])):  # noqa: B023
            points.append(
                (point_of(alike[0]) | {k: _facts(alike[0]).get(k) for k in edited}, alike)
            )

    by_task = _gather(points, lambda entry: repr(entry[0][task_key]))
    axes = {key: None for point, _ in points for key in point if key != task_key}
    # A key that is an axis in one launch may be a fixed value in another.
    for point, jobs in points:
        facts = _facts(jobs[0])
        point |= {key: facts[key] for key in axes if key not in point and key in facts}
    varying = [varying_keys(point for point, _ in entries) for entries in by_task]
    keys = [key for key in axes if any(key in found for found in varying)]

    groups = []
    for entries, free in zip(by_task, varying, strict=True):
        for point, jobs in entries:
            params = _in_common(jobs, averaged)
            # Where good_config has pinned an axis for this task, the coordinate is not what ran.
            values = point | {key: params[key] for key in keys if key not in free and key in params}
            settings = {key: values[key] for key in keys if key in values}
            groups.append(SeedGroup(sweep, point[task_key], settings, params, jobs, seeds))
    if pooling != Pooling():
        notes += _pooled(groups, averaged)
    return groups, list(map(printable, notes))


def winning_groups(
    sweep: ReportSweep, chosen: Sequence[ReportJob], top: int
) -> tuple[list[SeedGroup], list[str]]:
    """Each search's first `top` candidates. With `confirm`, a winner has only its fresh jobs."""
    by_id, groups, notes = {job.id: job for job in chosen}, [], []
    for search in sweep.searches:
        for rank, candidate in enumerate(search.candidates[:top], 1):
            is_fresh = rank == 1 and search.tuning.confirm
            jobs = [
                by_id[j]
                for j in (candidate.fresh_jobs if is_fresh else candidate.jobs)
                if j in by_id
            ]
            seeds = seed_keys(sweep.measure.seed_key, jobs[0].coordinates if jobs else ())
            for own in _gather(jobs, lambda job: repr(job.params.get(sweep.task_key))):
                task, params = own[0].params.get(sweep.task_key), _in_common(own, seeds)
                groups.append(
                    SeedGroup(sweep, task, candidate.settings, params, own, seeds, search, rank)
                )
        name = search.task or sweep.name
        if not search.candidates:
            notes.append(f"{name}: no candidate has a score.")
        elif not search.is_over:
            notes.append(f"{name}: the search is not over, so this is only its leader.")
        notes += search.notes
    notes += [FLATTERING] * any(not search.tuning.confirm for search in sweep.searches)
    return groups, list(map(printable, notes))


def _seeds(sweep: ReportSweep, pooling: Pooling) -> tuple[list[str], list[str], list[str]]:
    """The seeds, the axes that merely follow from them, and notes."""
    axes = varying_keys(job.coordinates for job in sweep.jobs)
    # A seed that each launch set by hand is an axis of none of them.
    named = named_like_seeds(axes) or named_like_seeds(varying_keys(j.params for j in sweep.jobs))
    declared = sweep.measure.seed_key
    seeds, notes = seed_keys(declared, named), []
    if declared is None and seeds != [SEED]:
        notes.append(f"{seeds[0]} is taken for the seed. The sweep's seed_key can name another.")
    others = [key for key in axes if key not in (*seeds, sweep.task_key)]
    verdicts = {key: _follows(sweep, seeds, key) for key in others}
    followers = [key for key, follows in verdicts.items() if follows]
    if followers:
        notes.append(f"Averaged with the seed, which it follows: {', '.join(followers)}.")
    unclear = [key for key, follows in verdicts.items() if follows is False]
    doubtful = [key for key in named if key in others and key not in followers and declared is None]
    for keys, why in (
        (unclear, "changes with the seed, but may be a setting"),
        (doubtful, "may or may not be a seed"),
    ):
        if keys := [key for key in keys if pooling.keeps(key) and pooling.group_by is None]:
            notes.append(
                f"Kept apart: {', '.join(keys)}, which {why}. To average over it, add it to the "
                "sweep's seed_key, or give --ignore."
            )
    return seeds, followers, notes


def _follows(sweep: ReportSweep, seeds: Sequence[str], key: str) -> bool | None:
    """None for an axis that is no function of the seed, or that has several seeds for a value."""
    verdicts = []
    for jobs in _gather(sweep.jobs, lambda job: repr(job.params.get(sweep.task_key))):
        pairs = [
            ([job.params.get(seed) for seed in seeds], job.coordinates.get(key)) for job in jobs
        ]
        distinct = list({repr(pair): pair for pair in pairs}.values())
        if len({repr(seed) for seed, _ in distinct}) < len(distinct):
            return None
        if (values := len({repr(value) for _, value in distinct})) > 1:
            if values < len(distinct):
                return None
            verdicts.append(follows_seed(key, distinct))
    return all(verdicts) if verdicts else None


def _edited_between_launches(jobs: Sequence[ReportJob], seeds: Sequence[str]) -> list[str]:
    """What differs at one point of the grid, and not because of the seed."""
    grids = _gather(jobs, lambda job: job.grid)
    if len(grids) == 1:
        return []
    from_seed = set(seeds).union(
        *(varying_keys(job.params | job.inputs for job in grid) for grid in grids)
    )

    def seed_of(job: ReportJob) -> list[Any]:
        return [job.params.get(seed) for seed in seeds]

    def follows(key: str) -> bool:
        pairs = {repr(seed_of(job)): (seed_of(job), _facts(job).get(key)) for job in jobs}
        return key != COMMAND and follows_seed(key, list(pairs.values()), is_aligned=False)

    by_seed = _gather(jobs, lambda job: repr(seed_of(job)))
    within_a_seed = {key for same in by_seed for key in varying_keys(map(_facts, same))}
    return [
        key
        for key in varying_keys(map(_facts, jobs))
        if key in within_a_seed or not (key in from_seed or follows(key))
    ]


def _facts(job: ReportJob) -> Values:
    return job.params | job.inputs | {COMMAND: job.command}


def _in_common(jobs: Sequence[ReportJob], averaged: Collection[str]) -> Values:
    differing = {*averaged, *varying_keys(job.params for job in jobs)}
    return {key: value for key, value in jobs[0].params.items() if key not in differing}


def _pooled(groups: Sequence[SeedGroup], averaged: Collection[str]) -> list[str]:
    keys: dict[str, None] = {}
    for group in groups:
        is_one_grid = len({job.grid for job in group.jobs}) == 1
        rows = (job.coordinates if is_one_grid else _facts(job) for job in group.jobs)
        keys |= dict.fromkeys(key for key in varying_keys(rows) if key not in averaged)
    return [f"Averaged as asked, besides seeds: {', '.join(keys)}."] if keys else []


def _gather(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    gathered = defaultdict(list)
    for item in items:
        gathered[key(item)].append(item)
    return list(gathered.values())
