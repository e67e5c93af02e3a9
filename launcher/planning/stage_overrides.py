"""Deciding which stages of a study each `--set` applies to."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.overrides import Overrides
from ..parameters.values import plain_value
from .needs import comparable
from .sweep import Sweep


def keys_by_stage(
    sweeps: Sequence[Sweep], needs: Mapping[str, Collection[str]], overrides: Overrides
) -> dict[str, dict[str, str]]:
    """For each stage, map the parameters that `--set` changes to their keys as they were typed.

    `STAGE:KEY` applies to that stage, and a plain `KEY` to the last one. A new value of an axis
    also goes to the upstream stages that have the axis, or there would be no job for it to need.
    """
    by_name = {sweep.name: sweep for sweep in sweeps}
    typed_keys: dict[str, dict[str, str]] = {name: {} for name in by_name}
    for typed in overrides:
        name, key = _split_stage(typed, sweeps)
        if name not in by_name:
            raise SweepError(f"--set {typed}: there is no stage {name!r}. {suggest(name, by_name)}")
        typed_keys[name][key] = typed
    # Later stages come first, so that a value can travel up a chain of several stages.
    for sweep in reversed(sweeps):
        for key, typed in typed_keys[sweep.name].items():
            values = overrides[typed]
            is_axis = key in _axis_values(sweep) or len(values) > 1
            for name in needs[sweep.name]:
                upstream = by_name[name]
                if _is_matched_on(upstream, key, is_axis) and _lacks_values(upstream, key, values):
                    typed_keys[name].setdefault(key, typed)
    return typed_keys


def has_parameter(sweep: Sweep, key: str) -> bool:
    """Return whether any of a sweep's settings gives its jobs this parameter."""
    keys = {*sweep.base, *_axis_values(sweep), *sweep.defaults, *sweep.templates}
    tables = (*sweep.good_config.values(), *sweep.ablate.values())
    return key in keys or any(key in values for values in tables)


def _split_stage(typed: str, sweeps: Sequence[Sweep]) -> tuple[str, str]:
    """Return the name of the stage that a typed key is for, and the parameter's own key."""
    last = sweeps[-1]
    name, colon, key = typed.partition(":")
    may_name_stage = colon and (len(sweeps) > 1 or name == last.name)
    # A parameter's own key may have a colon in it.
    if not may_name_stage or typed in last.base or typed in _axis_values(last):
        return last.name, typed
    return name, key


def _is_matched_on(upstream: Sweep, key: str, is_axis: bool) -> bool:
    """Return whether `key` helps to decide which of the upstream stage's jobs a job needs."""
    if upstream.tune is not None:
        return key == upstream.good_config_key
    return is_axis


def _lacks_values(sweep: Sweep, key: str, values: Sequence[Any]) -> bool:
    """Return whether the sweep has an axis `key`, and some of `values` are not on it."""
    axis = _axis_values(sweep).get(key)
    if axis is None:
        return False
    known = {comparable(plain_value(value, key, nests=True)) for value in axis}
    return not known.issuperset(map(comparable, values))


def _axis_values(sweep: Sweep) -> dict[str, list[Any]]:
    """Return the values on each axis, over all of a sweep's grids. A searched key has none."""
    axes: dict[str, list[Any]] = {key: [] for key in sweep.search}
    for grid in ({"exclusive": sweep.exclusive, "aligned": sweep.aligned}, *sweep.grids):
        base = {key: [value] for key, value in grid.get("base", {}).items()}
        for key, values in {**base, **grid["exclusive"], **grid["aligned"]}.items():
            axes.setdefault(key, []).extend(values)
    return axes
