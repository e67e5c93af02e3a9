"""Telling whether a column, such as a split, a seed or a rank, parts a file into several series."""

import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .columns import BLOCK_LENGTH, Column
from .series import as_number, without_numbers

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
_EPISODE_KEY = re.compile(r"(.*[_/. -])?(episode|ep|seed|id|idx|index)", re.I)
"""Numbers in such a column tell one episode from another, whatever they are."""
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
    def varies(self) -> bool:
        return 1 < len(self.names) <= self._most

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

    def split_other(self, other: "Labels") -> list["Labels"]:
        """Return another column's labels of the same rows, parted by this one's."""
        names = list(other.names)
        parts = []
        for codes in self.split(other._codes):
            parts.append(Labels(other.key, rows_without=0))
            for chunk in codes.chunks():
                parts[-1].add([names[int(code)] for code in chunk])
        return parts

    def rows_before(self, index: int, code: int) -> int:
        """Return how many of the rows before `index` have the label with this code."""
        if len(self.names) == 1:
            return index
        return sum(chunk.count(code) for chunk in self._codes.chunks(0, index))

    def parts_series(self, steps: Column | None, restarts: int) -> bool:
        """Say whether this column is why the steps repeat or go back, or why there are none."""
        count = len(self.names)
        if not self.varies:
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

    def takes_turns(self, steps: Column | None, restarts: int) -> bool:
        """Say whether a loop over this column's values wrote the rows, as its first ones show.

        Such a loop logs each value equally often, and in the same order at every step. What
        episodes happen to differ in, such as their outcome, follows no such order.
        """
        if not self.varies or self._numbers_episodes:
            return False
        codes = self._codes[:BLOCK_LENGTH]
        if steps is None:
            return self._is_in_words and self._is_cycle(codes)
        rows = zip(steps[:BLOCK_LENGTH], codes, strict=True)
        at_steps = itertools.groupby(rows, key=lambda row: row[0])
        turns = Counter(tuple(code for _, code in group) for _, group in at_steps)
        whole = next((turn for turn, _ in turns.most_common() if self._is_loop(turn)), None)
        if whole is None:
            return False
        if turns.total() == 1:
            # With one row each, a number may be another result, and a text may be a time or an id.
            is_repeated = len(whole) > len(self.names)
            changes = sum(map(operator.ne, whole, whole[1:]))
            return (self._is_in_words or is_repeated) and changes > restarts
        # One series may be logged more often than the others, or the last turn may be under way.
        repeats = turns.pop(whole)
        usual = max((n for turn, n in turns.items() if len(turn) < len(whole)), default=0)
        return repeats > 1 and turns.total() - usual <= restarts

    @property
    def _is_in_words(self) -> bool:
        """Whether the values are text that differs in more than its numbers."""
        names = self.names.keys() - {"None"}
        return self.is_text and len(set(map(without_numbers, names))) > 1

    @property
    def _numbers_episodes(self) -> bool:
        """Whether the values only count the episodes of a step, or the environments they ran in."""
        if self.is_text:
            return False
        numbers = sorted(n for n in map(as_number, self.names) if n is not None)
        is_count = all(after - before == 1 for before, after in itertools.pairwise(numbers))
        is_count = is_count and len(numbers) > 1 and numbers[0].is_integer()
        return is_count or bool(_EPISODE_KEY.fullmatch(self.key))

    def _is_cycle(self, codes: Sequence[float]) -> bool:
        count = len(self.names)
        return len(set(codes[:count])) == count and codes[count:] == codes[:-count]

    def _is_loop(self, codes: Sequence[float]) -> bool:
        """Say whether each value comes equally often, in a cycle or in a block of its own."""
        count = len(self.names)
        if len(codes) % count:
            return False
        blocks = [len(list(block)) for _, block in itertools.groupby(codes)]
        if len(blocks) == len(set(codes)) == count and len(set(blocks)) == 1:
            return True
        return self._is_cycle(codes)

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
