"""The values that a parameter may have, and reducing what users write to those."""

import contextlib
import numbers
import os
import re
from collections.abc import Mapping
from typing import Any

from ..errors import SweepError

Value = bool | int | float | str | list[Any] | dict[str, Any] | None


class AsTyped(str):
    """Unquoted text, such as 1.10 or 010, that stands for a value and must keep its spelling."""


def plain_value(value: Any, where: str, nests: bool) -> Value:
    """With `nests`, lists and dicts may hold each other, and None."""
    if type(value).__module__ == "numpy" and getattr(value, "ndim", 0) > 0:
        value = list(value)
    if value is None:
        return None
    if isinstance(value, list | tuple | range):
        return [plain_value(v, where, nests) if nests else _scalar(v, where) for v in value]
    if nests and isinstance(value, Mapping):
        for key in value:
            if not (isinstance(key, str) and re.fullmatch(r"[A-Za-z_][\w-]*", key, re.ASCII)):
                raise SweepError(f"{where} has the key {key!r}. Use letters, digits and _.")
        return {key: plain_value(item, where, nests) for key, item in value.items()}
    return _scalar(value, where)


def _scalar(value: Any, where: str) -> bool | int | float | str:
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        # By its digits: a float32 of 0.1 is 0.10000000149 as a Python float.
        value = float(str(value)) if value.dtype.kind == "f" else value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool | AsTyped):
        return value
    if isinstance(value, str):
        return str.__str__(value)  # the text itself, even of an enum that derives from str
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    kind = "dict" if isinstance(value, dict) else type(value).__name__
    raise SweepError(
        f"{where} holds {value!r:.80}, a {kind}, which cannot be an argument. Use text, a number, "
        "True, False, None, a path, or a flat list of text and numbers. json.dumps() turns "
        "anything else into text, and the hydra and sacred styles take nested values."
    )


def python_text(value: Any, is_inner: bool = False) -> str:
    """As `str` gives it, but with no quotes around digits that were typed with none."""
    if isinstance(value, list):
        return f"[{', '.join(python_text(item, True) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{k!r}: {python_text(v, True)}' for k, v in value.items())}}}"
    return repr(value) if is_inner and not isinstance(value, AsTyped) else str(value)


def as_number(value: Any) -> Any:
    """0.10 as 0.1, for formatting and comparing. Any other value is left as it is."""
    if isinstance(value, AsTyped):
        for kind in (int, float):
            with contextlib.suppress(ValueError):
                return kind(value)
    return value
