"""A report's table, with a row for each task and a column for each setting.

Every form of a report is made from this.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import SweepError, suggest
from ..metrics.scores import Scoring
from ..parameters.conditions import Condition, matches, sort_key
from ..planning.needs import in_short
from ..text import describe, printable, value_text
from .cells import Cell
from .notes import counting_warnings, reading_warnings, winner_notes, winner_warnings
from .searches import Search
from .significance import intervals_overlap, is_as_good
from .stats import Estimate, ProfilePoint, estimate, improvement, profile

ACROSS_TASKS = "IQM [95% CI]"
OVER_BASELINE = "P(beats baseline) [95% CI]"
BY_SCORE = "mean"


class Entry(NamedTuple):
    """A cell as text."""

    numbers: str = ""
    seeds: str = ""
    """The number of scores, such as `5`, or `4/5` if one job has none."""
    is_best: bool = False
    cell: Cell | None = None


@dataclass(frozen=True)
class Layout:
    """How the user has asked for a table to be shown."""

    digits: int | None = None
    sort: str | None = None
    """What to sort by: `BY_SCORE`, or a parameter."""
    baseline: str | None = None
    """The column to compare with, by its name, its sweep's, or conditions such as `algo=ppo`."""
    scale: str | None = None
    """How the scores were normalised, if they were."""
    notes: Sequence[str] = ()


class Table:
    """One metric's cells, arranged by task and column, and the statistics that compare them."""

    def __init__(self, cells: Sequence[Cell], scoring: Scoring, layout: Layout) -> None:
        self.cells = cells
        self.scoring = scoring
        self.layout = layout
        self.name = scoring.metric.name
        self.minimize = cells[0].minimize
        self.sweeps = list({id(cell.group.sweep): cell.group.sweep for cell in cells}.values())
        self.task_header = ""
        if any(cell.group.task is not None for cell in cells):
            self.task_header = printable(self.sweeps[0].task_key)
        self.by_task: dict[str, dict[str, Cell]] = {}
        """Each task's row, which has its cells by column."""
        self.by_column: dict[str, list[Cell]] = defaultdict(list)
        for cell in cells:
            self._add(cell)
        self.columns = list(self.by_column)
        self.baseline: str | None = None
        if layout.baseline is not None:
            self.baseline = self._find_baseline(layout.baseline)
        if layout.sort is not None:
            self._sort(layout.sort)

    @property
    def searches(self) -> list[Search]:
        """The searches of this table's tasks that were decided by its metric."""
        tasks = {"", *(value_text(cell.group.task) for cell in self.cells)}
        searches = [search for sweep in self.sweeps for search in sweep.searches]
        return [
            search for search in searches if search.metric == self.name and search.task in tasks
        ]

    @property
    def caption(self) -> str:
        scoring = str(self.scoring)
        if self.layout.scale:
            scoring += f", normalised by {self.layout.scale}"
        return printable(f"{self.name}: {scoring}, as mean ± std over seeds (n)")

    def ranked(self, task: str) -> list[Cell]:
        """Return a task's cells that have a score, best first."""
        scored = [cell for cell in self.by_task[task].values() if cell.scored]
        return sorted(scored, key=lambda cell: cell.rank)

    def winner(self, task: str) -> Cell | None:
        """Return a task's best cell, or None if none has a score."""
        return _best(self.by_task[task].values())

    def rivals(self, task: str, cell: Cell) -> list[Cell]:
        """Return the cells of a task that this one may be ranked with, itself among them."""
        row = self.by_task[task].values()
        return [other for other in row if cell.group.is_comparable(other.group)]

    def winners(self, task: str) -> dict[str, Cell | None]:
        """Return the best among the rivals of each of a task's cells, by the cell's column."""
        best: dict[object, Cell | None] = {}
        winners = {}
        for column, cell in self.by_task[task].items():
            key = id(cell.group.sweep), cell.group.code
            if key not in best:
                best[key] = _best(self.rivals(task, cell))
            winners[column] = best[key]
        return winners

    @functools.cached_property
    def whole_columns(self) -> dict[str, list[list[float]]]:
        """The outcomes on each task, for each column that has some on every task.

        Only these are compared across tasks, since leaving a task out may flatter a column.
        """
        rows = [row for task, row in self.by_task.items() if self.winner(task)]
        return {
            column: [row[column].outcomes for row in rows]
            for column in self.by_column
            if rows and all(column in row and row[column].outcomes for row in rows)
        }

    @functools.cached_property
    def across_tasks(self) -> dict[str, Estimate]:
        """The IQM of each whole column over all tasks. It is empty if there is only one task."""
        columns = self.whole_columns.items()
        return {column: estimate(tasks) for column, tasks in columns if len(tasks) > 1}

    def overall_rank(self, column: str) -> tuple[float, ...]:
        """Return a sort key that puts the best column first. Between equal IQMs, means decide."""
        ranks = [cell.rank for cell in self._cells_with_outcomes(column)]
        if not ranks or column not in self.whole_columns:
            return (math.inf, math.inf, math.inf)
        iqm = 0.0
        if self.across_tasks:
            iqm = self.across_tasks[column].iqm
        return (
            iqm if self.minimize else -iqm,
            sum(rank.diverged_share for rank in ranks),
            sum(rank.signed_mean for rank in ranks),
        )

    def over_baseline(self, cells: Sequence[Cell]) -> Estimate | None:
        """Return the chance that a job in these cells, all of one column, beats the baseline's.

        Return None for the baseline itself, or if either side lacks one of the tasks.
        """
        baseline_cells = self.by_column.get(self.baseline or "", ())
        baseline_by_task = {repr(cell.group.task): cell for cell in baseline_cells}
        sides = []
        for cell in cells:
            rival = baseline_by_task.get(repr(cell.group.task))
            if rival is None or rival is cell or not cell.outcomes or not rival.outcomes:
                return None
            if not cell.group.is_comparable(rival.group):
                return None
            if self.minimize:
                sides.append((rival.outcomes, cell.outcomes))
            else:
                sides.append((cell.outcomes, rival.outcomes))
        return improvement(sides)

    @functools.cached_property
    def improvements(self) -> dict[str, Estimate]:
        """Each whole column's chance of beating the baseline, over all tasks."""
        if not self.baseline:
            return {}
        chances = {}
        for column in self.whole_columns:
            chance = self.over_baseline(self._cells_with_outcomes(column))
            if chance:
                chances[column] = chance
        return chances

    def profiles(self) -> dict[str, list[ProfilePoint]]:
        """Return each whole column's performance profile. All have the same thresholds."""
        outcomes: set[float] = set()
        for tasks in self.whole_columns.values():
            outcomes.update(*tasks)
        scores = sorted(filter(math.isfinite, outcomes))
        columns = self.whole_columns.items()
        return {column: profile(tasks, scores, self.minimize) for column, tasks in columns}

    def rows(self) -> Iterator[tuple[str, list[Entry]]]:
        """Yield each task's name, and its entry in each column."""
        for task, row in self.by_task.items():
            winner = self.winner(task)
            scale = 0.0
            if winner:
                mean, std = winner.summary
                scale = max(abs(mean), std or 0)
            best = self.winners(task)
            for column, cell in row.items():
                if not any(
                    other is not cell and cell.group.is_comparable(other.group)
                    for other in row.values()
                ):
                    best[column] = None  # a cell with no rival is not marked
            yield task, [self._cell_entry(row.get(c), best.get(c), scale) for c in self.columns]

    def footer(self) -> list[tuple[str, list[Entry]]]:
        """Return the rows that summarise all tasks, in the same form as `rows`."""
        rows = []
        if self.across_tasks:
            rows.append((ACROSS_TASKS, self._iqm_entries()))
        if self.baseline:
            rows.append((OVER_BASELINE, self._baseline_entries()))
        return rows

    def notes(self) -> list[str]:
        """Return what goes under the table: what won each search, and then the warnings."""
        return winner_notes(self.cells) + self.warnings()

    def warnings(self) -> list[str]:
        """Return whatever a reader must know before trusting the numbers."""
        warnings = counting_warnings(self.cells)
        warnings += reading_warnings(self.cells, self.scoring.metric)
        if self.across_tasks and len(self.across_tasks) < len(self.columns):
            warnings.append("A column has an IQM only if it has a score on every task.")
        warnings += winner_warnings(self.cells, self.scoring.metric)
        if self.baseline:
            warnings.append(f"The baseline is {self.baseline}.")
        warnings += self.layout.notes
        return list(dict.fromkeys(warnings))

    def number(self, value: float, scale: float, digits: int | None = None) -> str:
        """Format a number with `digits` decimals, or else with as many as the layout asks for.

        If neither says, it has the decimals that give `scale` four figures, or three below 1, so
        that the numbers of a row line up.
        """
        if digits is None:
            digits = self.layout.digits
        if digits is None:
            size = abs(scale or value)
            if not math.isfinite(size + value) or abs(value) >= 1e9 or 0 < size < 1e-4:
                return f"{value:.3g}"
            exponent = max(math.floor(math.log10(size or 1)), -4)
            figures = 3 if size < 1 else 4
            digits = max(0, figures - 1 - exponent)
        return f"{value:.{digits}f}"

    def summary_text(self, cell: Cell, scale: float) -> str:
        """Return a scored cell's `mean ± std`, or only its mean if it has one score."""
        mean, std = cell.summary
        if std is None:
            return self.number(mean, scale)
        return f"{self.number(mean, scale)} ± {self.number(std, scale)}"

    def _cells_with_outcomes(self, column: str) -> list[Cell]:
        return [cell for cell in self.by_column[column] if cell.outcomes]

    def _cell_entry(self, cell: Cell | None, best: Cell | None, scale: float) -> Entry:
        if cell is None:
            return Entry()
        seeds = str(len(cell.scored))
        if len(cell.scored) != len(cell.group.jobs):
            seeds += f"/{len(cell.group.jobs)}"
        if cell.diverged:
            seeds += f", {cell.diverged} diverged"
        if not cell.scored:
            return Entry("n/a", seeds, cell=cell)
        is_best = best is not None and is_as_good(cell, best)
        return Entry(self.summary_text(cell, scale), seeds, is_best=is_best, cell=cell)

    def _iqm_entries(self) -> list[Entry]:
        estimates = self.across_tasks
        ranked = sorted(estimates, key=self.overall_rank)
        scale = estimates[ranked[0]].iqm
        entries = []
        for column in self.columns:
            iqm = estimates.get(column)
            group = self.by_column[column][0].group
            rivals = (c for c in ranked if group.is_comparable(self.by_column[c][0].group))
            leaders = list(itertools.islice(rivals, 2))
            is_best = len(leaders) > 1 and intervals_overlap(iqm, estimates[leaders[0]])
            entries.append(Entry(self._estimate_text(iqm, scale), is_best=is_best))
        return entries

    def _baseline_entries(self) -> list[Entry]:
        entries = []
        for column in self.columns:
            if column == self.baseline:
                entries.append(Entry())
            else:
                chance = self.improvements.get(column)
                entries.append(Entry(self._estimate_text(chance, scale=1, digits=2)))
        return entries

    def _estimate_text(
        self, result: Estimate | None, scale: float, digits: int | None = None
    ) -> str:
        if result is None or not math.isfinite(result.iqm):
            return "n/a"
        value, *ends = [self.number(part, scale, digits) for part in result if part is not None]
        if not ends:
            return value
        return f"{value} [{', '.join(ends)}]"

    def _add(self, cell: Cell) -> None:
        task = ""
        if cell.group.task is not None:
            task = printable(value_text(cell.group.task))
        row = self.by_task.setdefault(task, {})
        column = self._column_name(cell)
        while column in row:  # such as 1 and "1", which print alike
            column += "'"
        row[column] = cell
        self.by_column[column].append(cell)

    def _column_name(self, cell: Cell) -> str:
        group = cell.group
        sweep = ""
        if len(self.sweeps) > 1:
            sweep = printable(group.sweep.name)
        if group.search is None:
            values = {key: in_short(key, value) for key, value in group.settings.items()}
            name = f"{sweep} {describe(values, list(values))}"
        elif group.rank == 1:  # each task has its own winner, and they make one column
            name = sweep or "tuned"
        else:
            name = f"{sweep} runner-up {group.rank}"
        return name.strip() or printable(self.name)

    def _find_baseline(self, given: str) -> str:
        """Return the one column that `--baseline` names, or whose settings it describes."""
        if given in self.by_column:
            return given
        names = {word for word in given.split() if "=" not in word}
        conditions = [Condition.parse(word) for word in given.split() if "=" in word]
        fitting = []
        for column, cells in self.by_column.items():
            group = cells[0].group
            known_names = {group.sweep.name, *map(value_text, group.settings.values())}
            if matches(group.params | group.settings, conditions) and names <= known_names:
                fitting.append(column)
        if not fitting:
            raise SweepError(f"--baseline {given} is no column. {suggest('', self.columns[:20])}")
        if len(fitting) > 1:
            raise SweepError(
                f"--baseline {given} fits {len(fitting)} columns, and must fit one. "
                f"{suggest('', fitting[:20])}"
            )
        return fitting[0]

    def _sort(self, key: str) -> None:
        """Sort the columns by a setting or by score, or else the rows by their task."""
        setting_keys = {name: None for cell in self.cells for name in cell.group.settings}
        tasks = list(self.by_task)
        is_by_score = key == BY_SCORE and key not in setting_keys
        if key in setting_keys:
            self.columns.sort(
                key=lambda column: sort_key(self.by_column[column][0].group.settings.get(key))
            )
        elif key == self.sweeps[0].task_key:
            tasks.sort(key=sort_key)
        elif key == BY_SCORE:
            self.columns.sort(key=self.overall_rank)
        else:
            choices = [BY_SCORE]
            if self.task_header:
                choices.append(self.task_header)
            choices += setting_keys
            raise SweepError(f"--sort {key}: no column is named by it. {suggest(key, choices)}")

        # The forms that list a task's cells, such as CSV, take their order from its row.
        position = {column: number for number, column in enumerate(self.columns)}
        for task in tasks:
            row = self.by_task.pop(task)
            if is_by_score:
                ordered = sorted(row.items(), key=lambda item: item[1].rank)
            else:
                ordered = sorted(row.items(), key=lambda item: position[item[0]])
            self.by_task[task] = dict(ordered)


def _best(cells: Iterable[Cell]) -> Cell | None:
    return min((cell for cell in cells if cell.scored), key=lambda cell: cell.rank, default=None)


Tables = Sequence[Table]
"""A table for each metric, all over the same groups."""
