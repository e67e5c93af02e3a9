"""Parsing the command line, and turning errors into a message and an exit code."""

import glob
import importlib
import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from ..errors import ActionFailed, SweepError, suggest
from ..text import printable
from .parsers import COMMANDS, command_parser, plan_parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # tables are not ASCII
    return reporting_errors(lambda: _dispatch(list(sys.argv[1:] if argv is None else argv)))


def reporting_errors(command: Callable[[], int]) -> int:
    try:
        code = command()
        sys.stdout.flush()
    except SweepError as error:
        return fail(str(error), 2)
    except ActionFailed as error:
        return fail(str(error), 1)
    except BrokenPipeError:  # as after `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except KeyboardInterrupt:
        return 130
    return code


def _dispatch(words: list[str]) -> int:
    first = words[0] if words else ""
    if "--version" in words[:1]:
        from ..runtime import version

        print(f"gen-sweep {version()}")
        return 0
    trainer: list[str] = []
    if "--" in words and (first == "run" or first not in COMMANDS):
        words, trainer = words[: words.index("--")], words[words.index("--") + 1 :]
    if first in COMMANDS:
        command, arguments = first, command_parser(first).parse_intermixed_args(words[1:])
    else:
        if first.isalpha() and not os.path.exists(first) and not glob.glob(f"{first}.*"):
            advice = suggest(first, (name for name in COMMANDS if name != "worker"))
            raise SweepError(f"{first!r} is neither a command nor a file. {advice}")
        command, arguments = "plan", plan_parser().parse_args(words)
    if command in ("plan", "run"):
        arguments.command = trainer
    if vars(arguments).get("ids") == []:  # to the library, an empty list chooses no job
        arguments.ids = None
    return execute(command, arguments)


def execute(command: str, arguments: Namespace) -> int:
    name = COMMANDS[command].module if command in COMMANDS else "launch"
    function = getattr(importlib.import_module(f".commands.{name}", __package__), command)
    from .views.messages import showing_log  # --help does without logging

    with showing_log():
        code: int = function(arguments)
    return code


def fail(message: str, code: int) -> int:
    print("error:", "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    return code
