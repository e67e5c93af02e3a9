"""Argument styles: how a key and a value become a program's arguments."""

import ast
import decimal
import fnmatch
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..errors import SweepError, suggest
from . import checks
from .values import AsTyped, Value, as_list, json_text, python_text

Form = Literal["default", "equals", "assign", "hydra", "sacred", "absl", "fire", "config"]
ListForm = Literal["words", "commas", "json", "repeat", "literal"]
StyleNames = str | Sequence[str]
StyleSetting = StyleNames | Mapping[str, StyleNames] | None

_FORMS: tuple[Form, ...] = (
    *("default", "equals", "assign", "hydra"),
    *("sacred", "absl", "fire", "config"),
)
_LIST_FORMS: tuple[ListForm, ...] = ("commas", "json", "repeat")
_MODIFIERS = ("negate", "explicit", "dashes", "append", "force", *_LIST_FORMS)
_THE_REST = "*"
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
    lists: ListForm = "words"
    """How a list is written, unless the form has a way of its own."""
    is_confirmed: bool = False
    """The user has named `default`, and so means every value to be passed as it is."""
    exceptions: tuple[tuple[str, "Style"], ...] = ()
    """The parameters that have styles of their own, each given by its key or by a glob."""

    def of(self, key: str) -> "Style":
        """Return the style of one parameter."""
        for pattern, style in self.exceptions:
            if key == pattern or fnmatch.fnmatchcase(key, pattern):
                return style
        return self

    @property
    def is_typed(self) -> bool:
        """Return whether the program takes a tree of typed settings, addressed by dotted keys."""
        return self.form in ("hydra", "sacred", "config")

    @property
    def nests(self) -> bool:
        """Return whether lists and dicts may hold each other."""
        return self.is_typed or self.form == "fire" or self.lists == "json"

    @property
    def drops_false(self) -> bool:
        """Return whether a parameter that is False is left out of the command."""
        return self.form in ("default", "equals", "assign") and not (self.negate or self.explicit)

    def list_form(self, key: str) -> ListForm:
        """Return how this style writes a list for the key."""
        if self.lists != "words" or self.form in ("default", "equals"):
            return self.lists
        # absl's own lists have commas. A dotted key is ml_collections', which reads a literal.
        if self.form == "absl" and "." not in key:
            return "commas"
        return "literal"

    def arguments(self, key: str, value: Value) -> tuple[str, ...]:
        """Return the words that pass one parameter to the program. There may be none."""
        return self.of(key)._arguments(key, value)

    def _arguments(self, key: str, value: Value) -> tuple[str, ...]:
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
        if self.form == "config":
            return (f"{key}={json_text(value)}",)
        if self.form == "fire":
            return (f"--{key}={_for_fire(value)}",)
        if value is None or (value is False and self.drops_false):
            return ()
        if isinstance(value, list | dict) and self.list_form(key) != "words":
            return self._as_list(key, value)
        if self.form == "assign":
            return (f"{key}={python_text(value)}",)
        if self.form == "absl":
            return (_for_absl(key, value),)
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

    def _as_list(self, key: str, value: Any) -> tuple[str, ...]:
        """Pass a list as one word, or with a flag for each item."""
        list_form = self.list_form(key)
        if list_form == "repeat":
            texts = [str(item) for item in value]
        elif list_form == "json":
            texts = [json_text(value)]
        elif list_form == "commas":
            texts = [",".join(self._between_commas(key, item) for item in value)]
        elif self.form == "absl":
            texts = ["(" + "".join(f"{_as_literal(item)}," for item in value) + ")"]
        else:
            texts = [python_text(value)]
        return tuple(word for text in texts for word in self._with_text(key, text))

    def _with_text(self, key: str, text: str) -> tuple[str, ...]:
        if self.form == "assign":
            return (f"{key}={text}",)
        # As a word of its own, -1,2 would be taken for a flag.
        if self.form == "default" and not text.startswith("-"):
            return (f"--{key}", text)
        return (f"--{key}={text}",)

    def _between_commas(self, key: str, item: object) -> str:
        text = str(item)
        if self.form == "absl" and (not text or re.search(r'[,"\r\n]', text)):
            return '"' + text.replace('"', '""') + '"'  # absl reads its lists as CSV.
        if "," in text:
            raise SweepError(
                f"{key} has the item {text!r}, which the commas style would cut in two. "
                "Use the json or the repeat style for it."
            )
        return text


def read_style(setting: StyleSetting) -> Style:
    """Read a `style` setting, such as "hydra", ["equals", "negate"] or {"dims": "commas"}."""
    if not isinstance(setting, Mapping):
        return _read_names(setting)
    exceptions = []
    for key, names in setting.items():
        checks.check_type("each key of style", key, str, "a parameter's name")
        if key != _THE_REST:
            exceptions.append((key, _read_names(names)))
    rest = _read_names(setting.get(_THE_REST))
    if any((style.form == "config") != (rest.form == "config") for _, style in exceptions):
        raise SweepError("the config style is for all parameters or for none. Name it alone.")
    # A parameter's own name comes before any glob that fits it.
    exceptions.sort(key=lambda exception: "*" in exception[0])
    return replace(rest, exceptions=tuple(exceptions))


def _read_names(names: StyleNames | None) -> Style:
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    names = names or []
    checks.texts("style", names)
    for name in names:
        if name not in (*_FORMS, *_MODIFIERS):
            raise SweepError(f"style {name!r} is unknown. {suggest(name, (*_FORMS, *_MODIFIERS))}")
    # Beside another form, `default` only says that the values are meant as they are passed.
    forms: list[Form] = [form for form in _FORMS if form in names and form != "default"]
    forms = forms or ["default"]
    list_forms: list[ListForm] = [form for form in _LIST_FORMS if form in names] or ["words"]
    style = Style(
        form=forms[0],
        negate="negate" in names,
        explicit="explicit" in names,
        dashes="dashes" in names,
        append="append" in names,
        force="force" in names,
        lists=list_forms[0],
        is_confirmed="default" in names,
    )
    if len(forms) > 1 or len(list_forms) > 1 or _has_conflict(style):
        raise SweepError(f"style cannot be {' and '.join(names)} at once. Drop one.")
    return style


def _has_conflict(style: Style) -> bool:
    """Return whether a style's modifiers contradict each other or do not suit its form."""
    if style.negate and (style.explicit or style.form not in ("default", "equals")):
        return True
    if style.append and style.force:
        return True
    if style.lists != "words" and (style.is_typed or style.form == "fire"):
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


def _for_absl(key: str, value: Value) -> str:
    """Write one value as a flag of absl, or as a field of ml_collections if the key has a dot."""
    if value is True and "." not in key:
        return f"--{key}"
    if value is False and "." not in key:
        return f"--no{key}"
    return f"--{key}={value}"


def _for_fire(value: Value) -> str:
    """Write a value for Fire, which reads a Python literal and takes a bare name as text."""
    is_name = isinstance(value, str) and re.fullmatch(r"[A-Za-z_/][\w./-]{0,200}", value, re.ASCII)
    if is_name and value not in ("True", "False", "None"):
        return str(value)
    return _as_literal(value)


def _as_literal(value: Any) -> str:
    return _for_sacred(value, may_be_bare=False)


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
            raise SweepError("a Python literal cannot be nan. Pass the text 'nan' instead.")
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
