"""What a format is asked for, what it answers, and how the formats read numbers."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..store.job_folders import without_kept
from .clocks import Clock

_PRINTED = re.compile(r"(?:tensor|array|Array|np\.\w+|tf\.Tensor)\(([^,()\[\]]+)(?:,.*)?\)")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_CONTINENTAL = re.compile(r"[-+\u2212]?(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_IN_STORE = re.compile(r"/(?:[0-9a-f]{32}|m-[0-9a-f]{32}|plots)/metrics/(.+?)(?:\.tsv)?$")
_NO_VALUE = frozenset(("", "-", "n/a", "na", "#n/a", "none", "null"))


@dataclass(frozen=True)
class Query:
    """The metric that a format is asked to read, and what is known of the job that wrote it."""

    key: str
    step_key: str | None = None
    """The key of the steps, if the user has named it."""
    is_whole: bool = True
    """Whether the writer has finished, so that a last line needs no ending."""
    restarts: int = 0
    """How many attempts the job has had after its first."""
    has_offsets: bool = False
    """Whether the worker has recorded how long the files were before each later attempt."""
    attempt_offsets: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """This has the offsets in each file at which a later attempt went on writing."""
    is_any_name: bool = False
    """Whether this is the last resort, at which an unnamed curve is read under any name."""
    only_newest: bool = False
    """Whether only the newest value is wanted, so that the middle of a file may be left out."""
    is_timed: bool = False
    """Whether each series is to have its clock, if the file has one."""

    def with_key(self, key: str) -> "Query":
        return replace(self, key=key)


NAMES = Query("", is_whole=False, only_newest=True)
"""A format follows a file with this query to list its metrics."""


class Start(NamedTuple):
    """The job began, or began again, at this step, after a series had this many values."""

    values_before: int
    step: float


@dataclass
class Series:
    """One file's values of one metric, in the order written."""

    path: str
    steps: Sequence[float]
    values: Sequence[float]
    step_key: str | None = None
    """The key of the steps. It is None if the file has none, and `steps` counts from 1."""
    part: str = ""
    """A name such as `val`, if one file holds the metric for several parts."""
    times: tuple[float, float] | None = None
    """When the first and last values were written, if the file says."""
    is_summary: bool = False
    """Whether this only repeats a figure for a dashboard, and so gives way to any other series."""
    unreadable: int = 0
    """How many rows were cut off or damaged, or had text for a value."""
    ends_unreadable: bool = False
    """Whether the last value is such text, so that the one before is not the job's last."""
    ends_blank: bool = False
    """Whether the rows go on with empty cells where values were due, which may stand for NaN."""
    others: list[str] = field(default_factory=list)
    """The paths of any more files that went into this series."""
    starts: list[Start] = field(default_factory=list)
    attempt_indices: Sequence[int] = ()
    """How many values there were at each of the file's `attempt_offsets`."""
    is_figure: bool = False
    """Whether this is a lone figure, such as a logger's latest, which gives way to a curve."""
    has_named_step: bool | None = None
    """Whether the file has the step that the user named. It is None if steps have no name there."""
    clock: Clock | None = None
    """The time of each value, if the query asks for it and the file says."""

    @property
    def has_values(self) -> bool:
        return len(self.values) > 0

    @property
    def is_curve(self) -> bool:
        """Whether it has values, and is neither a lone figure nor a summary."""
        return self.has_values and not (self.is_figure or self.is_summary)

    @property
    def first_step(self) -> float | None:
        """The step at which the job began to write this series, if it has written anything."""
        if self.starts and self.starts[0].values_before == 0:
            return self.starts[0].step
        return next(iter(self.steps[:1]), None)


def logger_of(path: str, is_events: bool) -> str:
    """Return a key that is the same for all the files that one logger wrote.

    A logger that starts again changes the numbers in its path, as in version_1.
    """
    folder, name = os.path.split(without_kept(path))
    if is_events:  # an event file's name holds its time and host
        name = "events"
    return without_numbers(f"{folder}/{name}")


def without_numbers(text: str) -> str:
    """Return a text with each number, date field or hexadecimal id in it replaced by 0."""
    return re.sub(r"[0-9a-f]*[0-9][0-9a-f]*", "0", text)


def name_of_file(path: str) -> str:
    """Return the name of the metric in a file that is named after it."""
    return re.sub(r"\.(csv|tsv|txt|dat|log|npy)$", "", os.path.basename(path))


def name_in_store(path: str) -> str | None:
    """Return a metric's whole name, if this is its file in MLflow's or DVCLive's folder.

    Both keep `eval/score` in a file called `score`, in a folder called `eval`.
    """
    match = _IN_STORE.search(path)
    if match is None:
        return None
    return match[1]


def as_numbers(cells: Sequence[Any]) -> list[Any]:
    """Return each cell as a float, or as None if it is no number."""
    try:
        return list(map(float, cells))  # the usual case, and much faster
    except (TypeError, ValueError, OverflowError):
        return [None if cell is None else as_number(cell) for cell in cells]


def as_number(value: Any) -> float | None:
    """Return a logged value as a float, or None if it is no number.

    This also reads text such as 10,000, a printed tensor, and Sacred's wrapping of NumPy's numbers.
    """
    if isinstance(value, dict) and "py/object" in value:
        value = value.get("value")
    try:
        return float(value)
    except ValueError:
        text = value.strip()
        printed = _PRINTED.fullmatch(text)
        if printed:
            return as_number(printed[1])
        if text.startswith("\u2212"):  # a typographic minus sign
            return as_number(f"-{text[1:]}")
        if _GROUPED.fullmatch(text):
            return float(text.replace(",", ""))
        return None
    except (TypeError, OverflowError):
        return None


def is_no_value(cell: Any) -> bool:
    """Return whether a cell is empty on purpose, as with `n/a`, and not just unreadable."""
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _NO_VALUE)


def with_decimal_points(rows: Sequence[dict[str, str]]) -> Sequence[dict[str, str]]:
    """Rewrite numbers such as 1.000,5 as 1000.5, in a table whose delimiter is not the comma.

    If any number has a decimal comma, then 1.000 is a thousand throughout the table.
    """
    if not has_decimal_comma(cell for row in rows for cell in row.values()):
        return rows
    return [{key: with_decimal_point(cell) for key, cell in row.items()} for row in rows]


def has_decimal_comma(cells: Iterable[str]) -> bool:
    return any("," in cell and _CONTINENTAL.fullmatch(cell.strip()) for cell in cells)


def with_decimal_point(cell: str) -> str:
    if _CONTINENTAL.fullmatch(cell.strip()):
        return re.sub(r"[.\s]", "", cell).replace(",", ".")
    return cell
