"""Launching and starting workers, in tmux or in the foreground, and waiting for them."""

import shlex
import shutil
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable

from rich.text import Text

from ..backends.foreground import run_in_foreground
from ..errors import ActionFailed, SweepError
from ..running.launch import Launch
from ..running.waiting import SHELL_START_SECONDS, wait_for_jobs
from ..state.status import State
from .launching import Source, launch_for_foreground, launch_for_tmux
from .summary import say_next
from .tables import make_console, near_path, state_counts


def start(source: Source, arguments: Namespace) -> int:
    if not arguments.no_tmux:
        return _in_tmux(source, arguments)
    _refuse_output(arguments, "--no-tmux")
    return _in_foreground(source, arguments.experiment)


def smoke(source: Source, arguments: Namespace) -> int:
    _refuse_output(arguments, "--smoke")
    if code := _in_foreground(source, near_path(source.folder.path)):
        return code
    shutil.rmtree(source.folder.path)
    say_next("Every task ran. The scratch folder is removed.")
    return 0


def _refuse_output(arguments: Namespace, flag: str) -> None:
    if arguments.output:
        raise SweepError(f"{flag} writes no tmuxp file, so it takes no -o.")


def _in_foreground(source: Source, name: str) -> int:
    launched = launch_for_foreground(source)
    make_console(stderr=True).print()
    if not run_in_foreground(launched.folder, launched.plan, launched.new_workers):
        say_next("Stopped. Launching again runs what is not done.")
        return 1
    return _wait(launched, name, more_may_start=lambda: False)


def _in_tmux(source: Source, arguments: Namespace) -> int:
    if not shutil.which("tmux"):
        raise ActionFailed(
            "tmux is not installed. Install it (sudo apt install tmux, or conda install -c "
            "conda-forge tmux), or add --no-tmux to run in the foreground."
        )
    from ..backends import tmux  # libtmux and tmuxp are slow to import

    launched, workspace, _ = launch_for_tmux(source, arguments, starts_now=True)
    session, status = workspace["session_name"], status_command(arguments.experiment)
    if launched.new_workers:
        tmux.start_session(workspace)
        say_next("Started. Follow it with:", shlex.join(tmux.attach_command(session)), status)
    elif launched.granted:
        say_next("The workers that are running will take these jobs. Follow them with:", status)
    if not arguments.wait:
        return 0
    deadline = time.monotonic() + SHELL_START_SECONDS

    def more_may_start() -> bool:
        return time.monotonic() < deadline and tmux.session_exists(session)

    try:
        return _wait(launched, arguments.experiment, more_may_start)
    except KeyboardInterrupt:
        say_next("No longer waiting. The jobs go on in tmux.")
        raise


def _wait(launched: Launch, name: str, more_may_start: Callable[[], bool]) -> int:
    return show_waiting(lambda report: wait_for_jobs(launched, more_may_start, report), name)


def show_waiting(
    wait: Callable[[Callable[[Counter[State]], None]], Counter[State]], name: str
) -> int:
    """`wait` is given a function to tell of its progress, and returns the jobs' last states."""
    console = make_console(stderr=True)
    with console.status("Waiting", refresh_per_second=2) as spinner:
        counts = wait(lambda counts: spinner.update(state_counts(counts)))
    console.print(Text.assemble("\nEnded: ", state_counts(counts) or "no jobs", "."))
    if counts["done"] == counts.total():
        return 0
    say_next("Launching again runs what is not done. For each job's state:", status_command(name))
    return 1


def status_command(name: str) -> str:
    return shlex.join(["gen-sweep", "status", name])
