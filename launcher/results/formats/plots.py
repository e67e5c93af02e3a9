"""A report as an image: learning curves with a panel for each task, or performance profiles."""

import colorsys
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ...errors import SweepError, needing_extra
from ...metrics.curves import band
from ...text import printable
from ..cells import Cell
from ..checks import unit_error
from ..searches import Search
from ..table import Table, Tables
from . import search_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 100

_PALETTE_SIZE = 10  # the number of matplotlib's default colours
_MAX_SEARCHES = 12
_GOLDEN = 0.618  # of a turn, so that each new hue lies far from the last few
_COLOURED_AMONG_MANY = 5
_POINTS_PER_CURVE = 200
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a task's name is a dollar
    "text.usetex": False,
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "gen-sweep",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


class _Panels(NamedTuple):
    """The shape of the grid of panels that each table gets."""

    across: int
    down: int


_Colours = dict[str, Any]
"""Each column's colour, in any form that matplotlib takes."""


def as_image(tables: Tables, kind: str) -> bytes:
    """Return the learning curves, and any searches, as an image. `kind` is png, pdf or svg."""
    total = sum(len(table.by_task) for table in tables)
    if total > MAX_PANELS:
        raise SweepError(
            f"a plot has at most {MAX_PANELS} panels, and this would have {total}. "
            "Choose some tasks with --where."
        )
    for table in tables:
        for cell in table.cells:
            if cell.unit_clash and cell.has_mixed_units:
                raise unit_error(cell.unit_clash, "a mean curve")
    tasks = len(tables[0].by_task)
    across = min(tasks, max(3, math.ceil(math.sqrt(total))))
    panels = _Panels(across, down=math.ceil(tasks / across))
    searches = [search for table in tables for search in table.searches if search.candidates]
    return _render(tables, kind, _draw_curves, panels, searches[:_MAX_SEARCHES])


def profiles_as_image(tables: Tables, kind: str) -> bytes:
    """Return each table's performance profiles as an image. `kind` is png, pdf or svg."""
    return _render(tables, kind, _draw_profiles, _Panels(across=1, down=1))


def _render(
    tables: Tables,
    kind: str,
    draw: Callable[["Figure", Table, _Colours, _Panels], None],
    panels: _Panels,
    searches: Sequence[Search] = (),
) -> bytes:
    """Draw each table under the one before, and the searches last."""
    with needing_extra("plot", "drawing curves"):
        import matplotlib
        from matplotlib.figure import Figure

    # Sizes are in inches.
    heights = [2.8 * panels.down] * len(tables)
    heights += [0.4 + 2.1 * search_plots.panel_rows(search) for search in searches]
    min_width = 10.8 if searches else 4.5
    width = max(min_width, 3.6 * panels.across)
    colours = _assign_colours(tables)
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the plot shows that well enough
        figure = Figure(figsize=(width, sum(heights)), layout="constrained")
        subfigures: Any = [figure]
        if len(heights) > 1:
            subfigures = figure.subfigures(len(heights), height_ratios=heights)
        for subfigure, table in zip(subfigures, tables, strict=False):
            draw(subfigure, table, colours, panels)
        for subfigure, search in zip(subfigures[len(tables) :], searches, strict=True):
            search_plots.draw(subfigure, search)
        figure.savefig(image, format=kind, dpi=150, bbox_inches="tight")
    return image.getvalue()


def _coloured_columns(table: Table, task: str) -> list[str]:
    """Return the columns that a task's panel has in colour: all of a few, or the best of many."""
    if len(table.columns) <= _PALETTE_SIZE:
        return table.columns
    row = table.by_task[task]
    scored = [column for column, cell in row.items() if cell.scored]
    scored.sort(key=lambda column: (row[column].group.is_flattered, row[column].rank))
    return scored[:_COLOURED_AMONG_MANY]


def _assign_colours(tables: Tables) -> _Colours:
    """Give each column one colour for every panel, which no other column has."""
    columns = []
    for table in tables:  # those that are drawn in colour get the default palette first
        for task in table.by_task:
            columns += _coloured_columns(table, task)
    for table in tables:
        columns += table.columns
    colours: _Colours = {}
    for number, column in enumerate(dict.fromkeys(columns)):
        if number < _PALETTE_SIZE:
            colours[column] = f"C{number}"
        else:
            hue = number * _GOLDEN % 1
            brightness = 0.5 + number % 3 / 5
            colours[column] = colorsys.hsv_to_rgb(hue, 0.9, brightness)
    return colours


def _draw_curves(figure: "Figure", table: Table, colours: _Colours, panels: _Panels) -> None:
    """Draw a panel for each task. Few columns share a legend. With many, each panel has one."""
    has_few_columns = len(table.columns) <= _PALETTE_SIZE
    lines: dict[str, Any] = {}
    for index, (task, row) in enumerate(table.by_task.items()):
        axes = figure.add_subplot(panels.down, panels.across, index + 1, title=task, xlabel="step")
        if any(cell.unit_clash for cell in row.values()):
            axes.set_xlabel("step, in units that differ between lines")
        axes.xaxis.set_major_formatter(_short_number)
        axes.locator_params("x", nbins=5)
        if index % panels.across == 0:
            axes.set_ylabel(_metric_label(table))
        coloured = _coloured_columns(table, task)
        for column, cell in row.items():
            if cell.scored:
                colour = colours[column] if column in coloured else None
                lines[column] = _draw_cell(axes, cell, colour)
        if coloured and not has_few_columns:
            axes.legend([lines[column] for column in coloured], coloured, fontsize=7)

    shown = [column for column in table.columns if column in lines]
    if has_few_columns and shown and len(table.columns) > 1:
        # A panel is about 45 characters wide, and an entry takes about 8 besides its name.
        fitting = max(1, 45 * panels.across // (max(map(len, shown)) + 8))
        handles = [lines[column] for column in shown]
        figure.legend(handles, shown, loc="outside upper center", ncols=min(fitting, len(shown)))
    remarks = ["Bands: ± 1 std over seeds. Dotted: not every seed reaches here.", *table.notes()]
    _write_remarks(figure, remarks, panels)


def _draw_profiles(figure: "Figure", table: Table, colours: _Colours, panels: _Panels) -> None:
    """Draw the performance profiles of the best columns in one panel."""
    table = table.on_one_scale
    step: Literal["pre", "post"]
    if table.minimize:
        side = "below"
        step = "pre"
    else:
        side = "above"
        step = "post"
    axes = figure.add_subplot(
        xlabel=_metric_label(table), ylabel=f"fraction of runs {side}", ylim=(0, 1.02)
    )
    profiles = table.profiles()
    shown = sorted(profiles, key=table.across_tasks.rank)[:_PALETTE_SIZE]
    lines = []
    for column in shown:
        scores, fractions, lows, highs = zip(*profiles[column], strict=True)
        colour = colours[column]
        lines += axes.plot(
            scores, fractions, color=colour, linewidth=1.5, drawstyle=f"steps-{step}"
        )
        if lows[0] is not None:
            axes.fill_between(scores, lows, highs, step=step, color=colour, alpha=0.18, linewidth=0)
    axes.legend(lines, shown, fontsize=7)

    remarks = ["Bands: 95% intervals, each for its own score."]
    if table.layout.scale:
        remarks.append(f"Scores are normalised by {table.layout.scale}.")
    if len(profiles) > _PALETTE_SIZE:
        remarks.append(f"The best {_PALETTE_SIZE} of {len(profiles)} settings.")
    _write_remarks(figure, remarks + table.notes(), panels)


def _metric_label(table: Table) -> str:
    label = printable(table.name)
    if table.layout.scale:
        label += ", normalised"
    return label


def _write_remarks(figure: "Figure", remarks: list[str], panels: _Panels) -> None:
    width = max(80, 65 * panels.across)
    text = "\n".join(textwrap.fill(remark, width) for remark in remarks)
    figure.supxlabel(text, fontsize=7, color="0.4")


def _draw_cell(axes: "Axes", cell: Cell, colour: Any) -> Any:
    """Draw a cell's mean curve and its band, and return the line for a legend.

    With no colour, it is only a grey line in the background.
    """
    for entry in cell.scored:
        entry.curve.check_steps()
    points = band([entry.curve for entry in cell.scored], _POINTS_PER_CURVE)
    steps = [point.step for point in points]
    means = [point.mean for point in points]
    if colour is None:
        return axes.plot(steps, means, color="0.8", linewidth=0.6, zorder=1)[0]
    lows = [point.mean - point.std for point in points]
    highs = [point.mean + point.std for point in points]
    axes.fill_between(steps, lows, highs, color=colour, alpha=0.18, linewidth=0)
    if len(points) == 1:
        return axes.errorbar(steps, means, points[0].std, color=colour, marker="o")[0]
    # A solid line covers the dotted one wherever every seed has a value. NaN leaves a gap in it.
    axes.plot(steps, means, color=colour, linewidth=1, linestyle=":")
    solid = [point.mean if point.curves == len(cell.scored) else math.nan for point in points]
    return axes.plot(steps, solid, color=colour, linewidth=1.5)[0]


def _short_number(value: float, _position: float) -> str:
    """Format a step for an axis, as in 200k or 1.5M."""
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
