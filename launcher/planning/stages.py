"""Across the stages of a study: what `--set` means to each, and which jobs belong together."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import SweepError, suggest
from ..parameters.jobs import Job
from ..parameters.overrides import Overrides
from ..parameters.values import plain_value
from ..text import count
from .needs import comparable
from .sweep import Sweep

Unit = tuple[str, str]
"""What can be needed: a stage's name, and the id of a job or of a whole search."""

EVERY_STAGE = "*"
FILE_ENDINGS = (".py", ".yaml", ".yml", ".json")


class Stage(NamedTuple):
    name: str
    jobs: Sequence[Job]
    searches: Mapping[str, str]

    def unit(self, job: Job) -> Unit:
        return self.name, self.searches[job.role.search] if job.role else job.id


def is_name(need: object) -> bool:
    """And not a file, or a sweep itself."""
    return isinstance(need, str) and not need.lower().endswith(FILE_ENDINGS)


def last_stages(defined: Mapping[str, Sweep]) -> dict[str, Sweep]:
    """Those that no other needs."""
    unseen, needed = list(defined.values()), set()
    while unseen:
        for need in unseen.pop().needs:
            if (name := need.name if isinstance(need, Sweep) else need) not in needed:
                needed.add(name)
                unseen += [need] if isinstance(need, Sweep) else []
    return {key: sweep for key, sweep in defined.items() if sweep.name not in needed}


def with_only_needed(stages: Sequence[Stage]) -> list[Stage]:
    """The last stage as it is, and of the others what it needs, directly or not."""
    found, needed = [stages[-1]], needed_by(stages[-1].jobs)
    for stage in reversed(stages[:-1]):
        found.append(stage._replace(jobs=[job for job in stage.jobs if stage.unit(job) in needed]))
        needed |= needed_by(found[-1].jobs)
    return found[::-1]


def needed_by(jobs: Iterable[Job]) -> set[Unit]:
    lists = {id(ids): (name, ids) for job in jobs for name, ids in (job.needs or {}).items()}
    return {(name, own) for name, ids in lists.values() for own in ids}


def families(stages: Sequence[Stage]) -> list[list[Unit]]:
    """Jobs that are joined by needs, and so must share a disk. In the last stage's order."""
    parent: dict[Unit, Unit] = {}

    def root(unit: Unit) -> Unit:
        while (above := parent.setdefault(unit, unit)) != unit:
            parent[unit], unit = parent[above], above
        return unit

    for stage in stages:
        for job in stage.jobs:
            for need in needed_by([job]):
                parent[root(need)] = root(stage.unit(job))
    found: dict[Unit, list[Unit]] = defaultdict(list)
    for stage in reversed(stages):
        for unit in dict.fromkeys(map(stage.unit, stage.jobs)):
            found[root(unit)].append(unit)
    return list(found.values())


def dealt(groups: Sequence[list[Unit]], shares: int) -> list[list[Unit]]:
    """The largest first, each to the share that has least. Shares with nothing are left out."""
    found: list[list[Unit]] = [[] for _ in range(min(shares, len(groups)))]
    loads = [(0, index) for index in range(len(found))]
    for group in sorted(groups, key=len, reverse=True):
        load, index = loads[0]
        found[index] += group
        heapq.heapreplace(loads, (load + len(group), index))
    return found


def uneven(groups: Sequence[list[Unit]], outcome: str) -> str:
    return (
        f"Jobs that need each other go to one machine. They form {count(len(groups), 'group')} "
        f"of up to {max(map(len, groups)):,}, so {outcome}."
    )


def keys_by_stage(
    sweeps: Sequence[Sweep], needs: Mapping[str, Collection[str]], overrides: Overrides
) -> dict[str, dict[str, str]]:
    """For each stage, its parameters that `--set` changes, each with the key as it was typed.

    `STAGE:KEY` is for that stage, and `KEY` for the last. A new value of an axis also goes to the
    upstream stages that have the axis, or there would be no job for it to need.
    """
    by_name, last = {sweep.name: sweep for sweep in sweeps}, sweeps[-1]
    found: dict[str, dict[str, str]] = {name: {} for name in by_name}
    for typed in overrides:
        name, colon, key = typed.partition(":")
        if not (colon and (sweeps[1:] or name == last.name)) or typed in (*last.base, *_axes(last)):
            name, key = last.name, typed
        elif name not in found:
            raise SweepError(f"--set {typed}: there is no stage {name!r}. {suggest(name, found)}")
        found[name][key] = typed
    for sweep in reversed(sweeps):
        for key, typed in found[sweep.name].items():
            is_axis = key in _axes(sweep) or overrides[typed][1:]
            for other in (by_name[name] for name in needs[sweep.name]):
                is_shared = key == other.good_config_key if other.tune is not None else is_axis
                if is_shared and (values := _axes(other).get(key)) is not None:
                    known = {comparable(plain_value(value, key, True)) for value in values}
                    if not known.issuperset(map(comparable, overrides[typed])):
                        found[other.name].setdefault(key, typed)
    return found


def _axes(sweep: Sweep) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {key: [] for key in sweep.search}
    for grid in ({"exclusive": sweep.exclusive, "aligned": sweep.aligned}, *sweep.grids):
        fixed = {key: [value] for key, value in grid.get("base", {}).items()}
        for key, values in {**fixed, **grid["exclusive"], **grid["aligned"]}.items():
            axes.setdefault(key, []).extend(values)
    return axes
