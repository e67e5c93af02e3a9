"""`gen-sweep EXP`, `run` and `rerun`."""

import contextlib
import functools
import gc
import os
from argparse import Namespace
from typing import Protocol

from ...api import launches
from ...api.listing import jobs_of
from ...api.starting import Launch
from ...backends.protocol import HostsChecked, ProgressCallback
from ...errors import Interrupted, SweepError
from ...loading.sources import Source, from_command
from ...runtime import gc_paused
from ..views.listing import show_listing
from .calls import call, print_json, take


class _LaunchFunction(Protocol):
    """The arguments of the library's `plan`, `run` and `rerun` that do not come from flags."""

    def __call__(
        self, source: Source, *, progress: ProgressCallback | None = None, echo: bool = False
    ) -> Launch: ...


def plan(arguments: Namespace) -> int:
    return _plan_or_run(launches.plan, arguments)


def run(arguments: Namespace) -> int:
    return _plan_or_run(launches.run, arguments)


def rerun(arguments: Namespace) -> int:
    experiment = take(arguments, "experiment")
    return _launch(launches.rerun, arguments, experiment, typed=experiment)


def _plan_or_run(function: _LaunchFunction, arguments: Namespace) -> int:
    as_json = take(arguments, "json")
    if as_json and not arguments.dry_run:
        raise SweepError("--json lists jobs: add --dry-run, or use `gen-sweep status --json`.")
    source, typed = _take_source(arguments)
    if not arguments.dry_run:
        return _launch(function, arguments, source, typed)
    with gc_paused():
        _dry_run(function, arguments, source, as_json)
        gc.freeze()  # or the collector would go through the jobs as this process ends
    return 0


def _dry_run(
    function: _LaunchFunction, arguments: Namespace, source: Source, as_json: bool
) -> None:
    launch = call(functools.partial(function, source, progress=_show_checks), arguments)
    assert launch.request
    if as_json:
        print_json(jobs_of(launch.request))
    else:
        show_listing(launch.request, launch.script)
    for request in launch.request.stages:
        if request.grid.tuning:
            from ..views.launch import show_rungs

            show_rungs(request)


def _take_source(arguments: Namespace) -> tuple[Source, str]:
    """Return what is to be launched, and how the commands that we suggest should name it."""
    experiment: Source | None = take(arguments, "experiment")
    command = take(arguments, "command")
    name = take(arguments, "name")
    style = take(arguments, "style")
    own_folder = take(arguments, "own_folder")
    if bool(command) == (experiment is not None):
        raise SweepError(
            "give an experiment file, or else --grid seed=1,2,3 -- COMMAND. "
            "`gen-sweep init` writes a file to start from, and --help lists the commands."
        )
    if experiment is None:
        made = from_command(command, name, style, own_folder)
        return made, os.path.relpath(made.run_folder)
    if name or style or own_folder:
        raise SweepError(
            "--name and --style go with -- COMMAND, as does --own-folder. A file has its own."
        )
    return experiment, str(getattr(experiment, "path", experiment))


def _show_checks(event: object) -> None:
    from ..views.launch import show_checks

    if isinstance(event, HostsChecked):
        show_checks(event)


def _launch(function: _LaunchFunction, arguments: Namespace, source: Source, typed: str) -> int:
    from ..views.launch import LaunchView

    is_smoke = vars(arguments).get("smoke", False)
    in_tmux = vars(arguments).get("tmux", True) and not is_smoke
    view = LaunchView(typed, in_tmux, only_plan=function is launches.plan and not is_smoke)
    start = functools.partial(function, source, progress=view.show, echo=True)
    try:
        with contextlib.closing(view):
            launch = call(start, arguments)
    except Interrupted:
        view.say_stopped()
        return 1
    except KeyboardInterrupt:
        view.say_no_longer_waiting()
        raise
    view.conclude(launch, is_smoke)
    return 0 if launch.ok else 1
