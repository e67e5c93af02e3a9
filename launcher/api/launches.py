"""`plan`, `run` and `rerun`. Each makes drafts, and `launch` takes them to their backends."""

import dataclasses
import os
import shutil
from collections.abc import Mapping, Sequence

from ..backends.protocol import Options, Progress
from ..backends.registry import LOCAL
from ..errors import SweepError
from ..launch.drafts import from_request
from ..loading.hosts import read_hosts
from ..loading.request import Choice, make_request
from ..loading.sources import Source, folder_named
from ..parameters.checks import gpu_names, worker_count
from ..parameters.overrides import Assignments
from ..runtime import gc_paused
from ..state.selection import Filters, Names, Selection
from ..text import split_names
from ..tuning.sampler import check_sampler
from .arguments import public
from .relaunches import launch_again
from .starting import Launch, Part, launch

Gpus = str | Sequence[int | str] | None


@public
def plan(
    source: Source,
    *,
    set: Assignments = None,
    where: Assignments = None,
    search: Assignments = None,
    trials: int | None = None,
    stage: str | None = None,
    machine_idx: int | None = None,
    total_machine_num: int | None = None,
    parallel: int | None = None,
    gpus: Gpus = None,
    output: str | os.PathLike[str] | None = None,
    smoke: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
    echo: bool = False,
) -> Launch:
    """Plan what is not done, and write the file for `tmuxp load`. The keywords are `run`'s."""
    options = _options(parallel, gpus, output, progress, smoke, dry_run=dry_run, echo=echo)
    options = dataclasses.replace(options, only_plan=not smoke)
    choice = Choice(set, where, machine_idx, total_machine_num, smoke, search, trials, stage)
    return _launch_source(source, choice, options)


@public
def run(
    source: Source,
    *,
    set: Assignments = None,
    where: Assignments = None,
    search: Assignments = None,
    trials: int | None = None,
    stage: str | None = None,
    machine_idx: int | None = None,
    total_machine_num: int | None = None,
    parallel: int | None = None,
    gpus: Gpus = None,
    output: str | os.PathLike[str] | None = None,
    smoke: bool = False,
    dry_run: bool = False,
    wait: bool = False,
    tmux: bool = True,
    slurm: bool = False,
    hosts: str | os.PathLike[str] | Sequence[str] | None = None,
    sync: bool = False,
    skip_bad_hosts: bool = False,
    hand_over: Names = None,
    progress: Progress | None = None,
    echo: bool = False,
) -> Launch:
    """Start the jobs that are neither done nor running. `jobs` describes how they are chosen.

    They start in tmux here, in the foreground with `tmux=False`, as a job array with `slurm=True`,
    or on `hosts`: names, or a hosts file. A run folder's jobs start where they ran. `wait` blocks
    until they have ended, as the foreground always does. `dry_run` only checks.

    `progress` is called with each `HostsChecked`, `Started` and `Waiting`. With `echo`, workers in
    the foreground write to this process's stdout and stderr, and otherwise to the log.
    """
    backend = "ssh" if hosts is not None else "slurm" if slurm else LOCAL
    place = {"ssh": "--hosts", LOCAL: ""}.get(backend, f"--{backend}")
    if hosts is not None and slurm:
        raise SweepError("--slurm does not go with --hosts. Choose one place.")
    for_hosts = {"--sync": sync, "--skip-bad-hosts": skip_bad_hosts, "--hand-over": hand_over}
    if hosts is None and (flag := _first_given(for_hosts)):
        raise SweepError(f"{flag} goes with --hosts.")
    for_here = {"--no-tmux": not tmux, "--smoke": smoke, "--output": output}
    if place and (flag := _first_given(for_here)):
        raise SweepError(f"{flag} is for this machine, so it does not go with {place}.")
    if place and folder_named(source):
        raise SweepError(
            f"{place} needs the experiment file. Without it, a run folder's jobs start again "
            "where they ran."
        )
    options = dataclasses.replace(
        _options(parallel, gpus, output, progress, smoke, tmux, dry_run, echo),
        hosts=() if hosts is None else read_hosts(hosts),
        sync=sync,
        skip_bad_hosts=skip_bad_hosts,
        hand_over=split_names(hand_over or ()),
    )
    choice = Choice(set, where, machine_idx, total_machine_num, smoke, search, trials, stage)
    return _launch_source(source, choice, options, backend, wait)


@public
def rerun(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    parallel: int | None = None,
    gpus: Gpus = None,
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    wait: bool = False,
    tmux: bool = True,
    progress: Progress | None = None,
    echo: bool = False,
) -> Launch:
    """Run jobs again, even done ones, each where it ran. `status` describes how they are chosen.

    Given an experiment, they run with its settings and code as they are now. Given a run folder,
    they run as they were launched. Their output is moved to `earlier/`, unless they are to
    `resume`. The other keywords are as for `run`.
    Only the last stage is meant, unless `ids`, `state` or `stage` are given.
    """
    options = _options(parallel, gpus, output, progress, tmux=tmux, echo=echo)
    selection = Selection(source, Filters(ids, set, where, state, host, stage))
    if (ids, state, stage) == (None, None, None):
        selection.folders = [selection.folder]
    return launch_again(selection, options, wait, redo=True, set_aside=not resume)


def _first_given(flags: Mapping[str, object]) -> str | None:
    return next((flag for flag, value in flags.items() if value), None)


def _options(
    parallel: int | None,
    gpus: Gpus,
    output: str | os.PathLike[str] | None,
    progress: Progress | None,
    smoke: bool = False,
    tmux: bool = True,
    dry_run: bool = False,
    echo: bool = False,
) -> Options:
    if output and dry_run:
        raise SweepError("--dry-run writes nothing, so it takes no -o. Redirect it with > instead.")
    if output and (flag := _first_given({"--smoke": smoke, "--no-tmux": not tmux})):
        raise SweepError(f"{flag} writes no tmuxp file, so it takes no -o.")
    if parallel is not None:
        worker_count("--parallel", parallel)
    return Options(
        parallel,
        None if gpus is None else gpu_names("--gpus", gpus),
        dry_run,
        progress or Options.progress,
        tmux=tmux and not smoke,
        output=os.fspath(output) if output else None,
        echo=echo,
    )


def _launch_source(
    source: Source, choice: Choice, options: Options, backend: str = LOCAL, wait: bool = False
) -> Launch:
    if folder_named(source):
        choice.check_for_folder(options.dry_run)
        selection = Selection(source, Filters(where=choice.where, stage=choice.stage))
        return launch_again(selection, options, wait)
    with gc_paused():
        drafts = [from_request(request) for request in make_request(source, choice).stages]
    for draft in drafts if backend != "ssh" else ():  # a host checks for itself
        check_sampler(draft.plan.tuning)
    launched = launch([Part(backend, draft, draft.job_ids) for draft in drafts], options, wait)
    for draft in drafts if choice.smoke and launched.ok and not options.dry_run else ():
        shutil.rmtree(draft.folder.path)
    return launched
