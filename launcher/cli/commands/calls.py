"""What the commands share in calling the library.

Each command passes its flags as named keywords, so that mypy checks them against the function.
A new flag must therefore be added both to its parser and to its command's call.
"""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import TypedDict

from ...store.encoding import json_line


class SelectionFlags(TypedDict):
    """The keywords that choose among a sweep's launched jobs."""

    ids: list[str] | None
    set: list[str]
    where: list[str]
    state: str | None
    host: str | None
    stage: str | None


def selection_flags(arguments: Namespace) -> SelectionFlags:
    """Return the flags that choose jobs, as keywords for the library."""
    return SelectionFlags(
        ids=arguments.ids,
        set=arguments.set,
        where=arguments.where,
        state=arguments.state,
        host=arguments.host,
        stage=arguments.stage,
    )


def stdout_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Send what an experiment file prints to stderr, so that stdout has only our own output."""
    return contextlib.redirect_stdout(sys.stderr)


def print_json(records: Iterable[object]) -> None:
    """Print each record's fields as one line of JSON."""
    sys.stdout.writelines(json_line(vars(record)) for record in records)
