"""What `report` shows on a screen."""

from collections.abc import Sequence

from rich.cells import cell_len

from ...metrics.curves import band
from ...parameters.conditions import varying_keys
from ...results.explanations import Explanation
from ...results.table import Entry, Table
from ...text import describe, number_text, printable, short_id
from .searches import print_search
from .tables import Cell, bars, make_console, print_table

_CURVE_WIDTH = 8


def show_table(table: Table) -> None:
    """Settings go across if they fit, and otherwise get a line each."""
    console = make_console()
    rows = [(task, _cells(entries)) for task, entries in table.rows()]
    rows += [(name, _cells(entries)) for name, entries in table.footer()]
    headers = [table.task_header, *table.columns]
    lines = [[(task, ""), *cells] for task, cells in rows]
    columns = zip(headers, *([text for text, _ in line] for line in lines), strict=True)
    if sum(max(map(cell_len, column)) + 2 for column in columns) - 2 > console.width:
        headers = [table.task_header, "settings", ""]
        lines = [
            [(task, ""), (column, ""), cell]
            for task, cells in rows
            for column, cell in zip(table.columns, cells, strict=True)
            if cell[0]
        ]
    console.print(f"{table.caption}\n", style="dim")
    print_table(console, headers, lines, essential=len(headers), whole=0, keep_last=True)
    if any(text.startswith("*") for _, cells in rows for text, _ in cells):
        best = "lowest" if table.minimize else "highest"
        console.print(f"\n* {best}, or within the noise of that", style="dim")
    warnings = table.warnings()
    for note in table.notes():
        console.print(note, style="yellow" if note in warnings else "")
    for search in table.searches:
        print_search(console, search)


def show_explanations(explanations: Sequence[Explanation]) -> None:
    """In lines, not columns: a path must not be cut."""
    console, keys = make_console(), varying_keys(one.params for one in explanations)
    for one in explanations:
        verdict = f"not counted: {one.not_counted}" if one.score is None else f"{one.score:.7g}"
        job = f"{short_id(one.id)} {describe(one.params, keys)}".rstrip()
        console.print(printable(f"{job}: {one.metric} {verdict}"), soft_wrap=True)
        facts = [f"dropped {what}" for what in one.dropped]
        if one.files:
            step = "" if one.step is None else f", {one.step_key or 'row'} {number_text(one.step)}"
            attempt = f"attempt {one.attempt}" if one.attempt else "an earlier attempt"
            facts.insert(0, f"{' + '.join(one.files)}: key {one.key}{step}, {attempt}")
        for fact in facts:
            console.print(printable(f"    {fact}"), style="dim", soft_wrap=True)


def _cells(entries: Sequence[Entry]) -> list[Cell]:
    """The curves of one task share a scale."""
    curves = [
        [point.mean for point in band([job.curve for job in entry.cell.scored], _CURVE_WIDTH)]
        if entry.cell
        else []
        for entry in entries
    ]
    values = [value for curve in curves for value in curve]
    low, high = min(values, default=0), max(values, default=0)
    cells = []
    for entry, curve in zip(entries, curves, strict=True):
        line = bars(curve, low, high) if len(curve) > 1 else ""
        parts = [entry.numbers, entry.seeds and f"({entry.seeds})", line]
        text = f"{'*' if entry.is_best else ' '}{' '.join(filter(None, parts))}".rstrip()
        cells.append((text, "bold green" if entry.is_best else ""))
    return cells
