"""The table that `status` shows, with a row for each job."""

from collections.abc import Sequence

from rich.console import Console

from ...api.statuses import Overview
from ...metrics.progress import ProgressReader
from ...parameters.jobs import SEARCH
from ...state.facts import Wait
from ...state.states import JobStatus, Latest
from ...state.timing import seconds_silent, seconds_taken
from ...store.hosts import host_troubles
from ...text import duration, printable, short_id
from .tables import STATE_STYLES, Cell, parameter_cells, print_table


def print_jobs(
    console: Console, overview: Overview, statuses: Sequence[JobStatus], keys: list[str]
) -> None:
    """Print each job's id, its state, its parameters in `keys`, and whatever else is known."""
    columns = _columns(overview, statuses)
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


def _columns(overview: Overview, statuses: Sequence[JobStatus]) -> dict[str, list[str]]:
    """Return the columns that follow the parameters, by their header. Empty ones are left out."""
    reader = ProgressReader(overview.folder, overview.everything)
    metrics = [_latest_metric(reader, status) for status in statuses]
    names = {metric.name for metric in metrics if metric}
    shared_name = ""
    if len(names) == 1:
        shared_name = _brief(names.pop())
    unreachable = host_troubles(overview.folder)
    labels = [""] * len(statuses)
    if len({code.label for code in set(overview.codes.values())}) > 1:
        labels = [_code_label(overview, status) for status in statuses]
    columns = {
        "code": labels,
        "time": [_time(status) for status in statuses],
        shared_name or "metric": [_value(metric, with_name=not shared_name) for metric in metrics],
        "progress": [_percent_done(metric) for metric in metrics],
        "host": [_host(status) for status in statuses],
        "gpu": [_gpu(status) for status in statuses],
        "": [_remarks(overview, status, status.host in unreachable) for status in statuses],
    }
    return {header: cells for header, cells in columns.items() if any(cells)}


def _code_label(overview: Overview, status: JobStatus) -> str:
    code = overview.codes.get(status.job.id)
    if code is None:
        return ""
    return code.label


def _latest_metric(reader: ProgressReader, status: JobStatus) -> Latest | None:
    if status.is_pending or not status.last.claim:
        return None
    return reader.of(status)


def _time(status: JobStatus) -> str:
    seconds = seconds_taken(status)
    if seconds is None:
        return ""
    return duration(seconds)


def _value(metric: Latest | None, with_name: bool) -> str:
    if metric is None:
        return ""
    if with_name:
        return f"{_brief(metric.name)} {metric.value:.4g}"
    return f"{metric.value:.4g}"


def _brief(metric: str) -> str:
    """Return a metric's name without its prefix."""
    if metric.startswith("train/"):  # without the prefix, it would pass for an evaluation
        return metric
    return metric.rpartition("/")[2]


def _percent_done(metric: Latest | None) -> str:
    if metric is None or metric.progress is None:
        return ""
    return f"{metric.progress:.0%}"


def _host(status: JobStatus) -> str:
    if status.host:
        return status.host
    if status.is_pending or not status.last.claim:
        return ""
    return status.last.claim.host.partition(".")[0]


def _gpu(status: JobStatus) -> str:
    if status.is_pending or not status.last.claim:
        return ""
    return (status.last.claim.gpu or "")[:12]


def _remarks(overview: Overview, status: JobStatus, is_unreachable: bool) -> str:
    if is_unreachable:
        return "unreachable"
    if status.is_pending:
        remarks = _pending_remarks(status)
    else:
        remarks = _attempt_remarks(overview, status)
    code = overview.codes.get(status.job.id)
    if code and code.is_mixed:
        remarks.append("ran both versions")
    elif code and code.is_outdated and status.last.state != "failed":
        remarks.append("outdated")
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
    if last.is_void:
        return ["to run again"]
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
