"""Parsing the command line, and turning errors into a message and an exit code."""

import gc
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
    """Run the command in `argv`, by default this process's arguments, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # tables are not ASCII
    if argv is None:
        argv = sys.argv[1:]
    words = list(argv)
    return reporting_errors(lambda: _dispatch(words))


def reporting_errors(command: Callable[[], int]) -> int:
    """Run a command, and turn an expected error into a message and an exit code.

    The code is 2 for bad input, 1 for an action that failed, and 130 after Ctrl-C.
    """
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
        if error.filename:
            return fail(f"{error.filename}: {error.strerror}", 1)
        return fail(str(error), 1)
    except KeyboardInterrupt:
        return 130
    return code


def _dispatch(words: list[str]) -> int:
    first = words[0] if words else ""
    if first == "--version":
        from ..runtime import version

        print(f"gen-sweep {version()}")
        return 0
    job_command: list[str] = []
    if "--" in words and (first == "run" or first not in COMMANDS):
        separator = words.index("--")
        job_command = words[separator + 1 :]
        words = words[:separator]
    if first in COMMANDS:
        command = first
        arguments = command_parser(command).parse_intermixed_args(words[1:])
    else:
        _refuse_misspelt_command(first)
        command = "plan"
        arguments = plan_parser().parse_args(words)
    if command in ("plan", "run"):
        arguments.command = job_command
    if vars(arguments).get("ids") == []:  # to the library, an empty list chooses no job
        arguments.ids = None
    return execute(command, arguments)


def _refuse_misspelt_command(word: str) -> None:
    if word.isalpha() and not os.path.exists(word) and not glob.glob(f"{word}.*"):
        advice = suggest(word, (name for name in COMMANDS if name != "worker"))
        raise SweepError(f"{word!r} is neither a command nor a file. {advice}")


def execute(command: str, arguments: Namespace) -> int:
    """Import the function of a command and run it, with the log shown on the terminal."""
    module = "launch"  # `plan` is what runs when no command is named, so COMMANDS lacks it
    if command in COMMANDS:
        module = COMMANDS[command].module
    from ..runtime import gc_paused  # --help does without logging
    from .views.messages import showing_log

    with gc_paused():
        function = getattr(importlib.import_module(f".commands.{module}", __package__), command)
        gc.freeze()  # modules stay to the end, so the collector need never go through them
    with showing_log():
        code: int = function(arguments)
    return code


def fail(message: str, code: int) -> int:
    """Print an error message, and return the exit code that was given."""
    print("error:", "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    return code
