"""Drawing a figure of any kind, with each metric's panels under those of the one before."""

from collections.abc import Callable

from ...drawing import Drawing
from ...table import Table, Tables
from . import aggregate, captions, curves, heatmap, intervals, parameter, profile, searches
from .arranging import arrange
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


def render(tables: Tables, drawing: Drawing, ending: str) -> tuple[bytes, list[str]]:
    """Return the image in the format that a file's ending names, and its caption's sentences."""
    with own_style():
        canvas = Canvas(Colours(tables))
        sentences = []
        for table in tables:
            sentences += _KINDS[drawing.plot](canvas, table, drawing)
        if drawing.plot == "curves":
            sentences += searches.draw(canvas, tables)
        for table in tables:
            sentences += captions.notes(table)
        arrange(canvas, drawing.inches)
        return as_bytes(canvas.figure, ending), list(dict.fromkeys(sentences))
