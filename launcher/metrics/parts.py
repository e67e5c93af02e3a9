"""Telling whether a column, such as a split, a seed or a rank, parts a file into several series."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .columns import Column
from .series import as_number

_SPLIT_KEYS = ("split", "mode", "phase", "stage")
"""Text in one of these columns always names a part."""
_SPLITS = (
    "train",
    "training",
    "eval",
    "evaluation",
    "test",
    "testing",
    "val",
    "valid",
    "validation",
)
"""These words name parts in a column of any name."""
_SPLIT_FLAG = re.compile(r"(is_?)?((train|test)(ing)?|eval(uation)?|val(idation)?)(_?mode)?", re.I)
_FLAG_VALUES = {"0", "1", "0.0", "1.0", "true", "false"}
_RUN_KEYS = ("seed", "rank", "global_rank", "local_rank", "node_rank", "fold", "trial", "task")
_MOST_PARTS = 1024
_MOST_PARTS_OF_OTHER_KEYS = 32


def may_name_a_split(row: Mapping[str, Any]) -> bool:
    """Say whether one of a row's columns may tell training from evaluation."""
    return any(
        key in _SPLIT_KEYS
        or (isinstance(cell, str) and cell.strip().lower() in _SPLITS)
        or _SPLIT_FLAG.fullmatch(key)
        for key, cell in row.items()
    )


class Labels:
    """This holds each row's value in a column, for as long as the column has few values."""

    def __init__(self, key: str, rows_without: int) -> None:
        self.key = key
        self.names: dict[str, int] = {}
        """This gives each value a code, which is its place in the order of appearance."""
        self._codes = Column()
        self._length = rows_without
        if rows_without:
            self.names["None"] = 0
        self._is_run_key = key.lower().rpartition("/")[2] in _RUN_KEYS
        self._most = _MOST_PARTS_OF_OTHER_KEYS
        if self._is_run_key or key in _SPLIT_KEYS:
            self._most = _MOST_PARTS

    def can_take(self, cells: Sequence[Any]) -> bool:
        """Say whether the column still has few values with these cells."""
        try:
            return len(set(cells)) <= self._most and len(self.names) <= self._most
        except TypeError:  # a list is no label
            return False

    def add(self, cells: Sequence[Any]) -> None:
        code_of = {
            cell: self.names.setdefault(str(cell).strip(), len(self.names))
            for cell in dict.fromkeys(cells)
        }
        if len(self.names) > 1:  # most such columns never change, and then need no codes
            self._codes.extend(itertools.repeat(0, self._length - len(self._codes)))
            self._codes.extend(map(code_of.__getitem__, cells))
        self._length += len(cells)

    @property
    def is_text(self) -> bool:
        return any(name != "None" and as_number(name) is None for name in self.names)

    @property
    def names_splits(self) -> bool:
        """Whether the values are names such as `train` and `eval`, which can stand alone."""
        if self.key in _SPLIT_KEYS:
            return self.is_text
        words = {name.lower() for name in self.names} - {"none", ""}
        return len(self.names) > 1 and bool(words) and words <= set(_SPLITS)

    @property
    def flags_a_split(self) -> bool:
        """Whether this is a column such as `is_eval`, with both of its values."""
        words = {name.lower() for name in self.names}
        if not (_SPLIT_FLAG.fullmatch(self.key) and len(words) == 2 and words <= _FLAG_VALUES):
            return False
        # A flag such as `training` that changes only once marks the end of a warm-up.
        return "train" not in self.key.lower() or bool(self._codes.trend().falls)

    def split(self, column: Column) -> list[Column]:
        """Return the numbers of another column of the same rows, parted by their rows' labels."""
        if len(self.names) == 1:
            return [column]
        parts = [Column() for _ in self.names]
        for code, number in zip(self._codes, column, strict=True):
            parts[int(code)].append(number)
        return parts

    def rows_before(self, index: int, code: int) -> int:
        """Return how many of the rows before `index` have the label with this code."""
        if len(self.names) == 1:
            return index
        return sum(chunk.count(code) for chunk in self._codes.chunks(0, index))

    def parts_series(self, steps: Column | None, restarts: int) -> bool:
        """Say whether this column is why the steps repeat or go back, or why there are none."""
        count = len(self.names)
        if not 1 < count <= self._most:
            return False
        if self._is_run_key:
            # A seed that is new in nearly every row belongs to an episode, and not to a run.
            has_one_step = steps is not None and not steps.trend().rises
            if count > 0.75 * self._length and not has_one_step:
                return False
            return steps is None or self._explains(steps)
        if steps is None:
            return False
        trend = steps.trend()
        goes_back = len(trend.falls) > restarts
        if not goes_back and not (trend.repeats and self.is_text):
            return False
        parts = self.split(steps)
        if any(len(part) < 2 or part.trend().falls for part in parts):
            return False
        if goes_back:
            is_in_blocks = self._codes.trend().rises == count - 1 == len(trend.falls)
            return is_in_blocks or all(part.trend().only_rises for part in parts)
        # Episodes that share a step may differ in some word. Series each have a value at each step.
        return all(part.trend().only_rises and len(part) >= trend.rises for part in parts)

    def _explains(self, steps: Column) -> bool:
        """Say whether the parts cover the same steps, or the steps go back only between parts."""
        parts = self.split(steps)
        if steps.trend().falls and not any(part.trend().falls for part in parts):
            return True
        spans = sorted((min(part), max(part)) for part in parts)
        return any(after[0] <= before[1] for before, after in itertools.pairwise(spans))


def split_labels(all_labels: Iterable[Labels]) -> list[Labels]:
    """Return the columns that tell training from evaluation, those with the usual names first."""
    by_key = {each.key: each for each in all_labels if each.names_splits or each.flags_a_split}
    return [by_key[key] for key in dict.fromkeys([*_SPLIT_KEYS, *by_key]) if key in by_key]
