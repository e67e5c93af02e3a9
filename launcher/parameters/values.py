"""The values that a parameter may have, and reducing what users write to those."""

import contextlib
import json
import math
import numbers
import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..errors import SweepError

Value = bool | int | float | str | list[Any] | dict[str, Any] | None

TEXTS_FOR_FALSE = ("false", "no", "off", "0")


class AsTyped(str):
    """This marks unquoted text, such as 1.10 or 010, as a value that must keep its spelling."""


def plain_value(value: Any, where: str, nests: bool) -> Value:
    """Convert what a user wrote, such as a tuple, a path or a NumPy array, to a `Value`.

    If `nests` is true, lists and dicts may hold each other and None. Otherwise a list must be flat,
    and a dict is refused. Errors name `where` as the value's origin.
    """
    if value is None or type(value) in (bool, int, float, str):
        plain: Value = value
        return plain
    if type(value).__module__ == "numpy" and getattr(value, "ndim", 0) > 0:
        value = list(value)
    if isinstance(value, list | tuple | range):
        if nests:
            return [plain_value(item, where, nests) for item in value]
        return [_scalar(item, where) for item in value]
    if nests and isinstance(value, Mapping):
        for key in value:
            if not (isinstance(key, str) and re.fullmatch(r"[A-Za-z_][\w-]*", key, re.ASCII)):
                raise SweepError(f"{where} has the key {key!r}. Use letters, digits and _.")
        return {key: plain_value(item, where, nests) for key, item in value.items()}
    return _scalar(value, where)


def _scalar(value: Any, where: str) -> bool | int | float | str:
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        if value.dtype.kind == "f":
            # Go by the printed digits, because a float32 of 0.1 is 0.10000000149 as a float.
            value = float(str(value))
        else:
            value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool | AsTyped):
        return value
    if isinstance(value, str):
        return str.__str__(value)  # Unlike str(), this gives the text of a str enum, not its name.
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    kind = type(value).__name__
    if isinstance(value, dict):
        kind = "dict"
    raise SweepError(
        f"{where} holds {value!r:.80}, a {kind}, which cannot be an argument. Use text, a number, "
        "True, False, None, a path, or a flat list of text and numbers. json.dumps() turns "
        "anything else into text, and the hydra, sacred, fire and json styles nest values."
    )


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, and wrap any other value in a list."""
    if isinstance(value, list):
        return value
    return [value]


def numbers_kept_as_text(value: Any) -> Iterator[str]:
    """Yield each number within a value that a plan stores as text, such as 1.10 or inf."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from numbers_kept_as_text(item)
    elif isinstance(value, AsTyped) or (isinstance(value, float) and not math.isfinite(value)):
        yield str(value)


def with_numbers(value: Any, texts: Collection[str]) -> Any:
    """Return a value from a plan as it was before it was stored, given which texts are numbers."""
    if isinstance(value, dict):
        return {key: with_numbers(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [with_numbers(item, texts) for item in value]
    if not (isinstance(value, str) and value in texts):
        return value
    if value in ("inf", "-inf", "nan"):
        return float(value)
    return AsTyped(value)


def python_text(value: Any, is_inner: bool = False) -> str:
    """Format a value as `str` does, but put no quotes around digits that were typed with none."""
    if isinstance(value, list):
        items = [python_text(item, is_inner=True) for item in value]
        return "[" + ", ".join(items) + "]"
    if isinstance(value, dict):
        pairs = [f"{key!r}: {python_text(item, is_inner=True)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if is_inner and not isinstance(value, AsTyped):
        return repr(value)
    return str(value)


def json_text(value: Any) -> str:
    """Write a value as compact JSON that a YAML parser reads in the same way."""
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(json_text, value)) + "]"
    if isinstance(value, dict):
        pairs = [f"{json.dumps(key)}: {json_text(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    value = as_number(value)
    if isinstance(value, float) and math.isfinite(value) and "." not in repr(value):
        return repr(value).replace("e", ".0e")  # PyYAML takes 1e-05 for text.
    return json.dumps(value)


def as_number(value: Any) -> Any:
    """Convert `AsTyped` digits such as 0.10 to a number, for formatting and comparing.

    Any other value is returned as it is.
    """
    if isinstance(value, AsTyped):
        for kind in (int, float):
            with contextlib.suppress(ValueError):
                return kind(value)
    return value
