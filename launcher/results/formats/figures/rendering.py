"""Drawing a figure of any kind, with each metric's panels under those of the one before."""

from collections.abc import Callable

from ....text import printable
from ...drawing import Drawing
from ...table import Table, Tables
from . import aggregate, captions, curves, heatmap, intervals, parameter, profile, searches
from .arranging import arrange, arrange_for_screen
from .canvas import Canvas
from .files import as_bytes
from .style import Colours, own_style

_KINDS: dict[str, Callable[[Canvas, Table, Drawing], list[str]]] = {
    "curves": curves.draw,
    "aggregate": aggregate.draw,
    "parameter": parameter.draw,
    "heatmap": heatmap.draw,
    "intervals": intervals.draw,
    "profile": profile.draw,
}
_ACROSS_TASKS = ("aggregate", "intervals", "profile")


def render(
    tables: Tables, drawing: Drawing, ending: str, is_for_screen: bool
) -> tuple[bytes, list[str]]:
    """Return the image in the format that a file's ending names, and its caption's sentences."""
    colours = Colours(tables)
    remarks = []
    if drawing.plot in _ACROSS_TASKS and any(table.whole_columns for table in tables):
        remarks = [
            printable(f"{table.name} is left out, since no method has it on every task.")
            for table in tables
            if not table.whole_columns
        ]
        tables = [table for table in tables if table.whole_columns]
    with own_style():
        canvas = Canvas(colours)
        sentences = []
        for table in tables:
            sentences += _KINDS[drawing.plot](canvas, table, drawing)
        if drawing.plot == "curves" and not any(map(_compares_methods, tables)):
            sentences += searches.draw(canvas, tables)
        for table in tables:
            sentences += captions.notes(table)
        if is_for_screen:
            arrange_for_screen(canvas, drawing.inches)
        else:
            arrange(canvas, drawing.inches)
        return as_bytes(canvas.figure, ending), list(dict.fromkeys(sentences + remarks))


def _compares_methods(table: Table) -> bool:
    """Return whether a table has several of a study's methods, so that a search is a detail."""
    return table.layout.names_sweeps and len(table.sweeps) > 1
