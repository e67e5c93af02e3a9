"""Whether a sweep's command can start on this machine. Each function describes what is wrong."""

import os
import re
import shutil
from pathlib import Path

from ..errors import near_match
from ..planning.needs import OPENING
from ..records.plans import Plan

_FIX_PATH = "Fix the path, or set directory."


def missing_script(plan: Plan) -> str | None:
    """The `train.py` of `python train.py`."""
    (program, *rest), directory = plan.program.command, Path(plan.program.directory)
    if re.fullmatch(r"python[0-9.]*", os.path.basename(program)):
        script = next((word for word in rest if not word.startswith("-")), "")
        is_path = script.endswith(".py") and "{" not in script and not {"-m", "-c"} & {*rest}
        if is_path and not (directory / script).exists():
            return f"command runs {script}, which is not in {directory}. {_FIX_PATH}"
    return None


def missing_program(plan: Plan) -> str | None:
    program, directory = plan.program.command[0], Path(plan.program.directory)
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
    if "=" in program:
        fix = "The command runs with no shell: put variables in env."
    elif (directory / program).is_file():
        fix = f"Write ./{program}, or {{python}} {program} for a Python script."
    elif near := near_match(program, (p.name for e in entries for p in Path(e).glob("*")), 0.8):
        fix = f"Did you mean {near!r}?"
    else:
        fix = "Install it or give its path; {python} is gen-sweep's own interpreter."
    return f"command runs {program!r}, which is not on PATH. {fix}"
