"""`gen-sweep worker FOLDER PLAN`: what each pane runs."""

import os
from argparse import Namespace
from pathlib import Path

from ..running.pane import Pane
from ..running.worker import Worker, plan_for_this_host
from ..state.folder import RunFolder
from ..state.plans import read_plan


def main(arguments: Namespace) -> int:
    folder = RunFolder(Path(arguments.folder))
    named = read_plan(folder, arguments.plan)
    if named.slurm is not None:
        from ..backends.slurm.task import TaskWorker

        return 0 if TaskWorker(folder, named, Pane(named.directory, shared=True)).run() else 1
    plan = plan_for_this_host(folder, named)
    pane = Pane(plan.directory, arguments.shared)
    if plan is not named:
        pane.warn(
            f"This session was planned on {named.host}. "
            f"Running the newest plan of this host, {plan.host}, instead: {plan.id}."
        )
        # The file also has the other host's number of panes.
        if arguments.pane and arguments.pane > plan.workers:
            pane.warn(f"That plan has no worker {arguments.pane}, so this pane is not needed.")
            return 0
        if arguments.pane == 1 and plan.workers > named.workers and "TMUX_PANE" in os.environ:
            from ..backends.tmux import add_windows_here
            from ..backends.workspace import worker_windows

            missing = range(named.workers + 1, plan.workers + 1)
            add_windows_here(worker_windows(folder, plan, missing))
    return 0 if Worker(folder, plan, pane, extra=arguments.pane is None).run() else 1
