"""From parsed flags to a call of the library."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ...store.encoding import json_line

Result = TypeVar("Result")


def call(
    function: Callable[..., Result], arguments: Namespace, *sources: Any, **more: Any
) -> Result:
    """Every flag that the command has not taken out of `arguments` is a keyword of the function."""
    with contextlib.redirect_stdout(sys.stderr):  # for what an experiment file prints
        return function(*sources, **vars(arguments), **more)


def take(arguments: Namespace, name: str) -> Any:
    """A flag that is the command's own business, such as --json."""
    return vars(arguments).pop(name)


def print_json(records: Iterable[object]) -> None:
    sys.stdout.writelines(json_line(vars(record)) for record in records)
