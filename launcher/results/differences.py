"""Each cell's difference from the baseline, or in an ablation from the full method."""

from collections.abc import Iterable, Mapping

from ..planning.sweep import FULL
from .cells import Cell
from .stats import Estimate, welch_interval


def references(row: Mapping[str, Cell], baseline: str | None) -> dict[str, Cell]:
    """Return the cell that each of a row's columns is measured from, for those that have one."""
    if baseline is not None:
        if baseline not in row:
            return {}
        return {column: row[baseline] for column in row if column != baseline}
    found = {}
    for column, cell in row.items():
        unchanged = _unchanged(row, cell)
        if len(unchanged) == 1:
            found[column] = unchanged[0]
    return found


def unpaired_variants(rows: Iterable[Mapping[str, Cell]]) -> list[str]:
    """Return a note on each variant that stands for several columns of the full method."""
    columns = (
        column for row in rows for column, cell in row.items() if len(_unchanged(row, cell)) > 1
    )
    return [
        f"{column} has no difference, since it replaces an axis of the full method. "
        "Name one column as --baseline."
        for column in dict.fromkeys(columns)
    ]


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


def _unchanged(row: Mapping[str, Cell], cell: Cell) -> list[Cell]:
    """Return the full method's cells that differ from a variant's only in what that changes."""
    variant = variant_of(cell)
    if variant in (None, FULL):
        return []
    sweep = cell.group.sweep
    changed = {sweep.variant_key, *sweep.variants.get(variant or "", ())}

    def others(each: Cell) -> str:
        settings = {key: value for key, value in each.group.settings.items() if key not in changed}
        return repr((each.group.sweep.name, settings))

    return [
        full for full in row.values() if variant_of(full) == FULL and others(full) == others(cell)
    ]
