"""Whether a sweep's command can start on this machine. Each function describes what is wrong."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import near_match
from ..planning.needs import OPENING
from ..records.plans import Plan

_FIX_PATH = "Fix the path, or set directory."


def missing_script(plan: Plan) -> str | None:
    """Describe the problem if the command is like `python train.py` and that file is missing."""
    program, *arguments = plan.program.command
    directory = Path(plan.program.directory)
    if not re.fullmatch(r"python[0-9.]*", os.path.basename(program)):
        return None
    if "-m" in arguments or "-c" in arguments:
        return None
    script = next((word for word in arguments if not word.startswith("-")), "")
    if script.endswith(".py") and "{" not in script and not (directory / script).exists():
        return f"command runs {script}, which is not in {directory}. {_FIX_PATH}"
    return None


def missing_program(plan: Plan) -> str | None:
    """Describe the problem if the command's first word is not a program that can be run."""
    program = plan.program.command[0]
    directory = Path(plan.program.directory)
    if OPENING in program:  # an upstream job is to make it
        return None
    if "/" in program:
        path = directory / program
        if not path.is_file():
            return f"command runs {path}, which does not exist. {_FIX_PATH}"
        if not os.access(path, os.X_OK):
            return f"command runs {path}, which is not executable. Use chmod +x."
        return None
    entries = os.get_exec_path({**os.environ, **plan.program.env})
    if shutil.which(program, path=os.pathsep.join(str(directory / entry) for entry in entries)):
        return None
    fix = _fix_for_unknown_program(program, directory, entries)
    return f"command runs {program!r}, which is not on PATH. {fix}"


def _fix_for_unknown_program(program: str, directory: Path, path_entries: Sequence[str]) -> str:
    if "=" in program:
        return "The command runs with no shell: put variables in env."
    if (directory / program).is_file():
        return f"Write ./{program}, or {{python}} {program} for a Python script."
    installed = (path.name for entry in path_entries for path in Path(entry).glob("*"))
    similar = near_match(program, installed, 0.8)
    if similar:
        return f"Did you mean {similar!r}?"
    return "Install it or give its path; {python} is gen-sweep's own interpreter."
