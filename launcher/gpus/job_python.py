"""The Python that a sweep's jobs run in, and the packages that their code imports.

Both are read from the command and the project's files. Nothing is run.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..records.plans import Program
from ..source_code.imports import files_of, reachable

_PYTHON = re.compile(r"python[0-9.]*")
_SEARCH_PATH_FLAGS = re.compile(r"-[ESIs]+")


def python_of(program: Program, environment: Mapping[str, str]) -> list[str] | None:
    """Return the words that start the jobs' Python, or None if the command does not show it.

    The command shows it by starting Python, or a script whose first line names Python.
    A shell or `uv run` may choose any Python.
    """
    path = _find(program.command[0], program.directory, environment)
    if path is None:
        return None
    words = [path, *program.command[1:]]
    if not _PYTHON.fullmatch(os.path.basename(path)):
        words = _shebang(path)
    if not words or not _PYTHON.fullmatch(os.path.basename(words[0])):
        return None
    python = _find(words[0], program.directory, environment)
    if python is None:
        return None
    flags = []
    for word in words[1:]:
        if not word.startswith("-"):
            break
        if _SEARCH_PATH_FLAGS.fullmatch(word):
            flags.append(word)
    return [python, *flags]


def imported_modules(program: Program) -> set[str]:
    """Return the modules that the command's script imports, also through the project's files."""
    directory = Path(program.directory)
    return reachable(_scripts(program.command, directory), directory).modules


def _find(name: str, directory: str, environment: Mapping[str, str]) -> str | None:
    if "/" in name:
        return shutil.which(os.path.join(directory, name))
    entries = [os.path.join(directory, entry) for entry in os.get_exec_path(environment)]
    return shutil.which(name, path=os.pathsep.join(entries))


def _shebang(path: str) -> list[str]:
    """Return the interpreter and flags in a script's first line, without a leading `env`."""
    try:
        with open(path, "rb") as file:
            line = os.fsdecode(file.readline(512))
    except OSError:
        return []
    if not line.startswith("#!"):
        return []
    return re.sub(r"^ *\S*/env +(-S +)?", "", line[2:]).split()


def _scripts(command: Sequence[str], directory: Path) -> list[Path]:
    """Return the project's files that the command runs, by their path or with -m."""
    for place, word in enumerate(command):
        if word.endswith(".py"):
            return [directory / word]
        if command[place - 1] == "-m" and place > 0:
            return files_of(f"{word}.__main__", [directory])
    return []
