"""A cell's mean curve over its seeds, as a figure and the web page both draw it."""

from collections.abc import Sequence

from ....metrics.curves import aligned
from ...cells import Cell, Scored
from ...stats import Sample
from .spreads import Spread, spread_of, spread_of_sample

_RAGGED_SHARE = 0.05  # of the axis


def curves_of(cell: Cell) -> list[Scored]:
    """Return the cell's scored jobs that have a curve, and not only a final score."""
    return [entry for entry in cell.scored if not entry.is_final_score]


def level_of(cell: Cell, band: str) -> Spread:
    """Return the mean and the band of a cell that has only final scores."""
    if cell.is_published:
        return spread_of_sample(cell.sample, band)
    return spread_of(cell.scores, band)


def mean_curve(cell: Cell, band: str, points: int) -> tuple[list[float], list[Spread], list[bool]]:
    """Return places along the axis, the mean at each, and whether every seed reaches it."""
    entries = curves_of(cell)
    values_at = aligned([entry.drawn for entry in entries], points)
    if cell.is_published:
        given = entries[0].reading.spreads
        samples = (Sample(values[0], *given[step]) for step, values in values_at.items())
        spreads = [spread_of_sample(sample, band) for sample in samples]
    else:
        spreads = [spread_of(values, band) for values in values_at.values()]
    are_whole = [len(values) == len(cell.scored) for values in values_at.values()]
    places = list(values_at)
    kept = _without_ragged_ends(places, are_whole)
    return places[kept], spreads[kept], are_whole[kept]


def _without_ragged_ends(places: Sequence[float], are_whole: Sequence[bool]) -> slice:
    """Return the part of a mean curve to draw.

    Logs of episodes begin and end a few steps apart, and there the mean would jump to one seed's.
    """
    whole = [index for index, is_whole in enumerate(are_whole) if is_whole]
    if not whole:
        return slice(None)
    slack = _RAGGED_SHARE * (places[-1] - places[0])
    start = whole[0] if places[whole[0]] - places[0] <= slack else 0
    end = whole[-1] + 1 if places[-1] - places[whole[-1]] <= slack else len(places)
    return slice(start, end)
