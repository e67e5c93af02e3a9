"""Finding a metric and its step in rows, the shape of JSON Lines, CSV and a trainer's history."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .batches import Batch, DictRows, Row, flattened
from .blanks import Blanks
from .clocks import as_times, choose_clock, clock_candidates
from .columns import Column
from .parts import Labels, may_name_a_split, split_labels
from .series import Query, Series, Start, as_number, as_numbers, is_no_value
from .spans import SpanCollector
from .steps import STEP_KEYS, StepColumn, choose_step, step_candidates

_NAME_KEYS = ("key", "tag", "name", "metric")
_ROWS_TRIED_FIRST = 40


class RowCollector:
    """This takes a file's rows in batches, and keeps only the columns that bear on one metric."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._also: list[str] = []
        if query.step_key:
            self._also.append(query.step_key)
        self.values = Column()
        self.unreadable = 0
        self.ends_unreadable = False
        self._blanks = Blanks(query.key)
        self._has_rows = False
        self._steps: dict[str, StepColumn] = {}
        self._times: dict[str, Column] = {}
        self._labels: dict[str, Labels | None] = {}
        """A column that has turned out to be no label has None."""
        self._unlabelled: Batch | None = None
        """Most finished files are one batch whose steps only rise, and that needs no labels."""
        self._attempt_indices: list[int] = []
        self._starts: dict[str, list[Start]] = {}
        self._last_steps: dict[str, float] = {}

    def found(self) -> int:
        return len(self.values)

    def keep(self, *keys: str) -> None:
        """Keep these columns too, for `numbers` to return."""
        self._also += keys

    def numbers(self, key: str) -> Column:
        return self._steps[key].steps

    def has_steps(self) -> bool:
        return choose_step(self._step_columns(), self._query.restarts) is not None

    def begin_attempt(self) -> None:
        self._attempt_indices.append(len(self.values))

    def add(self, batch: Batch) -> None:
        if not batch.rows:
            return
        self._has_rows = True
        cells = _metric_cells(batch, self._query.key)
        values = as_numbers(cells)
        if self._query.restarts:
            self._note_starts(batch, values)
        if None in values:
            indices = [index for index, value in enumerate(values) if value is not None]
            self._note_unreadable(cells, values, indices)
            self._blanks.add(batch, indices)
            if not indices:
                return
            batch = batch.select(indices)
            values = [values[index] for index in indices]
        else:
            self.ends_unreadable = False
            self._blanks.add(batch, range(len(values)))
        keys = batch.row(0) | batch.row(-1)
        self._add_steps(batch, keys)
        if self._query.is_timed:
            self._add_times(batch, keys)
        self._label_first_batch()
        if self._query.is_whole and not self.values and not may_name_a_split(keys):
            self._unlabelled = batch
        else:
            self._add_labels(batch, keys, len(self.values))
        self.values.extend(values)

    def _label_first_batch(self) -> None:
        batch, self._unlabelled = self._unlabelled, None
        if batch:
            self._add_labels(batch, batch.row(0) | batch.row(-1), rows_before=0)

    def _note_unreadable(self, cells: list[Any], values: list[Any], indices: list[int]) -> None:
        unreadable = []
        if len(cells) - cells.count(None) > len(indices):
            unreadable = [
                index
                for index, value in enumerate(values)
                if value is None and not is_no_value(cells[index])
            ]
        self.unreadable += len(unreadable)
        if unreadable or indices:
            self.ends_unreadable = unreadable[-1:] > indices[-1:]

    def _note_starts(self, batch: Batch, values: list[Any]) -> None:
        """Note where each possible step goes back. Rows without the metric show that soonest."""
        keys = [*self._starts, *self._steps, *batch.row(0), *batch.row(-1)]
        for key in {*self._also, *step_candidates(keys, self._query.key)}:
            starts = self._starts.setdefault(key, [])
            index = len(self.values)
            for step, value in zip(as_numbers(batch.cells(key)), values, strict=True):
                if len(starts) > self._query.restarts + 1:
                    break
                if step is not None:
                    if not starts or step < self._last_steps[key]:
                        starts.append(Start(index, step))
                    self._last_steps[key] = step
                index += value is not None

    def _add_steps(self, batch: Batch, keys: Iterable[str]) -> None:
        for key in (*self._also, *step_candidates(keys, self._query.key)):
            if key not in self._steps:
                self._steps[key] = StepColumn(len(self.values))
        for key, column in self._steps.items():
            column.add(batch.cells(key))

    def _add_times(self, batch: Batch, keys: Iterable[str]) -> None:
        for key in clock_candidates(keys, self._query.key):
            if key not in self._times:
                self._times[key] = Column([math.nan] * len(self.values))
        for key, column in self._times.items():
            column.extend(as_times(batch.cells(key)))

    def _add_labels(self, batch: Batch, keys: Iterable[str], rows_before: int) -> None:
        for key in keys:
            is_used = key in self._steps or key in (self._query.key, "value", "")
            if key not in self._labels and not is_used:
                self._labels[key] = Labels(key, rows_before)
        first_rows = batch.select(range(min(len(batch.rows), _ROWS_TRIED_FIRST)))
        for key, labels in self._labels.items():
            if labels is None:
                continue
            cells = first_rows.cells(key)
            if labels.can_take(cells):  # most columns are figures, which a few rows show
                cells = batch.cells(key)
            if labels.can_take(cells):
                labels.add(cells)
            else:
                self._labels[key] = None

    def _step_columns(self) -> dict[str, Column]:
        """Return the columns that may be the step, best first."""
        usable = [key for key, column in self._steps.items() if column.is_in_most_rows]
        if self._query.step_key and self._query.step_key in usable:
            return {self._query.step_key: self.numbers(self._query.step_key)}
        return {key: self.numbers(key) for key in step_candidates(usable, self._query.key)}

    def series(self, path: str) -> list[Series]:
        """Return the metric's series, or one for each part if the rows have parts."""
        if not self.values:
            return self._without_values(path)
        columns = self._step_columns()
        steps = columns.get(choose_step(columns, self._query.restarts) or "")
        if not (steps and steps.trend().only_rises):
            self._label_first_batch()
        labels = list(filter(None, self._labels.values()))
        starts = {key: self._starts_of(key) for key in self._starts}
        whole = _Part("", self.values, columns, self._times, labels, self._attempt_indices, starts)
        return list(self._series_of(whole, path))

    def _series_of(self, part: "_Part", path: str) -> Iterator[Series]:
        """Yield the series of some rows. One column may part them, and another each part again."""
        series = self._make_series(path, part.values, part.steps, part.times)
        step_key = series.step_key or next(iter(part.steps), "")
        labels = self._parting_labels(part, part.steps.get(step_key))
        if labels:
            for smaller in part.split(labels, step_key):
                yield from self._series_of(smaller, path)
        else:
            series.part = part.name
            series.starts = part.starts.get(series.step_key or "", [])
            yield with_attempts(series, part.attempt_indices, self._query)

    def _make_series(
        self, path: str, values: Column, columns: Mapping[str, Column], times: Mapping[str, Column]
    ) -> Series:
        step_key = self._query.step_key
        has_named_step = step_key in columns
        if not has_named_step:
            step_key = choose_step(columns, self._query.restarts)
        steps: Sequence[float] = range(1, len(values) + 1)
        if step_key:
            steps = columns[step_key]
        series = Series(path, steps, values, step_key)
        if times and values:
            series.clock = choose_clock(times, self._query.key, self._query.restarts)
        series.unreadable = self.unreadable
        series.ends_unreadable = self.ends_unreadable
        series.ends_blank = self._blanks.cut_short(series)
        if self._query.step_key:
            series.has_named_step = has_named_step
        return series

    def _starts_of(self, step_key: str | None) -> list[Start]:
        starts = self._starts.get(step_key or "", [])
        if len(starts) > self._query.restarts + 1:  # then the other rows count something else
            return []
        return list(starts)

    def _without_values(self, path: str) -> list[Series]:
        """Return a series that only says where a later attempt began, if there is such a one."""
        if not (self._has_rows and self._query.restarts):
            return []
        for key in (*self._also, *step_candidates(self._starts, self._query.key)):
            if self._starts_of(key):
                return [Series(path, [], [], key, starts=self._starts_of(key))]
        if self._starts:
            return []
        return [Series(path, [], [], starts=[Start(0, 1)])]

    def _parting_labels(self, part: "_Part", steps: Column | None) -> Labels | None:
        splits = [] if part.name else split_labels(part.labels)
        for labels in splits:
            if len(labels.names) > 1:
                return labels
        if not (steps and steps.trend().only_rises):
            restarts = self._query.restarts
            for labels in part.labels:
                if labels.parts_series(steps, restarts):
                    return labels
            if self._query.has_offsets:  # then it is known how many attempts added values here
                restarts = len(set(part.attempt_indices) - {0, len(part.values)})
            for labels in part.labels:
                if labels.takes_turns(steps, restarts):
                    return labels
        return next(iter(splits), None)  # a lone split still gives its name to the series


class _Part(NamedTuple):
    """These are the columns of all of a file's rows, or of those that share some labels."""

    name: str
    values: Column
    steps: Mapping[str, Column]
    times: Mapping[str, Column]
    labels: Sequence[Labels]
    attempt_indices: Sequence[int]
    starts: Mapping[str, list[Start]]

    def split(self, by: Labels, step_key: str) -> Iterator["_Part"]:
        steps = {key: by.split(column) for key, column in self.steps.items()}
        times = {key: by.split(column) for key, column in self.times.items()}
        others = []
        # A part whose steps only rise is one series, and needs no more labels.
        if step_key not in steps or not all(own.trend().only_rises for own in steps[step_key]):
            others = [by.split_other(it) for it in self.labels if it is not by and it.varies]
        for (name, code), values in zip(by.names.items(), by.split(self.values), strict=True):
            starts = {}
            if by.names_splits:
                for key, known in self.starts.items():
                    starts[key] = [Start(by.rows_before(at, code), step) for at, step in known]
            else:
                name = f"{by.key}={name}"
            yield _Part(
                name=f"{self.name}/{name}" if self.name else name,
                values=values,
                steps={key: parts[code] for key, parts in steps.items()},
                times={key: parts[code] for key, parts in times.items()},
                labels=[parts[code] for parts in others],
                attempt_indices=[by.rows_before(index, code) for index in self.attempt_indices],
                starts=starts,
            )


class NameCollector:
    """This takes a file's rows in batches, and keeps the names of the metrics in them."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._rows = 0

    def add(self, batch: Batch) -> None:
        self._rows += len(batch.rows)
        self.names |= names_in(map(batch.row, range(len(batch.rows))))

    def found(self) -> int:
        return self._rows

    def has_steps(self) -> bool:
        """Say yes, since names can be read from any part of a file."""
        return True

    def begin_attempt(self) -> None:
        """Do nothing, since every attempt's names count."""


Collector = RowCollector | NameCollector | SpanCollector


def series_in(rows: Sequence[Row], query: Query, path: str) -> list[Series]:
    """Return the metric's series in rows that are all at hand."""
    collector = RowCollector(query)
    collector.add(DictRows(rows))
    return collector.series(path)


def with_attempts(series: Series, indices: Sequence[int], query: Query) -> Series:
    """Return the series with a start wherever an attempt's first value may repeat a step.

    `indices` are those of such values, as far as the worker has recorded them. Otherwise a repeated
    step is taken for a start only if there were enough restarts to explain every repeat.
    """
    if not isinstance(series.steps, Column):
        return series
    steps = series.steps
    trend = steps.trend()
    firsts = [index for index in indices if 0 < index < len(steps)]
    if not query.has_offsets and 0 < trend.repeats <= query.restarts - len(trend.falls):
        firsts += [at for at, step in enumerate(steps) if at and step == steps[at - 1]]
    starts = [Start(index, steps[index]) for index in firsts]
    starts = sorted([*series.starts, *starts], key=lambda start: start[0])
    return replace(series, starts=starts, attempt_indices=tuple(indices))


def names_in(rows: Iterable[Row]) -> set[str]:
    """Return the names of the metrics in these rows: whatever has a number and is no step."""
    names: set[str] = set()
    for row in rows:
        numeric_keys = {key for key, value in flattened(row) if as_number(value) is not None}
        given_names = []
        if "value" in numeric_keys:
            given_names = [str(row[key]) for key in _NAME_KEYS if key in row]
        names.update(given_names or numeric_keys)
    return {name for name in names if name.lower() not in STEP_KEYS}


def _metric_cells(batch: Batch, key: str) -> list[Any]:
    """Return the metric's cell in each row. A row may be `{"key": "loss", "value": 0.3}`."""
    cells = batch.cells(key)
    if cells[0] is not None or cells.count(None) < len(cells):
        return cells
    figures = batch.cells("value")
    if figures.count(None) == len(figures):
        return cells
    names = zip(*map(batch.cells, _NAME_KEYS), strict=True)
    return [figure if key in given else None for figure, given in zip(figures, names, strict=True)]
