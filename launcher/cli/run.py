"""`gen-sweep run EXP`: plan and start."""

import shlex
import shutil
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable

from rich.text import Text

from ..errors import ActionFailed, SweepError
from ..running.launch import Launch
from ..running.request import Request
from ..running.waiting import wait_for_plan
from ..state.status import State
from .dry_run import dry_run
from .flags import read_request
from .launching import launch_for_foreground, launch_for_tmux
from .summary import say_next
from .tables import make_console, state_counts

_SHELL_START_SECONDS = 120  # a pane whose worker has not started by then never will


def main(arguments: Namespace) -> int:
    if arguments.no_tmux and arguments.output:
        raise SweepError("--no-tmux writes no tmuxp file, so it takes no -o.")
    request = read_request(arguments)
    if arguments.dry_run:
        return dry_run(request, arguments.json)
    return (_in_foreground if arguments.no_tmux else _in_tmux)(request, arguments)


def _in_foreground(request: Request, arguments: Namespace) -> int:
    from ..backends.foreground import run_in_foreground

    launched = launch_for_foreground(request, arguments)
    make_console(stderr=True).print()
    if launched.granted and not run_in_foreground(launched.folder, launched.plan):
        say_next("Stopped. The same command runs what is not done.")
        return 1
    return _wait(request, launched, more_may_start=lambda: False)


def _in_tmux(request: Request, arguments: Namespace) -> int:
    if not shutil.which("tmux"):
        raise ActionFailed(
            "tmux is not installed. Install it (sudo apt install tmux, or conda install -c "
            "conda-forge tmux), or add --no-tmux to run in the foreground."
        )
    from ..backends import tmux  # libtmux and tmuxp are slow to import

    launched, workspace, _ = launch_for_tmux(request, arguments)
    session = workspace["session_name"]
    if launched.granted:
        tmux.start_session(workspace)
        say_next("Started. Follow it with:", tmux.attach_command(session), _status_command(request))
    if not arguments.wait:
        return 0
    deadline = time.monotonic() + _SHELL_START_SECONDS

    def more_may_start() -> bool:
        return launched.granted > 0 and time.monotonic() < deadline and tmux.session_exists(session)

    try:
        return _wait(request, launched, more_may_start)
    except KeyboardInterrupt:
        say_next("No longer waiting. The jobs go on in tmux.")
        raise


def _wait(request: Request, launched: Launch, more_may_start: Callable[[], bool]) -> int:
    console = make_console(stderr=True)
    with console.status("Waiting", refresh_per_second=2) as spinner:

        def report(counts: Counter[State]) -> None:
            spinner.update(state_counts(counts))

        counts = wait_for_plan(launched.folder, launched.plan, more_may_start, report)
    console.print(Text.assemble("\nEnded: ", state_counts(counts) or "no jobs", "."))
    if counts["done"] == counts.total():
        return 0
    say_next(
        "Launching again runs what is not done. For each job's state:", _status_command(request)
    )
    return 1


def _status_command(request: Request) -> str:
    return shlex.join(["gen-sweep", "status", str(request.experiment.path)])
