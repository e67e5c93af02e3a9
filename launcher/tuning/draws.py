"""`search`: each parameter's distribution, and evenly spread draws from them all."""

import bisect
import itertools
import math
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.overrides import (
    Assignments,
    as_assignments,
    read_range,
    read_value,
    split_assignment,
    split_items,
)
from ..parameters.ranges import number_in, range_values
from ..parameters.values import as_number, plain_value
from . import sobol

Quantiles = Callable[[float], Any]
"""A distribution, as the value below which a given share of its draws lie."""

_RANGE_KEYS = ("from", "to", "log", "step")
_ROUNDING = 2e-5  # how far a draw's share may move, so that its value has fewer digits
_BETA_SAMPLES = 1 << 15
_TRIES_A_DRAW = 20

# Under W&B's names: their parameters, and the quantiles from those. A q_ form rounds its own.
_NAMED: dict[str, tuple[tuple[str, str], Callable[[float, float], Quantiles]]] = {
    "uniform": (("min", "max"), lambda a, b: _even(a, b)),
    "log_uniform": (("min", "max"), lambda a, b: _exp(_even(a, b))),
    "log_uniform_values": (("min", "max"), lambda a, b: _log_even(a, b)),
    "inv_log_uniform": (("min", "max"), lambda a, b: _exp(_even(-b, -a))),
    "inv_log_uniform_values": (("min", "max"), lambda a, b: _log_even(a, b)),
    "normal": (("mu", "sigma"), lambda mu, sigma: _normal(mu, sigma)),
    "log_normal": (("mu", "sigma"), lambda mu, sigma: _exp(_normal(mu, sigma))),
    "beta": (("a", "b"), lambda a, b: _beta(a, b)),
}
_DEFAULTS = {"mu": 0, "sigma": 1, "a": 1, "b": 1, "q": 1.0}
DISTRIBUTIONS = (*_NAMED, *(f"q_{name}" for name in _NAMED if not name.startswith("inv_")))


def read_search(given: Assignments) -> dict[str, Any]:
    """From a dict, or from `KEY=A,B` and `KEY={from: A, to: B, log: true}` as typed."""
    if isinstance(given, Mapping):
        return {key: plain_value(spec, f"search[{key!r}]", True) for key, spec in given.items()}
    search: dict[str, Any] = {}
    for assignment in as_assignments(given):
        key, text = split_assignment("--search", assignment)
        if key in search:
            raise SweepError(f"--search gives {key} twice. For several values write {key}=a,b.")
        items = split_items(text)
        if text.strip().startswith("{") and not items[1:]:
            search[key] = read_range(items[0])
        elif items[1:]:
            search[key] = list(map(read_value, items))
        else:
            raise SweepError(
                f"--search {assignment}: give values, as in {key}=64,128, or a range in quotes, "
                f"as in '{key}={{from: 1e-5, to: 1e-1, log: true}}'."
            )
    return search


def draws(
    search: Mapping[str, Any], count: int, seed: int, pinned: Collection[str] = ()
) -> dict[str, list[Any]]:
    """By key, `count` distinct draws, or all that there are. More draws begin with these."""
    streams = {
        key: map(quantiles(f"search[{key!r}]", search[key]), sobol.coordinate(n, f"{seed} {key}"))
        for n, key in enumerate(sorted(search))
    }
    keys = [key for key in search if key not in pinned]
    found: dict[str, tuple[Any, ...]] = {}
    rows = zip(*(streams[key] for key in keys), strict=True)
    repeats = 0
    while keys and len(found) < count and repeats < 1000 + _TRIES_A_DRAW * len(found):
        row = next(rows)
        repeats += repr(row) in found
        found[repr(row)] = row
    return {key: [row[place] for row in found.values()] for place, key in enumerate(keys)}


def quantiles(where: str, spec: Any) -> Quantiles:
    if not isinstance(spec, Mapping):
        if isinstance(spec, tuple) and len(spec) == 2 and all(type(end) is float for end in spec):
            raise SweepError(
                f"{where} may be two values or a range. Write {list(spec)}, or "
                f"{{'from': {spec[0]}, 'to': {spec[1]}}}."
            )
        return _listed(checks.as_axis(where, spec))
    if "values" in spec:
        _check_keys(where, spec, ("values", "weights"))
        values = checks.as_axis(f"{where}['values']", spec["values"])
        return _listed(values, _weights(where, spec.get("weights"), len(values)))
    if "count" in spec:
        return _listed(range_values(where, spec))
    try:
        found = _named(where, spec) if "distribution" in spec else _range(where, spec)
        found(1e-9), found(1 - 1e-9)
    except OverflowError:
        raise SweepError(f"{where} gives numbers too large to hold. Check its bounds.") from None
    return found


def _range(where: str, spec: Mapping[str, Any]) -> Quantiles:
    _check_keys(where, spec, _RANGE_KEYS)
    checks.flag(f"{where}['log']", is_log := spec.get("log", False))
    low, high = sorted(number_in(where, spec, key) for key in ("from", "to"))
    if is_log and low * high <= 0:
        raise SweepError(f"{where} is log-spaced, so its ends must lie on one side of 0.")
    spread = _log_even if is_log else _even
    is_whole = all(type(as_number(spec.get(key, 1))) is int for key in ("from", "to", "step"))
    if not (is_whole or "step" in spec):
        return _short(spread(float(low), float(high)))
    if (step := abs(number_in(where, {"step": 1, **spec}, "step"))) == 0:
        raise SweepError(f"{where} has a step of 0. Remove it.")
    last, kind = int((high - low) / step), int if is_whole else float
    # Each value gets the stretch up to the next one, or below 0, from the one before.
    start = low - step * (high < 0)
    between = spread(float(start), float(start + (last + 1) * step))
    return lambda share: kind(
        low + step * min(last, max(0, int((Decimal(between(share)) - start) / step)))
    )


def _named(where: str, spec: Mapping[str, Any]) -> Quantiles:
    if (name := spec["distribution"]) not in DISTRIBUTIONS:
        advice = suggest(str(name), DISTRIBUTIONS)
        raise SweepError(f"{where} has the distribution {name!r}, which is unknown. {advice}")
    keys, make = _NAMED[name.removeprefix("q_")]
    _check_keys(where, spec, ("distribution", *keys, *["q"] * name.startswith("q_")))
    given = _DEFAULTS | dict(spec)
    numbers = {key: float(number_in(where, given, key)) for key in (*keys, "q")}
    if "min" in keys and numbers["min"] > numbers["max"]:
        raise SweepError(f"{where} has a min of {given['min']}, above its max of {given['max']}.")
    for key in {"sigma", "a", "b", "q", *["min"] * name.endswith("_values")} & numbers.keys():
        if numbers[key] <= 0:
            raise SweepError(f"{where} needs a {key} above 0 for {name}, not {given[key]}.")
    plain = make(*map(numbers.__getitem__, keys))
    if not name.startswith("q_"):
        return _short(plain)
    q = number_in(where, given, "q")
    # JSON takes W&B's 64.0 to its agent as 64.
    kind = int if q == int(q) else float
    return lambda share: kind(q * round(plain(share) / float(q)))


def _even(low: float, high: float) -> Quantiles:
    return lambda share: low + share * (high - low)


def _log_even(low: float, high: float) -> Quantiles:
    return lambda share: low * (high / low) ** share


def _exp(inner: Quantiles) -> Quantiles:
    return lambda share: math.exp(inner(share))


def _normal(mu: float, sigma: float) -> Quantiles:
    from statistics import NormalDist  # slow to import

    return NormalDist(mu, sigma).inv_cdf


def _beta(a: float, b: float) -> Quantiles:
    """From a sorted sample, since the standard library has no closed form."""
    generator = random.Random(0)
    sample = [0, *sorted(generator.betavariate(a, b) for _ in range(_BETA_SAMPLES - 1)), 1]

    def value(share: float) -> Any:
        place, part = divmod(share * _BETA_SAMPLES, 1)
        return _even(*sample[int(place) : int(place) + 2])(part)

    return value


def _short(exact: Quantiles) -> Quantiles:
    """Few digits read better, and give the same job ids on every machine."""

    def value(share: float) -> float:
        reach = min(_ROUNDING, share / 2, (1 - share) / 2)
        low, middle, high = exact(share - reach), exact(share), exact(share + reach)
        roundings = (float(f"{middle:.{digits}g}") for digits in range(3, 17))
        return next((near for near in roundings if low <= near <= high), float(middle))

    return value


def _listed(values: Sequence[Any], weights: Sequence[float] | None = None) -> Quantiles:
    ends = list(itertools.accumulate(weights or [1] * len(values)))
    return lambda share: values[bisect.bisect_right(ends, share * ends[-1])]


def _weights(where: str, given: Any, count: int) -> list[float] | None:
    if given is None:
        return None
    weights = [as_number(one) for one in given] if isinstance(given, list | tuple) else []
    are_numbers = all(type(one) in (int, float) and 0 <= one < math.inf for one in weights)
    if len(weights) != count or not are_numbers or not any(weights):
        raise SweepError(f"{where} needs a weight of 0 or more for each of its {count} values.")
    return weights


def _check_keys(where: str, spec: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in spec:
        if key not in known:
            raise SweepError(f"{where} has the key {key!r}. {suggest(str(key), known)}")
