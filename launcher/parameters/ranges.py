"""An axis written as {from: 1, to: 5}, with a step, a count, or log spacing."""

import math
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from ..errors import SweepError, suggest
from .checks import MAX_JOBS

_KEYS = ("from", "to", "step", "count", "log")
_DIGITS = 6  # so that 1e-3 is 0.001, on every machine


def is_range(values: Any) -> bool:
    return isinstance(values, Mapping) and bool(values.keys() & _KEYS)


def range_values(where: str, given: Mapping[Any, Any]) -> list[int] | list[float]:
    """Both ends are included. The values are whole numbers if the ends are and they all can be."""
    for key in given:
        if key not in _KEYS:
            raise SweepError(f"{where} has the key {key!r}. {suggest(str(key), _KEYS)}")
    log = given.get("log", False)
    is_spaced = "count" in given
    if (is_spaced and "step" in given) or not isinstance(log, bool) or (log and not is_spaced):
        raise SweepError(f"{where} takes a step, or a count, or a count and log: true.")
    first, last = (number_in(where, given, key) for key in ("from", "to"))
    if is_spaced:
        steps = number_in(where, given, "count") - 1
        if steps < 1 or steps != int(steps):
            raise SweepError(f"{where} needs a whole count of 2 or more, not {given['count']}.")
    else:
        step = number_in(where, {"step": 1, **given}, "step")
        if not step or (steps := (last - first) / step) < 0:
            raise SweepError(f"{where} never gets from {first} to {last} by steps of {step}.")
    if steps >= MAX_JOBS:
        raise SweepError(f"{where} has more values than the limit of {MAX_JOBS:,} jobs. Cut it.")
    if not is_spaced and all(type(value) is int for key, value in given.items() if key != "log"):
        return list(range(int(first), int(first + step * int(steps) + step), int(step)))
    positions = range(int(steps) + 1)
    if log:
        if first * last <= 0:
            raise SweepError(f"{where} is log-spaced, so its ends must lie on one side of 0.")
        ratio = float(last / first)
        inner = (float(first) * ratio ** (i / int(steps)) for i in positions[1:-1])
        exact = [first, *(_rounded(value) for value in inner), last]
    elif is_spaced:
        exact = [round(first + (last - first) * i / steps, 12) for i in positions]
    else:
        exact = [first + step * i for i in positions]
    are_whole = all(isinstance(given[key], int) for key in ("from", "to"))
    if are_whole and all(value == int(value) for value in exact):
        return [int(value) for value in exact]
    return [float(value) for value in exact]


def _rounded(value: float) -> Decimal:
    is_whole = math.isclose(value, round(value), rel_tol=1e-12)
    return Decimal(round(value) if is_whole else f"{value:.{_DIGITS}g}")


def number_in(where: str, given: Mapping[Any, Any], key: str) -> Decimal:
    try:
        if (number := Decimal(str(given.get(key)))).is_finite() and abs(number) < 10**15:
            return number
    except InvalidOperation:
        pass
    raise SweepError(f"{where} needs a number for {key!r}, as in {{from: 1, to: 5}}.")
