"""Expanding a sweep into its jobs."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError, near_match, suggest
from ..text import count, describe, value_text
from .checks import MAX_JOBS
from .jobs import Job, id_function
from .overrides import Overrides
from .parameters import Parameter, Renderer, Value
from .sweep import Refine, Sweep

Parameters = dict[str, Parameter]
Axis = list[tuple[Parameter, ...]]  # at each position, one parameter, or all the aligned ones


@dataclass(frozen=True)
class Grid:
    jobs: list[Job]
    """In the order in which they are shared out and run."""
    axis_keys: list[str]
    """The axes that have more than one value."""
    warnings: list[str]
    good_config: dict[str, dict[str, Value]]
    """What `good_config` gave each task, by the task's text."""


def expand(sweep: Sweep, directory: str, overrides: Overrides | None = None) -> Grid:
    overrides = overrides or {}
    renderer = Renderer(directory)
    axes = _axes(sweep, overrides, renderer)
    # Axes and overrides get their places now, because a key keeps its first position.
    start = _parameters(sweep.base, "base", renderer)
    for key in (*sweep.exclusive, *sweep.aligned, *overrides):
        start.setdefault(key, renderer.parameter(key, None, "the grid"))
    fixed = _parameters({k: v[0] for k, v in overrides.items() if len(v) == 1}, "--set", renderer)
    start |= fixed
    good_config = _GoodConfig(sweep, renderer)
    refiner = _Refiner(sweep.refine, renderer) if sweep.refine else None
    job_id = id_function(sweep.command)

    jobs: dict[str, Job] = {}
    duplicates: list[Job] = []
    for point in _points(axes):
        coordinates = {parameter.key: parameter for parameter in point}
        parameters = start | coordinates
        if sweep.good_config:
            good_config.apply(parameters)
        if refiner:
            refined = refiner.apply(parameters, point)
            if refined is None:
                continue
            parameters = refined
        for key in overrides:
            parameters[key] = coordinates.get(key) or fixed[key]
        final = tuple(parameters.values())
        job = Job(job_id(final), final, point, len(jobs))
        if jobs.setdefault(job.id, job) is not job:
            duplicates.append(job)

    if not jobs:
        raise SweepError("refine dropped every job. Return True, or nothing, to keep one.")
    warnings = [*_misspelt_overrides(sweep, overrides), *good_config.warnings(start)]
    if duplicates:
        example = duplicates[0].coordinates
        warnings.append(
            f"{count(len(duplicates), 'duplicate job')} will run only once: the arguments for "
            f"{describe(example, list(example))} are those of an earlier job."
        )
    ordered = list(jobs.values())
    if sweep.shuffle_seed is not None:
        random.Random(sweep.shuffle_seed).shuffle(ordered)
    axis_keys = [
        column[0].key for axis in axes for column in zip(*axis, strict=True) if _varies(column)
    ]
    return Grid(ordered, axis_keys, warnings, good_config.applied())


def _varies(column: Sequence[Parameter]) -> bool:
    return any(parameter is not column[0] for parameter in column)


def _parameters(values: Mapping[str, Any], source: str, renderer: Renderer) -> Parameters:
    return {key: renderer.parameter(key, value, source) for key, value in values.items()}


def _axes(sweep: Sweep, overrides: Overrides, renderer: Renderer) -> list[Axis]:
    exclusive = {key: list(values) for key, values in sweep.exclusive.items()}
    aligned = {key: list(values) for key, values in sweep.aligned.items()}
    length = max(map(len, aligned.values()), default=1)
    for key, values in overrides.items():
        if key not in aligned:
            if key in exclusive or len(values) > 1:
                exclusive[key] = values
        elif len(values) == length:
            aligned[key] = values
        elif 1 in (len(values), length, len(aligned)):  # there is no pairing to keep
            del aligned[key]
            exclusive[key] = values
        else:
            raise SweepError(
                f"--set {key} has {len(values)} values, but {key!r} is aligned with lists of "
                f"{length}. Give 1 value or {length}."
            )

    sizes = {key: len(values) for key, values in exclusive.items()}
    if aligned:
        sizes["aligned"] = length
    if (size := math.prod(sizes.values())) > MAX_JOBS:
        factors = " x ".join(f"{number:,} {key}" for key, number in sizes.items())
        raise SweepError(
            f"the grid has {size:,} jobs ({factors}), past the limit of {MAX_JOBS:,}. "
            "Shorten an axis, or split the sweep."
        )

    def axis(lists: Mapping[str, list[Any]], source: str) -> Axis:
        columns = ([renderer.parameter(k, v, source) for v in vs] for k, vs in lists.items())
        return list(zip(*columns, strict=True))

    axes = [axis({key: values}, "exclusive") for key, values in exclusive.items()]
    return [*axes, axis(aligned, "aligned")] if aligned else axes


def _points(axes: Sequence[Axis]) -> Iterator[tuple[Parameter, ...]]:
    return (sum(positions, ()) for positions in itertools.product(*axes))


class _GoodConfig:
    def __init__(self, sweep: Sweep, renderer: Renderer) -> None:
        self._key = sweep.good_config_key
        self._entries = {
            _lookup_key(renderer.parameter(self._key, value, "good_config").value): _parameters(
                settings, f"good_config[{value!r}]", renderer
            )
            for value, settings in sweep.good_config.items()
        }
        self._seen: set[object] = set()

    def apply(self, parameters: Parameters) -> None:
        if self._key in parameters:
            value = _lookup_key(parameters[self._key].value)
            self._seen.add(value)
            if value in self._entries:
                parameters.update(self._entries[value])

    def applied(self) -> dict[str, dict[str, Value]]:
        return {
            value_text(list(task) if isinstance(task, tuple) else task): {
                key: parameter.value for key, parameter in entry.items()
            }
            for task, entry in self._entries.items()
            if task in self._seen
        }

    def warnings(self, keys: Iterable[str]) -> list[str]:
        if self._entries and not self._seen:
            return [
                f"good_config matches no job, because none has the parameter {self._key!r}. "
                f"Set good_config_key. {suggest(self._key, keys)}"
            ]
        unused = [value for value in self._entries if value not in self._seen]
        if not unused:
            return []
        names = ", ".join(map(repr, unused[:5])) + (", ..." if len(unused) > 5 else "")
        # A misspelt entry leaves a value of the grid without one.
        bare = [value_text(value) for value in self._seen if value not in self._entries]
        near = near_match(value_text(unused[0]), bare)
        hint = f" Did you mean {near!r}?" if near else ""
        return [f"good_config has {names}, but no job has such a {self._key}.{hint}"]


def _lookup_key(value: Value) -> object:
    return tuple(value) if isinstance(value, list) else value


class _Refiner:
    def __init__(self, refine: Refine, renderer: Renderer) -> None:
        self._refine = refine
        self._renderer = renderer
        self._returned_none = self._returned_keep = False

    def apply(self, before: Parameters, point: tuple[Parameter, ...]) -> Parameters | None:
        # Lists are copied because jobs share them, and refine may edit one in place.
        values = {k: p.value[:] if type(p.value) is list else p.value for k, p in before.items()}
        try:
            result: object = self._refine(values)
        except (Exception, SystemExit) as error:
            job = describe({p.key: p.value for p in point}, [p.key for p in point])
            raise SweepError(f"refine failed on the job {job}") from error
        edited = self._edited(result, values)
        if edited is None:
            return None
        after = {key: before[key] for key in before if key in edited}
        for key, value in edited.items():
            if key not in after or after[key].value is not value:
                after[key] = self._renderer.parameter(key, value, "refine's result")
        return after

    def _edited(self, result: object, values: dict[str, Any]) -> Mapping[str, Any] | None:
        if result is None:
            self._returned_none = True
        elif isinstance(result, Mapping) or result == 1:  # NumPy's booleans are not bools
            self._returned_keep = True
        elif result == 0:
            return None
        else:
            raise SweepError(
                f"refine returned {result!r:.80}. Return a dict or True to keep a job, "
                "False to drop it, or nothing after editing it in place."
            )
        if self._returned_none and self._returned_keep:
            raise SweepError(
                "refine returns None for some jobs but True or a dict for others, so None could "
                "mean keep or drop. Return False to drop a job, and True or a dict to keep it."
            )
        return result if isinstance(result, Mapping) else values


def _misspelt_overrides(sweep: Sweep, overrides: Overrides) -> list[str]:
    known = {*sweep.base, *sweep.exclusive, *sweep.aligned}.union(*sweep.good_config.values())
    return [
        f"--set {key} adds a new parameter. Did you mean {near!r}?"
        for key in overrides
        if key not in known and (near := near_match(key, known, cutoff=0.85))
    ]
