"""The distribution of one searched parameter: a list of values, a range, or one that W&B names."""

import bisect
import itertools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.conditions import sort_key
from ..parameters.ranges import number_in, range_values
from ..parameters.values import as_number, plain_value
from .when import WHEN, read_when

Quantiles = Callable[[float], Any]
"""A quantile function. It maps a probability to the value below which that share of draws lie."""

_RANGE_KEYS = ("from", "to", "log", "step")
_ROUNDING = 2e-5  # how far a draw's probability may move, so that its value has fewer digits
_PROBE_MARGIN = 1e-7  # as a share of a range, since probes stop just short of its ends
_BETA_SAMPLES = 1 << 15
_VALUES_PROBED = 1000


def _uniform(low: float, high: float) -> Quantiles:
    return lambda probability: low + probability * (high - low)


def _log_uniform(low: float, high: float) -> Quantiles:
    return lambda probability: low * (high / low) ** probability


def _exp(exponent: Quantiles) -> Quantiles:
    return lambda probability: math.exp(exponent(probability))


def _normal(mu: float, sigma: float) -> Quantiles:
    from statistics import NormalDist  # slow to import

    return NormalDist(mu, sigma).inv_cdf


def _beta(a: float, b: float) -> Quantiles:
    """Interpolate in a sorted sample, since the standard library has no closed form."""
    generator = random.Random(0)
    sample = [0, *sorted(generator.betavariate(a, b) for _ in range(_BETA_SAMPLES - 1)), 1]

    def value_at(probability: float) -> Any:
        whole, fraction = divmod(probability * _BETA_SAMPLES, 1)
        index = int(whole)
        return _uniform(sample[index], sample[index + 1])(fraction)

    return value_at


class _Family(NamedTuple):
    """The names of a distribution's two parameters, and how to make it from their values."""

    parameters: tuple[str, str]
    make: Callable[[float, float], Quantiles]


# These are W&B's names. With q_ in front, a distribution rounds to multiples of its `q`.
_FAMILIES = {
    "uniform": _Family(("min", "max"), _uniform),
    "log_uniform": _Family(("min", "max"), lambda low, high: _exp(_uniform(low, high))),
    "log_uniform_values": _Family(("min", "max"), _log_uniform),
    "inv_log_uniform": _Family(("min", "max"), lambda low, high: _exp(_uniform(-high, -low))),
    "inv_log_uniform_values": _Family(("min", "max"), _log_uniform),
    "normal": _Family(("mu", "sigma"), _normal),
    "log_normal": _Family(("mu", "sigma"), lambda mu, sigma: _exp(_normal(mu, sigma))),
    "beta": _Family(("a", "b"), _beta),
}
_DEFAULTS = {"mu": 0, "sigma": 1, "a": 1, "b": 1, "q": 1.0}
DISTRIBUTIONS = (*_FAMILIES, *(f"q_{name}" for name in _FAMILIES if not name.startswith("inv_")))


def quantiles(where: str, spec: Any) -> Quantiles:
    """Check one parameter's specification in `search`, and return its quantile function.

    `where` names the parameter in error messages.
    """
    if not isinstance(spec, Mapping):
        if isinstance(spec, tuple) and len(spec) == 2 and all(type(end) is float for end in spec):
            raise SweepError(
                f"{where} may be two values or a range. Write {list(spec)}, or "
                f"{{'from': {spec[0]}, 'to': {spec[1]}}}."
            )
        return _categorical(checks.as_axis(where, spec))
    if WHEN in spec:
        read_when(where, spec[WHEN])
        spec = {key: value for key, value in spec.items() if key != WHEN}
    if "values" in spec:
        _check_keys(where, spec, ("values", "weights"))
        values = checks.as_axis(f"{where}['values']", spec["values"])
        return _categorical(values, _read_weights(where, spec.get("weights"), len(values)))
    if "count" in spec:
        return _categorical(range_values(where, spec))
    try:
        if "distribution" in spec:
            value_at = _read_named(where, spec)
        else:
            value_at = _read_range(where, spec)
        # Try both extremes, so that an overflow is reported now and not at some later draw.
        value_at(1e-9)
        value_at(1 - 1e-9)
    except OverflowError:
        raise SweepError(f"{where} gives numbers too large to hold. Check its bounds.") from None
    return value_at


def possible_values(where: str, spec: Any) -> list[Any]:
    """Return values from all over a parameter's distribution, with its extremes.

    They include every value that has at least a thousandth of the probability.
    """
    probabilities = [(number + 0.5) / _VALUES_PROBED for number in range(_VALUES_PROBED)]
    values = map(quantiles(where, spec), [1e-9, *probabilities, 1 - 1e-9])
    return list({repr(value): value for value in values}.values())


def as_drawn(where: str, spec: Any, value: Any) -> Any:
    """Return a value in the form that a draw would give it, or None if `spec` does not allow it."""
    if value is None:
        return None
    possible = possible_values(where, spec)
    for choice in possible:
        if sort_key(plain_value(choice, where, nests=True)) == sort_key(value):
            return choice
    number = as_number(value)
    is_range = isinstance(spec, Mapping) and not {"values", "count", "step", "q"} & spec.keys()
    if not is_range or type(number) not in (int, type(possible[0])):
        return None
    low, high = min(possible), max(possible)
    margin = _PROBE_MARGIN * (high - low)
    if low - margin <= number <= high + margin:
        return number
    return None


def _read_range(where: str, spec: Mapping[str, Any]) -> Quantiles:
    _check_keys(where, spec, _RANGE_KEYS)
    is_log = spec.get("log", False)
    checks.flag(f"{where}['log']", is_log)
    low, high = sorted(number_in(where, spec, key) for key in ("from", "to"))
    if is_log and low * high <= 0:
        raise SweepError(f"{where} is log-spaced, so its ends must lie on one side of 0.")
    spread = _log_uniform if is_log else _uniform
    is_integer = all(type(as_number(spec.get(key, 1))) is int for key in ("from", "to", "step"))
    if not is_integer and "step" not in spec:
        return _with_few_digits(spread(float(low), float(high)))

    step = abs(number_in(where, {"step": 1, **spec}, "step"))
    if step == 0:
        raise SweepError(f"{where} has a step of 0. Remove it.")
    last_index = int((high - low) / step)
    # Each value gets the interval up to the next one. In a range below 0, it gets the interval
    # from the one before.
    start = low
    if high < 0:
        start -= step
    continuous = spread(float(start), float(start + (last_index + 1) * step))

    def value_at(probability: float) -> float:
        index = int((Decimal(continuous(probability)) - start) / step)
        value = low + step * min(last_index, max(0, index))
        if is_integer:
            return int(value)
        return float(value)

    return value_at


def _read_named(where: str, spec: Mapping[str, Any]) -> Quantiles:
    name = spec["distribution"]
    if name not in DISTRIBUTIONS:
        advice = suggest(str(name), DISTRIBUTIONS)
        raise SweepError(f"{where} has the distribution {name!r}, which is unknown. {advice}")
    family = _FAMILIES[name.removeprefix("q_")]
    is_quantized = name.startswith("q_")
    known = ["distribution", *family.parameters]
    if is_quantized:
        known.append("q")
    _check_keys(where, spec, known)

    given = _DEFAULTS | dict(spec)
    numbers = {key: float(number_in(where, given, key)) for key in (*family.parameters, "q")}
    if "min" in numbers and numbers["min"] > numbers["max"]:
        raise SweepError(f"{where} has a min of {given['min']}, above its max of {given['max']}.")
    must_be_positive = {"sigma", "a", "b", "q"}
    if name.endswith("_values"):
        must_be_positive.add("min")
    for key, number in numbers.items():
        if key in must_be_positive and number <= 0:
            raise SweepError(f"{where} needs a {key} above 0 for {name}, not {given[key]}.")

    first, second = family.parameters
    exact = family.make(numbers[first], numbers[second])
    if is_quantized:
        return _quantized(exact, number_in(where, given, "q"))
    return _with_few_digits(exact)


def _quantized(exact: Quantiles, q: Decimal) -> Quantiles:
    """Round each value to a multiple of `q`."""

    def value_at(probability: float) -> float:
        value = q * round(exact(probability) / float(q))
        if q == int(q):  # JSON takes W&B's 64.0 to its agent as 64
            return int(value)
        return float(value)

    return value_at


def _with_few_digits(exact: Quantiles) -> Quantiles:
    """Round each value, since few digits read better and give the same job ids on every machine."""

    def value_at(probability: float) -> float:
        margin = min(_ROUNDING, probability / 2, (1 - probability) / 2)
        low = exact(probability - margin)
        value = exact(probability)
        high = exact(probability + margin)
        for digits in range(3, 17):
            rounded = float(f"{value:.{digits}g}")
            if low <= rounded <= high:
                return rounded
        return float(value)

    return value_at


def _categorical(values: Sequence[Any], weights: Sequence[float] | None = None) -> Quantiles:
    cumulative = list(itertools.accumulate(weights or [1] * len(values)))
    return lambda probability: values[bisect.bisect_right(cumulative, probability * cumulative[-1])]


def _read_weights(where: str, given: Any, count: int) -> list[float] | None:
    if given is None:
        return None
    weights = []
    if isinstance(given, list | tuple):
        weights = [as_number(weight) for weight in given]
    are_valid = all(type(weight) in (int, float) and 0 <= weight < math.inf for weight in weights)
    if len(weights) != count or not are_valid or not any(weights):
        raise SweepError(f"{where} needs a weight of 0 or more for each of its {count} values.")
    return weights


def _check_keys(where: str, spec: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in spec:
        if key not in known:
            raise SweepError(f"{where} has the key {key!r}. {suggest(str(key), [*known, WHEN])}")
