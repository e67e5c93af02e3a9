"""The settings of `settle`, as a sweep gives them and as a plan stores them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.values import as_number

EXAMPLE = "{'baseline': {'algo': 'sac'}, 'margin': 25}"

_KEYS = ("baseline", "margin")


class Asked(NamedTuple):
    """The checked keys of `settle`, which docs/seeds.md describes."""

    baseline: Mapping[str, Any] | str | None
    """These are the baseline's values, or the name of one of the variants of `ablate`."""
    margin: float | None


class Pair(NamedTuple):
    """One comparison, of two columns by their numbers. A job's `Role.candidate` is its column."""

    column: int
    baseline: int
    seeds: int
    """This is the most seeds that both have."""


@dataclass(frozen=True)
class Settling:
    """All that decides a sweep's comparisons. A plan stores this, so its fields are a format."""

    columns: Sequence[str]
    """This has each column's label, by its number."""
    pairs: Mapping[str, Sequence[Pair]]
    """This has each task's comparisons, by the task's text."""
    margin: float | None = None
    allows_short: bool = False
    """A job that ends early has a score like any other."""
    pack: int = 1
    """A column's seeds are asked for this many at a time."""


def read_settle(given: Any) -> Asked:
    """Check the dict that a sweep gives as `settle`, and return its values."""
    checks.check_type("settle", given, Mapping, f"a dict, such as {EXAMPLE}")
    for key in given:
        if key not in _KEYS:
            raise SweepError(f"settle has no {key!r}. {suggest(str(key), _KEYS)}")
    return Asked(_read_baseline(given.get("baseline")), _read_margin(given.get("margin")))


def _read_baseline(given: Any) -> Mapping[str, Any] | str | None:
    if given is None or isinstance(given, str):
        return given
    wanted = "a dict of the baseline's values, such as {'algo': 'sac'}"
    checks.check_type("settle['baseline']", given, Mapping, wanted)
    if not given:
        raise SweepError(f"settle['baseline'] is empty. Make it {wanted}.")
    for key in given:
        checks.check_type("each key of settle['baseline']", key, str, "a parameter's name")
    return dict(given)


def _read_margin(given: Any) -> float | None:
    if given is None:
        return None
    margin = as_number(given)
    checks.number(0)("settle['margin']", margin)
    if margin == 0:
        raise SweepError(
            "settle['margin'] is 0, and no seeds can show that two means are exactly equal. Give "
            "the largest difference that does not matter, in the metric's units, or leave it out."
        )
    return float(margin)
