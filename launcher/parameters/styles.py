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
from .values import AsTyped, Value, as_list, python_text

Form = Literal["default", "equals", "assign", "hydra", "sacred"]

_FORMS: tuple[Form, ...] = ("default", "equals", "assign", "hydra", "sacred")
_MODIFIERS = ("negate", "explicit", "dashes", "append", "force")
_HYDRA_BARE = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_][\w./-]*", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Style:
    """A style is a form of argument, such as `--key value` or `key=value`, and its modifiers."""

    form: Form = "default"
    negate: bool = False
    """False is written as --no-key."""
    explicit: bool = False
    """True and False are written like any other value."""
    dashes: bool = False
    """Underscores in a key are written as dashes."""
    append: bool = False
    """Arguments take Hydra's form +key=value."""
    force: bool = False
    """Arguments take Hydra's form ++key=value."""

    @property
    def is_typed(self) -> bool:
        """Return whether the program's parser tells text from numbers, and takes nested values."""
        return self.form in ("hydra", "sacred")

    @property
    def drops_false(self) -> bool:
        """Return whether a parameter that is False is left out of the command."""
        return not (self.is_typed or self.negate or self.explicit)

    def arguments(self, key: str, value: Value) -> tuple[str, ...]:
        """Return the words that pass one parameter to the program. There may be none."""
        if self.dashes:
            key = key.replace("_", "-")
        if key.startswith("--"):  # This is the program's own option, such as pymarl's --config.
            return Style("equals").arguments(key[2:], value)
        if self.append:
            key = f"+{key}"
        if self.force:
            key = f"++{key}"
        if self.form == "hydra":
            return (f"{key}={_for_hydra(value)}",)
        if self.form == "sacred":
            return (f"{key}={_for_sacred(value)}",)
        if value is None or (value is False and self.drops_false):
            return ()
        if self.form == "assign":
            return (f"{key}={python_text(value)}",)
        return self._as_flag(key, value)

    def _as_flag(self, key: str, value: Value) -> tuple[str, ...]:
        if value is True and not self.explicit:
            return (f"--{key}",)
        if value is False and self.negate:
            group, dot, name = key.rpartition(".")
            return (f"--{group}{dot}no-{name}",)
        items = as_list(value)
        if not items:
            return ()
        if self.form == "equals" and len(items) == 1:
            return (f"--{key}={items[0]}",)
        return (f"--{key}", *map(as_word, items))


def read_style(names: str | Sequence[str] | None) -> Style:
    """Read a `style` setting, such as "hydra" or ["equals", "negate"]."""
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    names = names or []
    checks.texts("style", names)
    for name in names:
        if name not in (*_FORMS, *_MODIFIERS):
            raise SweepError(f"style {name!r} is unknown. {suggest(name, (*_FORMS, *_MODIFIERS))}")
    forms: list[Form] = [form for form in _FORMS if form in names]
    if not forms:
        forms = ["default"]
    style = Style(
        form=forms[0],
        negate="negate" in names,
        explicit="explicit" in names,
        dashes="dashes" in names,
        append="append" in names,
        force="force" in names,
    )
    if len(forms) > 1 or _has_conflict(style):
        raise SweepError(f"style cannot be {' and '.join(names)} at once. Drop one.")
    return style


def _has_conflict(style: Style) -> bool:
    """Return whether a style's modifiers contradict each other or do not suit its form."""
    if style.negate and (style.explicit or style.form not in ("default", "equals")):
        return True
    if style.append and style.force:
        return True
    return (style.append or style.force) and style.form not in ("assign", "hydra")


def as_word(value: object) -> str:
    """Write a value as an argument of its own.

    A negative float is written with no exponent, because argparse takes -1e-05 for a flag and
    -0.00001 for a number.
    """
    if isinstance(value, float) and -math.inf < value < 0 and "e" in repr(value):
        digits = format(decimal.Decimal(repr(value)), "f")
        if "." not in digits:
            digits += ".0"
        return digits
    return str(value)


def _for_hydra(value: Any) -> str:
    """Write a value in Hydra's override syntax."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return "[" + ",".join(map(_for_hydra, value)) + "]"
    if isinstance(value, dict):
        pairs = [f"{key}:{_for_hydra(item)}" for key, item in value.items()]
        return "{" + ",".join(pairs) + "}"
    if type(value) is not str or _HYDRA_BARE.fullmatch(value):
        return str(value)
    # Inside quotes, a backslash is special only before a quote, the closing one included.
    escaped = re.sub(r"(\\*)('|\Z)", _escape_for_hydra, value)
    return f"'{escaped}'"


def _escape_for_hydra(match: re.Match[str]) -> str:
    backslashes, quote = match.groups()
    escaped = backslashes * 2
    if quote:
        escaped += r"\'"
    return escaped


def _for_sacred(value: Any, may_be_bare: bool = True) -> str:
    """Write a value for Sacred, which reads a Python literal and takes anything else as text."""
    if isinstance(value, list):
        items = [_for_sacred(item, may_be_bare=False) for item in value]
        return "[" + ",".join(items) + "]"
    if isinstance(value, dict):
        pairs = [f"{key!r}:{_for_sacred(item, may_be_bare=False)}" for key, item in value.items()]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, float) and not math.isfinite(value):
        if math.isnan(value):
            raise SweepError("the sacred style cannot write nan. Pass the text 'nan' instead.")
        return repr(value).replace("inf", "1e999")
    if isinstance(value, AsTyped) and _is_literal(value):
        return value
    is_plain = isinstance(value, str) and re.fullmatch(r"\w[\w./-]{0,200}", value, re.ASCII)
    if may_be_bare and is_plain and not _is_literal(value):
        return str(value)
    return repr(value)


def _is_literal(text: str) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return False
    return True
