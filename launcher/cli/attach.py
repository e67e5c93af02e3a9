"""`gen-sweep attach EXP`: go to the sweep's tmux session, or to one job's pane, on any host."""

import os
import shlex
from argparse import Namespace

from ..backends import tmux
from ..backends.ssh.connection import HostFailed
from ..backends.ssh.contact import contact
from ..backends.workspace import typeable
from ..errors import ActionFailed
from ..state.hosts import known_hosts
from ..state.processes import this_host
from .selecting import Selection, chosen_jobs


def main(arguments: Namespace) -> int:
    folder, chosen = chosen_jobs(arguments)
    must_be_pane = Selection(arguments).names_jobs
    first = next((status for status in chosen if status.state == "running"), chosen[0])
    known = known_hosts(folder).get(first.host or "")
    if known and not (known.shared and known.machine == this_host()):
        job_ids = [status.job.id for status in chosen] if must_be_pane else None
        try:
            words = contact(folder, known, "attach", jobs=job_ids)["command"]
        except HostFailed as failure:
            raise ActionFailed(f"{known.name}: {failure}") from None
        line = typeable(shlex.join(words))
        command = ["ssh", "-t", "-oRemoteCommand=none", "--", known.name, line]
    elif first.task is not None:
        raise ActionFailed("jobs under Slurm have no tmux pane. `logs -f` follows their output.")
    else:
        command = tmux.attach_command(tmux.find_target(folder, chosen, must_be_pane))
    os.execvp(command[0], command)
