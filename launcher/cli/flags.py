"""Checking the flags that `gen-sweep EXP` and `gen-sweep run` share."""

import gc
import sys
from argparse import Namespace
from pathlib import Path

from ..errors import SweepError
from ..planning.checks import check_count, check_gpus
from ..planning.experiment import load_experiment
from ..planning.selection import Share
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
    check_gpus("--gpus", read_gpus(arguments) or [])


def read_gpus(arguments: Namespace) -> list[str] | None:
    if arguments.gpus is None:
        return None
    return [] if arguments.gpus in ("", "none") else [g.strip() for g in arguments.gpus.split(",")]


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
