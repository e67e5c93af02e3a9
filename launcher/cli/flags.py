"""Checking the flags that `gen-sweep EXP` and `gen-sweep run` share."""

import gc
import os
import sys
from argparse import Namespace
from pathlib import Path

from ..adapters.command_line import from_command
from ..adapters.loading import load_experiment
from ..errors import SweepError
from ..planning.checks import check_count, gpu_names
from ..planning.experiment import Experiment
from ..planning.jobs import program_words
from ..planning.selection import EVERY_SHARE, Share
from ..running.programs import missing_program
from ..running.request import Request, make_request
from ..text import printable


def names_folder(arguments: Namespace) -> bool:
    return arguments.experiment is not None and os.path.isdir(arguments.experiment)


def read_request(arguments: Namespace, experiment: Experiment | None = None) -> Request:
    if arguments.json and not arguments.dry_run:
        raise SweepError("--json lists jobs: add --dry-run, or use `gen-sweep status --json`.")
    if arguments.output and arguments.dry_run:
        raise SweepError("--dry-run writes nothing, so it takes no -o. Redirect it with > instead.")
    check_worker_choices(arguments)
    index, total = arguments.machine_idx, arguments.total_machine_num
    experiment = experiment or _experiment(arguments)
    default = experiment.share or Share()
    try:
        share = Share(
            default.index if index is None else index, default.total if total is None else total
        )
    except SweepError as error:
        raise experiment.error(str(error)) from None

    gc.disable()  # jobs form no cycles, and looking for some among a million doubles the time
    try:
        request = make_request(experiment, arguments.set, share, arguments.where, arguments.smoke)
    finally:
        gc.freeze()
        gc.enable()
    for warning in (*experiment.warnings, *request.grid.warnings):
        warn(f"{experiment.path}: {warning}")
    return request


def _experiment(arguments: Namespace) -> Experiment:
    _check_one_source(arguments)
    if not arguments.command:
        path = Path(arguments.experiment)
        return load_experiment(path, arguments.machine_idx, arguments.total_machine_num)
    experiment = from_command(arguments.command, arguments.name, arguments.style)
    arguments.experiment = os.path.relpath(experiment.run_folder)  # for the commands we suggest
    return experiment


def _check_one_source(arguments: Namespace) -> None:
    if bool(arguments.command) == (arguments.experiment is not None):
        raise SweepError(
            "give an experiment file, or else --grid seed=1,2,3 -- COMMAND. "
            "`gen-sweep init` writes a file to start from, and --help lists the commands."
        )
    if not arguments.command and (arguments.name or arguments.style):
        raise SweepError("--name and --style go with -- COMMAND. A file has its own settings.")


def check_worker_choices(arguments: Namespace) -> None:
    if arguments.parallel is not None:
        check_count("--parallel", arguments.parallel)
    read_gpus(arguments)


def check_folder_flags(arguments: Namespace) -> None:
    _check_one_source(arguments)
    regridded = arguments.set or arguments.machine_idx not in (None, EVERY_SHARE)
    if regridded or arguments.dry_run or arguments.json or arguments.smoke:
        raise SweepError("--set, -idx, --dry-run and --smoke need the experiment file.")


def check_program(experiment: Experiment) -> None:
    program = program_words(experiment.sweep)[0]
    if problem := missing_program(program, experiment.directory, experiment.env):
        raise experiment.error(problem)


def read_gpus(arguments: Namespace) -> list[str] | None:
    return None if arguments.gpus is None else gpu_names("--gpus", arguments.gpus)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
