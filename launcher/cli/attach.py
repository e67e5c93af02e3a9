"""`gen-sweep attach EXP`: go to the sweep's tmux session, or to one job's pane."""

import os
import shutil
from argparse import Namespace

from ..backends import tmux
from ..backends.workspace import session_name
from ..errors import ActionFailed
from ..state.plans import plan_ids
from .selecting import Selection, chosen_jobs


def main(arguments: Namespace) -> int:
    folder, chosen = chosen_jobs(arguments)
    open_panes = tmux.panes_by_session() if shutil.which("tmux") else {}
    names = (session_name(folder, plan_id) for plan_id in plan_ids(folder))
    sessions = [name for name in names if name in open_panes]
    if not sessions:
        raise ActionFailed(f"{folder.name} has no tmux session here. `logs` shows jobs' output.")
    # A pane's id is reused by the next server, so it counts only in a session of this sweep's.
    ours = {pane for name in sessions for pane in open_panes[name]}
    claims = (status.last.claim for status in chosen if status.state == "running")
    panes = [c.pane for c in claims if c and c.worker.is_local and c.pane and c.pane in ours]
    if not panes and not Selection(arguments).is_everything:
        raise ActionFailed("no such job is running in a pane here. `logs` shows its output.")
    command = tmux.attach_command(panes[0] if panes else f"={sessions[-1]}")
    os.execvp(command[0], command)
