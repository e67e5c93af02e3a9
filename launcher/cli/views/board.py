"""What `status` shows on a screen."""

import os
import re
import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from ...api.statuses import Overview
from ...metrics.progress import ProgressReader
from ...parameters.conditions import varying_keys
from ...parameters.jobs import SEARCH
from ...state.facts import Wait
from ...state.states import JobStatus
from ...state.timing import seconds_left, seconds_silent, seconds_taken
from ...store.hosts import host_troubles
from ...text import count, duration, near_path, printable, short_id
from .tables import STATE_STYLES, Cell, make_console, parameter_cells, print_table, state_counts

_MOST_ERRORS = 5
_URGENCY = (
    *("running", "lost", "failed", "stale", "stopped", "pending", "not launched", "done", "pruned"),
)


def show_sweeps(sweeps: Sequence[Overview]) -> None:
    rows = [
        [(near_path(s.folder.path), "bold"), (_progress(s.everything).plain, "")] for s in sweeps
    ]
    if rows:
        print_table(make_console(), ["sweep", "jobs"], rows, essential=2)
    else:
        make_console(stderr=True).print(f"There is no sweep in {os.path.abspath('runs')}.")


def show_board(overview: Overview, every_row: bool) -> None:
    console = make_console()
    has_room = every_row or not console.is_terminal
    _print_board(console, overview, None if has_room else max(console.height - 2, 40))


def keep_showing(overviews: Iterable[Overview]) -> None:
    console = make_console()
    with console.screen():
        for overview in overviews:
            with console:  # one write, so that it does not flicker
                console.clear()
                _print_board(console, overview, console.height - 1)


def _print_board(console: Console, overview: Overview, room: int | None) -> None:
    """Each stage, and then the warnings and a line for each."""
    stages = [stage for stage in overview.stages if stage.everything] or [overview]
    said = (printable(text) for text in (*overview.troubles, *overview.reasons))
    width = console.width if console.is_terminal else 10**6
    warnings = (Text(line, "yellow") for text in said for line in textwrap.wrap(text, width))
    closing = [*warnings, *_left_out(overview), *map(_title, stages)]
    shown = [stage for stage in stages if stage.chosen] or stages[-1:]
    for stage in shown:
        heading = [Text(printable(stage.folder.name), "bold underline")] if stages[1:] else []
        _print_lines(console, heading)
        own = None if room is None else (room - len(closing)) // len(shown) - len(heading)
        _print_stage(console, stage, own)
    _print_lines(console, closing)


def _print_stage(console: Console, overview: Overview, room: int | None) -> None:
    """If the rows do not fit in `room` lines, those that most need a look are shown."""
    shown = chosen = [status for status in _current(overview) if not status.is_reserve]
    closing = [*_failures(chosen), *_reasons(overview.chosen), *_searches(overview), Text()]
    if room is not None and len(chosen) > (fitting := room - len(closing) - 1):
        shown = sorted(chosen, key=lambda status: _URGENCY.index(status.state.name))
        shown = shown[: max(1, fitting - 2)]
        hidden = f"... and {len(chosen) - len(shown):,} more. --all or --where shows them."
        closing[:0] = [Text(hidden, "dim")] * (len(shown) < len(chosen))
    keys = varying_keys(
        status.job.coordinates for status in (*_current(overview, overview.everything), *chosen)
    )
    _print_jobs(console, overview, shown, keys)
    _print_lines(console, closing)


def _print_lines(console: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        if console.is_terminal:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line)


def _searches(overview: Overview) -> list[Text]:
    if not (names := {s.job.role.search for s in _current(overview) if s.job.role}):
        return []
    from .searches import status_lines  # which most sweeps have no use for

    return [line for one in overview.searches if one.task in names for line in status_lines(one)]


def _progress(statuses: Sequence[JobStatus]) -> Text:
    left = seconds_left(statuses)
    counts = state_counts(
        Counter(status.state.name for status in statuses if not status.is_reserve)
    )
    if reserve := sum(status.is_reserve and status.is_live for status in statuses):
        counts += Text(f"{', ' * bool(counts)}{reserve:,} in reserve", "dim")
    return counts if left is None else counts + f". ETA {duration(left)}"


def _print_jobs(
    console: Console, overview: Overview, statuses: Sequence[JobStatus], keys: list[str]
) -> None:
    started = [s.last.claim if not s.is_pending else None for s in statuses]
    progress = ProgressReader(overview.folder, overview.everything)
    metrics = [claim and progress.of(s) for s, claim in zip(statuses, started, strict=True)]
    troubled = host_troubles(overview.folder)
    names = {metric[0] for metric in metrics if metric}
    one_name = _brief(names.pop()) if len(names) == 1 else None
    columns = {
        "time": ["" if (t := seconds_taken(s)) is None else duration(t) for s in statuses],
        one_name or "metric": [
            "" if not m else f"{m[1]:.4g}" if one_name else f"{_brief(m[0])} {m[1]:.4g}"
            for m in metrics
        ],
        "progress": [f"{m.progress:.0%}" if m and m.progress is not None else "" for m in metrics],
        "host": [
            status.host or (claim.host.partition(".")[0] if claim else "")
            for status, claim in zip(statuses, started, strict=True)
        ],
        "gpu": [((claim and claim.gpu) or "")[:12] for claim in started],
        "": ["unreachable" if s.host in troubled else _remarks(overview, s) for s in statuses],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    rows: list[list[Cell]] = [
        [
            (short_id(status.job.id), "dim"),
            (status.state.name, STATE_STYLES[status.state.name]),
            *parameter_cells(status.params, keys),
            *((printable(cells[row]), "") for cells in columns.values()),
        ]
        for row, status in enumerate(statuses)
    ]
    headers = ["id", "state", *keys, *columns]
    print_table(console, headers, rows, essential=len(headers), whole=2)


def _brief(metric: str) -> str:
    """A training figure keeps its prefix, or it would pass for an evaluation."""
    return metric if metric.startswith("train/") else metric.rpartition("/")[2]


def _reasons(statuses: Sequence[JobStatus]) -> list[Text]:
    """Slurm's, in full: a row has room for only a word or so."""
    reasons = Counter(
        (status.state.name, status.state.note) for status in statuses if status.state.note
    )
    lines = [
        Text.assemble((f"{n:,} {state}", STATE_STYLES[state]), printable(f": Slurm says {note}"))
        for (state, note), n in reasons.most_common(_MOST_ERRORS)
    ]
    if any(state == "lost" for state, _ in reasons):
        lines.append(Text("Each task's own output is in the run folder, under slurm/.", "dim"))
    return [Text(), *lines] if lines else []


def _failures(statuses: Sequence[JobStatus]) -> list[Text]:
    """Grouped by their last error line, numbers aside: no two memory errors have the same."""
    groups = defaultdict(list)
    for status in statuses:
        if status.state.name == "failed" and (outcome := status.last.outcome):
            error = outcome.error or f"exit code {outcome.exit_code}, with no output"
            kind = re.sub(r"(0x[0-9a-f]+|[0-9.]+)", "0", outcome.error) if outcome.error else error
            groups[kind].append((status.job.id, error))
    ranked = sorted(groups.values(), key=len, reverse=True)
    lines = [
        Text.assemble(
            (f"{len(group):,} failed", "bold red"),
            (f" ({short_id(group[0][0])}{', ...' if len(group) > 1 else ''})", "dim"),
            f": {printable(group[0][1])}",
        )
        for group in ranked[:_MOST_ERRORS]
    ]
    if others := sum(map(len, ranked[_MOST_ERRORS:])):
        lines.append(Text(f"{others:,} failed in other ways.", "dim"))
    return [Text(), *lines] if lines else []


def _current(overview: Overview, statuses: Sequence[JobStatus] | None = None) -> list[JobStatus]:
    """Return the chosen jobs, or these, without the ended ones that the grid no longer has."""
    if statuses is None:
        statuses = overview.chosen
    if overview.names_ids:
        return list(statuses)
    return [s for s in statuses if overview.in_grid(s) is not False or s.is_live]


def _left_out(overview: Overview) -> Iterator[Text]:
    """Yield a line for each kind of job that the board has no rows for."""
    for stage in overview.stages:
        former = stage.comparison.former if stage.comparison else ()
        shown = {status.job.id for status in _current(stage)}
        hidden = sum(job_id not in shown for job_id in former)
        if hidden:
            command = shlex.join(["gen-sweep", "status", near_path(stage.folder.path)])
            yield Text(f"Not in this grid: {count(hidden, 'job')}. See {command}", "dim")
    if overview.comparison and overview.comparison.unlaunched:
        jobs = count(overview.comparison.unlaunched, "more job")
        yield Text(f"The grid has {jobs}, not launched here.", "dim")


def _title(overview: Overview) -> Text:
    statuses = _current(overview)
    jobs = count(sum(not status.is_reserve for status in statuses), "job")
    name = Text(printable(overview.folder.name), "bold")
    return Text.assemble(name, f": {jobs}. ", _progress(statuses))


def _remarks(overview: Overview, status: JobStatus) -> str:
    remarks = _pending_remarks(status) if status.is_pending else _attempt_remarks(overview, status)
    if overview.in_grid(status) is False:
        remarks.append("not in the grid")
    return ", ".join(remarks)


def _pending_remarks(status: JobStatus) -> list[str]:
    last = status.last
    if status.waits:
        return [_needs_remark(status.waits)]
    is_at_rung = last.outcome is not None and last.outcome.is_paused and status.search is not None
    if is_at_rung or status.entry.plan_in_force.pauses(status.job.id):
        return ["paused"]
    if status.state.note:
        return [status.state.note]
    if last.number:
        return [f"{last.state} before"]
    return []


def _needs_remark(waits: Sequence[Wait]) -> str:
    first = min(waits, key=lambda wait: wait.is_coming)
    words = ["waits for" if first.is_coming else "held back by", first.stage]
    if not first.id.startswith(SEARCH):
        words.append(short_id(first.id))
    if len(waits) > 1:
        words.append(f"+{len(waits) - 1:,}")
    return " ".join(words)


def _attempt_remarks(overview: Overview, status: JobStatus) -> list[str]:
    last = status.last
    remarks = []
    if status.state.note:
        remarks.append(status.state.note)
    if last.outcome and status.state.name == "failed":
        remarks.append(f"exit {last.outcome.exit_code}")
    if last.orphans:
        remarks.append("no worker")
    if last.is_deleted and not status.is_done:
        remarks.append("folder deleted")
    silent = seconds_silent(overview.folder, status)
    if silent:
        remarks.append(f"silent {duration(silent)}")
    if last.heartbeat_age is not None:
        remarks.append(f"seen {duration(last.heartbeat_age)} ago")
    if last.number > 1 and not status.search:
        remarks.append(f"try {last.number}")
    return remarks
