"""Checking the flags that `gen-sweep EXP` and `gen-sweep run` share."""

import gc
import sys
from argparse import Namespace
from pathlib import Path

from ..errors import SweepError
from ..planning.checks import check_count, gpu_names
from ..planning.experiment import Experiment, load_experiment
from ..planning.jobs import program_words
from ..planning.selection import EVERY_SHARE, Share
from ..running.programs import missing_program
from ..running.request import Request, make_request
from ..text import printable


def read_request(arguments: Namespace) -> Request:
    if arguments.json and not arguments.dry_run:
        raise SweepError("--json lists jobs: add --dry-run, or use `gen-sweep status --json`.")
    if arguments.output and arguments.dry_run:
        raise SweepError("--dry-run writes nothing, so it takes no -o. Redirect it with > instead.")
    check_worker_choices(arguments)
    experiment = load_experiment(Path(arguments.experiment))
    try:
        share = Share(arguments.machine_idx, arguments.total_machine_num)
    except SweepError as error:
        raise experiment.error(str(error)) from None

    gc.disable()  # jobs form no cycles, and looking for some among a million doubles the time
    try:
        request = make_request(experiment, arguments.set, share, arguments.where, arguments.smoke)
    finally:
        gc.freeze()
        gc.enable()
    for warning in request.grid.warnings:
        warn(f"{experiment.path}: {warning}")
    return request


def check_worker_choices(arguments: Namespace) -> None:
    if arguments.parallel is not None:
        check_count("--parallel", arguments.parallel)
    read_gpus(arguments)


def check_folder_flags(arguments: Namespace) -> None:
    regridded = arguments.set or arguments.machine_idx != EVERY_SHARE
    if regridded or arguments.dry_run or arguments.json or arguments.smoke:
        raise SweepError("--set, -idx, --dry-run and --smoke need the experiment file.")


def check_program(experiment: Experiment) -> None:
    program = program_words(experiment.sweep.command)[0]
    if problem := missing_program(program, experiment.directory, experiment.env):
        raise experiment.error(problem)


def read_gpus(arguments: Namespace) -> list[str] | None:
    return None if arguments.gpus is None else gpu_names("--gpus", arguments.gpus)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
