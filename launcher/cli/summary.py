"""What a launch, or a dry run on a terminal, tells the user."""

from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from ..backends.workspace import Workspace, worker_windows
from ..planning.jobs import Job, program_words
from ..planning.selection import EVERY_SHARE, varying_keys
from ..planning.shell import shell_words
from ..running.launch import Launch
from ..running.request import Request
from ..state.status import LastAttempt
from ..text import count, duration, printable, short_id
from .flags import warn
from .tables import make_console, near_path, parameter_cells, print_table

_JOBS_IN_SUMMARY = 12


def show_dry_run(request: Request) -> None:
    console = make_console()
    _print_title(console, request)
    keys = varying_keys(job.params for job in request.jobs)
    _print_jobs(console, request, request.jobs, keys)
    if request.jobs:
        program = shell_words(program_words(request.experiment.sweep))
        common = "".join(p.shell for p in request.jobs[0].parameters if p.key not in keys)
        console.print(f"\nEvery job runs:\n {printable(program + common)}")
        console.print("For each job's whole command, pipe this to cat or less.", style="dim")


def show_launch(request: Request | None, launched: Launch, more: Mapping[str, str]) -> None:
    console = make_console(stderr=True)
    for note in (*launched.notes, *_silent_hosts(list(launched.before.values()))):
        warn(note)
    if request:
        _print_title(console, request)
        to_run = [job for job in request.jobs if launched.before[job.id].needs_attempt]
        shown = to_run[:_JOBS_IN_SUMMARY]
        _print_jobs(console, request, shown, varying_keys(job.params for job in shown))
        if len(to_run) > len(shown):
            console.print(f"... and {len(to_run) - len(shown):,} more", style="dim")
        console.print()

    facts = {"Jobs": _job_counts(launched), **more, "Folder": near_path(launched.folder.path)}
    for name, fact in facts.items():
        console.print(Text.assemble((f"{name:9}", "bold"), printable(fact)))


def local_facts(launched: Launch, workspace: Workspace | None) -> dict[str, str]:
    if not launched.granted:
        return {}
    return {"Workers": _workers(launched, workspace), "GPUs": str(launched.devices)}


def show_title(request: Request) -> None:
    _print_title(make_console(stderr=True), request)


def say_next(sentence: str, *commands: str) -> None:
    console = make_console(stderr=True)
    console.print(f"\n{printable(sentence)}")
    for command in commands:
        console.print(f"  {printable(command)}", style="bold cyan")


def _print_title(console: Console, request: Request) -> None:
    share, total = request.share, len(request.grid.jobs)
    chosen = "" if len(request.jobs) == total else f"{len(request.jobs):,} of "
    which = "" if share.index == EVERY_SHARE else f" (share {share.index} of {share.total})"
    name = printable(request.experiment.sweep.name)
    console.print(Text.assemble((name, "bold"), f": {chosen}{count(total, 'job')}{which}"))


def _print_jobs(console: Console, request: Request, jobs: Sequence[Job], keys: list[str]) -> None:
    """The grid's axes come first, then what follows from them."""
    if jobs:
        axes = request.grid.axis_keys
        columns = [*axes, *(key for key in keys if key not in axes)]
        rows = [[(short_id(j.id), "dim"), *parameter_cells(j.params, columns)] for j in jobs]
        print_table(console, ["id", *columns], rows, essential=1 + len(axes))


def _job_counts(launched: Launch) -> str:
    attempts = launched.before.values()
    again = Counter(last.state for last in attempts if last.needs_attempt and last.number)
    left = Counter(last.state for last in attempts if not last.needs_attempt)
    text = f"{launched.granted:,} to run" if launched.granted else "nothing to run"
    if again:
        text += f" (again: {', '.join(f'{n:,} {state}' for state, n in again.items())})"
    return text + "".join(f", {number:,} already {state}" for state, number in left.items())


def _workers(launched: Launch, workspace: Workspace | None) -> str:
    workers = launched.new_workers
    live = f"{launched.live_workers} already running"
    if not workers:
        return live
    earlier = f"{live}, and " if launched.live_workers else ""
    if workspace is None:
        return f"{earlier}{workers} in the foreground"
    windows = len(worker_windows(launched.folder, launched.plan, range(workers)))
    monitors = ", then monitors" if launched.plan.monitors or launched.plan.windows else ""
    return f"{earlier}{count(workers, 'pane')} in {count(windows, 'window')}{monitors}"


def _silent_hosts(attempts: Sequence[LastAttempt]) -> list[str]:
    ages: dict[str, list[float]] = {}
    for last in attempts:
        if last.state == "lost" and last.claim and last.heartbeat_age is not None:
            ages.setdefault(last.claim.host, []).append(last.heartbeat_age)
    return [
        f"{host} holds {count(len(silences), 'job')} with no heartbeat for "
        f"{duration(min(silences))}. Only a launch on {host} can tell whether they still run, "
        "so they are left alone. If they do not: gen-sweep rerun EXP --state lost --resume"
        for host, silences in ages.items()
    ]
