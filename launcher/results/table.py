"""A report's table, with a row for each task and a column for each setting.

Every form of a report is made from this.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import SweepError, suggest
from ..metrics.scores import Scoring
from ..parameters.conditions import Condition, matches, sort_key
from ..parameters.labels import Labels
from ..planning.sweep import FULL
from ..text import printable, value_text
from . import bootstrap, intervals, no_intervals
from .across_tasks import AcrossTasks, Method
from .cells import Cell
from .columns import name_columns, places
from .differences import difference, references, unpaired_variants, variant_of
from .drawing import Drawing
from .normalization import OWN_SCALE, normalized
from .notes import (
    check_warnings,
    counting_warnings,
    naming_warnings,
    outside_warnings,
    reading_warnings,
    winner_notes,
    winner_warnings,
)
from .searches import Search
from .significance import is_as_good
from .stats import Estimate, ProfilePoint
from .sweeps import METHOD
from .verdicts import verdict_notes, verdict_warnings

BY_SCORE = "mean"
METHODS: dict[str, Method] = {"student": intervals, "percentile": bootstrap}
"""The ways to compute intervals, by the name that `--interval` takes."""


class NoBaseline(SweepError):
    """A table has no column that `--baseline` names."""


class Standing(NamedTuple):
    """How a cell stands among the cells of its task that it may be ranked with."""

    has_rival: bool
    is_best: bool = False
    is_as_good: bool = False
    """Whether it is the best, or within the noise of the best."""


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
    interval: str = "student"
    notes: Sequence[str] = ()
    is_sequential: bool = False
    """Whether `settle` has let scores decide the number of seeds, which voids fixed tests."""
    labels: Labels = field(default_factory=Labels)
    names_sweeps: bool = False
    """Whether a column is named after its sweep even if the table has no other."""
    transpose: bool = False
    difference: bool = False
    """Whether cells show their difference from the baseline, or else from the full method."""
    drawing: Drawing = field(default_factory=Drawing)
    colours: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """This numbers all of a study's columns from 1, by each of their jobs' sweep and id."""


class Table:
    """One metric's cells, arranged by task and column, and the statistics that compare them."""

    def __init__(self, cells: Sequence[Cell], scoring: Scoring, layout: Layout) -> None:
        self.cells = cells
        self.scoring = scoring
        self.layout = layout
        self.name = scoring.metric.name
        self.minimize = cells[0].minimize
        self.method = METHODS[layout.interval]
        if layout.is_sequential:
            self.method = no_intervals
        self.shares_scale = bool(layout.scale) or scoring.metric.shared_scale
        """Whether the scores of different tasks may be pooled."""
        self.sweeps = list({id(cell.group.sweep): cell.group.sweep for cell in cells}.values())
        self.task_header = ""
        if any(cell.group.task is not None for cell in cells):
            keys = {layout.labels.of(sweep.task_key) for sweep in self.sweeps}
            self.task_header = printable(min(keys) if len(keys) == 1 else layout.labels.of("task"))
        self.by_task: dict[str, dict[str, Cell]] = {}
        """Each task's row, which has its cells by column."""
        self.by_column: dict[str, list[Cell]] = defaultdict(list)
        self.columns: list[str] = []
        self._arrange(names_sweeps=layout.names_sweeps or len(self.sweeps) > 1)
        self.baseline: str | None = None
        if layout.baseline is not None:
            self.baseline = self._find_baseline(layout.baseline)
            if self.by_column[self.baseline][0].group.is_flattered:
                raise SweepError(
                    f"--baseline {layout.baseline} is scored on the seeds that chose it, so "
                    "nothing can be compared with it. Set confirm in its tune, and launch again."
                )
        if layout.difference and not (self.baseline or any(map(variant_of, cells))):
            raise SweepError("--difference needs a sweep with ablate, or else a --baseline.")
        if layout.sort is not None:
            self._sort(layout.sort)

    @property
    def searches(self) -> list[Search]:
        """The searches of this table's tasks that were decided by its metric."""
        tasks = {"", *(value_text(cell.group.task) for cell in self.cells)}
        return [
            search
            for sweep in self.sweeps
            for search in sweep.searches
            if sweep.title_of(search.metric) == self.name and search.task in tasks
        ]

    @property
    def caption(self) -> str:
        scoring = str(self.scoring)
        if self.layout.scale:
            scoring += f", normalised by {self.layout.scale}"
        caption = f"{self.name}: {scoring}, as mean ± std over seeds (n)"
        if self.layout.difference:
            reference = self.baseline or self.layout.labels.of(FULL)
            caption += f". The others show their difference from {reference}"
            if self.has_marks:
                caption += " [95% CI]"
        return printable(caption)

    @property
    def has_marks(self) -> bool:
        return not self.layout.is_sequential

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

    def standings(self, task: str) -> dict[str, Standing]:
        """Return how each of a task's cells stands among its rivals, by the cell's column."""
        contests: dict[object, tuple[Cell | None, int, int]] = {}
        standings = {}
        for column, cell in self.by_task[task].items():
            key = id(cell.group.sweep), cell.group.code, cell.group.is_flattered
            if key not in contests:
                rivals = self.rivals(task, cell)
                contests[key] = _best(rivals), len(rivals), sum(bool(c.scored) for c in rivals)
            best, cells, scored_cells = contests[key]
            standing = Standing(has_rival=cells > 1)
            if best and cell.scored:
                standing = standing._replace(
                    is_best=cell.rank == best.rank,
                    is_as_good=self.has_marks and is_as_good(cell, best, scored_cells),
                )
            standings[column] = standing
        return standings

    @functools.cached_property
    def whole_columns(self) -> dict[str, list[Cell]]:
        """The cell of each task, for each column that has outcomes on every task.

        Only these are compared across tasks, since leaving a task out may flatter a column.
        """
        columns = list(self.columns)
        if len(columns) > 1:
            columns = [c for c in columns if not self.by_column[c][0].group.is_flattered]
        rows = [
            row
            for row in self.by_task.values()
            if any(row[column].scores for column in columns if column in row)
        ]
        return {
            column: [row[column] for row in rows]
            for column in columns
            if rows and all(column in row and row[column].outcomes for row in rows)
        }

    @functools.cached_property
    def across_tasks(self) -> AcrossTasks:
        """The summaries of the whole columns over all tasks."""
        return AcrossTasks(self.whole_columns, self.shares_scale, self.method)

    @functools.cached_property
    def on_one_scale(self) -> "Table":
        """This table, or if its tasks share no scale, one with each scaled by its own range."""
        if self.shares_scale or not self.across_tasks.has_several_tasks:
            return self
        layout = replace(self.layout, scale=OWN_SCALE, sort=None)
        return Table(normalized(self.cells, None), self.scoring, layout)

    def over_baseline(self, cells: Sequence[Cell]) -> Estimate | None:
        """Return the chance that a job in these cells, all of one column, beats the baseline's.

        Return None for the baseline itself, or if either side lacks one of the tasks.
        """
        baseline_cells = self.by_column.get(self.baseline or "", ())
        baseline_by_task = {cell.group.row: cell for cell in baseline_cells}
        sides = []
        for cell in cells:
            rival = baseline_by_task.get(cell.group.row)
            if rival is None or rival is cell or not cell.outcomes or not rival.outcomes:
                return None
            if not cell.group.is_comparable(rival.group):
                return None
            if self.minimize:
                sides.append((rival.outcomes, cell.outcomes))
            else:
                sides.append((cell.outcomes, rival.outcomes))
        return self.method.improvement(sides)

    @functools.cached_property
    def improvements(self) -> dict[str, Estimate]:
        """Each whole column's chance of beating the baseline, over all tasks."""
        if not self.baseline:
            return {}
        chances = {}
        for column, cells in self.whole_columns.items():
            chance = self.over_baseline(cells)
            if chance:
                chances[column] = chance
        return chances

    def profiles(self) -> dict[str, list[ProfilePoint]]:
        """Return each whole column's performance profile, with all tasks on one scale."""
        return self.on_one_scale.across_tasks.profiles()

    def differences(self, task: str) -> dict[str, Estimate]:
        """Return each column's difference from the baseline, or else a variant's from `full`."""
        row = self.by_task[task]
        found = {}
        for column, reference in references(row, self.baseline).items():
            gap = difference(row[column], reference, has_interval=self.has_marks)
            if gap:
                found[column] = gap
        return found

    @functools.cached_property
    def colour_numbers(self) -> dict[str, int]:
        """The number of each column's colour, which in a study is the same in every output."""
        numbers: dict[str, int] = {}
        for column in self.columns:
            groups = [cell.group for cell in self.by_column[column]]
            keys = ((group.sweep.name, job.id) for group in groups for job in group.jobs)
            number = min(filter(None, map(self.layout.colours.get, keys)), default=None)
            if number and number not in numbers.values():
                numbers[column] = number
        unused = itertools.count(max(self.layout.colours.values(), default=0) + 1)
        return {column: (numbers.get(column) or next(unused)) - 1 for column in self.columns}

    def notes(self) -> list[str]:
        """Return what goes under the table: what won each search, and then the warnings."""
        return winner_notes(self.cells) + verdict_notes(self.cells) + self.warnings()

    def warnings(self) -> list[str]:
        """Return whatever a reader must know before trusting the numbers."""
        warnings = counting_warnings(self.cells)
        warnings += reading_warnings(self.cells, self.scoring.metric)
        warnings += check_warnings(self.cells, self.name)
        warnings += outside_warnings(self.cells, self.scoring)
        warnings += naming_warnings(self.by_task)
        with_seeds = {c for c, cells in self.by_column.items() if not cells[0].is_published}
        if self.across_tasks.has_several_tasks and with_seeds - self.whole_columns.keys():
            warnings.append(
                "Across tasks, only columns with a fair score on every task are compared."
            )
        if self.method is bootstrap:
            warnings.append("Intervals are percentile bootstraps, which few seeds make too narrow.")
        warnings += winner_warnings(self.cells, self.scoring.metric)
        if self.layout.is_sequential:
            warnings += verdict_warnings(self.cells, self.scoring)
        if self.baseline and self.layout.is_sequential:
            warnings.append(f"P(beats baseline) is against {self.baseline}, and is no verdict.")
        elif self.baseline:
            warnings.append(f"The baseline is {self.baseline}.")
        if self.layout.difference and not self.baseline:
            warnings += unpaired_variants(self.by_task.values())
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

    def _arrange(self, names_sweeps: bool) -> None:
        """Put each cell in its row and column, in the order of the cells or as the user asks."""
        groups = [cell.group for cell in self.cells]
        columns = name_columns(groups, names_sweeps, fallback=printable(self.name))
        placed = list(zip(columns, self.cells, strict=True))
        for column, cell in placed:
            self.by_column[column].append(cell)
        first_groups = {column: cells[0].group for column, cells in self.by_column.items()}
        self.columns = sorted(first_groups, key=lambda c: places(c, first_groups[c]))

        labels = self.layout.labels
        tasks = defaultdict(list)
        for group in groups:
            tasks[group.row].append(value_text(group.task))
        self.by_task = {
            row: {} for row in sorted(tasks, key=lambda row: labels.place(row, *set(tasks[row])))
        }
        if labels.order:
            position = {column: number for number, column in enumerate(self.columns)}
            placed.sort(key=lambda pair: position[pair[0]])
        for column, cell in placed:
            self.by_task[cell.group.row][column] = cell

    def _find_baseline(self, given: str) -> str:
        """Return the one column that `--baseline` names, or whose settings it describes."""
        for name in (given, self.layout.labels.of(given)):
            if name in self.by_column:
                return name
        names = {word for word in given.split() if "=" not in word}
        conditions = [Condition.parse(word) for word in given.split() if "=" in word]
        fitting = []
        for column, cells in self.by_column.items():
            group = cells[0].group
            known_names = {group.sweep.name, *map(value_text, group.settings.values())}
            values = {METHOD: group.sweep.method_of(group.params)} | group.params | group.settings
            if matches(values, conditions) and names <= known_names:
                fitting.append(column)
        if not fitting:
            raise NoBaseline(f"--baseline {given} is no column. {suggest('', self.columns[:20])}")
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
        elif key in (self.task_header, *(sweep.task_key for sweep in self.sweeps)):
            tasks.sort(key=sort_key)
        elif key == BY_SCORE:
            self.columns.sort(key=self.across_tasks.rank)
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
                ordered = sorted(
                    row.items(), key=lambda item: (item[1].group.is_flattered, item[1].rank)
                )
            else:
                ordered = sorted(row.items(), key=lambda item: position[item[0]])
            self.by_task[task] = dict(ordered)


def _best(cells: Iterable[Cell]) -> Cell | None:
    return min((cell for cell in cells if cell.scored), key=lambda cell: cell.rank, default=None)


Tables = Sequence[Table]
"""A table for each metric, all over the same groups."""
