"""`gen-sweep stop`, `steer`, `pull` and `attach`."""

import os
from argparse import Namespace

from ...api import control
from ...runtime import log
from .calls import call, take


def stop(arguments: Namespace) -> int:
    call(control.stop, arguments, take(arguments, "experiment"))
    if not arguments.after:
        log.info("Stopped. Launching again runs what is not done.")
    return 0


def steer(arguments: Namespace) -> int:
    from ...api.steering import steer

    launch = call(steer, arguments, take(arguments, "experiment"))
    for started in launch.starts:
        for place, fact in {**started.facts, **started.failures}.items():
            log.info("%s: %s", place, fact)
    if arguments.pause:
        log.info("Paused. --continue goes on.")
    else:
        log.info("That holds from now on.")
    return 0 if launch.ok else 1


def pull(arguments: Namespace) -> int:
    call(control.pull, arguments, take(arguments, "experiment"))
    return 0


def attach(arguments: Namespace) -> int:
    """Replace this process with the command that goes to the sweep's tmux session."""
    command = call(control.attach_command, arguments, take(arguments, "experiment"))
    os.execvp(command[0], command)
