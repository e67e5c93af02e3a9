"""The worker of one pane, or of the foreground."""

import os
from collections.abc import Mapping

from ...gpus.pool import GpuPool
from ...gpus.source import DeviceSource
from ...launch.environment import job_environment
from ...records.plans import Plan
from ...store.folder import RunFolder
from ...store.plans import plans_of_this_host
from ...store.processes import this_host
from ...worker.handle import FolderGone
from ...worker.loop import Sources, Worker
from ...worker.pane import Pane
from ...worker.queue import Queue
from ...worker.signals import Signals
from ...worker.station import Station
from ...worker.view import View
from ..registry import read_allocations
from ..waking import wake_later_stages


def work(folder: RunFolder, named: Plan, pane_number: int | None, shared: bool) -> bool:
    """Be one worker. One with no pane number was started by hand, as an extra."""
    plan = _plan_for_this_host(folder, named)
    pane = Pane(plan.program.directory, shared)
    if plan is not named:
        pane.warn(
            f"This session was planned on {named.host}. "
            f"Running the newest plan of this host, {plan.host}, instead: {plan.id}."
        )
        # The tmuxp file also has the other host's number of panes.
        if pane_number and pane_number > plan.workers:
            pane.warn(f"That plan has no worker {pane_number}, so this pane is not needed.")
            return True
        if pane_number == 1 and plan.workers > named.workers and "TMUX_PANE" in os.environ:
            _add_panes(folder, plan, range(named.workers + 1, plan.workers + 1))
    view = View(folder, plan, read_allocations)
    station = Station(view, pane, Signals(), is_extra=pane_number is None)

    def devices(plan: Plan, env: Mapping[str, str]) -> DeviceSource:
        if pane_number is None:  # an extra worker does not count against `parallel`
            plan = plan.with_resources(plan.resources.gpus, None)
        return GpuPool(folder, plan, env, station.process)

    sources = Sources(Queue(view, plan), _environment, devices, wake_later_stages)
    worker = Worker(station, plan, sources)
    try:
        is_all_done = worker.run()
    except FolderGone:
        return False
    if not station.signals.stop_worker:
        worker.finish()
    return is_all_done


def _environment(plan: Plan, workers: int) -> dict[str, str]:
    """In a study, the cores are divided among `parallel` jobs, however few this sweep has."""
    if plan.study:
        workers = max(workers, plan.resources.parallel or 1)
    return job_environment(plan, workers)


def _plan_for_this_host(folder: RunFolder, named: Plan) -> Plan:
    """Return this host's newest plan in place of another host's.

    Hosts with one home overwrite each other's run_all.json.
    """
    if named.host == this_host():
        return named
    return next(reversed(plans_of_this_host(folder, named.backend)), named)


def _add_panes(folder: RunFolder, plan: Plan, numbers: range) -> None:
    from . import tmux  # libtmux and tmuxp are slow to import
    from .workspace import worker_windows

    tmux.add_windows_here(worker_windows(folder, plan, numbers))
