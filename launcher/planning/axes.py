"""The axes of a sweep's grids, after `--set`, and the points that they span."""

import itertools
import math
import random
from collections import defaultdict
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
from ..tuning.when import read_whens
from .sweep import Sweep

Point = tuple[Parameter, ...]
"""A place in a grid, given by a parameter for each key of its axes."""

Axis = list[Point]
"""Each position on an axis holds one parameter, or several if their lists are zipped."""

ValueLists = dict[str, list[Any]]


class Axes(NamedTuple):
    """The axes of each of a sweep's grids, and the values that tuning has added to them."""

    grids: list[list[Axis]]
    searched: ValueLists
    """The values that were drawn for each key of `search`. Zipped, they are a grid's last axis."""
    fresh_seeds: ValueLists
    """The seeds that `confirm` has added to the seeds' axis, under that axis's key."""
    trials: int = 0
    """The number of draws that are wanted."""


class _GridValues(NamedTuple):
    """The values on one grid's axes, before they are rendered as parameters."""

    exclusive: ValueLists
    aligned: ValueLists


def make_axes(sweep: Sweep, overrides: Overrides, renderer: Renderer) -> Axes:
    """Return a sweep's axes with `--set` applied, refusing a sweep that has too many jobs.

    A search that has `when` is left to `ConditionalSearch`, since its draws depend on the grid.
    """
    grids = []
    for settings in sweep.grids or [{}]:
        grid = _grid_values(sweep, settings, renderer)
        _apply_overrides(grid, overrides)
        grids.append(grid)

    tuning = Tuning()
    if sweep.tune is not None:
        tuning = read_tune(sweep.tune)
    added_seeds: ValueLists = {}
    if tuning.confirm:
        added_seeds = _add_fresh_seeds(sweep, overrides, grids, tuning)
    trials = _count_trials(sweep, tuning)
    _check_size(grids, trials, sweep.sample)

    searched: ValueLists = {}
    if not read_whens(sweep.search):
        searched = draws(sweep.search, trials, sweep.sample_seed, pinned=overrides)
    search_axes = []
    if searched:
        search_axes.append(_render_axis(searched, "search", renderer))
    rendered = [_render_grid(grid, renderer) + search_axes for grid in grids]
    return Axes(rendered, searched, added_seeds, trials)


def _grid_values(sweep: Sweep, settings: Mapping[str, Any], renderer: Renderer) -> _GridValues:
    """Combine one entry of `grids` with the sweep's axes. The entry wins where both have a key."""
    # A grid's own base is among its coordinates, since that is what tells it from the others.
    base = renderer.parameters(settings.get("base", {}), "base")
    grid_exclusive = settings.get("exclusive", {})
    grid_aligned = settings.get("aligned", {})
    grid_keys = {*base, *grid_exclusive, *grid_aligned}

    aligned = {key: list(values) for key, values in sweep.aligned.items() if key not in grid_keys}
    aligned.update(grid_aligned)
    exclusive = {key: [parameter.value] for key, parameter in base.items() if key not in aligned}
    for key, values in sweep.exclusive.items():
        if key not in grid_keys:
            exclusive[key] = list(values)
    exclusive.update(grid_exclusive)
    check_axes_fit(exclusive, aligned)
    return _GridValues(exclusive, aligned)


def _apply_overrides(grid: _GridValues, overrides: Overrides) -> None:
    """Replace the values of the axes that `--set` names, and add the axes that it makes."""
    exclusive, aligned = grid
    aligned_length = max(map(len, aligned.values()), default=1)
    for key, values in overrides.items():
        if key not in aligned:
            if key in exclusive or len(values) > 1:
                exclusive[key] = values
        elif len(values) == aligned_length:
            aligned[key] = values
        elif len(values) == 1 or aligned_length == 1 or len(aligned) == 1:
            # There is no pairing to keep, so the key becomes an axis of its own.
            del aligned[key]
            exclusive[key] = values
        else:
            raise SweepError(
                f"--set {key} has {len(values)} values, but {key!r} is aligned with lists of "
                f"{aligned_length}. Give 1 value or {aligned_length}."
            )


def _add_fresh_seeds(
    sweep: Sweep, overrides: Overrides, grids: Sequence[_GridValues], tuning: Tuning
) -> ValueLists:
    """Extend each grid's axis of seeds with those that confirm a winner, and return the latter."""
    axis_keys: list[str] = []
    for grid in grids:
        axis_keys += [*grid.exclusive, *grid.aligned]
    key = next(iter(seed_keys(sweep.seed_key, dict.fromkeys(axis_keys))), SEED)

    # A grid that has no such axis gets one from the seed that `--set` or `base` gives.
    default_seeds = overrides.get(key, [])
    if not default_seeds and key in sweep.base:
        default_seeds = [sweep.base[key]]
    used_seeds = []
    for grid in grids:
        seeds = grid.exclusive.setdefault(key, default_seeds)
        if key in grid.aligned or not seeds:
            raise SweepError(
                f"tune['confirm'] adds seeds to an axis {key!r} in exclusive, and there is none. "
                "Add it, or name another in seed_key. templates can make what follows from it."
            )
        used_seeds += seeds

    new_seeds = fresh_seeds(tuning, used_seeds)
    for grid in grids:
        grid.exclusive[key] = [*grid.exclusive[key], *new_seeds]
    return {key: new_seeds}


def _count_trials(sweep: Sweep, tuning: Tuning) -> int:
    """Return how many settings to draw from `search`, or 0 if the sweep has none."""
    if not sweep.search:
        if sweep.trials:
            raise SweepError("trials counts the draws of a search, and there is none.")
        return 0
    trials = tuning.draws_needed(sweep.trials)
    if not trials:
        raise SweepError(
            "this search has no end. Say how many settings to draw, as with --trials 32, "
            "or with trials in the file (for W&B, run_cap)."
        )
    return trials


def _check_size(grids: Sequence[_GridValues], trials: int, sample: int | None) -> None:
    lengths_by_grid = [_axis_lengths(grid, trials) for grid in grids]
    size = sum(math.prod(length for _, length in lengths) for lengths in lengths_by_grid)
    sampled_size = min(size, sample or size)
    if trials <= MAX_JOBS and sampled_size <= MAX_JOBS:
        return
    products = []
    for lengths in lengths_by_grid:
        products.append(" x ".join(f"{length:,} {key}" for key, length in lengths))
    raise SweepError(
        f"the grid has {size:,} jobs ({' + '.join(products)}), past the limit of {MAX_JOBS:,}. "
        "Shorten an axis, split the sweep, or take a sample."
    )


def _axis_lengths(grid: _GridValues, trials: int) -> list[tuple[str, int]]:
    lengths = [(key, len(values)) for key, values in grid.exclusive.items()]
    if grid.aligned:
        lengths.append(("aligned", len(next(iter(grid.aligned.values())))))
    if trials:
        lengths.append(("trials", trials))
    return lengths


def _render_grid(grid: _GridValues, renderer: Renderer) -> list[Axis]:
    axes = []
    for key, values in grid.exclusive.items():
        axes.append(_render_axis({key: values}, "exclusive", renderer))
    if grid.aligned:
        axes.append(_render_axis(grid.aligned, "aligned", renderer))
    return axes


def _render_axis(lists: ValueLists, source: str, renderer: Renderer) -> Axis:
    """Render lists of one length as parameters, and zip them into one axis."""
    columns = []
    for key, values in lists.items():
        columns.append([renderer.parameter(key, value, source) for value in values])
    return list(zip(*columns, strict=True))


def points(grids: Sequence[Sequence[Axis]]) -> Iterator[Point]:
    """Yield every point of each grid in turn. The first axis varies slowest."""
    for axes in grids:
        for positions in itertools.product(*axes):
            yield sum(positions, ())


def count_points(grids: Sequence[Sequence[Axis]]) -> int:
    return sum(math.prod(map(len, axes)) for axes in grids)


def random_points(
    grids: Sequence[Sequence[Axis]], seed: int, whole_keys: Collection[str] = ()
) -> Iterator[Point]:
    """Yield random points of grids that are too large to list.

    A seed always gives the same stream, and no point comes twice. An axis whose keys are all in
    `whole_keys` is not drawn from: each draw is yielded with every value of that axis.
    """
    generator = random.Random(seed)
    weights = [count_points([axes]) / count_points(grids) for axes in grids]
    seen = set()
    for _ in range(MAX_JOBS):
        [grid_number] = generator.choices(range(len(grids)), weights)
        positions = []
        narrowed_axes = []
        for axis in grids[grid_number]:
            if axis[0] and all(parameter.key in whole_keys for parameter in axis[0]):
                narrowed_axes.append(axis)
            else:
                position = int(generator.random() * len(axis))
                positions.append(position)
                narrowed_axes.append([axis[position]])
        draw = (grid_number, *positions)
        if draw not in seen:
            seen.add(draw)
            yield from points([narrowed_axes])


def varying_axes(grids: Sequence[Sequence[Axis]]) -> list[str]:
    """Return the keys that have more than one value, or that some point lacks."""
    # The renderer makes one object for each value, so counting objects counts values.
    objects: dict[str, set[int]] = {}
    appearances: dict[str, int] = {}
    for axis in itertools.chain(*grids):
        columns = defaultdict(list)
        for parameter in itertools.chain(*axis):
            columns[parameter.key].append(parameter)
        for key, column in columns.items():
            objects.setdefault(key, set()).update(map(id, column))
            appearances[key] = appearances.get(key, 0) + (len(column) == len(axis))
    return [key for key in objects if len(objects[key]) > 1 or appearances[key] < len(grids)]
