"""The axes of a sweep's grids, after `--set`, and the points that they span."""

import itertools
import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import SweepError
from ..parameters.checks import MAX_JOBS, check_axes_fit
from ..parameters.jobs import Parameter, Renderer
from ..parameters.overrides import Overrides
from ..parameters.seeds import SEED, seed_keys
from ..tuning.draws import draws
from ..tuning.roles import fresh_seeds
from ..tuning.settings import Tuning, read_tune
from .sweep import Sweep

Point = tuple[Parameter, ...]
Axis = list[Point]  # at each position, one parameter, or all the aligned ones
Lists = dict[str, list[Any]]


class Axes(NamedTuple):
    grids: list[list[Axis]]
    drawn: Lists
    """By key, the values of `search`. Zipped, they are each grid's last axis."""
    fresh: Lists
    """What has been added to the seeds' axis, for `confirm`."""


def make_axes(sweep: Sweep, overrides: Overrides, renderer: Renderer) -> Axes:
    grids = [_lists(sweep, grid, overrides, renderer) for grid in sweep.grids or [{}]]
    tuning = Tuning() if sweep.tune is None else read_tune(sweep.tune)
    fresh = _add_fresh_seeds(sweep, overrides, grids, tuning) if tuning.confirm else {}
    trials = _trials(sweep, tuning)
    sizes = [_sizes(*lists) | ({"trials": trials} if trials else {}) for lists in grids]
    size = sum(math.prod(one.values()) for one in sizes)
    if max(trials, min(size, sweep.sample or size)) > MAX_JOBS:
        factors = " + ".join(" x ".join(f"{n:,} {key}" for key, n in one.items()) for one in sizes)
        raise SweepError(
            f"the grid has {size:,} jobs ({factors}), past the limit of {MAX_JOBS:,}. "
            "Shorten an axis, split the sweep, or take a sample."
        )

    def axis(lists: Lists, source: str) -> Axis:
        columns = ([renderer.parameter(k, v, source) for v in vs] for k, vs in lists.items())
        return list(zip(*columns, strict=True))

    drawn = draws(sweep.search, trials, sweep.sample_seed, pinned=overrides)
    last = [axis(drawn, "search")] if drawn else []
    every = [
        [axis({key: values}, "exclusive") for key, values in exclusive.items()]
        + ([axis(aligned, "aligned")] if aligned else [])
        + last
        for exclusive, aligned in grids
    ]
    return Axes(every, drawn, fresh)


def _trials(sweep: Sweep, tuning: Tuning) -> int:
    if not sweep.search:
        if sweep.trials:
            raise SweepError("trials counts the draws of a search, and there is none.")
        return 0
    if not (trials := tuning.draws_needed(sweep.trials)):
        raise SweepError(
            "this search has no end. Say how many settings to draw, as with --trials 32, "
            "or with trials in the file (for W&B, run_cap)."
        )
    return trials


def _add_fresh_seeds(
    sweep: Sweep, overrides: Overrides, grids: Sequence[tuple[Lists, Lists]], tuning: Tuning
) -> Lists:
    keys = {key: None for exclusive, aligned in grids for key in (*exclusive, *aligned)}
    key = next(iter(seed_keys(sweep.seed_key, keys)), SEED)
    fixed = overrides.get(key) or ([sweep.base[key]] if key in sweep.base else [])
    for exclusive, aligned in grids:
        if key in aligned or not exclusive.setdefault(key, fixed):
            raise SweepError(
                f"tune['confirm'] adds seeds to an axis {key!r} in exclusive, and there is none. "
                "Add it, or name another in seed_key. templates can make what follows from it."
            )
    fresh = fresh_seeds(tuning, [seed for own, _ in grids for seed in own[key]])
    for exclusive, _ in grids:
        exclusive[key] = [*exclusive[key], *fresh]
    return {key: fresh}


def points(grids: Sequence[Sequence[Axis]]) -> Iterator[Point]:
    return (sum(positions, ()) for axes in grids for positions in itertools.product(*axes))


def size_of(grids: Sequence[Sequence[Axis]]) -> int:
    return sum(math.prod(map(len, axes)) for axes in grids)


def random_points(
    grids: Sequence[Sequence[Axis]], seed: int, whole: Collection[str] = ()
) -> Iterator[Point]:
    """For grids too large to list. A seed always gives the same stream, with no point twice.

    Each draw comes with every value of the axes that hold only keys in `whole`.
    """
    generator, seen = random.Random(seed), set()
    shares = [size_of([axes]) / size_of(grids) for axes in grids]
    for _ in range(MAX_JOBS):
        [number] = generator.choices(range(len(grids)), shares)
        axes = grids[number]
        places = tuple(
            None if all(p.key in whole for p in axis[0]) else int(generator.random() * len(axis))
            for axis in axes
        )
        if (number, places) not in seen:
            seen.add((number, places))
            drawn = zip(axes, places, strict=True)
            yield from points([[axis if at is None else [axis[at]] for axis, at in drawn]])


def varying_axes(grids: Sequence[Sequence[Axis]]) -> list[str]:
    """The keys that have more than one value, or that some grid lacks."""
    values: dict[str, set[int]] = {}
    appearances: dict[str, int] = {}
    for axis in itertools.chain(*grids):
        for column in zip(*axis, strict=True):
            values.setdefault(column[0].key, set()).update(map(id, column))
            appearances[column[0].key] = appearances.get(column[0].key, 0) + 1
    return [key for key in values if len(values[key]) > 1 or appearances[key] < len(grids)]


def _lists(
    sweep: Sweep, grid: Mapping[str, Any], overrides: Overrides, renderer: Renderer
) -> tuple[Lists, Lists]:
    # A grid's own base is among its coordinates, since that is what tells it from the others.
    fixed = {k: [p.value] for k, p in renderer.parameters(grid.get("base", {}), "base").items()}
    own = {*fixed, *grid.get("exclusive", ()), *grid.get("aligned", ())}
    exclusive, aligned = (
        {key: list(values) for key, values in getattr(sweep, kind).items() if key not in own}
        | grid.get(kind, {})
        for kind in ("exclusive", "aligned")
    )
    exclusive = {key: values for key, values in fixed.items() if key not in aligned} | exclusive
    check_axes_fit(exclusive, aligned)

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
    return exclusive, aligned


def _sizes(exclusive: Lists, aligned: Lists) -> dict[str, int]:
    sizes = {key: len(values) for key, values in exclusive.items()}
    return sizes | ({"aligned": len(next(iter(aligned.values())))} if aligned else {})
