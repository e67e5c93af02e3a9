"""What a script's source shows of one of its flags."""

import ast
import re
from dataclasses import dataclass

from ..parameters.styles import ListForm

ONE_WORD: tuple[ListForm, ...] = ("commas", "json", "literal")

TAKES_NONE = re.compile(r"\b(None|Optional)\b")
"""This finds None among the types of an annotation."""

UNKNOWN = object()
"""This stands for a value that only running the script would show."""


@dataclass(frozen=True)
class Flag:
    """A flag that a script declares."""

    name: str
    """The flag's name, as `plain_name` gives it."""
    place: str
    """The file and the line that declare it."""
    default: object = UNKNOWN
    """What the script runs with if the flag is left out."""
    false_style: str | None = None
    """The style that passes False to it, or None if there is none."""
    obstacle: str = ""
    """If no style passes False to it, this says why, in words that follow the flag's name."""
    is_switch: bool = False
    """Whether it is known to take no value."""
    takes_any_text_for_true: bool = False
    turns_off: bool = False
    """Whether giving the flag makes the setting of the same name False."""
    is_number: bool = False
    reads_literals: bool = False
    """Whether it reads its text as a Python literal, whatever its type, as Fire does."""
    none_text: str | None = None
    """The text that passes None to it, if it is declared to take None."""
    list_forms: tuple[ListForm, ...] | None = None
    """The ways to write a list that it reads correctly, or None if the source does not tell."""
    list_style: str = ""
    """The style that passes a list to it."""
    list_obstacle: str = ""
    """If no style passes a list to it, this says why, in words that follow the flag's name."""


def plain_name(flag: str) -> str:
    """Return a flag's name without its leading dashes, and with underscores for the others."""
    return flag.lstrip("-").replace("-", "_")


def literal(node: ast.expr | None, missing: object = None) -> object:
    """Return the value of an expression, `missing` if there is none, or else `UNKNOWN`."""
    if node is None:
        return missing
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return UNKNOWN


def keywords(call: ast.Call) -> dict[str, ast.expr]:
    """Return the keyword arguments of a call."""
    return {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}


def last_name(node: ast.expr | None) -> str:
    """Return `c` for an expression such as `c`, `a.b.c` or `a.c()`, and otherwise ""."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


def source_of(node: ast.AST | None) -> str:
    """Return a node as source code, or "" if there is none."""
    if node is None:
        return ""
    return ast.unparse(node)
