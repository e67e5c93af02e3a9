"""`gen-sweep EXP`: plan a share and write the tmuxp file."""

import os
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import SweepError
from ..planning.selection import EVERY_SHARE
from .dry_run import dry_run
from .flags import read_request

if TYPE_CHECKING:
    from .launching import Source


def main(arguments: Namespace) -> int:
    return with_source(arguments, _write_file)


def with_source(arguments: Namespace, proceed: Callable[["Source", Namespace], int]) -> int:
    """Read what is to be launched, unless `--dry-run` or `--smoke` asks for something else."""
    request = None
    if os.path.isdir(arguments.experiment):
        regridded = arguments.set or arguments.machine_idx != EVERY_SHARE
        if regridded or arguments.dry_run or arguments.json or arguments.smoke:
            raise SweepError("--set, -idx, --dry-run and --smoke need the experiment file.")
    else:
        request = read_request(arguments)
        if arguments.dry_run:
            return dry_run(request, arguments.json)

    from .launching import from_folder, from_request  # a piped dry run needs none of this
    from .starting import smoke

    source = from_request(request, arguments) if request else from_folder(arguments)
    return (smoke if arguments.smoke else proceed)(source, arguments)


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
