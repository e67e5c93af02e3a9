"""Workers as children of this process, with no tmux."""

import signal
import subprocess
from types import FrameType

from ..state.folder import RunFolder
from ..state.plans import Plan
from .worker_script import script_path


def run_in_foreground(folder: RunFolder, plan: Plan, count: int) -> bool:
    """Return whether the workers ran to their end. Ctrl-C stops them all, and their jobs."""
    command = ["/bin/sh", script_path(folder, plan.id), *(["--shared"] * (count > 1))]
    workers: list[subprocess.Popen[bytes]] = []
    interrupted = False

    def stop(_number: int, _frame: FrameType | None) -> None:
        nonlocal interrupted
        # To a worker, SIGTERM means stop, and the third SIGINT means do not wait for the job.
        for worker in workers:
            worker.send_signal(signal.SIGINT if interrupted else signal.SIGTERM)
        interrupted = True

    before = {
        number: signal.signal(number, stop)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        while len(workers) < count and not interrupted:
            # In sessions of their own, so that the terminal's Ctrl-C reaches only us.
            numbered = [*command, "--pane", str(len(workers) + 1)]
            workers.append(
                subprocess.Popen(numbered, stdin=subprocess.DEVNULL, start_new_session=True)
            )
        if interrupted and workers:  # the signal may have come while the last one was starting
            workers[-1].terminate()
        for worker in workers:
            worker.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return not interrupted
