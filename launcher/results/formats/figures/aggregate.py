"""One curve for each method across tasks, as in rliable's sample-efficiency curves."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from ....errors import SweepError
from ....metrics.curves import Curve, even_indices
from ....text import printable
from ... import bootstrap, no_intervals
from ...across_tasks import Method
from ...cells import Cell
from ...checks import unit_error
from ...drawing import Drawing
from ...normalization import OWN_SCALE
from ...stats import Estimate
from ...table import Table
from . import captions, pooling
from .canvas import Block, Canvas, Key, Scale
from .marks import draw_band, draw_bars, draw_level
from .spreads import Spread, refuse_void_interval
from .style import DASHED, PALETTE
from .training_axis import show_start, training_axis

_POINTS = 50
_POINTS_WITH_BOOTSTRAP = 12  # each takes thousands of resamples
_SAME_LENGTH = 0.95  # a log of episodes ends a little before the run does


def draw(canvas: Canvas, table: Table, drawing: Drawing) -> list[str]:
    """Draw each column's interquartile mean over all runs of all tasks, as training goes on."""
    refuse_void_interval(table, drawing)
    columns = pooling.pooled_columns(table, drawing.plot, len(PALETTE))
    scaled = table.on_one_scale
    by_column = {column: scaled.whole_columns[column] for column in columns}
    with_curves = {c: cells for c, cells in by_column.items() if _has_curves(table, c, cells)}
    cells = [cell for own in with_curves.values() for cell in own]
    axis = training_axis(scaled, cells, drawing)
    clash = next((cell.unit_clash for cell in cells if cell.unit_clash), None)
    if clash and not drawing.is_timed:
        raise unit_error(clash, "a curve across tasks")

    lengths = _task_lengths(with_curves)
    is_in_percent = min(lengths) > 0 and min(lengths) < _SAME_LENGTH * max(lengths)
    units = [length / 100 if is_in_percent else axis.unit for length in lengths]
    label = axis.label
    if is_in_percent:
        label = f"% of each task's {'wall time' if drawing.is_timed else 'steps'}"

    block = canvas.add_block(Block(), panels=1)
    panel = canvas.add_panel("", Scale(label), Scale(f"IQM of {captions.metric_label(scaled)}"))
    method = no_intervals if drawing.band == "none" else scaled.method
    keys = []
    spreads = []
    diverged = []
    for column, own in by_column.items():
        key = Key(captions.method_name(table, column), canvas.colours.of(column))
        if not math.isfinite(no_intervals.estimate([cell.outcomes for cell in own]).iqm):
            diverged.append(key.name)
            continue
        if column in with_curves:
            spreads += _draw_curve(panel.axes, _iqm_curve(own, units, method, key.name), key)
        else:
            key = key._replace(linestyle=DASHED)
            spreads.append(_as_spread(method.estimate([cell.outcomes for cell in own])))
            draw_level(panel.axes, spreads[-1], key.colour, key.name)
        keys.append(key)
    block.legend = keys
    show_start(panel.axes)

    sentences = [
        f"Lines show the interquartile mean (IQM) of {printable(table.name)} over "
        f"{pooling.extent(scaled, columns)}."
    ]
    if drawing.band != "none":
        has_bands = any(spread.has_band for spread in spreads)
        sentences.append(pooling.on_intervals(scaled, "At each point, bands", has_bands))
    if is_in_percent:
        sentences.append(
            "The tasks differ in length, so the axis is a share of each task's longest training."
        )
    sentences.append("A line spans only what all of its runs have logged.")
    if len(with_curves) < len(columns):
        sentences.append("Dashed lines show final scores, which have no steps.")
    if diverged:
        names = captions.listed(diverged)
        sentences.append(
            f"There is no line for {names}, since over a quarter of the runs diverged."
        )
    sentences += captions.on_training(drawing, cells)
    sentences += captions.on_scale(scaled)
    if scaled.layout.scale == OWN_SCALE:
        sentences.append(
            printable(f"A run's score is its {table.scoring}, so a curve may leave that range.")
        )
    return sentences + pooling.on_columns(table, columns)


def _has_curves(table: Table, column: str, cells: Sequence[Cell]) -> bool:
    kinds = {entry.is_final_score for cell in cells for entry in cell.scored}
    if len(kinds) > 1:
        raise SweepError(
            f"{captions.method_name(table, column)} has curves for some runs and only final "
            "scores for others, so it has no curve across tasks. Leave some out with --where, or "
            "use --plot intervals."
        )
    return kinds == {False}


def _task_lengths(columns: Mapping[str, Sequence[Cell]]) -> list[float]:
    """Return each task's longest run. Methods share it, so that they meet at equal steps."""
    if not columns:
        raise SweepError(
            "--plot aggregate needs curves, and these are final scores with no steps. "
            "--plot intervals draws those."
        )
    return [
        max((entry.drawn.steps[-1] for cell in task for entry in cell.scored), default=0)
        for task in zip(*columns.values(), strict=True)
    ]


def _iqm_curve(
    cells: Sequence[Cell], units: Sequence[float], method: Method, name: str
) -> dict[float, Spread]:
    """Return the IQM at places that every run reaches, so that each is of the very same runs."""
    tasks = [
        [_in_units(entry.drawn, unit) for entry in cell.scored]
        for cell, unit in zip(cells, units, strict=True)
    ]
    curves = [curve for task in tasks for curve in task]
    start = max(curve.steps[0] for curve in curves)
    end = min(curve.steps[-1] for curve in curves)
    places = sorted({step for curve in curves for step in curve.steps if start <= step <= end})
    if not places:
        raise SweepError(
            f"one run of {name} ends before another logs its first value, so it has no curve "
            "across tasks. Leave some out with --where, or use --plot curves."
        )
    most = _POINTS_WITH_BOOTSTRAP if method is bootstrap else _POINTS
    diverged = [cell.outcomes[len(cell.scored) :] for cell in cells]
    points = {}
    for place in (places[index] for index in even_indices(len(places), most)):
        strata = [
            [curve.at(place) for curve in task] + worst
            for task, worst in zip(tasks, diverged, strict=True)
        ]
        points[place] = _as_spread(method.estimate(strata))
    return points


def _in_units(curve: Curve, unit: float) -> Curve:
    # Rounding errors must not part two tasks' steps that are the same share of their lengths.
    return Curve([round(step / unit, 9) for step in curve.steps], curve.values)


def _as_spread(estimate: Estimate) -> Spread:
    """Return what can be drawn of an estimate. Runs that diverged may have made it infinite."""
    centre, low, high = estimate
    if not math.isfinite(centre):
        return Spread(math.nan)
    if low is None or high is None:
        return Spread(centre)
    return Spread(centre, low, high)


def _draw_curve(axes: Axes, points: Mapping[float, Spread], key: Key) -> list[Spread]:
    places, spreads = list(points), list(points.values())
    means = [spread.mean for spread in spreads]
    if len(places) == 1:
        draw_bars(axes, places, spreads, key.colour)
        axes.plot(places, means, color=key.colour, marker="o", label=key.name)
    else:
        draw_band(axes, places, spreads, key.colour)
        axes.plot(places, means, color=key.colour, label=key.name)
    return spreads
