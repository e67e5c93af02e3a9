"""Telling which differences between a sweep's jobs come from the seed, and which are settings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..parameters.conditions import varying_keys
from ..parameters.seeds import follows_seed, named_like_seeds, seed_keys
from .inputs import COMMAND
from .sweeps import ReportJob, ReportSweep

Item = TypeVar("Item")


class SeedAxes(NamedTuple):
    """The keys of a sweep that are seeds, or may have to do with them."""

    seeds: list[str]
    followers: list[str]
    """The axes that merely follow from the seed, such as each seed's own pretrained model."""
    possible_followers: list[str]
    """The axes that change with the seed, but may be settings."""
    possible_seeds: list[str]
    """The axes that are named like a seed, but are not taken for one."""


def find_seed_axes(sweep: ReportSweep) -> SeedAxes:
    """Work out a sweep's seeds, from its `seed_key` or else from the names of its parameters."""
    axes = varying_keys(job.coordinates for job in sweep.jobs)
    named_like_seed = named_like_seeds(axes)
    if not named_like_seed:  # a seed that each launch set by hand is an axis of none of them
        named_like_seed = named_like_seeds(varying_keys(job.params for job in sweep.jobs))
    declared = sweep.measure.seed_key
    seeds = seed_keys(declared, named_like_seed)

    others = [key for key in axes if key not in (*seeds, sweep.task_key, sweep.method_key)]
    followers = []
    possible_followers = []
    for key in others:
        follows = _axis_follows_seed(sweep, seeds, key)
        if follows:
            followers.append(key)
        elif follows is False:
            possible_followers.append(key)
    possible_seeds = []
    if declared is None:
        possible_seeds = [key for key in named_like_seed if key in others and key not in followers]
    return SeedAxes(seeds, followers, possible_followers, possible_seeds)


def _axis_follows_seed(sweep: ReportSweep, seeds: Sequence[str], key: str) -> bool | None:
    """Return True if an axis surely follows from the seed, and False if it only may.

    Return None unless, within each task, the axis is constant or pairs one value with each seed.
    """
    verdicts = []
    for jobs in group_by(sweep.jobs, lambda job: repr(job.params.get(sweep.task_key))):
        pairs = [(_seed_values(job, seeds), job.coordinates.get(key)) for job in jobs]
        distinct = list({repr(pair): pair for pair in pairs}.values())
        seed_count = len({repr(seed) for seed, _ in distinct})
        value_count = len({repr(value) for _, value in distinct})
        if seed_count < len(distinct):  # a seed has several values
            return None
        if value_count == 1:
            continue
        if value_count < len(distinct):  # a value has several seeds
            return None
        verdicts.append(follows_seed(key, distinct))
    if not verdicts:
        return None
    return all(verdicts)


def edited_between_launches(jobs: Sequence[ReportJob], seeds: Sequence[str]) -> list[str]:
    """Return the keys that differ among jobs at one point of the grid, but not by their seed."""
    grids = group_by(jobs, lambda job: job.grid)
    if len(grids) == 1:
        return []
    # At one point of one grid, whatever varies does so because of the seed.
    from_seed = set(seeds)
    for same_grid in grids:
        from_seed.update(varying_keys(job.params | job.inputs for job in same_grid))
    varying_within_a_seed = set()
    for same_seed in group_by(jobs, lambda job: repr(_seed_values(job, seeds))):
        varying_within_a_seed.update(varying_keys(map(full_settings, same_seed)))

    return [
        key
        for key in varying_keys(map(full_settings, jobs))
        if key in varying_within_a_seed
        or not (key in from_seed or _value_follows_seed(jobs, seeds, key))
    ]


def _value_follows_seed(jobs: Sequence[ReportJob], seeds: Sequence[str], key: str) -> bool:
    """Return whether a value that is no axis differs among the jobs only by their seeds' digits."""
    if key == COMMAND:
        return False
    by_seed = {}
    for job in jobs:
        seed = _seed_values(job, seeds)
        by_seed[repr(seed)] = (seed, full_settings(job).get(key))
    return follows_seed(key, list(by_seed.values()), is_aligned=False)


def _seed_values(job: ReportJob, seeds: Sequence[str]) -> list[Any]:
    return [job.params.get(key) for key in seeds]


def full_settings(job: ReportJob) -> dict[str, Any]:
    """Return all that defines a job: its parameters, its upstream jobs' settings, its command."""
    return job.params | job.inputs | {COMMAND: job.command}


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Return a list of the items for each distinct key, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
