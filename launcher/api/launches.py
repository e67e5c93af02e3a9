"""`plan`, `run` and `rerun`. Each makes drafts, and `launch` takes them to their backends."""

import dataclasses
import os
from collections.abc import Mapping, Sequence

from ..backends.protocol import Options, ProgressCallback
from ..backends.registry import LOCAL
from ..errors import SweepError
from ..launch.arguments.checking import check_arguments
from ..launch.drafts import from_request
from ..loading.hosts import read_hosts
from ..loading.request import Choice, make_requests
from ..loading.sources import Source, folder_named
from ..parameters.checks import gpu_names, worker_count
from ..parameters.overrides import Assignments
from ..runtime import gc_paused
from ..state.selection import Filters, Names, Selection
from ..text import split_names
from ..tuning.sampler import check_sampler
from .arguments import public
from .hosts import for_all_stages
from .relaunches import Again, launch_again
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
    progress: ProgressCallback | None = None,
    echo: bool = False,
) -> Launch:
    """Plan what is not done, and write the file for `tmuxp load`. The keywords are `run`'s."""
    options = _options(parallel, gpus, output, progress, smoke=smoke, dry_run=dry_run, echo=echo)
    options = dataclasses.replace(options, only_plan=not smoke)
    choice = Choice(
        overrides=set,
        where=where,
        share_index=machine_idx,
        shares=total_machine_num,
        smoke=smoke,
        search=search,
        trials=trials,
        stage=stage,
    )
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
    progress: ProgressCallback | None = None,
    echo: bool = False,
) -> Launch:
    """Start the jobs that are neither done nor running. `jobs` describes how they are chosen.

    They start in tmux here, in the foreground with `tmux=False`, as a job array with `slurm=True`,
    or on `hosts`: names, or a hosts file. A run folder's jobs start where they ran. `wait` blocks
    until they have ended, as the foreground always does. `dry_run` only checks.

    `progress` is called with each `HostsChecked`, `Started` and `Waiting`. With `echo`, workers in
    the foreground write to this process's stdout and stderr, and otherwise to the log.
    """
    backend = _choose_backend(hosts is not None, slurm)
    _check_place(
        source,
        backend,
        for_hosts={"--sync": sync, "--skip-bad-hosts": skip_bad_hosts, "--hand-over": hand_over},
        for_here={"--no-tmux": not tmux, "--smoke": smoke, "--output": output},
    )
    options = _options(
        parallel, gpus, output, progress, smoke=smoke, tmux=tmux, dry_run=dry_run, echo=echo
    )
    if hosts is not None:
        options = dataclasses.replace(options, hosts=read_hosts(hosts))
    options = dataclasses.replace(
        options, sync=sync, skip_bad_hosts=skip_bad_hosts, hand_over=split_names(hand_over or ())
    )
    choice = Choice(
        overrides=set,
        where=where,
        share_index=machine_idx,
        shares=total_machine_num,
        smoke=smoke,
        search=search,
        trials=trials,
        stage=stage,
    )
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
    outdated: bool = False,
    wait: bool = False,
    tmux: bool = True,
    progress: ProgressCallback | None = None,
    echo: bool = False,
) -> Launch:
    """Run jobs again, even done ones, each where it ran. `status` describes how they are chosen.

    Given an experiment, they run with its settings and code as they are now. Given a run folder,
    they run as they were launched. Their output is moved to `earlier/`, unless they are to
    `resume`. The other keywords are as for `run`.
    Only each sweep's last stage is meant, unless `ids`, `state` or `stage` are given.

    `outdated` keeps to the jobs whose code has since changed, in every stage, and runs them with
    today's code.
    """
    options = _options(parallel, gpus, output, progress, tmux=tmux, echo=echo)
    filters = Filters(ids=ids, set=set, where=where, state=state, host=host, stage=stage)
    selection = Selection(source, filters)
    if outdated and resume:
        raise SweepError(
            "--resume would go on from the old code's output, so drop it or --outdated."
        )
    if outdated:
        selection.with_upstream(stage)
    elif ids is None and state is None and stage is None:
        selection.folders = selection.sweeps
    return launch_again(selection, options, wait, Again(True, not resume, outdated))


def _choose_backend(has_hosts: bool, slurm: bool) -> str:
    if has_hosts and slurm:
        raise SweepError("--slurm does not go with --hosts. Choose one place.")
    if has_hosts:
        return "ssh"
    if slurm:
        return "slurm"
    return LOCAL


def _check_place(
    source: Source, backend: str, for_hosts: Mapping[str, object], for_here: Mapping[str, object]
) -> None:
    """Refuse flags, or a source, that do not go with the place where the jobs are to run."""
    hosts_flag = _first_given(for_hosts)
    if hosts_flag and backend != "ssh":
        raise SweepError(f"{hosts_flag} goes with --hosts.")
    if backend == LOCAL:
        return
    place = "--hosts" if backend == "ssh" else f"--{backend}"
    local_flag = _first_given(for_here)
    if local_flag:
        raise SweepError(f"{local_flag} is for this machine, so it does not go with {place}.")
    if folder_named(source):
        raise SweepError(
            f"{place} needs the experiment file. Without it, a run folder's jobs start again "
            "where they ran."
        )


def _first_given(flags: Mapping[str, object]) -> str | None:
    return next((flag for flag, value in flags.items() if value), None)


def _options(
    parallel: int | None,
    gpus: Gpus,
    output: str | os.PathLike[str] | None,
    progress: ProgressCallback | None,
    *,
    smoke: bool = False,
    tmux: bool = True,
    dry_run: bool = False,
    echo: bool = False,
) -> Options:
    """Check the keywords that all launches share, and return them as a backend takes them."""
    output_path = None
    if output:
        if dry_run:
            raise SweepError(
                "--dry-run writes nothing, so it takes no -o. Redirect it with > instead."
            )
        flag = _first_given({"--smoke": smoke, "--no-tmux": not tmux})
        if flag:
            raise SweepError(f"{flag} writes no tmuxp file, so it takes no -o.")
        output_path = os.fspath(output)
    if parallel is not None:
        worker_count("--parallel", parallel)
    chosen_gpus = None
    if gpus is not None:
        chosen_gpus = gpu_names("--gpus", gpus)
    return Options(
        parallel=parallel,
        gpus=chosen_gpus,
        dry_run=dry_run,
        progress=progress or Options.progress,
        tmux=tmux and not smoke,
        output=output_path,
        echo=echo,
    )


def _launch_source(
    source: Source, choice: Choice, options: Options, backend: str = LOCAL, wait: bool = False
) -> Launch:
    if folder_named(source):
        choice.check_for_folder(options.dry_run)
        selection = Selection(source, Filters(where=choice.where, stage=choice.stage))
        return launch_again(selection, options, wait, Again())
    with gc_paused():
        requests = make_requests(source, choice)
        check_arguments(requests)
        drafts = list(map(from_request, requests))
    if backend == "ssh":
        options = for_all_stages(options, drafts)
    else:  # a host checks for itself
        for draft in drafts:
            check_sampler(draft.plan.tuning)
    launched = launch([Part(backend, draft, draft.job_ids) for draft in drafts], options, wait)
    if choice.smoke and launched.ok and not options.dry_run:
        from .smoke import conclude_smoke  # Reading metrics is slow to import.

        return conclude_smoke(launched, drafts)
    return launched
