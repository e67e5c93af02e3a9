"""`gen-sweep EXP`: plan a share and write the tmuxp file."""

import os
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..planning.experiment import Experiment
from ..running.request import Request
from .dry_run import dry_run
from .flags import (
    check_folder_flags,
    check_program,
    check_worker_choices,
    names_folder,
    read_request,
)
from .parsers import plan_parser

if TYPE_CHECKING:
    from .launching import Source


def main(arguments: Namespace) -> int:
    if not names_folder(arguments):
        return launch_here(read_request(arguments), arguments, _write_file)
    from .launching import from_statuses
    from .selecting import chosen_jobs

    check_folder_flags(arguments)
    check_worker_choices(arguments)
    return _write_file(from_statuses(*chosen_jobs(arguments), arguments), arguments)


def plan_experiment(experiment: Experiment) -> int:
    arguments = plan_parser().parse_args(["--", str(experiment.path)])
    return launch_here(read_request(arguments, experiment), arguments, _write_file)


def launch_here(
    request: Request, arguments: Namespace, proceed: Callable[["Source", Namespace], int]
) -> int:
    """Unless `--dry-run` or `--smoke` asks for something else."""
    check_program(request.experiment)
    if arguments.dry_run:
        return dry_run(request, arguments.json)

    from .launching import from_request  # a piped dry run needs none of this
    from .starting import smoke

    return (smoke if arguments.smoke else proceed)(from_request(request, arguments), arguments)


def _write_file(source: "Source", arguments: Namespace) -> int:
    from .launching import launch_for_tmux
    from .summary import say_next

    launched, _, output = launch_for_tmux(source, arguments, starts_now=False)
    if launched.new_workers:
        say_next(f"Wrote {output}. Start it with:", shlex.join([_tmuxp(), "load", output]))
    elif launched.granted:
        say_next("The workers that are running will take these jobs. There is nothing to load.")
    return 0


def _tmuxp() -> str:
    """Ours is not on PATH under pipx, or in a virtualenv that has not been activated."""
    beside_python = os.path.join(os.path.dirname(sys.executable), "tmuxp")
    return beside_python if not shutil.which("tmuxp") and os.path.exists(beside_python) else "tmuxp"
