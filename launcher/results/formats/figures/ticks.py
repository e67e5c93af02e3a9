"""Choosing ticks whose labels fit along an axis of a known length. All lengths are in points."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from .canvas import Scale
from .lettering import height_of, widest, width_of, wrapped
from .style import TICK_SIZE

OVERHANG = 8.0
"""A label at the end of a horizontal axis may reach this far past it."""
_GAP = 3.0
_USUAL_SPACING = {"x": 26, "y": 13}
_LONGEST_UPRIGHT_NAME = 70


class Ticks(NamedTuple):
    """The ticks of one axis."""

    positions: Sequence[float] = ()
    labels: Sequence[str] = ()
    is_turned: bool = False
    """Whether the labels of a horizontal axis stand on end."""

    @property
    def width(self) -> float:
        return widest(self.labels, TICK_SIZE)

    @property
    def height(self) -> float:
        if self.is_turned:
            return self.width
        return max((height_of(label, TICK_SIZE) for label in self.labels), default=0)


def number_labels(numbers: Sequence[float]) -> list[str]:
    """Format numbers that stand side by side, as in 0.5, 200k, 1.5M or 3e-5."""
    sizes = [abs(number) for number in numbers if number]
    # Beside 1e-4, the next tick reads better as 1e-3 than as 0.001.
    least_plain = 0.1 if min(sizes, default=1) < 1e-3 else 1e-3
    labels = []
    for number in numbers:
        unit, letter = 1.0, ""
        if max(sizes, default=0) >= 1e4 and abs(number) < 1e12:
            units = ((1e9, "B"), (1e6, "M"), (1e3, "k"))
            unit, letter = next((pair for pair in units if abs(number) >= pair[0]), (1.0, ""))
        text = f"{number / unit + 0:.10g}{letter}"
        if number and (abs(number) < least_plain or abs(number) >= 1e12):
            digits, _, exponent = f"{number:.9e}".partition("e")
            text = f"{float(digits):.10g}e{int(exponent)}"
        labels.append(text.replace("-", "\N{MINUS SIGN}"))
    return labels


def number_ticks(axis: Axis, scale: Scale, length: float) -> Ticks:
    """Return the most ticks that fit on an axis of numbers."""
    low, high = sorted(axis.get_view_interval())
    is_log = axis.get_scale() == "log"
    is_horizontal = axis is axis.axes.xaxis

    def place(number: float) -> float:
        if is_log:
            return length * math.log(number / low) / math.log(high / low)
        return length * (number - low) / (high - low)

    def reach(label: str) -> float:
        measure = width_of if is_horizontal else height_of
        return measure(label, TICK_SIZE) / 2

    bins = max(2, min(6, int(length / _USUAL_SPACING["x" if is_horizontal else "y"])))
    shown: list[tuple[float, str]] = []
    for choice in itertools.chain([scale.values], _choices(low, high, is_log, bins)):
        numbers = [number for number in choice if low <= number <= high]
        ticks = [
            (number, label)
            for number, label in zip(numbers, number_labels(numbers), strict=True)
            if reach(label) - OVERHANG <= place(number) <= length + OVERHANG - reach(label)
        ]
        has_room = all(
            place(second) - place(first) >= reach(first_label) + reach(second_label) + _GAP
            for (first, first_label), (second, second_label) in itertools.pairwise(ticks)
        )
        if has_room and len(ticks) > 1:
            shown = ticks
            break
        shown = shown or ticks[:1]
    return Ticks([number for number, _ in shown], [label for _, label in shown])


def _choices(low: float, high: float, is_log: bool, bins: int) -> Iterator[Sequence[float]]:
    """Yield ever sparser sets of round numbers, and then denser ones in case those were too few."""
    if is_log:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        if high / low < 200:
            yield [float(f"{digit}e{power}") for power in powers for digit in (1, 3)]
        for stride, first in itertools.product(range(1, len(powers)), (0, 1)):
            yield [float(f"1e{power}") for power in powers[first::stride]]
    for most in (*range(bins, 0, -1), bins + 1, bins + 2):
        numbers = MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        # The tick at 0 may come with a rounding error.
        yield [float(n) if abs(n) > (high - low) * 1e-9 else 0.0 for n in numbers]


def names_along(names: Sequence[str], length: float) -> Ticks:
    """Return the ticks of a horizontal axis of categories. Of very many, only some are named."""
    slot = length / max(len(names), 1)
    labels = [wrapped(name, slot - _GAP, TICK_SIZE) for name in names]
    words = (word for name in names for word in name.split())
    if widest(words, TICK_SIZE) <= slot - _GAP or slot > _LONGEST_UPRIGHT_NAME / 2:
        return Ticks(range(len(names)), labels)
    labels = [wrapped(name, _LONGEST_UPRIGHT_NAME, TICK_SIZE) for name in names]
    stride = math.ceil(Ticks(labels=labels).height / slot)
    return Ticks(range(0, len(names), stride), labels[::stride], is_turned=True)


def names_beside(names: Sequence[str], width: float) -> Ticks:
    """Return the ticks of a vertical axis of categories, whose labels may be this wide."""
    return Ticks(range(len(names)), [wrapped(name, width, TICK_SIZE) for name in names])


def set_ticks(axis: Axis, ticks: Ticks) -> None:
    """Give an axis these ticks and no others."""
    low, high = axis.get_view_interval()
    axis.set_ticks([], minor=True)
    axis.set_ticks(ticks.positions, ticks.labels, rotation=90 * ticks.is_turned)
    axis.set_view_interval(low, high, ignore=True)
