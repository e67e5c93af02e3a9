"""Each cell's difference from the baseline, or in an ablation from the full method."""

from collections.abc import Mapping

from ..planning.sweep import FULL
from .cells import Cell
from .stats import Estimate, welch_interval


def references(row: Mapping[str, Cell], baseline: str | None) -> dict[str, Cell]:
    """Return the cell that each of a row's columns is measured from, for those that have one."""
    if baseline is not None:
        if baseline not in row:
            return {}
        return {column: row[baseline] for column in row if column != baseline}
    full = {_other_settings(cell): cell for cell in row.values() if variant_of(cell) == FULL}
    return {
        column: full[_other_settings(cell)]
        for column, cell in row.items()
        if variant_of(cell) not in (None, FULL) and _other_settings(cell) in full
    }


def difference(cell: Cell, reference: Cell, has_interval: bool) -> Estimate | None:
    """Return a cell's mean less its reference's, with Welch's interval if both show their noise."""
    if not (cell.scored and reference.scored and cell.group.is_comparable(reference.group)):
        return None
    estimate = welch_interval(cell.sample, reference.sample)
    if has_interval:
        return estimate
    return Estimate(estimate.iqm, None, None)


def variant_of(cell: Cell) -> str | None:
    """Return the name of the cell's variant, if its sweep has `ablate`."""
    return cell.group.settings.get(cell.group.sweep.variant_key or "")


def _other_settings(cell: Cell) -> str:
    group = cell.group
    settings = {k: value for k, value in group.settings.items() if k != group.sweep.variant_key}
    return repr((group.sweep.name, settings))
