"""What a format is asked for, what it answers, and how the formats read numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_PRINTED = re.compile(r"(?:tensor|array|Array|np\.\w+|tf\.Tensor)\(([^,()\[\]]+)(?:,.*)?\)")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_CONTINENTAL = re.compile(r"[-+\u2212]?(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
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


@dataclass
class Series:
    """One file's values of one metric, in the order written."""

    path: str
    steps: list[float]
    values: list[float | None]
    """A value of None says only that the job began, or began again, at that step."""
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
    others: list[str] = field(default_factory=list)
    """The paths of any more files that went into this series."""

    @property
    def has_values(self) -> bool:
        return self.values.count(None) < len(self.values)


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
    cells = (cell for row in rows for cell in row.values())
    if not any("," in cell and _CONTINENTAL.fullmatch(cell.strip()) for cell in cells):
        return rows
    return [{key: _with_decimal_point(cell) for key, cell in row.items()} for row in rows]


def _with_decimal_point(cell: str) -> str:
    if _CONTINENTAL.fullmatch(cell.strip()):
        return re.sub(r"[.\s]", "", cell).replace(",", ".")
    return cell
