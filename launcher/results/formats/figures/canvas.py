"""What a figure holds, before it is known where each part goes. All lengths are in points."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....errors import SweepError
from .style import Colours

MAX_PANELS = 100


class Key(NamedTuple):
    """One entry of a legend."""

    name: str
    colour: str
    linestyle: Any = "-"
    marker: str = ""


class CellText(NamedTuple):
    """The number in one cell of a heat map."""

    x: int
    y: int
    text: str
    colour: str


@dataclass
class Scale:
    """What one axis of a panel shows."""

    label: str = ""
    names: Sequence[str] | None = None
    """If the axis has categories, these are the names of those at 0, 1, 2 and so on."""
    values: Sequence[float] = ()
    """These numbers are the ticks, if they all fit."""


@dataclass
class Panel:
    """One pair of axes, with its texts."""

    axes: Axes
    title: str
    x: Scale
    y: Scale
    legend: Sequence[Key] = ()
    colour_bar: Axes | None = None
    cell_texts: Sequence[CellText] = ()


@dataclass
class Block:
    """A grid of panels under one title and one legend. A label that all share is written once."""

    title: str = ""
    legend: Sequence[Key] = ()
    least_width: float = 92
    """Panels go side by side as long as each gets this much, with its ticks."""
    aspect: float = 0.62
    """A panel's height is this share of its width, unless its categories need more."""
    panels: list[Panel] = field(default_factory=list)


class Canvas:
    """A figure's blocks, from top to bottom."""

    def __init__(self, colours: Colours) -> None:
        self.figure = Figure()
        self.colours = colours
        self.blocks: list[Block] = []

    def add_block(self, block: Block, panels: int) -> Block:
        """Begin a block that is going to have this many panels."""
        total = panels + sum(len(each.panels) for each in self.blocks)
        if total > MAX_PANELS:
            raise SweepError(
                f"a plot has at most {MAX_PANELS} panels, and this would have {total}. "
                "Choose some tasks with --where."
            )
        self.blocks.append(block)
        return block

    def add_panel(self, title: str, x: Scale, y: Scale) -> Panel:
        """Add a panel to the newest block."""
        panel = Panel(self.add_axes(title), title, x, y)
        self.blocks[-1].panels.append(panel)
        return panel

    def add_axes(self, name: str) -> Axes:
        """Add axes, which have no place yet."""
        return self.figure.add_axes((0, 0, 1, 1), label=name)
