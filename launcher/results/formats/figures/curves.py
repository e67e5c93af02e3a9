"""Learning curves, with a panel for each task."""

import math
from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ....text import printable
from ...cells import Cell
from ...drawing import Drawing
from ...table import Table
from . import captions
from .canvas import Block, Canvas, Key, Scale
from .marks import SEED_ALPHA, SEED_WIDTH, draw_band, draw_bars, draw_level
from .means import curves_of, level_of, mean_curve
from .spreads import MEANINGS, Spread, band_of
from .style import DASHED, GREY, PALETTE
from .training_axis import show_start, training_axis

COLOURED_AMONG_MANY = 5
_POINTS_PER_CURVE = 200
_MOST_LARGE_PANELS = 6  # more are so small that half as many points show as much
WIDTH_WITH_OWN_LEGEND = 150


def draw(canvas: Canvas, table: Table, drawing: Drawing) -> list[str]:
    """Draw each column's mean curve. Few columns share a legend. With many, each panel has one."""
    axis = training_axis(table, table.cells, drawing)
    points = _POINTS_PER_CURVE
    if len(table.by_task) > _MOST_LARGE_PANELS:
        points //= 2
    painter = _Painter(drawing, band_of(table, drawing), axis.unit, points)
    has_many = len(table.columns) > len(PALETTE)
    block = canvas.add_block(Block(), len(table.by_task))

    def key(column: str) -> Key:
        cells = [cell for cell in table.by_column[column] if cell.scored]
        style = "-" if any(map(curves_of, cells)) else DASHED
        return Key(captions.method_name(table, column), canvas.colours.of(column), style)

    for task, row in table.by_task.items():
        panel = canvas.add_panel(task, Scale(axis.label), Scale(captions.metric_label(table)))
        if not drawing.is_timed and any(cell.unit_clash for cell in row.values()):
            panel.x.label += ", in units that differ between lines"
        if not any(map(curves_of, row.values())):
            panel.x.names = ()
        scored = {column: cell for column, cell in row.items() if cell.scored}
        coloured = _best_columns(scored) if has_many else list(scored)
        for column, cell in scored.items():
            name = captions.method_name(table, column)
            if column in coloured:
                painter.draw(panel.axes, cell, name, canvas.colours.of(column))
            else:
                painter.draw_in_grey(panel.axes, cell, name)
        show_start(panel.axes)
        if has_many:
            panel.legend = list(map(key, coloured))

    if has_many:
        block.least_width = WIDTH_WITH_OWN_LEGEND
    elif table.columns != [printable(table.name)]:
        shown = [c for c in table.columns if any(cell.scored for cell in table.by_column[c])]
        block.legend = list(map(key, shown))
    return _describe(table, drawing, painter)


def _best_columns(row: Mapping[str, Cell]) -> list[str]:
    ranked = sorted(row, key=lambda column: (row[column].group.is_flattered, row[column].rank))
    return ranked[:COLOURED_AMONG_MANY]


class _Painter:
    """This draws cells, and remembers which marks the caption has to explain."""

    def __init__(self, drawing: Drawing, band: str, unit: float, points: int) -> None:
        self._draws_seeds = drawing.seeds
        self._unit = unit
        self._points = points
        self.band = band
        self.has_band = False
        self.has_dots = False
        self.has_grey = False

    def draw(self, axes: Axes, cell: Cell, name: str, colour: str) -> None:
        if self._draws_seeds and not cell.is_published:
            self._draw_seeds(axes, cell, colour)
        if not curves_of(cell):
            spread = level_of(cell, self.band)
            self.has_band |= spread.has_band
            draw_level(axes, spread, colour, name)
            return
        places, spreads, are_whole = self._mean_curve(cell)
        means = [spread.mean for spread in spreads]
        self.has_band |= any(spread.has_band for spread in spreads)
        if len(places) == 1:
            draw_bars(axes, places, spreads, colour)
            axes.plot(places, means, color=colour, marker="o", label=name)
            return
        draw_band(axes, places, spreads, colour)
        if not all(are_whole):  # the solid line covers this one wherever every seed has a value
            self.has_dots = True
            axes.plot(places, means, color=colour, linewidth=0.8, linestyle=":")
        solid = [m if is_whole else math.nan for m, is_whole in zip(means, are_whole, strict=True)]
        axes.plot(places, solid, color=colour, label=name)

    def draw_in_grey(self, axes: Axes, cell: Cell, name: str) -> None:
        self.has_grey = True
        if not curves_of(cell):
            draw_level(axes, Spread(level_of(cell, self.band).mean), GREY, name)
            return
        places, spreads, _ = self._mean_curve(cell)
        means = [spread.mean for spread in spreads]
        marker = "o" if len(places) == 1 else ""
        axes.plot(places, means, color=GREY, linewidth=0.5, marker=marker, zorder=0.9, label=name)

    def _mean_curve(self, cell: Cell) -> tuple[list[float], list[Spread], list[bool]]:
        """Return places along the axis, the mean at each, and whether every seed reaches it."""
        steps, spreads, are_whole = mean_curve(cell, self.band, self._points)
        return [step / self._unit for step in steps], spreads, are_whole

    def _draw_seeds(self, axes: Axes, cell: Cell, colour: str) -> None:
        lines = []
        for entry in cell.scored:
            curve = entry.drawn.thinned(self._points)
            points = list(zip(curve.steps, curve.values, strict=True))
            if entry.is_final_score:
                axes.axhline(entry.score, color=colour, linewidth=SEED_WIDTH, alpha=SEED_ALPHA)
            elif len(points) == 1:
                [(step, value)] = points
                axes.plot(step / self._unit, value, ".", color=colour, alpha=SEED_ALPHA)
            else:
                lines.append([(step / self._unit, value) for step, value in points])
        axes.add_collection(
            LineCollection(lines, colors=colour, linewidths=SEED_WIDTH, alpha=SEED_ALPHA)
        )


def _describe(table: Table, drawing: Drawing, painter: _Painter) -> list[str]:
    cells = [cell for cell in table.cells if cell.scored]
    name = printable(table.name)
    if not cells:
        return [f"No job has a value of {name} yet."]
    sentences = [f"Lines show the mean of {name} over {captions.seed_count(cells)}."]
    if painter.has_band:
        sentences.append(f"Bands show {MEANINGS[painter.band]}.")
    if drawing.seeds:
        sentences.append("Thin lines show single seeds.")
    sentences += captions.on_training(drawing, cells)
    if painter.has_dots:
        sentences.append("A line is dotted where not every seed has a value.")
    if not all(map(curves_of, cells)):
        sentences.append("Dashed lines show final scores, which have no steps.")
    published = [
        column
        for column, own in table.by_column.items()
        if any(cell.is_published and cell.scored for cell in own)
    ]
    if published:
        sentences.append(
            f"The means of {captions.listed(published)} are drawn as published, with a band only "
            "where the source gives one."
        )
    if painter.has_grey:
        sentences.append(
            f"Each panel names its best {COLOURED_AMONG_MANY} settings, and the others are grey."
        )
    return sentences + captions.on_scale(table)
