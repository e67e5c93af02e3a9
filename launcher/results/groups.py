"""Gathering jobs that differ only in seed, and finding the settings that tell groups apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..planning.selection import varying_keys
from .sweeps import Swept, SweptJob

SEED = "seed"

Item = TypeVar("Item")
Values = dict[str, Any]


@dataclass(frozen=True)
class Group:
    sweep: Swept
    task: Any
    settings: Values
    """What sets it apart from the other groups of its task."""
    params: Values
    """All that its jobs have in common."""
    jobs: list[SweptJob]


def make_groups(sweep: Swept, chosen: Sequence[SweptJob]) -> list[Group]:
    ignored = {SEED, *_aligned_with_seed(sweep.jobs)} - {sweep.task_key}

    def point_of(job: SweptJob) -> Values:
        task = {sweep.task_key: job.params.get(sweep.task_key)}
        return task | {key: value for key, value in job.coordinates.items() if key not in ignored}

    points: list[tuple[Values, list[SweptJob]]] = []
    for jobs in _gather(chosen, lambda job: _spelling(point_of(job))):
        edited = _edited_between_launches(jobs)
        for alike in _gather(jobs, lambda job: repr([job.params.get(k) for k in edited])):  # noqa: B023
            points.append((point_of(alike[0]) | {k: alike[0].params.get(k) for k in edited}, alike))

    by_task = _gather(points, lambda entry: repr(entry[0][sweep.task_key]))
    axes = {key: None for point, _ in points for key in point if key != sweep.task_key}
    # A key that is an axis in one launch may be a fixed value in another.
    for point, jobs in points:
        point |= {k: jobs[0].params[k] for k in axes if k not in point and k in jobs[0].params}
    varying = [varying_keys(point for point, _ in entries) for entries in by_task]
    keys = [key for key in axes if any(key in found for found in varying)]

    groups = []
    for entries, free in zip(by_task, varying, strict=True):
        for point, jobs in entries:
            params = _in_common(jobs)
            # Where good_config has pinned an axis for this task, the coordinate is not what ran.
            values = point | {key: params[key] for key in keys if key not in free and key in params}
            settings = {key: values[key] for key in keys if key in values}
            groups.append(Group(sweep, point[sweep.task_key], settings, params, jobs))
    return groups


def _aligned_with_seed(jobs: Sequence[SweptJob]) -> list[str]:
    """Axes of text, such as paths, that have one value for each seed."""
    seeds = {repr(job.coordinates.get(SEED)) for job in jobs}
    pairs = defaultdict(set)
    for job in jobs if len(seeds) > 1 else ():
        for key, value in job.coordinates.items():
            if isinstance(value, str):
                pairs[key].add((repr(job.coordinates.get(SEED)), value))
    return [
        key
        for key, found in pairs.items()
        if len(found) == len(seeds) == len(dict(found)) == len(set(dict(found).values()))
    ]


def _edited_between_launches(jobs: Sequence[SweptJob]) -> list[str]:
    """The parameters that differ at one point of the grid, and not because of the seed."""
    grids = _gather(jobs, lambda job: job.grid)
    if len(grids) == 1:
        return []
    from_seed = {SEED}.union(*(varying_keys(job.params for job in grid) for grid in grids))

    def shape(job: SweptJob, key: str) -> str:
        value = job.params.get(key)
        return repr(
            value.replace(str(job.params.get(SEED)), "") if isinstance(value, str) else value
        )

    seeds = _gather(jobs, lambda job: repr(job.params.get(SEED)))
    within_a_seed = {key for same in seeds for key in varying_keys(job.params for job in same)}
    return [
        key
        for key in varying_keys(job.params for job in jobs)
        if key in within_a_seed
        or (key not in from_seed and len({shape(job, key) for job in jobs}) > 1)
    ]


def _in_common(jobs: Sequence[SweptJob]) -> Values:
    differing = {SEED, *varying_keys(job.params for job in jobs)}
    return {key: value for key, value in jobs[0].params.items() if key not in differing}


def _spelling(values: Mapping[str, Any]) -> str:
    return repr(sorted(values.items()))


def _gather(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    gathered = defaultdict(list)
    for item in items:
        gathered[key(item)].append(item)
    return list(gathered.values())
