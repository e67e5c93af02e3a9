"""An axis written as {from: 1, to: 5}, with a step, a count, or log spacing."""

import math
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from ..errors import SweepError, suggest
from .checks import MAX_JOBS

_KEYS = ("from", "to", "step", "count", "log")
# Log-spaced values are rounded, so that 1e-3 comes out as 0.001 on every machine.
_SIGNIFICANT_DIGITS = 6


def is_range(values: Any) -> bool:
    """Return whether an axis is written as a range, rather than as a list of values."""
    return isinstance(values, Mapping) and bool(values.keys() & _KEYS)


def range_values(where: str, given: Mapping[Any, Any]) -> list[int] | list[float]:
    """Return the values of a range, with both ends included.

    They are integers if both ends are integers and every value is whole, and floats otherwise.
    """
    _check_keys(where, given)
    first = number_in(where, given, "from")
    last = number_in(where, given, "to")
    if "count" in given:
        steps = _steps_by_count(where, given)
        if given.get("log"):
            exact = _log_spaced(where, first, last, int(steps))
        else:
            exact = [round(first + (last - first) * i / steps, 12) for i in range(int(steps) + 1)]
    else:
        step = number_in(where, {"step": 1, **given}, "step")
        count = _count_by_step(where, first, last, step)
        if all(type(value) is int for key, value in given.items() if key != "log"):
            return list(range(int(first), int(first + step * count), int(step)))
        exact = [first + step * i for i in range(count)]
    has_whole_ends = isinstance(given["from"], int) and isinstance(given["to"], int)
    if has_whole_ends and all(value == int(value) for value in exact):
        return [int(value) for value in exact]
    return [float(value) for value in exact]


def _check_keys(where: str, given: Mapping[Any, Any]) -> None:
    for key in given:
        if key not in _KEYS:
            raise SweepError(f"{where} has the key {key!r}. {suggest(str(key), _KEYS)}")
    log = given.get("log", False)
    has_count = "count" in given
    if (has_count and "step" in given) or not isinstance(log, bool) or (log and not has_count):
        raise SweepError(f"{where} takes a step, or a count, or a count and log: true.")


def _steps_by_count(where: str, given: Mapping[Any, Any]) -> Decimal:
    """Return the number of steps between the ends of a range that has a `count`."""
    steps = number_in(where, given, "count") - 1
    if steps < 1 or steps != int(steps):
        raise SweepError(f"{where} needs a whole count of 2 or more, not {given['count']}.")
    _check_size(where, steps)
    return steps


def _count_by_step(where: str, first: Decimal, last: Decimal, step: Decimal) -> int:
    """Return the number of values in a range that goes by `step`."""
    if step == 0 or (last - first) / step < 0:
        raise SweepError(f"{where} never gets from {first} to {last} by steps of {step}.")
    steps = (last - first) / step
    _check_size(where, steps)
    return int(steps) + 1


def _check_size(where: str, steps: Decimal) -> None:
    if steps >= MAX_JOBS:
        raise SweepError(f"{where} has more values than the limit of {MAX_JOBS:,} jobs. Cut it.")


def _log_spaced(where: str, first: Decimal, last: Decimal, steps: int) -> list[Decimal]:
    if first * last <= 0:
        raise SweepError(f"{where} is log-spaced, so its ends must lie on one side of 0.")
    ratio = float(last / first)
    inner = [_rounded(float(first) * ratio ** (i / steps)) for i in range(1, steps)]
    return [first, *inner, last]


def _rounded(value: float) -> Decimal:
    if math.isclose(value, round(value), rel_tol=1e-12):
        return Decimal(round(value))
    return Decimal(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def number_in(where: str, given: Mapping[Any, Any], key: str) -> Decimal:
    """Return `given[key]` as an exact decimal, refusing a value that is missing or too large."""
    try:
        number = Decimal(str(given.get(key)))
        if number.is_finite() and abs(number) < 10**15:
            return number
    except InvalidOperation:
        pass
    raise SweepError(f"{where} needs a number for {key!r}, as in {{from: 1, to: 5}}.")
