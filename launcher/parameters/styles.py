"""Argument styles: how a key and a value become a program's arguments."""

import ast
import decimal
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import SweepError, suggest
from . import checks
from .values import AsTyped, Value, python_text

Form = Literal["default", "equals", "assign", "hydra", "sacred"]

_FORMS = ("default", "equals", "assign", "hydra", "sacred")
_MODIFIERS = ("negate", "explicit", "dashes", "append", "force")
_HYDRA_BARE = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_][\w./-]*", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Style:
    form: Form = "default"
    negate: bool = False
    """False is --no-key."""
    explicit: bool = False
    """True and False are values like any other."""
    dashes: bool = False
    append: bool = False
    """Hydra's +key=value."""
    force: bool = False
    """Hydra's ++key=value."""

    @property
    def is_typed(self) -> bool:
        """Whether the program's parser tells text from numbers, and takes nested values."""
        return self.form in ("hydra", "sacred")

    @property
    def drops_false(self) -> bool:
        return not (self.is_typed or self.negate or self.explicit)

    def arguments(self, key: str, value: Value) -> tuple[str, ...]:
        key = key.replace("_", "-") if self.dashes else key
        if key.startswith("--"):  # the program's own option, such as pymarl's --config
            return Style("equals").arguments(key[2:], value)
        key = "+" * (self.append + 2 * self.force) + key
        if self.is_typed:
            return (f"{key}={(_for_hydra if self.form == 'hydra' else _for_sacred)(value)}",)
        if value is None or (value is False and self.drops_false):
            return ()
        if self.form == "assign":
            return (f"{key}={python_text(value)}",)
        if value is True and not self.explicit:
            return (f"--{key}",)
        if value is False and self.negate:
            group, dot, name = key.rpartition(".")
            return (f"--{group}{dot}no-{name}",)
        items = value if isinstance(value, list) else [value]
        if self.form == "equals" and len(items) == 1:
            return (f"--{key}={items[0]}",)
        return (f"--{key}", *map(as_word, items)) if items else ()


def read_style(names: str | Sequence[str] | None) -> Style:
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    checks.texts("style", names := names or [])
    for name in names:
        if name not in (*_FORMS, *_MODIFIERS):
            raise SweepError(f"style {name!r} is unknown. {suggest(name, (*_FORMS, *_MODIFIERS))}")
    forms: list[Any] = [name for name in _FORMS if name in names] or ["default"]
    style = Style(forms[0], *(name in names for name in _MODIFIERS))
    has_flags = style.form in ("default", "equals")
    signs = style.append + style.force
    if (
        forms[1:]
        or (style.negate and (style.explicit or not has_flags))
        or signs > (style.form in ("assign", "hydra"))
    ):
        raise SweepError(f"style cannot be {' and '.join(names)} at once. Drop one.")
    return style


def as_word(value: object) -> str:
    """argparse takes -1e-05 for a flag, and -0.00001 for a number."""
    if isinstance(value, float) and -math.inf < value < 0 and "e" in repr(value):
        digits = format(decimal.Decimal(repr(value)), "f")
        return digits if "." in digits else f"{digits}.0"
    return str(value)


def _for_hydra(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    if isinstance(value, list):
        return f"[{','.join(map(_for_hydra, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_for_hydra(item)}' for key, item in value.items())}}}"
    if type(value) is not str or _HYDRA_BARE.fullmatch(value):
        return str(value)
    # Inside quotes, a backslash is special only before a quote, the closing one included.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + (m[2] and r"\'"), value)
    return f"'{escaped}'"


def _for_sacred(value: Any, may_be_bare: bool = True) -> str:
    """Sacred reads a Python literal, and takes what is not one as text."""
    if isinstance(value, list):
        return f"[{','.join(_for_sacred(item, False) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{k!r}:{_for_sacred(v, False)}' for k, v in value.items())}}}"
    if isinstance(value, float) and not math.isfinite(value):
        if math.isnan(value):
            raise SweepError("the sacred style cannot write nan. Pass the text 'nan' instead.")
        return repr(value).replace("inf", "1e999")
    if isinstance(value, AsTyped) and _is_literal(value):
        return value
    is_plain = isinstance(value, str) and re.fullmatch(r"\w[\w./-]{0,200}", value, re.ASCII)
    return value if may_be_bare and is_plain and not _is_literal(value) else repr(value)


def _is_literal(text: str) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return False
    return True
