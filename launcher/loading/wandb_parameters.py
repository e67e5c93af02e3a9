"""The `parameters` section of a Weights & Biases sweep's file."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import SweepError, near_match, suggest
from ..parameters.ranges import range_values
from ..parameters.values import AsTyped, as_number, python_text
from ..tuning.distributions import DISTRIBUTIONS, quantiles
from .documents import DocumentError, Entries

_PARAMETER_KEYS = (
    *("value", "values", "probabilities", "parameters", "distribution"),
    *("min", "max", "q", "mu", "sigma", "a", "b"),
)


def read_parameters(
    document: Entries, is_grid: bool, warnings: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters that have one value, and those that vary. Add to `warnings`.

    For a grid, those that vary are axes for `exclusive`. Otherwise they are entries for `search`.
    """
    fixed = {}
    varied = {}
    for name, line, spec in _walk_parameters(document, "", warnings):
        try:
            values = _read_values(name, spec, is_grid)
            if isinstance(values, list) and len(values) == 1:
                fixed[name] = values[0]
            elif is_grid:
                varied[name] = values
            else:
                if spec.get("probabilities"):
                    values = {"values": values, "weights": spec["probabilities"]}
                varied[name] = values
                quantiles(name, values)  # Reading the distribution is what checks it.
                warnings += _exponent_warnings(name, line, spec)
        except SweepError as error:
            raise DocumentError(line, str(error)) from None
    return fixed, varied


def unused_key_warnings(entries: Entries, known: Sequence[str]) -> Iterator[str]:
    """Warn of keys that are not `known`. They are not errors, because W&B only warns of them."""
    for key, line in entries.lines.items():
        if key in known:
            continue
        warning = f"line {line}: {key} is not used."
        near = near_match(str(key), known)
        if near:
            warning += f" Did you mean {near!r}?"
        yield warning


def _walk_parameters(
    parent: Entries, prefix: str, warnings: list[str]
) -> Iterator[tuple[str, int, Entries]]:
    """Yield each parameter's name, line and settings. A nested parameter gets a dotted name."""
    parameters = parent["parameters"]
    if not isinstance(parameters, Entries):
        raise DocumentError(parent.lines["parameters"], "parameters must be a mapping.")
    for key, spec in parameters.items():
        name = f"{prefix}{key}"
        line = parameters.lines[key]
        if not isinstance(spec, Entries) or not spec:
            raise DocumentError(line, f"{name} needs `value:` or `values:` under it.")
        _check_keys(name, spec)
        warnings += unused_key_warnings(spec, _PARAMETER_KEYS)
        if "parameters" in spec:
            yield from _walk_parameters(spec, f"{name}.", warnings)
        else:
            yield name, line, spec


def _check_keys(name: str, spec: Entries) -> None:
    """Refuse an unknown key if it looks misspelt, or if the parameter has no known key."""
    has_no_known_key = spec.keys().isdisjoint(_PARAMETER_KEYS)
    for key in spec.keys() - set(_PARAMETER_KEYS):
        if has_no_known_key or near_match(str(key), _PARAMETER_KEYS):
            problem = f"{name} has {key!r}. {suggest(str(key), _PARAMETER_KEYS)}"
            raise DocumentError(spec.lines[key], problem)


def _read_values(name: str, spec: Entries, is_grid: bool) -> list[Any] | dict[str, Any]:
    """Return a parameter's list of values, or the distribution to draw them from."""
    if "value" in spec:
        return [_as_passed(spec["value"])]
    values = spec.get("values")
    if isinstance(values, list) and values:
        return [_as_passed(value) for value in values]
    if is_grid:
        return _grid_values(name, spec)
    return _read_distribution(name, spec)


def _as_passed(value: Any) -> Any:
    """Return a value as W&B's agent passes it: None, lists and dicts are written as in Python."""
    if value is None or isinstance(value, list | dict):
        return AsTyped(python_text(value))
    return value


def _read_distribution(name: str, spec: Entries) -> dict[str, Any]:
    """Return a parameter's distribution in the form that `search` takes.

    If none is named, `min` and `max` give whole numbers if both are whole, and floats otherwise.
    """
    low = as_number(spec.get("min"))
    high = as_number(spec.get("max"))
    if "values" in spec:
        raise SweepError(f"{name} needs a list of one or more values, as in [1, 2].")
    if "distribution" in spec:
        kind = spec["distribution"]
    elif low is None or high is None:
        raise SweepError(f"{name} needs a value, values, or both min and max.")
    elif type(low) is int and type(high) is int:
        kind = "int_uniform"
    else:
        kind = "uniform"

    if kind == "int_uniform":
        if not (_is_whole(low) and _is_whole(high)) or low > high:
            raise SweepError(f"{name} needs whole numbers for min and max, the lower one first.")
        return {"from": int(low), "to": int(high)}
    if kind not in DISTRIBUTIONS:
        advice = suggest(str(kind), ("int_uniform", *DISTRIBUTIONS))
        raise SweepError(f"{name} has the distribution {kind!r}, and no values. {advice}")
    settings = {key: spec[key] for key in _distribution_keys(kind) if key in spec}
    return {"distribution": kind, **settings}


def _is_whole(number: Any) -> bool:
    return type(number) in (int, float) and number % 1 == 0


def _distribution_keys(kind: str) -> list[str]:
    if "uniform" in kind:
        keys = ["min", "max"]
    elif "normal" in kind:
        keys = ["mu", "sigma"]
    else:
        keys = ["a", "b"]
    if kind.startswith("q_"):
        keys.append("q")
    return keys


def _exponent_warnings(name: str, line: int, spec: Entries) -> Iterator[str]:
    """Warn of a `min` such as 0.001 where W&B expects its logarithm."""
    kind = spec.get("distribution")
    if kind in ("log_uniform", "q_log_uniform") and 0 < as_number(spec.get("min", 0)) < 1:
        yield f"line {line}: {kind} takes exponents, so {name} is above 1. See {kind}_values."


def _grid_values(name: str, spec: Entries) -> list[Any]:
    """List the values that a grid takes from a distribution, if it has finitely many."""
    distribution = _read_distribution(name, spec)
    if "distribution" not in distribution:  # It is a range of whole numbers.
        return range_values(name, distribution)
    if distribution["distribution"] != "q_uniform":
        raise SweepError(f"{name} has no list of values, which a grid needs.")
    steps = {"from": spec.get("min"), "to": spec.get("max"), "step": spec.get("q", 1)}
    values = range_values(name, steps)
    # W&B's grid stops before `max`. We keep that value only if there is no other.
    before_max = [value for value in values if value != as_number(spec["max"])]
    return before_max or list(values)
