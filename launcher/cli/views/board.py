"""What `status` shows on a screen."""

import os
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from ...api.statuses import Overview
from ...parameters.conditions import varying_keys
from ...state.failures import group_failures
from ...state.states import JobStatus
from ...state.timing import seconds_left
from ...text import count, duration, near_path, printable, short_id
from .job_table import print_jobs
from .tables import STATE_STYLES, make_console, print_table, state_counts

_MOST_ERRORS = 5
_STATES_BY_URGENCY = (
    "running",
    "lost",
    "failed",
    "stale",
    "stopped",
    "pending",
    "not launched",
    "done",
    "pruned",
)


def show_sweeps(sweeps: Sequence[Overview]) -> None:
    """Print a line for each sweep, with how many of its jobs are in each state."""
    rows = [
        [(near_path(sweep.folder.path), "bold"), (_progress(sweep.everything).plain, "")]
        for sweep in sweeps
    ]
    if rows:
        print_table(make_console(), ["sweep", "jobs"], rows, essential=2)
    else:
        make_console(stderr=True).print(f"There is no sweep in {os.path.abspath('runs')}.")


def show_board(overview: Overview, every_row: bool) -> None:
    """Print a sweep's jobs. On a terminal, print about a screenful unless `every_row` is set."""
    console = make_console()
    room = None
    if console.is_terminal and not every_row:
        room = max(console.height - 2, 40)
    _print_board(console, overview, room)


def keep_showing(overviews: Iterable[Overview]) -> None:
    """Fill the screen with each overview in turn, for `status --watch`."""
    console = make_console()
    with console.screen():
        for overview in overviews:
            with console:  # one write, so that it does not flicker
                console.clear()
                _print_board(console, overview, console.height - 1)


def _print_board(console: Console, overview: Overview, room: int | None) -> None:
    """Print each stage's jobs, then the warnings, then each stage's totals, in `room` lines."""
    stages = [stage for stage in overview.stages if stage.everything or not stage.is_launched]
    stages = stages or [overview]
    closing = [*_warnings(console, overview), *_left_out(overview), *map(_title, stages)]
    shown = [stage for stage in stages if stage.chosen] or [stages[-1]]
    for stage in shown:
        heading = []
        if len(stages) > 1:
            heading.append(Text(printable(stage.folder.name), "bold underline"))
        _print_lines(console, heading)
        stage_room = None
        if room is not None:
            stage_room = (room - len(closing)) // len(shown) - len(heading)
        _print_stage(console, stage, stage_room)
    _print_lines(console, closing)


def _print_stage(console: Console, overview: Overview, room: int | None) -> None:
    """Print one stage. If its rows do not fit in `room` lines, print the most urgent of them."""
    chosen = [status for status in _current(overview) if not status.is_reserve]
    closing = [*_failures(chosen), *_scheduler_notes(overview.chosen), *_searches(overview)]
    closing += [*_comparisons(console, overview), *_folders(overview, chosen), Text()]
    shown = chosen
    if room is not None:
        fitting_rows = room - len(closing) - 1
        if len(chosen) > fitting_rows:
            shown = sorted(chosen, key=lambda status: _STATES_BY_URGENCY.index(status.state.name))
            shown = shown[: max(1, fitting_rows - 2)]
    if len(shown) < len(chosen):
        hidden = f"... and {len(chosen) - len(shown):,} more. --all or --where shows them."
        closing.insert(0, Text(hidden, "dim"))
    compared = [*_current(overview, overview.everything), *chosen]
    keys = varying_keys(status.job.coordinates for status in compared)
    print_jobs(console, overview, shown, keys)
    _print_lines(console, closing)


def _folders(overview: Overview, chosen: Sequence[JobStatus]) -> Iterator[Text]:
    """Say where the jobs' output is: each folder of a few jobs, or else the tree of links."""
    folder = overview.folder
    started = [status.job.id for status in chosen if status.last.number]
    if overview.names_ids or len(chosen) == 1:
        paths = filter(os.path.isdir, map(folder.job_dir, started))
        yield from (Text(printable(f"Folder: {near_path(path)}"), "dim") for path in paths)
    elif started and os.path.isdir(folder.links):
        yield Text(printable(f"Folders: {near_path(folder.links)}"), "dim")


def _print_lines(console: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        if console.is_terminal:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line)


def _warnings(console: Console, overview: Overview) -> Iterator[Text]:
    for warning in (*overview.troubles, *overview.reasons):
        for line in textwrap.wrap(printable(warning), _text_width(console)):
            yield Text(line, "yellow")


def _text_width(console: Console) -> int:
    """Return the width at which sentences are wrapped. In a pipe, they are not."""
    if console.is_terminal:
        return console.width
    return 10**6


def _comparisons(console: Console, overview: Overview) -> list[Text]:
    settling = (status for status in _current(overview) if status.plan.settling)
    tasks = {status.job.role.search for status in settling if status.job.role}
    if not tasks:
        return []
    from .settling import status_lines  # most sweeps have no use for it

    shown = [comparison for comparison in overview.comparisons if comparison.task in tasks]
    return list(status_lines(shown, _text_width(console)))


def _searches(overview: Overview) -> list[Text]:
    names = {status.job.role.search for status in _current(overview) if status.job.role}
    if not names:
        return []
    from .searches import status_lines  # most sweeps have no use for it

    lines: list[Text] = []
    for search in overview.searches:
        if search.task in names:
            lines += status_lines(search)
    return lines


def _progress(statuses: Sequence[JobStatus]) -> Text:
    """Return how many jobs are in each state, and the time left if that is known."""
    left = seconds_left(statuses)
    text = state_counts(Counter(status.state.name for status in statuses if not status.is_reserve))
    reserve = sum(status.is_reserve and status.is_live for status in statuses)
    if reserve:
        separator = ", " if text else ""
        text += Text(f"{separator}{reserve:,} in reserve", "dim")
    if left is not None:
        text += f". ETA {duration(left)}"
    return text


def _scheduler_notes(statuses: Sequence[JobStatus]) -> list[Text]:
    """Return Slurm's reasons in full, since a row has room for only a word or so."""
    reasons = Counter(
        (status.state.name, status.state.note) for status in statuses if status.state.note
    )
    if not reasons:
        return []
    lines = [Text()]
    for (state, note), number in reasons.most_common(_MOST_ERRORS):
        jobs = (f"{number:,} {state}", STATE_STYLES[state])
        lines.append(Text.assemble(jobs, printable(f": Slurm says {note}")))
    if any(state == "lost" for state, _ in reasons):
        lines.append(Text("Each task's own output is in the run folder, under slurm/.", "dim"))
    return lines


def _failures(statuses: Sequence[JobStatus]) -> list[Text]:
    """Return a line for each of the commonest errors, with a job that had it."""
    groups = group_failures(statuses)
    if not groups:
        return []
    lines = [Text()]
    for group in groups[:_MOST_ERRORS]:
        job_id, error = group[0]
        example = short_id(job_id)
        if len(group) > 1:
            example += ", ..."
        lines.append(
            Text.assemble(
                (f"{len(group):,} failed", "bold red"),
                (f" ({example})", "dim"),
                f": {printable(error)}",
            )
        )
    others = sum(len(group) for group in groups[_MOST_ERRORS:])
    if others:
        lines.append(Text(f"{others:,} failed in other ways.", "dim"))
    return lines


def _current(overview: Overview, statuses: Sequence[JobStatus] | None = None) -> list[JobStatus]:
    """Return the chosen jobs, or these, without the ended ones that the grid no longer has."""
    if statuses is None:
        statuses = overview.chosen
    if overview.names_ids:
        return list(statuses)
    return list(filter(overview.is_current, statuses))


def _left_out(overview: Overview) -> Iterator[Text]:
    """Yield a line for each kind of job that the board has no rows for."""
    for stage in overview.stages:
        if not stage.comparison:
            continue
        shown = {status.job.id for status in _current(stage)}
        hidden = sum(job_id not in shown for job_id in stage.comparison.former)
        if hidden:
            command = shlex.join(["gen-sweep", "status", near_path(stage.folder.path)])
            yield Text(f"Not in this grid: {count(hidden, 'job')}. See {command}", "dim")
    wanted = [stage for stage in overview.stages if stage.is_wanted]
    for stage in wanted:
        if stage.comparison and stage.comparison.unlaunched:
            grid = "The grid"
            if len(wanted) > 1:
                grid += f" of {printable(stage.folder.name)}"
            jobs = count(stage.comparison.unlaunched, "more job")
            yield Text(f"{grid} has {jobs}, not launched here.", "dim")


def _title(overview: Overview) -> Text:
    statuses = _current(overview)
    jobs = count(sum(not status.is_reserve for status in statuses), "job")
    name = Text(printable(overview.folder.name), "bold")
    if not (overview.is_launched or statuses):
        return Text.assemble(name, ": not launched")
    return Text.assemble(name, f": {jobs}. ", _progress(statuses))
