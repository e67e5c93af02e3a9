"""The worker of one pane, or of the foreground."""

import os

from ...state.settings import plan_for_this_host
from ...store.folder import RunFolder
from ...store.plans import Plan
from ...worker.loop import Worker
from ...worker.pane import Pane
from ..registry import wake_later_stages


def work(folder: RunFolder, plan: Plan, pane: int | None, shared: bool) -> bool:
    named, plan = plan, plan_for_this_host(folder, plan)
    screen = Pane(plan.program.directory, shared)
    if plan is not named:
        screen.warn(
            f"This session was planned on {named.host}. "
            f"Running the newest plan of this host, {plan.host}, instead: {plan.id}."
        )
        # The file also has the other host's number of panes.
        if pane and pane > plan.workers:
            screen.warn(f"That plan has no worker {pane}, so this pane is not needed.")
            return True
        if pane == 1 and plan.workers > named.workers and "TMUX_PANE" in os.environ:
            from . import tmux  # libtmux and tmuxp are slow to import
            from .workspace import worker_windows

            missing = range(named.workers + 1, plan.workers + 1)
            tmux.add_windows_here(worker_windows(folder, plan, missing))
    return Worker(folder, plan, screen, pane is None, wake_later_stages).run()
