"""What `report` shows on a screen."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console

from ...metrics.curves import band
from ...parameters.conditions import varying_keys
from ...results.explanations import Explanation
from ...results.importances import plain_rankings
from ...results.sheets import Entry, Sheet, sheet_of
from ...results.table import Table
from ...text import describe, number_text, printable, short_id
from .searches import print_ranking, print_search
from .tables import Cell, bars, make_console, print_table, total_width

_CURVE_WIDTH = 8


def show_table(table: Table) -> None:
    """Print a report's table, its notes, and the summary of each search."""
    console = make_console()
    sheet = sheet_of(table)
    rows = _rows(sheet, table.layout.transpose)
    console.print(f"{table.caption}\n", style="dim")
    _print_rows(console, sheet, rows, table.layout.transpose)
    if any(text.startswith("*") for _, cells in rows for text, _ in cells):
        best = "lowest" if table.minimize else "highest"
        console.print(f"\n* {best}, or within the noise of that", style="dim")
    warnings = table.warnings()
    for note in table.notes():
        if note in warnings:
            console.print(note, style="yellow")
        else:
            console.print(note)
    for search in table.searches:
        print_search(console, search)
    for ranking in plain_rankings(table):
        print_ranking(console, ranking)


def _rows(sheet: Sheet, is_transposed: bool) -> list[tuple[str, list[Cell]]]:
    """Return each line's name and cells. The sparklines of one task share a scale."""
    names, lines = zip(*sheet.body, *sheet.footer, strict=True)
    if is_transposed:
        by_task = map(_task_cells, zip(*lines, strict=True))
        return list(zip(names, map(list, zip(*by_task, strict=True)), strict=True))
    return list(zip(names, map(_task_cells, lines), strict=True))


def _print_rows(
    console: Console, sheet: Sheet, rows: Sequence[tuple[str, list[Cell]]], is_transposed: bool
) -> None:
    """Print the sheet's columns side by side if they fit, and otherwise a line for each cell."""
    headers = [sheet.corner, *sheet.headers]
    lines = [[(name, ""), *cells] for name, cells in rows]
    if _width(headers, lines) > console.width:
        headers = [sheet.corner, "" if is_transposed else "settings", ""]
        lines = []
        for name, cells in rows:
            for header, (text, style) in zip(sheet.headers, cells, strict=True):
                if text:
                    lines.append([(name, ""), (header, ""), (text, style)])
    print_table(console, headers, lines, essential=len(headers), whole=0, keep_last=True)


def _width(headers: Sequence[str], lines: Sequence[Sequence[Cell]]) -> int:
    texts = [[text for text, _ in line] for line in lines]
    columns = zip(headers, *texts, strict=True)
    return total_width([max(map(cell_len, column)) for column in columns])


def _task_cells(entries: Sequence[Entry]) -> list[Cell]:
    """Return a task's cells, each with a sparkline."""
    curves = [_mean_curve(entry) for entry in entries]
    values = [value for curve in curves for value in curve]
    low = min(values, default=0)
    high = max(values, default=0)
    cells = []
    for entry, curve in zip(entries, curves, strict=True):
        parts = [entry.numbers]
        if entry.seeds:
            parts.append(f"({entry.seeds})")
        if len(curve) > 1:
            parts.append(bars(curve, low, high))
        text = " ".join(parts)
        if entry.is_best:
            cells.append((f"*{text}", "bold green"))
        else:
            cells.append((f" {text}".rstrip(), ""))
    return cells


def _mean_curve(entry: Entry) -> list[float]:
    if entry.cell is None or entry.cell.has_mixed_units:
        return []
    curves = [scored.curve for scored in entry.cell.scored]
    return [point.mean for point in band(curves, _CURVE_WIDTH)]


def show_explanations(explanations: Sequence[Explanation]) -> None:
    """Print where each job's score came from. This is no table, since a path must not be cut."""
    console = make_console()
    keys = varying_keys(explanation.params for explanation in explanations)
    for explanation in explanations:
        job = f"{short_id(explanation.id)} {describe(explanation.params, keys)}".rstrip()
        if explanation.score is None:
            score = f"not counted: {explanation.not_counted}"
        else:
            score = f"{explanation.score:.7g}"
        console.print(printable(f"{job}: {explanation.metric} {score}"), soft_wrap=True)

        details = []
        if explanation.files:
            details.append(_source_text(explanation))
        details += [f"dropped {what}" for what in explanation.dropped]
        details += explanation.findings
        for detail in details:
            console.print(printable(f"    {detail}"), style="dim", soft_wrap=True)


def _source_text(explanation: Explanation) -> str:
    """Return text such as `metrics.jsonl: key return, step 1,000, attempt 2`."""
    parts = [f"key {explanation.key}"]
    if explanation.step is not None:
        parts.append(f"{explanation.step_key or 'row'} {number_text(explanation.step)}")
    elif explanation.step_key:
        parts.append(f"steps by {explanation.step_key}")
    if explanation.attempt:
        parts.append(f"attempt {explanation.attempt}")
    else:
        parts.append("an earlier attempt")
    return f"{' + '.join(explanation.files)}: {', '.join(parts)}"
