"""Reading a sweep's `search`, and drawing evenly spread settings from it."""

from collections.abc import Collection, Mapping
from typing import Any

from ..errors import SweepError
from ..parameters.overrides import (
    Assignments,
    as_assignments,
    read_range,
    read_value,
    split_assignment,
    split_items,
)
from ..parameters.values import plain_value
from . import sobol
from .distributions import DISTRIBUTIONS, quantiles

__all__ = ["DISTRIBUTIONS", "draws", "quantiles", "read_search"]

# A search with few distinct settings keeps repeating them. Drawing stops after so many repeats.
_REPEATS_ALLOWED = 1000
_MORE_REPEATS_PER_DRAW = 20


def read_search(given: Assignments) -> dict[str, Any]:
    """Return the specification of each searched parameter.

    `given` is a dict, or assignments as they are typed on the command line: `KEY=A,B` or
    `KEY={from: A, to: B, log: true}`.
    """
    if isinstance(given, Mapping):
        return {key: plain_value(spec, f"search[{key!r}]", True) for key, spec in given.items()}
    search: dict[str, Any] = {}
    for assignment in as_assignments(given):
        key, text = split_assignment("--search", assignment)
        if key in search:
            raise SweepError(f"--search gives {key} twice. For several values write {key}=a,b.")
        items = split_items(text)
        if len(items) > 1:
            search[key] = [read_value(item) for item in items]
        elif text.strip().startswith("{"):
            search[key] = read_range(items[0])
        else:
            raise SweepError(
                f"--search {assignment}: give values, as in {key}=64,128, or a range in quotes, "
                f"as in '{key}={{from: 1e-5, to: 1e-1, log: true}}'."
            )
    return search


def draws(
    search: Mapping[str, Any], count: int, seed: int, pinned: Collection[str] = ()
) -> dict[str, list[Any]]:
    """Draw `count` distinct settings, and return a column of values for each parameter.

    There are fewer if the search does not have that many. A larger `count` begins with the same
    draws. The parameters in `pinned` are left out.
    """
    streams = {}
    for number, key in enumerate(sorted(search)):
        value_at = quantiles(f"search[{key!r}]", search[key])
        streams[key] = map(value_at, sobol.coordinate(number, f"{seed} {key}"))

    keys = [key for key in search if key not in pinned]
    if not keys:
        return {}
    distinct: dict[str, list[Any]] = {}
    repeats = 0
    while len(distinct) < count:
        if repeats >= _REPEATS_ALLOWED + _MORE_REPEATS_PER_DRAW * len(distinct):
            break
        row = [next(streams[key]) for key in keys]
        if repr(row) in distinct:
            repeats += 1
        distinct[repr(row)] = row
    return {key: [row[index] for row in distinct.values()] for index, key in enumerate(keys)}
