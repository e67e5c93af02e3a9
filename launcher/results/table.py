"""A report's table: tasks down, settings across. Every output is made from this."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import SweepError, suggest
from ..metrics.scores import Scoring
from ..parameters.conditions import Condition, matches, sort_key
from ..planning.needs import in_short
from ..text import count, describe, printable, short_id, value_text
from .cells import Cell
from .searches import Search
from .stats import Estimate, ProfilePoint, estimate, improvement, profile, welch_p_value
from .sweeps import ReportJob

ACROSS_TASKS = "IQM [95% CI]"
OVER_BASELINE = "P(beats baseline) [95% CI]"
BY_SCORE = "mean"
SIGNIFICANCE = 0.05


class Entry(NamedTuple):
    """A cell as text. `seeds` reads 5, or 4/5 if one has no score."""

    numbers: str = ""
    seeds: str = ""
    is_best: bool = False
    cell: Cell | None = None


@dataclass(frozen=True)
class Layout:
    digits: int | None = None
    sort: str | None = None
    """`BY_SCORE`, or a parameter."""
    baseline: str | None = None
    """A column's name, a sweep's, or conditions such as `algo=ppo lr=0.1`."""
    scale: str | None = None
    """How the scores were normalised, if they were."""
    notes: Sequence[str] = ()


class Table:
    def __init__(self, cells: Sequence[Cell], scoring: Scoring, layout: Layout) -> None:
        self.cells, self.scoring, self.layout = cells, scoring, layout
        self.name, self.minimize = scoring.metric.name, cells[0].minimize
        self.sweeps = list({id(cell.group.sweep): cell.group.sweep for cell in cells}.values())
        has_tasks = any(cell.group.task is not None for cell in cells)
        self.task_header = printable(self.sweeps[0].task_key) if has_tasks else ""
        self.by_task: dict[str, dict[str, Cell]] = {}
        self.by_column: dict[str, list[Cell]] = defaultdict(list)
        for cell in cells:
            task = "" if cell.group.task is None else printable(value_text(cell.group.task))
            row, column = self.by_task.setdefault(task, {}), self._column(cell)
            while column in row:  # such as 1 and "1", which print alike
                column += "'"
            row[column] = cell
            self.by_column[column].append(cell)
        self.columns = list(self.by_column)
        self.baseline = None if layout.baseline is None else self._find_column(layout.baseline)
        if layout.sort is not None:
            self._sort(layout.sort)

    @property
    def searches(self) -> list[Search]:
        """Those that were decided by this table's metric."""
        tasks = {"", *(value_text(cell.group.task) for cell in self.cells)}
        every = (search for sweep in self.sweeps for search in sweep.searches)
        return [search for search in every if search.metric == self.name and search.task in tasks]

    @property
    def caption(self) -> str:
        scale = f", normalised by {self.layout.scale}" if self.layout.scale else ""
        return printable(f"{self.name}: {self.scoring}{scale}, as mean ± std over seeds (n)")

    def ranked(self, task: str) -> list[Cell]:
        """The cells that have a score, best first."""
        return sorted((c for c in self.by_task[task].values() if c.scored), key=lambda c: c.rank)

    def winner(self, task: str) -> Cell | None:
        scored = (cell for cell in self.by_task[task].values() if cell.scored)
        return min(scored, key=lambda cell: cell.rank, default=None)

    @functools.cached_property
    def whole_columns(self) -> dict[str, list[list[float]]]:
        """By task, the outcomes of each column that has every task: leaving one out may flatter."""
        rows = [row for task, row in self.by_task.items() if self.winner(task)]
        return {
            column: [row[column].outcomes for row in rows]
            for column in self.by_column
            if rows and all(column in row and row[column].outcomes for row in rows)
        }

    @functools.cached_property
    def across_tasks(self) -> dict[str, Estimate]:
        columns = self.whole_columns.items()
        return {column: estimate(tasks) for column, tasks in columns if len(tasks) > 1}

    def overall_rank(self, column: str) -> tuple[float, ...]:
        """Lowest is best. Between equal IQMs the mean decides."""
        cells = [cell for cell in self.by_column[column] if cell.outcomes]
        if not cells or column not in self.whole_columns:
            return (math.inf, math.inf, math.inf)
        iqm = self.across_tasks[column].iqm if self.across_tasks else 0
        ranks = zip(*(cell.rank for cell in cells), strict=True)
        return (iqm if self.minimize else -iqm, *map(sum, ranks))

    def over_baseline(self, cells: Sequence[Cell]) -> Estimate | None:
        """For one column's cells. None for the baseline itself, or if either lacks a task."""
        rivals = {
            repr(cell.group.task): cell for cell in self.by_column.get(self.baseline or "", ())
        }
        pairs = [(cell, rivals.get(repr(cell.group.task))) for cell in cells]
        if not all(
            rival and rival is not own and own.outcomes and rival.outcomes for own, rival in pairs
        ):
            return None
        sides = [(own.outcomes, rival.outcomes) for own, rival in pairs if rival]
        return improvement([side[::-1] for side in sides] if self.minimize else sides)

    @functools.cached_property
    def improvements(self) -> dict[str, Estimate]:
        """Over every task."""
        columns = self.whole_columns if self.baseline else ()
        found = {
            c: self.over_baseline([x for x in self.by_column[c] if x.outcomes]) for c in columns
        }
        return {column: chance for column, chance in found.items() if chance}

    def profiles(self) -> dict[str, list[ProfilePoint]]:
        every = (x for tasks in self.whole_columns.values() for task in tasks for x in task)
        scores = sorted(filter(math.isfinite, set(every)))
        columns = self.whole_columns.items()
        return {column: profile(tasks, scores, self.minimize) for column, tasks in columns}

    def rows(self) -> Iterator[tuple[str, list[Entry]]]:
        for task, row in self.by_task.items():
            winner = self.winner(task)
            scale = max(abs(winner.mean), winner.summary[1] or 0) if winner else 0
            best = winner if len(row) > 1 else None
            yield task, [self._entry(row.get(column), best, scale) for column in self.columns]

    def footer(self) -> list[tuple[str, list[Entry]]]:
        """The rows that speak of all tasks."""
        rows = []
        if estimates := self.across_tasks:
            best = estimates[min(estimates, key=self.overall_rank)]
            entries = [self._estimate(estimates.get(c), best.iqm) for c in self.columns]
            marks = [len(estimates) > 1 and overlap(estimates.get(c), best) for c in self.columns]
            marked = zip(entries, marks, strict=True)
            rows.append((ACROSS_TASKS, [entry._replace(is_best=mark) for entry, mark in marked]))
        if self.baseline:
            chances = (self._estimate(self.improvements.get(c), 1, 2) for c in self.columns)
            pairs = zip(self.columns, chances, strict=True)
            rows.append((OVER_BASELINE, [Entry() if c == self.baseline else e for c, e in pairs]))
        return rows

    def notes(self) -> list[str]:
        """What goes under the table: what won each search, and the warnings."""
        won = [cell.group for cell in self.cells if cell.group.search and cell.group.rank == 1]
        notes = [
            printable(
                f"{group.search.task or 'Tuned'}: {describe(group.settings, [*group.settings])}."
            )
            for group in won
            if group.search
        ]
        if any(group.is_confirmed for group in won):
            notes.append("Winners are scored on fresh seeds, which had no part in choosing them.")
        return [*dict.fromkeys(notes), *self.warnings()]

    def warnings(self) -> list[str]:
        """Whatever a reader must know before trusting the numbers."""
        scored = [entry for cell in self.cells for entry in cell.scored]
        unscored = [entry for cell in self.cells for entry in cell.unscored]
        notes = [f"Not counted: {tally(Counter(e.why for e in unscored))}."] if unscored else []
        if unfinished := Counter(entry.job.state for entry in scored if entry.job.state != "done"):
            notes.append(f"Counted though unfinished: {tally(unfinished)}.")
        if diverged := [entry.job for entry in unscored if entry.has_diverged]:
            notes.append(
                f"Ending in NaN or infinity: {_ids(diverged)}. Those rank last, and are in no mean."
            )
        doubts = defaultdict(list)
        for entry in scored:
            is_short = entry.length < self.scoring.metric.last
            short = [f"fewer than {self.scoring.metric.last} values"] * is_short
            earlier = ["no value from their last attempt"] * (
                not entry.reading.is_from_last_attempt
            )
            for doubt in (*short, *earlier, *entry.reading.doubts):
                doubts[doubt].append(entry.job)
        notes += [f"With {doubt}: {_ids(jobs)}." for doubt, jobs in doubts.items()]
        if self.across_tasks and len(self.across_tasks) < len(self.columns):
            notes.append("A column has an IQM only if it has a score on every task.")
        for cell in self.cells:
            if (search := cell.group.search) and cell.group.rank == 1:
                if (search.metric, search.minimize) != (self.name, self.scoring.metric.minimize):
                    notes.append(
                        f"Winners were chosen by the sweep's own {search.metric} and goal."
                    )
                if not cell.scored:
                    settings = describe(cell.group.settings, list(cell.group.settings))
                    notes.append(printable(f"{settings} ranks first, and has no score to report."))
        if self.baseline:
            notes.append(f"The baseline is {self.baseline}.")
        return list(dict.fromkeys([*notes, *self.layout.notes]))

    def number(self, value: float, scale: float, digits: int | None = None) -> str:
        """With four figures at the size of `scale`, so that a row's decimals line up."""
        if (digits := self.layout.digits if digits is None else digits) is not None:
            return f"{value:.{digits}f}"
        size = abs(scale or value)
        if not math.isfinite(size + value) or abs(value) >= 1e9 or 0 < size < 1e-4:
            return f"{value:.3g}"
        return f"{value:.{max(0, 3 - max(math.floor(math.log10(size or 1)), -4) - (size < 1))}f}"

    def _entry(self, cell: Cell | None, best: Cell | None, scale: float) -> Entry:
        if cell is None:
            return Entry()
        have, planned = len(cell.scored), len(cell.group.jobs)
        seeds = str(have) if have == planned else f"{have}/{planned}"
        seeds += f", {cell.diverged} diverged" if cell.diverged else ""
        if not have:
            return Entry("n/a", seeds, cell=cell)
        numbers = " ± ".join(self.number(v, scale) for v in cell.summary if v is not None)
        return Entry(numbers, seeds, bool(best and is_as_good(cell, best)), cell)

    def _estimate(self, found: Estimate | None, scale: float, digits: int | None = None) -> Entry:
        if found is None or not math.isfinite(found.iqm):
            return Entry("n/a")
        value, *ends = (self.number(v, scale, digits) for v in found if v is not None)
        return Entry(value + (f" [{', '.join(ends)}]" if ends else ""))

    def _column(self, cell: Cell) -> str:
        group = cell.group
        sweep = printable(group.sweep.name) if len(self.sweeps) > 1 else ""
        values = {key: in_short(key, value) for key, value in group.settings.items()}
        settings = describe(values, list(values))
        if group.search:  # each task has its own winner, and they make one column
            settings = "tuned" * (not sweep) if group.rank == 1 else f"runner-up {group.rank}"
        return f"{sweep} {settings}".strip() or printable(self.name)

    def _find_column(self, given: str) -> str:
        if given in self.by_column:
            return given
        names = [word for word in given.split() if "=" not in word]
        conditions = [Condition.parse(word) for word in given.split() if "=" in word]
        found = [
            column
            for column, (cell, *_) in self.by_column.items()
            if matches(cell.group.params | cell.group.settings, conditions)
            and {cell.group.sweep.name, *map(value_text, cell.group.settings.values())} >= {*names}
        ]
        if len(found) != 1:
            problem = f"fits {len(found)} columns, and must fit one" if found else "is no column"
            raise SweepError(
                f"--baseline {given} {problem}. {suggest('', (found or self.columns)[:20])}"
            )
        return found[0]

    def _sort(self, key: str) -> None:
        known = {name: None for cell in self.cells for name in cell.group.settings}
        tasks = list(self.by_task)

        def by_value(column: str) -> Any:
            return sort_key(self.by_column[column][0].group.settings.get(key))

        if key == self.sweeps[0].task_key and key not in known:
            tasks.sort(key=sort_key)
        elif key in known:
            self.columns.sort(key=by_value)
        elif key == BY_SCORE:
            self.columns.sort(key=self.overall_rank)
        else:
            choices = [BY_SCORE, *filter(None, [self.task_header]), *known]
            raise SweepError(f"--sort {key}: no column is named by it. {suggest(key, choices)}")
        place = {column: number for number, column in enumerate(self.columns)}
        is_by_score = key == BY_SCORE and key not in known
        for task in tasks:
            row = self.by_task.pop(task)
            order = sorted(row, key=lambda c: row[c].rank if is_by_score else (place[c], 0))
            self.by_task[task] = {column: row[column] for column in order}


Tables = Sequence[Table]
"""One for each metric, over the same groups."""


def is_within_noise(cell: Cell, best: Cell) -> bool:
    """By Welch's t-test. A larger share of diverged jobs is never noise."""
    return cell.rank[0] <= best.rank[0] and welch_p_value(cell.scores, best.scores) >= SIGNIFICANCE


def is_as_good(cell: Cell, best: Cell) -> bool:
    """Whether a table marks it. One seed shows no noise, so then only the best itself is."""
    has_noise = len(cell.scored) > 1 and len(best.scored) > 1
    return cell.rank == best.rank or (has_noise and is_within_noise(cell, best))


def overlap(found: Estimate | None, best: Estimate) -> bool:
    if found is None or not math.isfinite(found.iqm):
        return False
    ends = [[x for x in own if x is not None] for own in (found, best)]
    return max(map(min, ends)) <= min(map(max, ends))


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{number:,} {state}" for state, number in counts.most_common())


def _ids(jobs: Iterable[ReportJob]) -> str:
    ids = [short_id(job.id) for job in jobs]
    return f"{count(len(ids), 'job')} ({', '.join(ids[:3])}{', ...' if len(ids) > 3 else ''})"
