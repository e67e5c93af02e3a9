"""The small shell script that starts a worker on a plan. Every backend runs it."""

import shlex
import sys

from ..state import files
from ..state.folder import RunFolder
from ..state.plans import Plan

# What the interpreter needs in order to start and find gen-sweep. The worker applies the rest.
_INTERPRETER_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH")


def script_path(folder: RunFolder, plan_id: str) -> str:
    return f"{folder.plans}/{plan_id}.sh"


def write_worker_script(folder: RunFolder, plan: Plan) -> None:
    program = f"{shlex.quote(sys.executable)} -m gen_sweep.launcher"
    lines = [
        "#!/bin/sh",
        "# Starts one worker on this plan. Run it in any terminal to add another.",
        f"unset {' '.join(_INTERPRETER_VARIABLES)}",
        *(
            f"export {name}={shlex.quote(plan.carried_env[name])}"
            for name in _INTERPRETER_VARIABLES
            if name in plan.carried_env
        ),
        "# In the run folder, no file of yours can shadow a module that the worker imports.",
        f"cd {shlex.quote(folder.path)} || exit 1",
        f'[ "$1" = --watch ] && exec {program} status . --watch --no-ssh',
        f'exec {program} worker . {plan.id} "$@"',
    ]
    files.replace(script_path(folder, plan.id), (f"{line}\n" for line in lines))
