"""What a launch, or a dry run on a terminal, tells the user."""

import os
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from rich.console import Console
from rich.status import Status as Spinner
from rich.text import Text

from ...api.starting import Launch, expected_rungs, planned_comparisons
from ...backends.local.workspace import tmux_attach
from ...backends.protocol import HostsChecked, Started, Waiting
from ...backends.registry import LOCAL
from ...launch.grants import Prior
from ...loading.request import Request
from ...parameters.conditions import varying_keys
from ...parameters.jobs import SEARCH, Job
from ...parameters.shell import shell_words
from ...planning.needs import is_needed_path
from ...planning.replacements import replacement_lines
from ...planning.shares import EVERY_SHARE
from ...planning.sweep import program_words
from ...text import count, near_path, printable, short_id
from .tables import Cell, make_console, parameter_cells, print_table, state_counts

_JOBS_IN_SUMMARY = 12


class LaunchView:
    """Shows a launch's progress events as they come, and then says what to do next.

    `typed` is how the commands that it suggests name the sweep.
    """

    def __init__(self, typed: str, in_tmux: bool, only_plan: bool) -> None:
        self._typed = typed
        self._in_tmux = in_tmux
        self._only_plan = only_plan
        self._console = make_console(stderr=True)
        self._spinner: Spinner | None = None
        self._has_checked = False
        self._local_starts: list[Started] = []

    def show(self, event: HostsChecked | Started | Waiting) -> None:
        """Show one progress event."""
        if isinstance(event, HostsChecked):
            if not self._has_checked or any(host.problems for host in event.hosts):
                show_checks(event)
            self._has_checked = True
        elif isinstance(event, Started):
            _print_summary(self._console, event)
            if event.backend == LOCAL:
                self._local_starts.append(event)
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
        """Say how the launch ended, or how to follow it if it goes on."""
        self._advise()
        status = [_status_command(self._typed)]
        if is_smoke:
            status = [_scratch_status(each) for each in launch.requests if each.wanted is not None]
        if launch.counts is None:
            if any(started.backend != LOCAL for started in launch.starts) or (
                launch.ids and not launch.starts
            ):
                say_next("Follow it with:", *status)
            return
        self._console.print(
            Text.assemble("\nEnded: ", state_counts(launch.counts) or "no jobs", ".")
        )
        if not launch.ok and is_smoke and launch.counts.keys() == {"done"}:
            say_next("The jobs ran, but they could not be scored. Their folders are kept:", *status)
        elif not launch.ok:
            say_next("Launching again runs what is not done. For each job's state:", *status)
        elif is_smoke:
            say_next("Every task ran. The scratch folder is removed.")

    def _advise(self) -> None:
        """Say how to load or follow what was launched here. Call this once all stages started."""
        starts = self._local_starts
        self._local_starts = []
        if not (starts and self._in_tmux):
            return
        started = max(
            starts, key=lambda start: (bool(start.session), start.new_workers, start.granted)
        )
        status = _status_command(self._typed)
        taken = "The workers that are running will take these jobs."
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
    """Print a row for each host, with what its check found."""
    rows: list[list[Cell]] = []
    for host in checked.hosts:
        verdict = ("failed", "bold red") if host.problems else ("ok", "green")
        row = [(host.name, "bold"), verdict]
        disk = {None: "", True: "shared", False: "own"}[host.shares_disk]
        for fact in (host.slots, disk, host.gpus, host.directory):
            row.append((printable(str(fact or "")), ""))
        rows.append(row)
    console = make_console(stderr=True)
    headers = ["host", "check", "slots", "disk", "GPUs", "directory"]
    print_table(console, headers, rows, essential=len(headers), whole=4)
    console.print()


def show_dry_run(requests: Sequence[Request]) -> None:
    """Print a table of each stage's jobs, and the part of the command that they share."""
    console = make_console()
    for request in requests[:-1]:
        _print_stage(console, request)
        console.print()
    _print_stage(console, requests[-1])
    if any(request.jobs for request in requests):
        console.print("For each job's whole command, pipe this to cat or less.", style="dim")


def _print_stage(console: Console, request: Request) -> None:
    _print_title(console, request)
    keys = varying_keys(job.params for job in request.jobs)
    shown = request.jobs
    if request.grid.tuning:
        shown = shown[:_JOBS_IN_SUMMARY]
    _print_jobs(console, request, shown, keys)
    if request.jobs:
        program = shell_words(program_words(request.experiment.sweep))
        parameters = request.jobs[0].parameters
        common = "".join(parameter.shell for parameter in parameters if parameter.key not in keys)
        console.print(f"\nEvery job runs:\n {printable(program + common)}")


def show_replaced(request: Request) -> None:
    """Print each of the experiment's values that `good_config` or a winner replaces."""
    console = make_console(stderr=True)
    for line in replacement_lines(request.grid.replaced):
        console.print(Text(printable(line)), soft_wrap=True)


def show_rungs(request: Request) -> None:
    """Print the rungs that a tuned sweep's searches are expected to go through."""
    rungs = expected_rungs(request)
    if not rungs:
        return
    from .searches import print_forecast

    console = make_console(stderr=True)
    console.print()
    searches = {job.role and job.role.search for job in request.jobs}
    print_forecast(console, rungs, len(searches))


def show_comparisons(request: Request) -> None:
    """Print the comparisons that a sweep with `settle` is to make."""
    comparisons = planned_comparisons(request)
    if not comparisons:
        return
    from .settling import print_comparisons

    console = make_console(stderr=True)
    console.print()
    print_comparisons(console, comparisons, len(request.jobs))


def say_next(sentence: str, *commands: str) -> None:
    """Print a sentence, and under it the commands that the user may want to run next."""
    console = make_console(stderr=True)
    console.print(f"\n{printable(sentence)}")
    for command in commands:
        console.print(f"  {printable(command)}", style="bold cyan")


def _print_title(console: Console, request: Request) -> None:
    total = len(request.grid.jobs)
    text = count(total, "job")
    if len(request.jobs) != total:
        text = f"{len(request.jobs):,} of {text}"
    if request.grid.tuning and request.grid.tuning.settle:
        text += " at most"
    elif request.grid.tuning:
        text += " to choose from"
    if request.share.index != EVERY_SHARE:
        text += f" (share {request.share.index} of {request.share.total})"
    needs = printable(", ".join(request.experiment.places))
    if needs:
        text += f", after {needs}"
    name = printable(request.experiment.sweep.name)
    console.print(Text.assemble((name, "bold"), f": {text}"))


def _print_jobs(console: Console, request: Request, jobs: Sequence[Job], keys: list[str]) -> None:
    """Print a row for each job. The grid's axes come first, and then what follows from them."""
    if not jobs:
        return
    axes = request.grid.axis_keys
    stages = list(request.experiment.places)
    paths = [key for key, value in jobs[0].params.items() if is_needed_path(value, jobs[0].needs)]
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
    if ids[0].startswith(SEARCH):
        text = "the winner"
    else:
        text = short_id(ids[0])
    if len(ids) > 1:
        text += f" +{len(ids) - 1:,}"
    return text, "dim"


def _print_summary(console: Console, started: Started) -> None:
    request = started.draft.request
    before = started.before
    is_tuned = started.draft.plan.tuning is not None
    if request:
        _print_title(console, request)
        show_replaced(request)
        if is_tuned and started.granted:
            show_rungs(request)
            show_comparisons(request)
        elif before is not None and not is_tuned:
            _print_jobs_to_run(console, request, before)
    facts = started.facts
    if before is not None:
        if not is_tuned:
            jobs = _job_counts(started.granted, before.values())
        elif started.draft.plan.settling and started.granted:
            jobs = "until each comparison is settled"
        elif started.draft.plan.settling:
            jobs = "no comparison can use another seed, or they are queued"
        elif started.granted:
            jobs = "as the search decides"
        else:
            jobs = "the search is over, or queued"
        facts = {"Jobs": jobs, **facts, "Folder": near_path(started.draft.folder.path)}
    _print_facts(console, facts, started.failures)


def _print_jobs_to_run(console: Console, request: Request, before: Mapping[str, Prior]) -> None:
    to_run = [job for job in request.jobs if job.id in before and before[job.id].needs_attempt]
    shown = to_run[:_JOBS_IN_SUMMARY]
    _print_jobs(console, request, shown, varying_keys(job.params for job in shown))
    if len(to_run) > len(shown):
        console.print(f"... and {len(to_run) - len(shown):,} more", style="dim")
    console.print()


def _print_facts(console: Console, facts: Mapping[str, str], failures: Mapping[str, str]) -> None:
    longest_heading = max(map(len, [*facts, *failures]), default=0)
    width = max(longest_heading + 2, 9)
    for lines, style in ((facts, ""), (failures, "red")):
        for heading, text in lines.items():
            console.print(Text.assemble((heading.ljust(width), "bold"), (printable(text), style)))


def _status_command(name: str) -> str:
    return shlex.join(["gen-sweep", "status", name])


def _scratch_status(request: Request) -> str:
    """Return the command that shows a sweep's smoke test, which its file does not name."""
    command = _status_command(near_path(str(request.experiment.run_folder)))
    if request.earlier:
        command += " --stage '*'"
    return command


def _tmuxp() -> str:
    """Return how to run tmuxp. Ours is not on PATH under pipx, or in an inactive virtualenv."""
    beside_python = os.path.join(os.path.dirname(sys.executable), "tmuxp")
    if not shutil.which("tmuxp") and os.path.exists(beside_python):
        return beside_python
    return "tmuxp"


def _job_counts(granted: int, priors: Collection[Prior]) -> str:
    """Return text such as "5 to run (again: 2 failed), 3 already done"."""
    again = Counter(prior.state for prior in priors if prior.needs_attempt and prior.attempts)
    skipped = Counter(prior.state for prior in priors if not prior.needs_attempt)
    text = "nothing to run"
    if granted:
        text = f"{granted:,} to run"
    if again:
        states = ", ".join(f"{number:,} {state}" for state, number in again.items())
        text += f" (again: {states})"
    for state, number in skipped.items():
        text += f", {number:,} already {state}"
    return text
