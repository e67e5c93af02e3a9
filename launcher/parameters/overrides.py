"""`--set KEY=VALUE`: reading it as typed, and writing a dict of values in that form."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import SweepError
from .checks import as_axis
from .ranges import is_range, range_values
from .values import AsTyped, Value, as_list, plain_value

Overrides = dict[str, list[Any]]
"""The values that `--set` gives each key. One value fixes a parameter, and several make an axis."""

Assignments = Mapping[str, Any] | Sequence[str] | str | None
"""A dict of values, or one or more `KEY=VALUE` strings as they were typed."""

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~"), None),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
# 1.10 and 010 are left as text, because as numbers they would not reach the job as typed.
_FLOAT = re.compile(
    r"-?((0|[1-9][0-9]*)?\.(0|[0-9]*[1-9])|(0|[1-9][0-9]*)(\.[0-9]*)?[eE][-+]?[0-9]{1,2})"
)
# A commit's hash such as 41237e12 looks like a float. It has more leading digits than 250e3.
_HASH = re.compile(r"[0-9]{4,}[eE][0-9]+")
_DIGITS = re.compile(r"[-+]?([0-9][0-9_]*\.?|\.[0-9])[0-9_]*([eE][-+]?[0-9]+)?|-?inf|nan")
_QUOTED = re.compile(r"""\s*("(\\.|[^"\\])*"|'(''|[^'])*')""", re.DOTALL)


def parse_overrides(assignments: Assignments) -> Overrides:
    """Read assignments such as `lr=0.1,0.2` into a list of values for each key."""
    overrides: Overrides = {}
    for assignment in as_assignments(assignments):
        key, text = split_assignment("--set", assignment)
        if key in overrides:
            raise SweepError(f"--set gives {key} twice. For several values write {key}=a,b.")
        try:
            overrides[key] = _read_values(text)
        except SweepError as error:
            raise SweepError(f"--set {assignment}: {error}") from None
    return overrides


def _read_values(text: str) -> list[Any]:
    """Read values that are separated by commas, expanding any ranges among them."""
    values: list[Any] = []
    for item in split_items(text):
        if re.fullmatch(r"\{\s*from\s*:.*\}", item):
            values += range_values("the range", read_range(item))
        else:
            values.append(read_value(item))
    return values


def read_range(text: str) -> dict[str, Any]:
    """Read a range such as `{from: 1, to: 3}`, with or without the quotes of JSON or Python."""
    settings = {}
    for part in text.strip("{}").split(","):
        if part.strip():
            key, _, value = part.partition(":")
            settings[key.strip(" '\"")] = read_plain(value.strip(" '\""))
    return settings


def as_assignments(given: Assignments) -> list[str]:
    """Return assignments as a list of `KEY=VALUE` strings.

    Plans store `--set` as text, so a dict is written in the form that `parse_overrides` reads back.
    """
    if isinstance(given, Mapping):
        return [_write_assignment(key, values) for key, values in given.items()]
    if isinstance(given, str):
        return [given]
    return list(given or ())


def _write_assignment(key: str, given: Any) -> str:
    where = f"set[{key!r}]"
    if "=" in key or key != key.strip():
        raise SweepError(f"set has the key {key!r}. Write the name alone, with no '='.")
    values: Value
    if is_range(given):
        values = range_values(where, given)
    else:
        values = plain_value(given, where, nests=True)
    items = [_write_value(value, where) for value in as_axis(where, as_list(values))]
    return f"{key}={','.join(items)}"


def _write_value(value: Value, where: str) -> str:
    if isinstance(value, dict):
        raise SweepError(f"{where} holds a dict. Give each of its values a dotted key.")
    if isinstance(value, list):
        return f"[{','.join(_write_value(item, where) for item in value)}]"
    if type(value) is str:
        return double_quoted(value)
    if value is None:
        return "null"
    return str(value)


def double_quoted(text: str) -> str:
    """Put text in double quotes, using YAML's escapes so that the result is ASCII."""
    escaped = text.encode("unicode_escape").decode().replace('"', r"\"")
    return f'"{escaped}"'


def split_assignment(flag: str, assignment: str) -> tuple[str, str]:
    """Split `KEY=VALUE` into the key and the value's text. Errors name the option `flag`."""
    key, equals, text = assignment.partition("=")
    if not (key.strip() and equals):
        raise SweepError(f"{flag} {assignment} must have the form KEY=VALUE, as in seed=1.")
    return key.strip(), text


def split_items(text: str) -> list[str]:
    """Split text at the commas that are outside brackets and quotes."""
    items = []
    start = position = depth = 0
    # A quote opens only at the start of a value, so the apostrophe of "it's" opens none.
    value_starts = True
    while position < len(text):
        if value_starts and (quoted := _QUOTED.match(text, position)):
            position = quoted.end()
            value_starts = False
            continue
        character = text[position]
        position += 1
        value_starts = character in ",([{:"
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth = max(0, depth - 1)
        elif character == "," and depth == 0:
            items.append(text[start : position - 1].strip())
            start = position
    return [*items, text[start:].strip()]


def read_value(text: str) -> Any:
    """Read a value as YAML would, but only true and false are booleans, and 1e-4 is a number."""
    if not text:
        raise SweepError("a value is missing. Write null for none, or \"''\" for empty text.")
    if text[0] not in "[\"'":
        return read_plain(text)

    import yaml  # Imported here because it is slow to import, and few values need it.

    def construct(node: Any) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [construct(item) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            if node.style:  # The value is in quotes.
                return node.value
            return read_plain(node.value)
        raise yaml.YAMLError

    try:
        return construct(yaml.compose(text, Loader=yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        raise SweepError(
            f"{text} is neither a list, such as [64, 64], nor quoted text. To pass it as it "
            "stands, put it in quotes that the shell keeps: \"'...'\"."
        ) from None


def read_plain(text: str) -> Any:
    """Read unquoted text as a number, a boolean, None or text.

    Digits that would be spelt differently as a number, such as 1.10, become `AsTyped`.
    """
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and not _HASH.fullmatch(text):
        return float(text)
    if _DIGITS.fullmatch(text):
        return AsTyped(text)
    return _WORDS.get(text, text)
