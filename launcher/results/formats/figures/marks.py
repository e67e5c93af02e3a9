"""The marks that several kinds of figure draw."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from .spreads import Spread
from .style import BAND_ALPHA, DASHED

SEED_ALPHA = 0.45
SEED_WIDTH = 0.35


def draw_band(
    axes: Axes, positions: Sequence[float], spreads: Sequence[Spread], colour: str
) -> None:
    """Shade the band along a curve."""
    if any(spread.has_band for spread in spreads):
        _, lows, highs = zip(*spreads, strict=True)
        axes.fill_between(positions, lows, highs, color=colour, alpha=BAND_ALPHA, linewidth=0)


def draw_bars(
    axes: Axes, positions: Sequence[float], spreads: Sequence[Spread], colour: str
) -> None:
    """Draw each band as an upright bar."""
    bars = [(at, s.low, s.high) for at, s in zip(positions, spreads, strict=True) if s.has_band]
    if bars:
        places, lows, highs = zip(*bars, strict=True)
        axes.vlines(places, lows, highs, color=colour, linewidth=0.6, alpha=0.7)


def draw_level(axes: Axes, spread: Spread, colour: str, name: str) -> None:
    """Draw a score that has no place along the axis, as a dashed line across the panel."""
    axes.axhline(spread.mean, color=colour, linestyle=DASHED, linewidth=0.9, label=name)
    if spread.has_band:
        axes.axhspan(spread.low, spread.high, color=colour, alpha=BAND_ALPHA / 2, linewidth=0)
    # A line that falls within the limits so far would not renew them, and could lie on the frame.
    axes.autoscale(axis="y")
