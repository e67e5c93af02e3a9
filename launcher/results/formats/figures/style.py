"""The look that all figures share: the font, the sizes and the colours."""

import colorsys
import contextlib
import itertools
import os
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.colors import to_hex

from ...table import Tables

FONT = "DejaVu Sans"
FONT_FILE = os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
TEXT_SIZE = 7.0
TICK_SIZE = 6.5
TICK_LENGTH = 2.0
TICK_PAD = 2.0
BAND_ALPHA = 0.18
GREY = "#c8c8c8"
DASHED = (0, (4, 2))

PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#332288", "#999933"),
)
"""Colours for colour-blind readers: Okabe and Ito's without its yellow, and then three of Tol's."""
_GOLDEN = 0.618  # of a turn, so that each new hue lies far from the last few

_SETTINGS: Any = {
    "font.family": FONT,
    "font.size": TEXT_SIZE,
    "text.parse_math": False,  # a $ in a task's name is a dollar
    "text.hinting": "no_hinting",  # so that a text is as wide in every format
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "gen-sweep",
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # otherwise every axes measures itself to place a title
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.4,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "lines.markeredgewidth": 0,
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in {
            "labelsize": TICK_SIZE,
            "major.size": TICK_LENGTH,
            "major.pad": TICK_PAD,
            "major.width": 0.5,
        }.items()
    },
}


@contextlib.contextmanager
def own_style() -> Iterator[None]:
    """Draw in our style, whatever the user's matplotlibrc says, and put theirs back afterwards."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the figure shows that well enough
        yield


def colour(number: int) -> str:
    """Return the colour with this number, counted from 0."""
    if number < len(PALETTE):
        return PALETTE[number]
    return to_hex(colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.9, 0.5 + number % 3 / 5))


class Colours:
    """This gives each column one colour for the whole figure, which no other column has."""

    def __init__(self, tables: Tables) -> None:
        self._numbers: dict[str, int] = {}
        for table in tables:
            # Of many columns only a few are coloured. Outside a study, those get the palette.
            if table.layout.colours or len(table.columns) <= len(PALETTE):
                for column, number in table.colour_numbers.items():
                    if column not in self._numbers and number not in self._numbers.values():
                        self._numbers[column] = number

    def of(self, column: str) -> str:
        """Return a column's colour."""
        if column not in self._numbers:
            taken = set(self._numbers.values())
            self._numbers[column] = next(n for n in itertools.count() if n not in taken)
        return colour(self._numbers[column])
