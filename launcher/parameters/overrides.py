"""`--set KEY=VALUE`: reading it as typed, and writing a dict of values in that form."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import SweepError
from .checks import as_axis
from .ranges import is_range, range_values
from .values import AsTyped, Value, plain_value

Overrides = dict[str, list[Any]]  # one value fixes a parameter; several make an axis
Assignments = Mapping[str, Any] | Sequence[str] | str | None  # a dict, or `KEY=VALUE` as typed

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
_HASH = re.compile(r"[0-9]{4,}[eE][0-9]+")  # a commit such as 41237e12, unlike 250e3
_DIGITS = re.compile(r"[-+]?([0-9][0-9_]*\.?|\.[0-9])[0-9_]*([eE][-+]?[0-9]+)?|-?inf|nan")
_QUOTED = re.compile(r"""\s*("(\\.|[^"\\])*"|'(''|[^'])*')""", re.DOTALL)


def parse_overrides(assignments: Assignments) -> Overrides:
    overrides = {}
    for assignment in as_assignments(assignments):
        key, text = split_assignment("--set", assignment)
        if key in overrides:
            raise SweepError(f"--set gives {key} twice. For several values write {key}=a,b.")
        try:
            overrides[key] = [value for item in split_items(text) for value in _values(item)]
        except SweepError as error:
            raise SweepError(f"--set {assignment}: {error}") from None
    return overrides


def _values(item: str) -> list[Any]:
    if not re.fullmatch(r"\{\s*from\s*:.*\}", item):
        return [read_value(item)]
    return range_values("the range", read_range(item))


def read_range(text: str) -> dict[str, Any]:
    """`{from: 1, to: 3}`, with or without the quotes of JSON or Python."""
    pairs = (part.partition(":") for part in text.strip("{}").split(",") if part.strip())
    return {key.strip(" '\""): read_plain(value.strip(" '\"")) for key, _, value in pairs}


def as_assignments(given: Assignments) -> list[str]:
    """Plans store `--set` as text, so a dict is spelt as `parse_overrides` will read it back."""
    if not isinstance(given, Mapping):
        return [given] if isinstance(given, str) else list(given or ())
    assignments = []
    for key, values in given.items():
        where = f"set[{key!r}]"
        if "=" in key or key != key.strip():
            raise SweepError(f"set has the key {key!r}. Write the name alone, with no '='.")
        read = range_values(where, values) if is_range(values) else plain_value(values, where, True)
        axis = as_axis(where, read) if isinstance(read, list) else [read]
        assignments.append(f"{key}={','.join(_spelt(value, where) for value in axis)}")
    return assignments


def _spelt(value: Value, where: str) -> str:
    if isinstance(value, dict):
        raise SweepError(f"{where} holds a dict. Give each of its values a dotted key.")
    if isinstance(value, list):
        return f"[{','.join(_spelt(item, where) for item in value)}]"
    if type(value) is str:
        return double_quoted(value)
    return "null" if value is None else str(value)


def double_quoted(text: str) -> str:
    """In YAML's escapes, and so in ASCII."""
    return '"{}"'.format(text.encode("unicode_escape").decode().replace('"', r"\""))


def split_assignment(flag: str, assignment: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not (key.strip() and equals):
        raise SweepError(f"{flag} {assignment} must have the form KEY=VALUE, as in seed=1.")
    return key.strip(), text


def split_items(text: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    items = []
    start = position = depth = 0
    value_starts = True  # the apostrophe of "it's" opens no quote
    while position < len(text):
        if value_starts and (quoted := _QUOTED.match(text, position)):
            position, value_starts = quoted.end(), False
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
    """Read like YAML, except that only true and false are booleans, and 1e-4 is a number."""
    if not text:
        raise SweepError("a value is missing. Write null for none, or \"''\" for empty text.")
    if text[0] not in "[\"'":
        return read_plain(text)

    import yaml  # slow to import, and few values need it

    def construct(node: Any) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [construct(item) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else read_plain(node.value)
        raise yaml.YAMLError

    try:
        return construct(yaml.compose(text, Loader=yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        raise SweepError(
            f"{text} is neither a list, such as [64, 64], nor quoted text. To pass it as it "
            "stands, put it in quotes that the shell keeps: \"'...'\"."
        ) from None


def read_plain(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and not _HASH.fullmatch(text):
        return float(text)
    return AsTyped(text) if _DIGITS.fullmatch(text) else _WORDS.get(text, text)
