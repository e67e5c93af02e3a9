"""Performance profiles: the fraction of runs that beat each score (Agarwal et al., 2021)."""

from typing import Literal

from ...drawing import Drawing
from ...table import Table
from . import captions, pooling
from .canvas import Block, Canvas, Key, Scale
from .style import BAND_ALPHA, PALETTE


def draw(canvas: Canvas, table: Table, drawing: Drawing) -> list[str]:
    """Draw the profiles of the best columns in one panel."""
    columns = pooling.pooled_columns(table, drawing.plot, len(PALETTE))
    scaled = table.on_one_scale
    side = "below" if scaled.minimize else "above"
    step: Literal["pre", "post"] = "pre" if scaled.minimize else "post"
    keys = [Key(captions.method_name(table, c), canvas.colours.of(c)) for c in columns]
    canvas.add_block(Block(legend=keys), panels=1)
    x = Scale(captions.metric_label(scaled))
    axes = canvas.add_panel("", x, Scale(f"fraction of runs {side}")).axes
    axes.set_ylim(0, 1.02)

    profiles = scaled.profiles()
    has_bands = False
    for column, key in zip(columns, keys, strict=True):
        if not profiles[column]:  # every run has diverged
            continue
        scores, fractions, lows, highs = zip(*profiles[column], strict=True)
        axes.plot(scores, fractions, color=key.colour, drawstyle=f"steps-{step}", label=key.name)
        if lows[0] is not None:
            has_bands = True
            axes.fill_between(
                scores, lows, highs, step=step, color=key.colour, alpha=BAND_ALPHA, linewidth=0
            )
    return [
        f"Performance profiles show the fraction of runs that score {side} each value, over "
        f"{pooling.extent(scaled, columns)}.",
        pooling.on_intervals(scaled, "At each score, bands", has_bands),
        *captions.on_scores(scaled),
        *pooling.on_columns(table, columns),
    ]
