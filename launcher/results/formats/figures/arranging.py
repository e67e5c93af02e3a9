"""Placing a canvas's parts on a figure of an exact width. All lengths are in points.

matplotlib's own layouts fit parts into a given height, and neither wrap a name nor drop a tick.
Here the width is given, each text is measured and wrapped, and the height follows.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from ....errors import SweepError
from ...drawing import WIDTHS
from .canvas import Block, Canvas, Key, Panel
from .lettering import LINE_SPACING, height_of, widest, width_of, wrapped
from .style import TEXT_SIZE, TICK_LENGTH, TICK_PAD, TICK_SIZE
from .ticks import OVERHANG, Ticks, names_along, names_beside, number_ticks, set_ticks

_INCH = 72
_TALLEST = 7 * _INCH  # a taller figure leaves no room on the page for its caption
_SQUEEZE = 0.7  # the panels of a taller figure may shrink to this share of their least size
_ON_SCREEN = 1.6
_MARGIN = 2.0
_GAP = 3.0
_TO_LABELS = TICK_LENGTH + TICK_PAD
_LEAST_AXES = 24.0
_LEAST_HEIGHT = 50.0
_MOST_HEIGHT = 170.0
_NAMES_SHARE = 0.3  # of the figure's width, for the names beside a panel
_BAR_WIDTH = 5.0
_DESCENT = 0.28  # of the size of a text, from its last baseline to its bottom
_KEY_LENGTH = 13.0
_BETWEEN_KEYS = 8.0


class _TooNarrow(SweepError):
    """The panels would have no room beside their labels."""


class _Box(NamedTuple):
    """A rectangle, measured from the figure's top left corner."""

    left: float
    top: float
    width: float
    height: float


def arrange(canvas: Canvas, inches: float | None) -> None:
    """Size the figure and place its parts. With no width, it takes a column if that will do."""
    if inches is None:
        with contextlib.suppress(_TooNarrow):
            plan = _Plan(canvas, WIDTHS["column"])
            if plan.height <= _TALLEST:
                plan.carry_out()
                return
        inches = WIDTHS["page"]
    plan = _Plan(canvas, inches)
    if plan.height > _TALLEST:
        with contextlib.suppress(_TooNarrow):
            plan = min(plan, _Plan(canvas, inches, _SQUEEZE), key=lambda each: each.height)
    plan.carry_out()


def arrange_for_screen(canvas: Canvas, inches: float | None) -> None:
    """Size the figure and place its parts, with larger panels, since a screen can scroll."""
    _Plan(canvas, inches or WIDTHS["page"], _ON_SCREEN).carry_out()


class _Plan:
    """Where everything goes at one width. The figure is not touched until `carry_out`."""

    def __init__(self, canvas: Canvas, inches: float, panel_scale: float = 1) -> None:
        self._panel_scale = panel_scale
        self._figure = canvas.figure
        self._inches = inches
        self._width = inches * _INCH
        self._steps: list[Callable[[], object]] = []
        self.height = _MARGIN
        for block in canvas.blocks:
            if block is not canvas.blocks[0]:
                self.height += 2 * _GAP
            self._add_block(block)

    def carry_out(self) -> None:
        self._figure.set_size_inches(self._inches, self.height / _INCH)
        for step in self._steps:
            step()

    def _add_block(self, block: Block) -> None:
        inner = self._width - 2 * _MARGIN
        title = wrapped(block.title, inner)
        self._write(title, self._width / 2, self.height + height_of(title) / 2)
        self.height += height_of(title)
        self.height += self._add_legend(block.legend, _Box(_MARGIN, self.height, inner, 0))

        grid = _Grid(block, self._width, self._panel_scale)
        top = self.height
        boxes = []
        for start in range(0, len(block.panels), grid.across):
            boxes += self._add_row(grid, block.panels[start : start + grid.across])
        middle = (boxes[0].top + boxes[-1].top + boxes[-1].height) / 2
        # A label that is longer than the axes may reach past them, but not out of the block.
        middle = max(middle, top + width_of(grid.y_label) / 2)
        self._write(grid.y_label, _MARGIN + height_of(grid.y_label) / 2, middle, rotation=90)

        left, right = boxes[0].left, max(box.left + box.width for box in boxes)
        x_label = wrapped(grid.x_label, right - left)
        self._write(x_label, (left + right) / 2, self.height + height_of(x_label) / 2)
        self.height += height_of(x_label) + _MARGIN

    def _add_row(self, grid: "_Grid", panels: Sequence[Panel]) -> list[_Box]:
        """Add panels side by side, with their axes level, and return where those are."""
        width = grid.axes_width
        lefts = grid.lefts[: len(panels)]
        titles = [wrapped(panel.title, width + 2 * OVERHANG - _GAP) for panel in panels]
        self.height += _GAP + max(map(height_of, titles))
        for title, left in zip(titles, lefts, strict=True):
            self._write(title, left + width / 2, self.height - height_of(title) / 2)
        self.height += 2 + max(
            self._add_legend(panel.legend, _Box(left, self.height, width, 0))
            for panel, left in zip(panels, lefts, strict=True)
        )
        boxes = [_Box(left, self.height, width, grid.axes_height) for left in lefts]
        below = [
            self._add_panel(grid, panel, box) for panel, box in zip(panels, boxes, strict=True)
        ]
        self.height += grid.axes_height + max(below)
        return boxes

    def _add_panel(self, grid: "_Grid", panel: Panel, box: _Box) -> float:
        """Add a panel's axes, ticks and labels, and return the height of what is under the axes."""
        if panel.x.names is None:
            x_ticks = number_ticks(panel.axes.xaxis, panel.x, box.width)
        else:
            x_ticks = names_along(panel.x.names, box.width)
        y_ticks = grid.y_ticks[panel.axes]
        self._later(self._place, panel.axes, box)
        self._later(set_ticks, panel.axes.xaxis, x_ticks)
        self._later(set_ticks, panel.axes.yaxis, y_ticks)
        if panel.colour_bar:
            bar = box._replace(left=box.left + box.width + _GAP, width=_BAR_WIDTH)
            self._later(self._place, panel.colour_bar, bar)
            self._later(set_ticks, panel.colour_bar.yaxis, grid.y_ticks[panel.colour_bar])
        self._add_cell_texts(panel, box)

        y_label = grid.own_y_label(panel)
        beside = box.left - _TO_LABELS - y_ticks.width - _GAP - height_of(y_label) / 2
        self._write(y_label, beside, box.top + box.height / 2, rotation=90)
        below = _TO_LABELS + x_ticks.height + 1
        if not grid.x_label:
            x_label = wrapped(panel.x.label, box.width + OVERHANG)
            middle = box.top + box.height + below + height_of(x_label) / 2
            self._write(x_label, box.left + box.width / 2, middle)
            below += height_of(x_label)
        return below

    def _add_cell_texts(self, panel: Panel, box: _Box) -> None:
        """Write the numbers of a heat map, if they all fit in their cells."""
        if not (panel.cell_texts and panel.x.names and panel.y.names):
            return
        width, height = box.width / len(panel.x.names), box.height / len(panel.y.names)
        if widest((cell.text for cell in panel.cell_texts), TICK_SIZE) + 1 <= width:
            for cell in panel.cell_texts:
                x = box.left + (cell.x + 0.5) * width
                y = box.top + box.height - (cell.y + 0.5) * height
                self._write(cell.text, x, y, size=TICK_SIZE, colour=cell.colour)

    def _add_legend(self, keys: Sequence[Key], box: _Box) -> float:
        """Add a legend in as few rows as fit, with its columns in line, and return its height."""
        if not keys:
            return 0
        names = [wrapped(key.name, box.width - _KEY_LENGTH - _GAP) for key in keys]
        for rows in range(1, len(keys) + 1):
            across = math.ceil(len(keys) / rows)
            widths = [_KEY_LENGTH + _GAP + widest(names[at::across]) for at in range(across)]
            total = sum(widths) + _BETWEEN_KEYS * (across - 1)
            if total <= box.width:
                break
        top = box.top
        for start in range(0, len(keys), across):
            height = max(map(height_of, names[start : start + across])) + 1
            left = box.left + (box.width - total) / 2
            for key, name, width in zip(keys[start:], names[start:], widths, strict=False):
                middle = top + height / 2
                self._later(self._draw_key, key, left, middle)
                self._write(name, left + _KEY_LENGTH + _GAP, middle, align="left")
                left += width + _BETWEEN_KEYS
            top += height
        return top - box.top

    def _write(
        self,
        text: str,
        x: float,
        y: float,
        rotation: float = 0,
        align: str = "center",
        size: float = TEXT_SIZE,
        colour: str = "black",
    ) -> None:
        """Write a text whose middle is at the height `y`."""
        anchor = "center"
        if not rotation:  # texts side by side share a baseline, whatever letters they have
            anchor = "baseline"
            y += height_of(text, size) / 2 - _DESCENT * size

        def write() -> None:
            artist = Text(x / self._width, 1 - y / self.height, text, color=colour)
            artist.set(horizontalalignment=align, verticalalignment=anchor)
            artist.set(fontsize=size, rotation=rotation, linespacing=LINE_SPACING)
            self._figure.add_artist(artist)

        if text:
            self._steps.append(write)

    def _draw_key(self, key: Key, left: float, middle: float) -> None:
        xs = [(left + _KEY_LENGTH * share) / self._width for share in (0, 0.5, 1)]
        line = Line2D(xs, [1 - middle / self.height] * 3, color=key.colour, markevery=[1])
        line.set(linestyle=key.linestyle, marker=key.marker, linewidth=1.4, zorder=Text.zorder)
        self._figure.add_artist(line)

    def _place(self, axes: Axes, box: _Box) -> None:
        left, width = box.left / self._width, box.width / self._width
        bottom, height = 1 - (box.top + box.height) / self.height, box.height / self.height
        axes.set_position((left, bottom, width, height))

    def _later(self, function: Callable[..., object], *arguments: object) -> None:
        self._steps.append(functools.partial(function, *arguments))


class _Grid:
    """The sizes of a block's panels, and the room that their vertical axes need."""

    def __init__(self, block: Block, width: float, panel_scale: float) -> None:
        panels = block.panels
        self.y_ticks: dict[Axes, Ticks] = {
            panel.axes: names_beside(panel.y.names, _NAMES_SHARE * width)
            for panel in panels
            if panel.y.names is not None
        }
        shares_names = all(panel.y.names and panel.y.names == panels[0].y.names for panel in panels)
        room = width - 2 * _MARGIN
        if shares_names:
            room -= self.y_ticks[panels[0].axes].width
        rows = math.ceil(len(panels) / max(1, int(room / (panel_scale * block.least_width))))
        self.across = math.ceil(len(panels) / rows)
        usual = min(
            max(block.aspect * room / self.across, panel_scale * _LEAST_HEIGHT), _MOST_HEIGHT
        )
        needed = [len(ticks.labels) * (ticks.height + _GAP) for ticks in self.y_ticks.values()]
        self.axes_height = max(usual * bool(block.aspect), 2 * TEXT_SIZE, *needed)

        for index, panel in enumerate(panels):
            if shares_names and index % self.across:
                self.y_ticks[panel.axes] = Ticks()
            for axes in filter(None, (panel.axes, panel.colour_bar)):
                if axes not in self.y_ticks:
                    self.y_ticks[axes] = number_ticks(axes.yaxis, panel.y, self.axes_height)

        self.x_label = _shared([panel.x.label for panel in panels])
        y_label = _shared([panel.y.label for panel in panels])
        self.y_label = wrapped(y_label, rows * (self.axes_height + _TO_LABELS + TEXT_SIZE))
        self._place_columns(panels, width)

    def _place_columns(self, panels: Sequence[Panel], width: float) -> None:
        start = _MARGIN + height_of(self.y_label) + _GAP * bool(self.y_label)
        before = [
            max(map(self._room_before, panels[column :: self.across]))
            for column in range(self.across)
        ]
        after = max(map(self._room_after, panels))
        self.axes_width = (width - _MARGIN - start - sum(before)) / self.across - after
        if self.axes_width < _LEAST_AXES:
            raise _TooNarrow(
                f"at {width / _INCH:g} inches, the labels leave no room for the panels. Give a "
                "larger --width, or shorter names with --label."
            )
        self.lefts = [
            start + sum(before[: column + 1]) + column * (self.axes_width + after)
            for column in range(self.across)
        ]

    def own_y_label(self, panel: Panel) -> str:
        """Return a panel's label, unless the block has one for all."""
        if self.y_label:
            return ""
        return wrapped(panel.y.label, self.axes_height + _TO_LABELS + TEXT_SIZE)

    def _room_before(self, panel: Panel) -> float:
        label = self.own_y_label(panel)
        room = _TO_LABELS + self.y_ticks[panel.axes].width + height_of(label) + _GAP * bool(label)
        return max(room, OVERHANG + _GAP)

    def _room_after(self, panel: Panel) -> float:
        if panel.colour_bar:
            return 2 * _GAP + _BAR_WIDTH + _TO_LABELS + self.y_ticks[panel.colour_bar].width
        return OVERHANG


def _shared(labels: Sequence[str]) -> str:
    if len(set(labels)) == 1:
        return labels[0]
    return ""
