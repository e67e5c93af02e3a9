"""What a launch, or a dry run on a terminal, tells the user."""

import os
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Sequence

from rich.console import Console
from rich.status import Status as Spinner
from rich.text import Text

from ...api.starting import Launch, expected_rungs
from ...backends.local.workspace import tmux_attach
from ...backends.protocol import HostsChecked, Started, Waiting
from ...backends.registry import LOCAL
from ...launch.grants import Prior
from ...loading.request import Request
from ...parameters.conditions import varying_keys
from ...parameters.jobs import SEARCH, Job
from ...parameters.shell import shell_words
from ...planning.needs import is_needed_path
from ...planning.shares import EVERY_SHARE
from ...planning.sweep import program_words
from ...text import count, near_path, printable, short_id
from .tables import Cell, make_console, parameter_cells, print_table, state_counts

_JOBS_IN_SUMMARY = 12


class LaunchView:
    """`typed` is how the commands that it suggests name the sweep."""

    def __init__(self, typed: str, in_tmux: bool, only_plan: bool) -> None:
        self._typed, self._in_tmux, self._only_plan = typed, in_tmux, only_plan
        self._console = make_console(stderr=True)
        self._spinner: Spinner | None = None
        self._has_checked = False
        self._here: list[Started] = []

    def show(self, event: HostsChecked | Started | Waiting) -> None:
        if isinstance(event, HostsChecked):
            if not self._has_checked or any(host.problems for host in event.hosts):
                show_checks(event)
            self._has_checked = True
        elif isinstance(event, Started):
            _print_summary(self._console, event)
            self._here += [event] * (event.backend == LOCAL)
            if not self._in_tmux or event.draft.plan.tmux_session:
                self._console.print()
        else:
            self._advise()
            if self._spinner is None:
                self._spinner = self._console.status("Waiting", refresh_per_second=2)
                self._spinner.start()
            self._spinner.update(state_counts(event.counts))

    def close(self) -> None:
        if self._spinner:
            self._spinner.stop()

    def say_stopped(self) -> None:
        say_next("Stopped. Launching again runs what is not done.")

    def say_no_longer_waiting(self) -> None:
        if self._spinner:
            say_next("No longer waiting. The jobs go on.")

    def conclude(self, launch: Launch, is_smoke: bool) -> None:
        self._advise()
        status = _status_command(near_path(launch.folder) if is_smoke else self._typed)
        status += " --stage '*'" * bool(is_smoke and launch.request and launch.request.earlier)
        if launch.counts is None:
            if {started.backend for started in launch.starts} != {LOCAL}:
                say_next("Follow it with:", status)
            return
        self._console.print(
            Text.assemble("\nEnded: ", state_counts(launch.counts) or "no jobs", ".")
        )
        if not launch.ok:
            say_next("Launching again runs what is not done. For each job's state:", status)
        elif is_smoke:
            say_next("Every task ran. The scratch folder is removed.")

    def _advise(self) -> None:
        """Once every stage has started."""
        here, self._here = self._here, []
        if not (here and self._in_tmux):
            return
        started = max(here, key=lambda one: (bool(one.session), one.new_workers, one.granted))
        status, taken = (
            _status_command(self._typed),
            "The workers that are running will take these jobs.",
        )
        if started.session:
            say_next("Started. Follow it with:", shlex.join(tmux_attach(started.session)), status)
        elif started.new_workers:
            load = shlex.join([_tmuxp(), "load", started.output or ""])
            say_next(f"Wrote {started.output}. Start it with:", load)
        elif started.granted and self._only_plan:
            say_next(f"{taken} There is nothing to load.")
        elif started.granted:
            say_next(f"{taken} Follow them with:", status)


def show_checks(checked: HostsChecked) -> None:
    rows: list[list[Cell]] = []
    for host in checked.hosts:
        disk = {None: "", True: "shared", False: "own"}[host.shares_disk]
        facts = (
            printable(str(fact or "")) for fact in (host.slots, disk, host.gpus, host.directory)
        )
        verdict = ("failed", "bold red") if host.problems else ("ok", "green")
        rows.append([(host.name, "bold"), verdict, *((fact, "") for fact in facts)])
    console, headers = (
        make_console(stderr=True),
        ["host", "check", "slots", "disk", "GPUs", "directory"],
    )
    print_table(console, headers, rows, essential=len(headers), whole=4)
    console.print()


def show_dry_run(request: Request) -> None:
    console = make_console()
    for stage in request.earlier:
        _print_stage(console, stage)
        console.print()
    _print_stage(console, request)
    if request.jobs:
        console.print("For each job's whole command, pipe this to cat or less.", style="dim")


def _print_stage(console: Console, request: Request) -> None:
    _print_title(console, request)
    keys = varying_keys(job.params for job in request.jobs)
    _print_jobs(
        console, request, request.jobs[: _JOBS_IN_SUMMARY if request.grid.tuning else None], keys
    )
    if request.jobs:
        program = shell_words(program_words(request.experiment.sweep))
        common = "".join(p.shell for p in request.jobs[0].parameters if p.key not in keys)
        console.print(f"\nEvery job runs:\n {printable(program + common)}")


def show_rungs(request: Request) -> None:
    if rungs := expected_rungs(request):
        from .searches import print_forecast

        console = make_console(stderr=True)
        console.print()
        print_forecast(console, rungs, len({job.role and job.role.search for job in request.jobs}))


def say_next(sentence: str, *commands: str) -> None:
    console = make_console(stderr=True)
    console.print(f"\n{printable(sentence)}")
    for command in commands:
        console.print(f"  {printable(command)}", style="bold cyan")


def _print_title(console: Console, request: Request) -> None:
    share, total = request.share, len(request.grid.jobs)
    chosen = "" if len(request.jobs) == total else f"{len(request.jobs):,} of "
    which = "" if share.index == EVERY_SHARE else f" (share {share.index} of {share.total})"
    name, tuned = (
        printable(request.experiment.sweep.name),
        " to choose from" * bool(request.grid.tuning),
    )
    needs = printable(", ".join(request.experiment.places))
    which += f", after {needs}" * bool(needs)
    console.print(Text.assemble((name, "bold"), f": {chosen}{count(total, 'job')}{tuned}{which}"))


def _print_jobs(console: Console, request: Request, jobs: Sequence[Job], keys: list[str]) -> None:
    """The grid's axes come first, then what follows from them."""
    if jobs:
        axes = request.grid.axis_keys
        stages = list(request.experiment.places)
        paths = [
            key for key, value in jobs[0].params.items() if is_needed_path(value, jobs[0].needs)
        ]
        others = [key for key in keys if key not in axes and key not in paths]
        rows = [
            [
                (short_id(job.id), "dim"),
                *parameter_cells(job.params, axes),
                *(_needs_cell((job.needs or {})[stage]) for stage in stages),
                *parameter_cells(job.params, others),
            ]
            for job in jobs
        ]
        headers = ["id", *axes, *(f"needs {stage}" for stage in stages), *others]
        print_table(console, headers, rows, essential=1 + len(axes))


def _needs_cell(ids: Sequence[str]) -> Cell:
    first = "the winner" if ids[0].startswith(SEARCH) else short_id(ids[0])
    return first + f" +{len(ids) - 1:,}" * bool(ids[1:]), "dim"


def _print_summary(console: Console, started: Started) -> None:
    request, before, facts = started.draft.request, started.before, started.facts
    if request:
        _print_title(console, request)
    is_tuned = started.draft.plan.tuning is not None
    if request and is_tuned and started.granted:
        show_rungs(request)
    elif request and before is not None and not is_tuned:
        to_run = [job for job in request.jobs if job.id in before and before[job.id].needs_attempt]
        shown = to_run[:_JOBS_IN_SUMMARY]
        _print_jobs(console, request, shown, varying_keys(job.params for job in shown))
        if len(to_run) > len(shown):
            console.print(f"... and {len(to_run) - len(shown):,} more", style="dim")
        console.print()
    if before is not None:
        jobs = _job_counts(started.granted, before.values())
        if is_tuned:
            jobs = "as the search decides" if started.granted else "the search is over, or queued"
        facts = {"Jobs": jobs, **facts, "Folder": near_path(started.draft.folder.path)}
    width = max(map(len, [*facts, *started.failures]), default=0) + 2
    for lines, style in ((facts, ""), (started.failures, "red")):
        for name, fact in lines.items():
            console.print(
                Text.assemble((name.ljust(max(width, 9)), "bold"), (printable(fact), style))
            )


def _status_command(name: str) -> str:
    return shlex.join(["gen-sweep", "status", name])


def _tmuxp() -> str:
    """Ours is not on PATH under pipx, or in a virtualenv that has not been activated."""
    beside_python = os.path.join(os.path.dirname(sys.executable), "tmuxp")
    return beside_python if not shutil.which("tmuxp") and os.path.exists(beside_python) else "tmuxp"


def _job_counts(granted: int, priors: Collection[Prior]) -> str:
    again = Counter(prior.state for prior in priors if prior.needs_attempt and prior.attempts)
    left = Counter(prior.state for prior in priors if not prior.needs_attempt)
    text = "nothing to run"
    if granted:
        text = f"{granted:,} to run"
    if again:
        text += f" (again: {', '.join(f'{n:,} {state}' for state, n in again.items())})"
    return text + "".join(f", {number:,} already {state}" for state, number in left.items())
