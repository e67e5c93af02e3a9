"""Giving each cell of a report on a sweep with `settle` its verdict.

A verdict is judged from the report's own scores, by the rule's own function. A cell gets one only
if those are the scores that the rule goes by, and the cell is the rule's column.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..metrics.scores import Scoring
from ..text import printable
from ..tuning.comparisons import DIVERGED, Seed
from .cells import Cell
from .code_axis import what_differs
from .settling import meaning
from .sweeps import IN_RESERVE, ReportSweep

_STILL_TO_COME = ("pending", "running", "not launched")

_NO_INTERVALS = (
    "No marks or intervals are given, since those need a number of seeds that is fixed in advance."
)
_OTHER_SCORE = "{name} has verdicts only on its first metric, scored as it declares."
_OTHER_CELLS = (
    "A verdict is given only where a column and its baseline are both shown whole, each in a cell "
    "of its own, and ran the same code."
)


def with_verdicts(cells: Sequence[Cell], scoring: Scoring, is_pooled: bool) -> list[Cell]:
    """Return the cells, each with its comparison if it has one. They must not be normalised yet.

    `is_pooled` says that the user has asked to average over more than seeds.
    """
    judged = list(cells)
    for sweep in {id(cell.group.sweep): cell.group.sweep for cell in cells}.values():
        if not (sweep.sides and _is_own_score(sweep, scoring)):
            continue
        own = {number: cell for number, cell in enumerate(cells) if cell.group.sweep is sweep}
        finder = _CellFinder(sweep, own, is_pooled)
        seeds = {job_id: seed for cell in own.values() for job_id, seed in _seeds(cell).items()}
        for sides in sweep.sides:
            column = finder.find(sides.job_ids)
            baseline = finder.find(sides.baseline_ids)
            if column is None or baseline is None or column == baseline:
                continue
            if what_differs([*cells[column].group.jobs, *cells[baseline].group.jobs]):
                continue
            comparison = sides.compare(seeds, sweep.live, sweep.typed)
            judged[column] = replace(cells[column], comparison=comparison)
            judged[baseline] = replace(cells[baseline], is_baseline=True)
    return judged


class _CellFinder:
    """This finds the cell that holds one of the rule's columns."""

    def __init__(self, sweep: ReportSweep, cells: dict[int, Cell], is_pooled: bool) -> None:
        self._launched = {job.id for job in sweep.jobs if job.state != IN_RESERVE}
        self._cell_of = {job.id: number for number in cells for job in cells[number].group.jobs}
        self._cells = cells
        self._is_pooled = is_pooled

    def find(self, job_ids: Sequence[str | None]) -> int | None:
        """Return the cell's number, or None if the column is cut, split, or mixed with another."""
        launched = [job_id for job_id in job_ids if job_id in self._launched]
        numbers = {self._cell_of.get(job_id or "") for job_id in launched}
        if len(numbers) != 1:
            return None
        [number] = numbers
        if number is None:
            return None
        # Without pooling, any further jobs are seeds that the axis no longer has.
        if self._is_pooled and len(self._cells[number].group.jobs) > len(launched):
            return None
        return number


def _is_own_score(sweep: ReportSweep, scoring: Scoring) -> bool:
    """Return whether the report scores jobs just as the sweep's rule does."""
    if scoring != Scoring(scoring.metric):
        return False
    asked = [metric.scoring_settings for metric in sweep.spellings(scoring.metric)]
    return asked == [sweep.metrics[0].scoring_settings]


def _seeds(cell: Cell) -> dict[str, Seed]:
    sign = -1 if cell.minimize else 1
    seeds = {entry.job.id: Seed(sign * entry.score, entry.trace) for entry in cell.scored}
    for missing in cell.unscored:
        if missing.has_diverged and missing.job.state == "done":
            seeds[missing.job.id] = Seed(problem=DIVERGED)
        elif missing.why not in _STILL_TO_COME:
            seeds[missing.job.id] = Seed(problem=missing.why)
    return seeds


def verdict_notes(cells: Sequence[Cell]) -> list[str]:
    """Return what the verdicts of a table mean, if it has any."""
    comparisons = [cell.comparison for cell in cells if cell.comparison]
    return list(dict.fromkeys(meaning(comparison.margin) for comparison in comparisons))


def verdict_warnings(cells: Sequence[Cell], scoring: Scoring) -> list[str]:
    """Return what to do about each open verdict, and why any cell that might have one has none."""
    warnings = []
    names_by_advice = defaultdict(list)
    for cell in cells:
        sweep = cell.group.sweep
        if cell.comparison:
            if cell.comparison.advice:
                names_by_advice[cell.comparison.advice].append(cell.comparison.name)
        elif sweep.sides and not _is_own_score(sweep, scoring):
            warnings.append(printable(_OTHER_SCORE.format(name=sweep.name)))
        elif sweep.sides and not cell.is_baseline:
            warnings.append(_OTHER_CELLS)
    for advice, names in names_by_advice.items():
        others = ""
        if len(names) > 1:
            others = f", and {len(names) - 1:,} more"
        warnings.append(f"Open: {names[0]}{others}. {advice}")
    return [*warnings, _NO_INTERVALS]
