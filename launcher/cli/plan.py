"""`gen-sweep EXP`: plan a share and write the tmuxp file."""

import os
import shlex
import shutil
import sys
from argparse import Namespace

from .dry_run import dry_run
from .flags import read_request


def main(arguments: Namespace) -> int:
    request = read_request(arguments)
    if arguments.dry_run:
        return dry_run(request, arguments.json)

    from .launching import launch_for_tmux  # a piped dry run needs none of this
    from .summary import say_next

    launched, _, output = launch_for_tmux(request, arguments)
    if launched.granted:
        say_next(f"Wrote {output}. Start it with:", shlex.join([_tmuxp(), "load", output]))
    return 0


def _tmuxp() -> str:
    """Ours is not on PATH under pipx, or in a virtualenv that has not been activated."""
    beside_python = os.path.join(os.path.dirname(sys.executable), "tmuxp")
    return beside_python if not shutil.which("tmuxp") and os.path.exists(beside_python) else "tmuxp"
