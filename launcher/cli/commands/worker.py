"""`gen-sweep worker FOLDER PLAN`: what each pane, and each array task, runs."""

from argparse import Namespace

from ...backends.registry import run_worker
from ...store.folder import RunFolder
from ...store.plans import read_plan


def worker(arguments: Namespace) -> int:
    """Work on a plan's jobs, and return 0 if every one that this worker ran is done."""
    folder = RunFolder(arguments.folder)
    plan = read_plan(folder, arguments.plan)
    return 0 if run_worker(folder, plan, arguments.pane, arguments.shared) else 1
