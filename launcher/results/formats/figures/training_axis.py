"""The axis along which training runs: steps, or wall time."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from ....errors import SweepError
from ....text import count, printable, short_id
from ...cells import Cell
from ...checks import unit_error
from ...drawing import Drawing
from ...table import Table
from .captions import method_name

_NEAR_START = 0.25
_TIME_UNITS = (("days", 86400, 4), ("h", 3600, 2), ("min", 60, 3))
"""Each unit has its seconds, and how many of it the longest run must take for it to be used."""


class TrainingAxis(NamedTuple):
    """The label of the axis, and the steps or seconds in each of its units."""

    label: str
    unit: float = 1


def training_axis(table: Table, cells: Sequence[Cell], drawing: Drawing) -> TrainingAxis:
    """Return the axis for these cells' curves. Raise a SweepError if one has no place on it."""
    labels = table.layout.labels
    entries = [entry for cell in cells for entry in cell.scored if not entry.is_final_score]
    if drawing.is_timed:
        _refuse_untimed(table, cells)
        longest = max((entry.drawn.steps[-1] for entry in entries), default=0)
        fitting = ((name, size) for name, size, least in _TIME_UNITS if longest >= least * size)
        name, unit = next(fitting, ("s", 1))
        return TrainingAxis(printable(f"{labels.texts.get('time', 'wall time')} ({name})"), unit)
    for cell in cells:
        if cell.unit_clash and cell.has_mixed_units:
            raise unit_error(cell.unit_clash, "a mean curve")
    for entry in entries:
        entry.curve.check_steps()
    if entries and not any(entry.reading.step_key for entry in entries):
        return TrainingAxis(printable(labels.texts.get("step", "values logged")))
    return TrainingAxis(printable(labels.of("step")))


def show_start(axes: Axes) -> None:
    """Extend the axis to 0, if the curves begin near it."""
    first, last = axes.dataLim.intervalx
    if 0 < first <= _NEAR_START * last:
        axes.update_datalim([(0, 0)], updatey=False)
        axes.autoscale(axis="x")


def _refuse_untimed(table: Table, cells: Sequence[Cell]) -> None:
    drawn = set(map(id, cells))
    untimed = [
        (column, entry)
        for column, own_cells in table.by_column.items()
        for cell in own_cells
        for entry in cell.scored
        if id(cell) in drawn and not (entry.is_final_score or entry.reading.times)
    ]
    if untimed:
        column, entry = untimed[0]
        raise SweepError(
            printable(
                f"--x time: no wall time is recorded for {count(len(untimed), 'job')}, such as "
                f"{short_id(entry.job.id)} of {method_name(table, column)}, in "
                f"{entry.reading.files[-1]}. Log the seconds as wall_time beside {table.name}, "
                "leave those jobs out with --where, or draw against steps."
            )
        )
