"""Interval plots of aggregate scores, as rliable draws them (Agarwal et al., 2021)."""

import math
from collections.abc import Callable, Mapping, Sequence

from ....text import printable
from ...drawing import Drawing
from ...normalization import OWN_SCALE
from ...stats import Estimate, Strata
from ...table import Table
from . import captions, pooling
from .canvas import Block, Canvas, Panel, Scale

_MOST_ROWS = 20
_GAP = "Optimality gap"
_BAR_HEIGHT = 0.6
_LEAST_WIDTH = 72


def draw(canvas: Canvas, table: Table, drawing: Drawing) -> list[str]:
    """Draw a panel for each aggregate, and one for the chance of beating any baseline."""
    columns = pooling.pooled_columns(table, drawing.plot, _MOST_ROWS)
    scaled = table.on_one_scale
    outcomes = {c: [cell.outcomes for cell in scaled.whole_columns[c]] for c in columns}
    aggregates = _aggregates(scaled, has_several_tasks=len(outcomes[columns[0]]) > 1)
    canvas.add_block(Block(least_width=_LEAST_WIDTH, aspect=0), len(aggregates))
    drawn: list[Estimate] = []
    for title, aggregate in aggregates.items():
        estimates = {column: aggregate(outcomes[column]) for column in columns}
        panel = _add_panel(canvas, table, title, captions.metric_label(scaled), columns)
        _draw_estimates(canvas, panel, estimates)
        drawn += estimates.values()

    has_intervals = any(estimate.ci_low is not None for estimate in drawn)
    sentences = [
        f"Aggregates of {printable(table.name)} over {pooling.extent(scaled, columns)}.",
        "IQM is the mean of the middle half of all runs.",
    ]
    if "Median" in aggregates:
        sentences.append("The median and the mean are those of the tasks' means.")
    if _GAP in aggregates:
        sentences.append("The optimality gap is the mean shortfall from 1, so lower is better.")
    sentences.append(pooling.on_intervals(scaled, "Bars", has_intervals))
    if not all(math.isfinite(estimate.iqm) for estimate in drawn):
        sentences.append("A row is empty where runs that diverged make its value infinite.")
    sentences += _draw_improvements(canvas, table, columns)
    return sentences + captions.on_scores(scaled) + pooling.on_columns(table, columns)


def _aggregates(table: Table, has_several_tasks: bool) -> dict[str, Callable[[Strata], Estimate]]:
    method = table.method

    def optimality_gap(strata: Strata) -> Estimate:
        gap, low, high = method.mean([[max(1 - run, 0) for run in runs] for runs in strata])
        return Estimate(gap, low and max(low, 0), high)

    aggregates: dict[str, Callable[[Strata], Estimate]] = {}
    if has_several_tasks:  # the median of one task's mean is that mean
        aggregates["Median"] = method.median
    aggregates |= {"IQM": method.estimate, "Mean": method.mean}
    # Only the user's own bounds make 1 a score worth reaching.
    if table.layout.scale not in (None, OWN_SCALE) and not table.minimize:
        aggregates[_GAP] = optimality_gap
    return aggregates


def _draw_improvements(canvas: Canvas, table: Table, columns: Sequence[str]) -> list[str]:
    chances = {c: table.improvements[c] for c in columns if c in table.improvements}
    if not table.baseline:
        return []
    baseline = captions.method_name(table, table.baseline)
    if not chances:
        return [f"No method can be compared with the seeds of {baseline} on every task."]
    canvas.add_block(Block(aspect=0), panels=1)
    panel = _add_panel(canvas, table, "", f"probability of improvement over {baseline}", chances)
    panel.axes.set_xlim(0, 1)
    panel.axes.axvline(0.5, color="black", linewidth=0.5, linestyle=":")
    _draw_estimates(canvas, panel, chances)
    return [
        f"The probability of improvement is the chance that a run beats one of {baseline} on a "
        "random task."
    ]


def _add_panel(
    canvas: Canvas,
    table: Table,
    title: str,
    label: str,
    columns: Sequence[str] | Mapping[str, Estimate],
) -> Panel:
    names = [captions.method_name(table, column) for column in columns]
    panel = canvas.add_panel(title, Scale(label), Scale(names=names))
    panel.axes.set_ylim(len(names) - 0.5, -0.5)
    panel.axes.spines["left"].set_visible(False)
    panel.axes.tick_params("y", length=0)
    panel.axes.grid(False, axis="y")
    panel.axes.use_sticky_edges = False
    return panel


def _draw_estimates(canvas: Canvas, panel: Panel, estimates: Mapping[str, Estimate]) -> None:
    """Draw each column's interval as a bar, with a stroke at its estimate."""
    axes = panel.axes
    bars = []
    for row, (column, (centre, low, high)) in enumerate(estimates.items()):
        if not math.isfinite(centre):
            continue
        colour = canvas.colours.of(column)
        if low is None or high is None:
            axes.plot(centre, row, "o", color=colour, markersize=4, label=column)
            continue
        ends = [row - _BAR_HEIGHT / 2, row + _BAR_HEIGHT / 2]
        axes.plot([centre] * 2, ends, "k", linewidth=0.8, solid_capstyle="butt", label=column)
        axes.update_datalim([(end, row) for end in (low, high) if math.isfinite(end)])
        bars.append((row, low, high, colour))
    axes.autoscale_view()
    left, right = axes.set_xlim(axes.get_xlim())
    for row, low, high, colour in bars:  # an interval with no end runs to the panel's edge
        low, high = max(low, left), min(high, right)
        axes.barh(row, high - low, _BAR_HEIGHT, low, color=colour, alpha=0.7, linewidth=0)
