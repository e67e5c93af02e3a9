"""One parameter, and what a program receives for it."""

import json
import numbers
import os
import re
from typing import NamedTuple

from ..errors import SweepError
from .checks import check_text
from .shell import shell_words

Scalar = bool | int | float | str
Value = Scalar | list[Scalar] | None


class Parameter(NamedTuple):
    key: str
    value: Value
    arguments: tuple[str, ...]
    identity: bytes
    """What it adds to a job's id. Sorting these sorts by key."""
    shell: str
    """The arguments, each after a space, quoted for a shell."""


class Renderer:
    """Makes parameters for one directory. Jobs share them, so each value is rendered once."""

    def __init__(self, directory: str) -> None:
        self._roots = {os.path.abspath(directory), os.path.realpath(directory)}
        self._known: dict[tuple[str, str], Parameter] = {}

    def parameter(self, key: object, value: object, source: str) -> Parameter:
        if not isinstance(key, str):
            raise SweepError(f"{source} has the key {key!r}. Keys are text: write {str(key)!r}.")
        plain = _plain_value(value, key, source)
        spelling = (key, repr(plain))  # repr keeps 1, 1.0 and True apart
        if spelling not in self._known:
            self._known[spelling] = self._render(key, plain, source)
        return self._known[spelling]

    def _render(self, key: str, value: Value, source: str) -> Parameter:
        if not re.fullmatch(r"[^\s=-][^\s=]*", key):
            raise SweepError(
                f"{source} has the key {key!r}. Write the flag's name alone, "
                "with no leading dashes, spaces or '='."
            )
        arguments = render(key, value)
        for argument in arguments:
            check_text(f"{source}[{key!r}]", argument)
        identity = b""
        if arguments:
            relative = json.dumps([self._relative(a) for a in arguments], separators=(",", ":"))
            identity = b"%s\0%s\0" % (key.encode(errors="surrogateescape"), relative.encode())
        return Parameter(key, value, arguments, identity, shell_words(arguments))

    def _relative(self, argument: str) -> str:
        """Moving the project, or cloning it on another machine, must not change an id."""
        if argument.startswith("/"):
            for root in sorted(self._roots, key=len, reverse=True):
                if argument == root or argument.startswith(root + "/"):
                    return argument[len(root) + 1 :] or "."
        return argument


def render(key: str, value: Value) -> tuple[str, ...]:
    if value is True:
        return (f"--{key}",)
    if value is False or value is None or value == []:
        return ()
    return (f"--{key}", *map(str, value if isinstance(value, list) else [value]))


def _plain_value(value: object, key: str, source: str) -> Value:
    if value is None:
        return None
    if isinstance(value, list | tuple | range):
        return [_plain_scalar(item, key, source) for item in value]
    return _plain_scalar(value, key, source)


def _plain_scalar(value: object, key: str, source: str) -> Scalar:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        return str.__str__(value)  # the text itself, even of an enum that derives from str
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise SweepError(
        f"{source}[{key!r}] holds {value!r:.80}, a {type(value).__name__}, which cannot be an "
        "argument. Use text, a number, True, False, None, a path, or a flat list of text and "
        "numbers; json.dumps() turns anything else into text."
    )
