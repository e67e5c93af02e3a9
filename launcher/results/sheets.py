"""A table as text, laid out for a reader. Every format of a table is written from this."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..planning.sweep import FULL
from .cells import Cell
from .differences import variant_of
from .stats import Estimate
from .table import Table

ACROSS_TASKS = "IQM"
WIN_RATE = "P(beats others)"
OVER_BASELINE = "P(beats baseline)"
INTERVAL = "[95% CI]"
NO_NUMBER = "n/a"


class Entry(NamedTuple):
    """A cell as text."""

    numbers: str = ""
    seeds: str = ""
    """The number of scores and any remarks, such as `5`, or `4/5, 1 diverged`."""
    is_best: bool = False
    cell: Cell | None = None


class Line(NamedTuple):
    """One line of a sheet."""

    name: str
    entries: Sequence[Entry]


class Sheet(NamedTuple):
    """A table's headers and lines. Transposed, its summaries over tasks are the last columns."""

    corner: str
    headers: Sequence[str]
    body: Sequence[Line]
    footer: Sequence[Line]


def sheet_of(table: Table) -> Sheet:
    """Return a table with a line for each task, or if it is transposed, for each of its columns."""
    body = list(task_lines(table))
    footer = summary_lines(table)
    if not table.layout.transpose:
        return Sheet(table.task_header, table.columns, body, footer)
    lines = [*body, *footer]
    transposed = [
        Line(column, [line.entries[place] for line in lines])
        for place, column in enumerate(table.columns)
    ]
    return Sheet("", [line.name or table.name for line in lines], transposed, [])


def task_lines(table: Table) -> Iterator[Line]:
    """Yield each task's name, and its entry in each column."""
    for task, row in table.by_task.items():
        winner = table.winner(task)
        scale = 0.0
        if winner:
            mean, std = winner.summary
            scale = max(abs(mean), std or 0)
        standings = table.standings(task)
        differences = table.differences(task) if table.layout.difference else {}
        entries = []
        for column in table.columns:
            cell = row.get(column)
            if cell is None:
                entries.append(Entry())
                continue
            numbers = table.summary_text(cell, scale) if cell.scored else NO_NUMBER
            is_best = standings[column].has_rival and standings[column].is_as_good
            if table.layout.difference:
                is_best = False
                if _is_measured_from_another(table, column, cell):
                    numbers = _estimate_text(table, differences.get(column), scale, signed=True)
            entries.append(Entry(numbers, _seeds_text(cell), is_best, cell))
        yield Line(task, entries)


def summary_lines(table: Table) -> list[Line]:
    """Return the lines that sum up all tasks."""
    lines = []
    if table.across_tasks.summaries:
        name = ACROSS_TASKS if table.shares_scale else WIN_RATE
        lines.append(Line(name, _summary_entries(table)))
    if table.baseline:
        lines.append(Line(OVER_BASELINE, _baseline_entries(table)))
    if table.layout.is_sequential:
        return lines
    return [Line(f"{name} {INTERVAL}", entries) for name, entries in lines]


def _is_measured_from_another(table: Table, column: str, cell: Cell) -> bool:
    if table.baseline:
        return column != table.baseline
    return variant_of(cell) not in (None, FULL)


def _seeds_text(cell: Cell) -> str:
    number = ""
    if not cell.is_published:
        number = str(len(cell.scored))
        if len(cell.scored) != len(cell.group.jobs):
            number += f"/{len(cell.group.jobs)}"
    elif cell.n:
        number = str(cell.n)
    return ", ".join(filter(None, [number, *cell.labels]))


def _summary_entries(table: Table) -> list[Entry]:
    across_tasks = table.across_tasks
    summaries = across_tasks.summaries
    scale = summaries[min(summaries, key=across_tasks.rank)].iqm
    digits = None if table.shares_scale else 2
    has_marks = table.has_marks and not table.layout.difference
    return [
        Entry(
            _estimate_text(table, summaries.get(column), scale, digits),
            is_best=has_marks and across_tasks.is_marked(column),
        )
        for column in table.columns
    ]


def _baseline_entries(table: Table) -> list[Entry]:
    entries = []
    for column in table.columns:
        if column == table.baseline:
            entries.append(Entry())
        else:
            chance = table.improvements.get(column)
            entries.append(Entry(_estimate_text(table, chance, scale=1, digits=2)))
    return entries


def _estimate_text(
    table: Table,
    result: Estimate | None,
    scale: float,
    digits: int | None = None,
    signed: bool = False,
) -> str:
    if result is None or not math.isfinite(result.iqm):
        return NO_NUMBER
    texts = [table.number(part, scale, digits) for part in result if part is not None]
    if signed:
        texts = [text if text.startswith("-") else f"+{text}" for text in texts]
    value, *ends = texts
    if not ends:
        return value
    return f"{value} [{', '.join(ends)}]"
