"""The steps that `gen-sweep EXP` and `gen-sweep run` share: launch, write the file, summarise."""

import json
import os
from argparse import Namespace

from ..backends.worker_script import write_worker_script
from ..backends.workspace import Workspace, check_typeable, make_workspace
from ..errors import SweepError
from ..running.launch import Launch, launch
from ..running.request import Request
from ..state import files
from ..state.folder import RunFolder
from .flags import read_gpus
from .summary import show_launch


def launch_for_tmux(request: Request, arguments: Namespace) -> tuple[Launch, Workspace, str]:
    experiment = request.experiment
    output = arguments.output or "run_all.json"
    _check_output(output)
    try:
        check_typeable(RunFolder(experiment.run_folder), experiment.sweep.monitors)
    except SweepError as error:
        raise experiment.error(str(error)) from None
    launched = _launch(request, arguments)
    # Written even with nothing to run, or the file of some earlier launch would be loaded.
    workspace = make_workspace(launched.folder, launched.plan, experiment.sweep.monitors)
    files.replace(output, [json.dumps(workspace, indent=2), "\n"])
    show_launch(request, launched, workspace)
    return launched, workspace, output


def launch_for_foreground(request: Request, arguments: Namespace) -> Launch:
    launched = _launch(request, arguments)
    show_launch(request, launched, None)
    return launched


def _launch(request: Request, arguments: Namespace) -> Launch:
    launched = launch(request, arguments.parallel, read_gpus(arguments))
    write_worker_script(launched.folder, launched.plan)
    return launched


def _check_output(output: str) -> None:
    if os.path.splitext(output)[1] not in (".json", ".yaml", ".yml") or os.path.isdir(output):
        raise SweepError(f"-o {output}: tmuxp loads a file whose name ends in .json or .yaml.")
    folder = os.path.dirname(output) or "."
    if not os.access(folder, os.W_OK):
        raise SweepError(f"cannot write {output}: {folder} is missing or read-only. Change -o.")
    if os.path.exists(output) and os.path.getsize(output):
        with open(output, "rb") as file:
            if b"session_name" not in file.read(1 << 20):
                raise SweepError(f"{output} is not a tmuxp file, so it is kept. Change -o.")
