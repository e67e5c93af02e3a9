"""From parsed flags to a call of the library."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ...store.encoding import json_line

Result = TypeVar("Result")


def call(function: Callable[..., Result], arguments: Namespace, *sources: object) -> Result:
    """Call a function of the library with the sources, and with the parsed flags as keywords.

    A command first uses `take` to remove the flags that the function does not have. To give a
    keyword that is not a flag, bind it with `functools.partial`, where mypy checks it.
    """
    with contextlib.redirect_stdout(sys.stderr):  # for what an experiment file prints
        return function(*sources, **vars(arguments))


def take(arguments: Namespace, name: str) -> Any:
    """Remove and return a flag that the command handles itself, such as --json."""
    return vars(arguments).pop(name)


def print_json(records: Iterable[object]) -> None:
    """Print each record's fields as one line of JSON."""
    sys.stdout.writelines(json_line(vars(record)) for record in records)
