"""Telling a metric that has turned to NaN from one that is logged only now and then.

pandas writes NaN as an empty cell, R writes it as NA, and some JSON writers write it as null. A
logger leaves the same in each row that has no evaluation. So an empty cell stands for a lost value
only if it is in the same kind of row as the values, and at a step where one was due.
"""

import itertools
from collections.abc import Sequence

from .batches import Batch, Row
from .series import Series, as_number, is_no_value

_LAST_ROWS_TRIED = 40
_STEPS_FOR_SCHEDULE = 1000
_LEAST_SPARSE_VALUES = 3


class Blanks:
    """This watches a file's rows for those in which one metric's cell is empty."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._filled_keys: set[str] = set()
        """These are the keys that have a value in the metric's last row."""
        self._has_blank_after = False
        self._has_blank_between = False
        self._last_blank: Row | None = None
        """This is the last row after the values that is of their kind, and lacks the metric."""

    def add(self, batch: Batch, filled: Sequence[int]) -> None:
        """Take some rows, with the indices of those that have a value."""
        end = 0
        if filled:
            end = filled[-1] + 1
            start = 0 if self._filled_keys else filled[0]
            self._filled_keys = _keys_with_values(batch.row(end - 1))
            self._has_blank_between |= self._has_blank_after
            if not self._has_blank_between and end - start > len(filled):
                between = set(range(start, end)).difference(filled)
                self._has_blank_between = any(self._has_place(batch, at) for at in between)
            self._has_blank_after = False
            self._last_blank = None
        if not self._filled_keys:
            return
        for index in reversed(range(end, len(batch.rows))[-_LAST_ROWS_TRIED:]):
            if self._has_place(batch, index):
                self._has_blank_after = True
                row = batch.row(index)
                # A row that fills another column is of another kind, such as a final test.
                if _keys_with_values(row) <= self._filled_keys:
                    self._last_blank = row
                    return

    def _has_place(self, batch: Batch, index: int) -> bool:
        """Say whether a row has a cell for the metric. In long form, such a row names it."""
        if self._key in self._filled_keys:
            return batch.has_key(index, self._key)
        return self._key in batch.row(index).values()

    def cut_short(self, series: Series) -> bool:
        """Say whether the rows went on past the series, with empty cells where values were due."""
        if self._last_blank is None or len(series.values) < 2:
            return False
        if series.step_key is None:
            return not self._has_blank_between
        step = as_number(self._last_blank.get(series.step_key))
        steps = sorted(set(series.steps[-_STEPS_FOR_SCHEDULE:]))
        gaps = {after - before for before, after in itertools.pairwise(steps)}
        if step is None or not gaps:
            return False
        if not self._has_blank_between:
            return step >= steps[-1] + min(gaps)
        # A loop may well end just before its last evaluation, so it takes two that are missing.
        is_regular = len(gaps) == 1 and len(steps) >= _LEAST_SPARSE_VALUES
        return is_regular and step >= steps[-1] + 2 * min(gaps)


def _keys_with_values(row: Row) -> set[str]:
    return {key for key, cell in row.items() if not is_no_value(cell)}
