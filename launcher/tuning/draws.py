"""Reading a sweep's `search`, and drawing evenly spread settings from it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..errors import SweepError
from ..parameters.overrides import (
    Assignments,
    as_assignments,
    read_plain,
    read_value,
    split_assignment,
    split_items,
)
from ..parameters.values import plain_value
from . import sobol
from .distributions import DISTRIBUTIONS, quantiles
from .when import WHEN

__all__ = [
    "DISTRIBUTIONS",
    "Draw",
    "distinct_draws",
    "draws",
    "endless_draws",
    "quantiles",
    "read_search",
]

Draw = dict[str, Any]
"""A draw has a value for each searched parameter that is active in it."""

# A search with few distinct settings keeps repeating them. Drawing stops after so many repeats.
_REPEATS_ALLOWED = 1000
_MORE_REPEATS_PER_DRAW = 20


def read_search(given: Assignments) -> dict[str, Any]:
    """Return the specification of each searched parameter.

    `given` is a dict, or assignments as they are typed on the command line: `KEY=A,B` or
    `KEY={from: A, to: B, log: true}`.
    """
    if isinstance(given, Mapping):
        return {key: _plain_spec(f"search[{key!r}]", spec) for key, spec in given.items()}
    search: dict[str, Any] = {}
    for assignment in as_assignments(given):
        key, text = split_assignment("--search", assignment)
        if key in search:
            raise SweepError(f"--search gives {key} twice. For several values write {key}=a,b.")
        items = split_items(text)
        if len(items) > 1:
            search[key] = [read_value(item) for item in items]
        elif text.strip().startswith("{"):
            search[key] = _read_spec(items[0])
        else:
            raise SweepError(
                f"--search {assignment}: give values, as in {key}=64,128, or a range in quotes, "
                f"as in '{key}={{from: 1e-5, to: 1e-1, log: true}}'."
            )
    return search


def _plain_spec(where: str, spec: Any) -> Any:
    if not (isinstance(spec, Mapping) and isinstance(spec.get(WHEN), Mapping)):
        return plain_value(spec, where, nests=True)
    # A condition may name a dotted key, which a dict that is a value may not have.
    when = {key: plain_value(value, where, nests=True) for key, value in spec[WHEN].items()}
    others = {key: value for key, value in spec.items() if key != WHEN}
    return {**_plain_spec(where, others), WHEN: when}


def _read_spec(text: str) -> dict[str, Any]:
    """Read text such as `{values: [0.9, 0.99], when: {optimizer: sgd}}`."""
    spec = {}
    for key, value in _entries(text):
        if value.startswith("{"):
            spec[key] = {name: read_value(wanted) for name, wanted in _entries(value)}
        elif value.startswith("[") or key == WHEN:
            spec[key] = read_value(value)
        else:
            spec[key] = read_plain(value.strip(" '\""))
    return spec


def _entries(text: str) -> Iterator[tuple[str, str]]:
    """Yield the keys of a dict that is typed in braces, each with the text of its value."""
    for item in split_items(text.removeprefix("{").removesuffix("}")):
        if item:
            key, _, value = item.partition(":")
            yield key.strip(" '\""), value.strip()


def draws(
    search: Mapping[str, Any], count: int, seed: int, pinned: Collection[str] = ()
) -> dict[str, list[Any]]:
    """Draw `count` distinct settings, and return a column of values for each parameter.

    There are fewer if the search does not have that many. A larger `count` begins with the same
    draws. The parameters in `pinned` are left out, and `when` plays no part.
    """
    keys = [key for key in search if key not in pinned]
    if not keys:
        return {}
    drawn = distinct_draws(endless_draws(search, seed, pinned), count)
    return {key: [draw[key] for draw in drawn] for key in keys}


def endless_draws(search: Mapping[str, Any], seed: int, pinned: Collection[str]) -> Iterator[Draw]:
    """Yield settings for ever, with a value for each parameter that is not in `pinned`."""
    streams = {}
    for number, key in enumerate(sorted(search)):
        value_at = quantiles(f"search[{key!r}]", search[key])
        streams[key] = map(value_at, sobol.coordinate(number, f"{seed} {key}"))
    keys = [key for key in search if key not in pinned]
    while True:
        yield {key: next(streams[key]) for key in keys}


def distinct_draws(stream: Iterator[Draw], count: int, is_patient: bool = False) -> list[Draw]:
    """Return a stream's first `count` distinct draws, or fewer if it keeps repeating itself.

    If `is_patient` is true, only the repeats since the last new draw count. That suits a
    conditional search, where most draws may be alike and a rare branch still has endless settings.
    """
    distinct: dict[str, Draw] = {}
    repeats = 0
    while len(distinct) < count:
        if repeats >= _REPEATS_ALLOWED + _MORE_REPEATS_PER_DRAW * len(distinct):
            break
        draw = next(stream)
        text = repr(draw)
        if text in distinct:
            repeats += 1
        elif is_patient:
            repeats = 0
        distinct[text] = draw
    return list(distinct.values())
