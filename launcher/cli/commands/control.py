"""`gen-sweep stop`, `steer`, `pull` and `attach`."""

import os
from argparse import Namespace

from ...api import control
from ...runtime import log
from .calls import selection_flags, stdout_to_stderr


def stop(arguments: Namespace) -> int:
    with stdout_to_stderr():
        control.stop(arguments.experiment, **selection_flags(arguments), after=arguments.after)
    if not arguments.after:
        log.info("Stopped. Launching again runs what is not done.")
    return 0


def steer(arguments: Namespace) -> int:
    from ...api.steering import steer

    with stdout_to_stderr():
        launch = steer(
            arguments.experiment,
            **selection_flags(arguments),
            parallel=arguments.parallel,
            gpus=arguments.gpus,
            change=arguments.change,
            env=arguments.env,
            release=arguments.release,
            first=arguments.first,
            pause=arguments.pause,
            resume=arguments.resume,
            after=arguments.after,
        )
    for started in launch.starts:
        for place, fact in {**started.facts, **started.failures}.items():
            log.info("%s: %s", place, fact)
    if arguments.pause:
        log.info("Paused. --continue goes on.")
    else:
        log.info("That holds from now on.")
    return 0 if launch.ok else 1


def pull(arguments: Namespace) -> int:
    with stdout_to_stderr():
        control.pull(
            arguments.experiment,
            **selection_flags(arguments),
            hosts=arguments.hosts,
            checkpoints=arguments.checkpoints,
        )
    return 0


def attach(arguments: Namespace) -> int:
    """Replace this process with the command that goes to the sweep's tmux session."""
    with stdout_to_stderr():
        command = control.attach_command(arguments.experiment, **selection_flags(arguments))
    os.execvp(command[0], command)
