"""`gen-sweep EXP`, `run` and `rerun`."""

import contextlib
import gc
import os
from argparse import Namespace
from typing import Protocol, TypedDict

from ...api import launches
from ...api.listing import jobs_of
from ...api.starting import Launch
from ...backends.protocol import HostsChecked, ProgressCallback
from ...errors import Interrupted, SweepError
from ...loading.sources import Source, from_command
from ...runtime import gc_paused
from ..views.listing import show_listing
from .calls import print_json, selection_flags, stdout_to_stderr


class _LaunchFunction(Protocol):
    """A function that calls the library's `plan`, `run` or `rerun` with the parsed flags."""

    def __call__(
        self, arguments: Namespace, source: Source, progress: ProgressCallback, echo: bool
    ) -> Launch: ...


def plan(arguments: Namespace) -> int:
    """Plan a sweep and write its tmuxp file, or with --dry-run list its jobs."""
    return _plan_or_run(_call_plan, arguments)


def run(arguments: Namespace) -> int:
    """Plan a sweep and start it, or with --dry-run list its jobs."""
    return _plan_or_run(_call_run, arguments)


def rerun(arguments: Namespace) -> int:
    """Run the chosen jobs again, even if they are done."""
    return _launch(_call_rerun, arguments, arguments.experiment, typed=arguments.experiment)


class _LaunchFlags(TypedDict):
    """The keywords that the library's `plan` and `run` share."""

    set: list[str]
    where: list[str]
    search: list[str] | None
    trials: int | None
    stage: str | None
    machine_idx: int | None
    total_machine_num: int | None
    parallel: int | None
    gpus: str | None
    output: str | None
    smoke: bool
    dry_run: bool


def _launch_flags(arguments: Namespace) -> _LaunchFlags:
    return _LaunchFlags(
        set=arguments.set,
        where=arguments.where,
        search=arguments.search,
        trials=arguments.trials,
        stage=arguments.stage,
        machine_idx=arguments.machine_idx,
        total_machine_num=arguments.total_machine_num,
        parallel=arguments.parallel,
        gpus=arguments.gpus,
        output=arguments.output,
        smoke=arguments.smoke,
        dry_run=arguments.dry_run,
    )


def _call_plan(
    arguments: Namespace, source: Source, progress: ProgressCallback, echo: bool
) -> Launch:
    return launches.plan(source, **_launch_flags(arguments), progress=progress, echo=echo)


def _call_run(
    arguments: Namespace, source: Source, progress: ProgressCallback, echo: bool
) -> Launch:
    return launches.run(
        source,
        **_launch_flags(arguments),
        wait=arguments.wait,
        tmux=arguments.tmux,
        slurm=arguments.slurm,
        hosts=arguments.hosts,
        sync=arguments.sync,
        skip_bad_hosts=arguments.skip_bad_hosts,
        hand_over=arguments.hand_over,
        progress=progress,
        echo=echo,
    )


def _call_rerun(
    arguments: Namespace, source: Source, progress: ProgressCallback, echo: bool
) -> Launch:
    return launches.rerun(
        source,
        **selection_flags(arguments),
        parallel=arguments.parallel,
        gpus=arguments.gpus,
        output=arguments.output,
        resume=arguments.resume,
        outdated=arguments.outdated,
        wait=arguments.wait,
        tmux=arguments.tmux,
        progress=progress,
        echo=echo,
    )


def _plan_or_run(function: _LaunchFunction, arguments: Namespace) -> int:
    as_json = arguments.json
    if as_json and not arguments.dry_run:
        raise SweepError("--json lists jobs: add --dry-run, or use `gen-sweep status --json`.")
    source, typed = _read_source(arguments)
    if not arguments.dry_run:
        return _launch(function, arguments, source, typed)
    with gc_paused():
        _dry_run(function, arguments, source, as_json)
        gc.freeze()  # or the collector would go through the jobs as this process ends
    return 0


def _dry_run(
    function: _LaunchFunction, arguments: Namespace, source: Source, as_json: bool
) -> None:
    with stdout_to_stderr():
        launch = function(arguments, source, progress=_show_checks, echo=False)
    if as_json:
        print_json(jobs_of(launch.requests))
    else:
        show_listing(launch.requests, launch.script)
    for request in launch.requests:
        if request.grid.replaced:
            from ..views.launch import show_replaced

            show_replaced(request)
        if request.grid.tuning:
            from ..views.launch import show_comparisons, show_rungs

            show_rungs(request)
            show_comparisons(request)


def _read_source(arguments: Namespace) -> tuple[Source, str]:
    """Return what is to be launched, and how the commands that we suggest should name it."""
    experiment: Source | None = arguments.experiment
    command = arguments.command
    name = arguments.name
    style = arguments.style
    own_folder = arguments.own_folder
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
    view = LaunchView(typed, in_tmux, only_plan=function is _call_plan and not is_smoke)
    try:
        with contextlib.closing(view), stdout_to_stderr():
            launch = function(arguments, source, progress=view.show, echo=True)
    except Interrupted:
        view.say_stopped()
        return 1
    except KeyboardInterrupt:
        view.say_no_longer_waiting()
        raise
    view.conclude(launch, is_smoke)
    return 0 if launch.ok else 1
