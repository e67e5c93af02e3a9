"""The cells of `report --unfinished`, kept up to date a few jobs at a time."""

import bisect
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...metrics.curves import Curve, even_indices
from ...metrics.reading import metric_names
from ...metrics.scores import Scoring
from ...parameters.metric import Metric
from ...results.cells import Cell, Scored, Unscored
from ...results.checks import checked_cells
from ...results.groups import SeedGroup
from ...results.scoring import POINTS_KEPT, Scorer
from ...results.seed_axes import group_by
from ...results.sweeps import ReportJob, ReportSweep
from ...results.table import Layout, Table
from ..grouping import chosen_groups
from ..questions import Question
from ..titles import choose_metrics, with_labels
from .readings import LiveReadings
from .snapshots import Snapshot

_JOBS_SEARCHED_FOR_NAMES = 5
_NAMES_SECONDS = 60
_MOST_GUESSED = 3
_LIKELY_WORDS = ("return", "reward", "score", "success", "accuracy")
_MOST_METRICS_KEPT = 12
_MOST_ROWS_KEPT = 200

_Entries = dict[str, tuple[object, Scored | Unscored]]
"""This has each job's score and thinned curve, with the facts that they were made from."""


class Progress(NamedTuple):
    """A table whose cells are each whole or still empty, and how many jobs are yet to be read."""

    table: Table
    unread: int


class LiveCurves:
    """This scores a job again only when its state or its files have changed."""

    def __init__(self, readings: LiveReadings) -> None:
        self._readings = readings
        self._entries: OrderedDict[tuple[object, ...], _Entries] = OrderedDict()
        self._rows: OrderedDict[object, tuple[Sequence[Cell], list[Cell]]] = OrderedDict()
        self._found: set[str] = set()
        self._next_search = 0.0

    def metric_names(self, snapshot: Snapshot) -> list[str]:
        """Return the metrics that the sweeps declare, and then those in a few jobs' files."""
        if time.monotonic() >= self._next_search:
            for sweep in snapshot.sweeps:
                for job in _sample(sweep):
                    self._found |= metric_names(job.output.dir)
            if self._found:
                self._next_search = time.monotonic() + _NAMES_SECONDS
        declared = [metric.title for sweep in snapshot.sweeps for metric in sweep.metrics]
        return list(dict.fromkeys([*declared, *sorted(self._found)]))

    def with_some_metric(self, snapshot: Snapshot, question: Question) -> Question:
        """If nobody has named a metric, ask for those that look most like a score."""
        if question.metric or any(sweep.metrics for sweep in snapshot.sweeps):
            return question
        names = self.metric_names(snapshot)
        likely = [name for name in names if any(word in name.lower() for word in _LIKELY_WORDS)]
        return replace(question, metric=(likely or names)[:_MOST_GUESSED])

    def tables(self, snapshot: Snapshot, question: Question, seconds: float) -> list[Progress]:
        """Return a table for each metric, after reading new jobs for about this long.

        The question's `window` does not score jobs. It is the part of their curves that is drawn.
        """
        results = snapshot.results
        sweeps = with_labels(snapshot.sweeps, results.labels, question)
        # Beside other methods, a finished search is its winner, as it is in the table.
        is_searching = any(not search.is_over for sweep in sweeps for search in sweep.searches)
        every_candidate = is_searching or len(sweeps) == 1
        groups, notes = chosen_groups(sweeps, question, results.is_study, every_candidate)
        layout = Layout(notes=notes, labels=results.labels, names_sweeps=results.is_study)
        deadline = time.monotonic() + seconds
        tables = []
        for metric in choose_metrics(sweeps, question):
            cells, unread = self._cells(groups, metric, question, deadline)
            scoring = Scoring(metric, unfinished=True)
            cells = self._checked_rows(cells, metric)
            if question.steps:
                cells = [self._zoomed(cell, metric, question) for cell in cells]
            tables.append(Progress(Table(cells, scoring, layout), unread))
        return tables

    def _checked_rows(self, cells: Sequence[Cell], metric: Metric) -> list[Cell]:
        """Check each task's cells, unless they are those that were checked before."""
        checked = {}
        for row in group_by(cells, lambda cell: cell.group.row):
            key = metric, *((*cell.group.seed_keys, *map(id, cell.entries)) for cell in row)
            if key not in self._rows:  # the row is kept too, so that its ids stay its own
                self._rows[key] = row, _checked(row, metric)
            self._rows.move_to_end(key)
            for cell, found in zip(row, self._rows[key][1], strict=True):
                checked[id(cell)] = replace(found, group=cell.group)
            if len(self._rows) > _MOST_ROWS_KEPT:
                self._rows.popitem(last=False)
        return [checked[id(cell)] for cell in cells]

    def _zoomed(self, cell: Cell, metric: Metric, question: Question) -> Cell:
        """Return the cell with all of each curve's points spent on the steps that are shown."""
        assert question.steps
        spellings = cell.group.sweep.spellings(metric)
        scored = []
        for entry in cell.scored:
            reading = self._readings.read(entry.job, spellings)
            if reading and reading.curve.steps and not entry.job.is_mean:
                part = _part(reading.curve, *question.steps, question.drawing.smooth)
                entry = replace(entry, reshaped=part)
            scored.append(entry)
        return replace(cell, scored=scored)

    def _cells(
        self, groups: Sequence[SeedGroup], metric: Metric, question: Question, deadline: float
    ) -> tuple[list[Cell], int]:
        scoring = Scoring(replace(metric, at=None, last=1), unfinished=True)
        scorers = {}
        for key, sweep in {id(group.sweep): group.sweep for group in groups}.items():
            scorer = Scorer(sweep, scoring, self._readings, False, question.drawing)
            known = self._known((sweep.name, *sweep.spellings(metric), question.drawing.smooth))
            scorers[key] = scorer, known
        cells = []
        unread = 0
        for group in sorted(groups, key=lambda group: group.row):  # a panel fills before the next
            scorer, known = scorers[id(group.sweep)]
            entries = []
            for job in group.jobs:
                if job.id in known or time.monotonic() < deadline:
                    entries.append(self._entry(job, scorer, known))
            if len(entries) < len(group.jobs):  # a mean of only some seeds would mislead
                unread += len(group.jobs) - len(entries)
                entries = []
            scored = [entry for entry in entries if isinstance(entry, Scored)]
            unscored = [entry for entry in entries if isinstance(entry, Unscored)]
            cells.append(Cell(group, metric.minimize, scored, unscored))
        order = {id(group): place for place, group in enumerate(groups)}
        return sorted(cells, key=lambda cell: order[id(cell.group)]), unread

    def _known(self, key: tuple[object, ...]) -> _Entries:
        entries = self._entries.setdefault(key, {})
        self._entries.move_to_end(key)
        sweeps = {name for name, *_ in self._entries}
        if len(self._entries) > _MOST_METRICS_KEPT * len(sweeps):
            self._entries.popitem(last=False)
        return entries

    def _entry(self, job: ReportJob, scorer: Scorer, known: _Entries) -> Scored | Unscored:
        facts = job.output, job.state, self._readings.stamp(job)
        known_facts, entry = known.get(job.id, (None, None))
        if entry is None or known_facts != facts or (job.reader and entry.job is not job):
            entry = scorer.score(job)
        elif entry.job is not job:  # its code may have become outdated
            entry = replace(entry, job=job)
        known[job.id] = facts, entry
        return entry


def _part(curve: Curve, first: float, last: float, smooth: int | None) -> Curve:
    """Return a stretch of a curve, with enough on each side to smooth it as the whole would be."""
    margin = 1 + (smooth or 0)
    start = max(0, bisect.bisect_left(curve.steps, first) - margin)
    end = bisect.bisect_right(curve.steps, last) + margin
    part = Curve(curve.steps[start:end], curve.values[start:end])
    if smooth:
        return part.smoothed(smooth, POINTS_KEPT)
    return part.thinned(POINTS_KEPT)


def _sample(sweep: ReportSweep) -> list[ReportJob]:
    jobs = [job for job in sweep.jobs if job.state in ("done", "running") and not job.reader]
    jobs = jobs or [job for job in sweep.jobs if job.output.began and not job.reader]
    return [jobs[index] for index in even_indices(len(jobs), _JOBS_SEARCHED_FOR_NAMES)]


def _checked(cells: Sequence[Cell], metric: Metric) -> list[Cell]:
    """Check the done jobs as `report` does. One that is still running cannot be called short."""
    done = [
        replace(cell, scored=[entry for entry in cell.scored if entry.job.state == "done"])
        for cell in cells
    ]
    checked = []
    for cell, found in zip(cells, checked_cells(done, Scoring(metric), stops=False), strict=True):
        unfinished = [entry for entry in cell.scored if entry.job.state != "done"]
        checked.append(replace(found, scored=found.scored + unfinished))
    return checked
