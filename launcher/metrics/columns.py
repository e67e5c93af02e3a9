"""A sequence of numbers that takes little memory however long it grows."""

import itertools
import math
import operator
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

BLOCK_LENGTH = 8192


class _Scratch:
    """This unnamed temporary file holds the full blocks of all the columns of one process."""

    def __init__(self) -> None:
        import tempfile  # few processes need it

        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.size = 0
        self.free_offsets: list[int] = []


_scratch_of_process: dict[int, _Scratch] = {}


class _Block:
    """A block's numbers never change, so columns can share it."""

    def __init__(self, numbers: "array[float]") -> None:
        self._numbers: array[float] | None = numbers
        self._bytes = len(numbers) * numbers.itemsize
        try:
            self._move_to_disk(numbers)
        except OSError:  # with no room on the disk, memory still gives the right answer
            return

    def _move_to_disk(self, numbers: "array[float]") -> None:
        if os.getpid() not in _scratch_of_process:
            _scratch_of_process[os.getpid()] = _Scratch()
        scratch = self._scratch = _scratch_of_process[os.getpid()]
        if scratch.free_offsets:
            self._offset = scratch.free_offsets.pop()
        else:
            self._offset = scratch.size
            scratch.size += self._bytes
        if os.pwrite(scratch.file.fileno(), numbers, self._offset) == self._bytes:
            self._numbers = None

    def read(self, start: int, end: int) -> "array[float]":
        if self._numbers is not None:
            return self._numbers[start:end]
        offset = self._offset + 8 * start
        return array("d", os.pread(self._scratch.file.fileno(), 8 * (end - start), offset))

    def __del__(self) -> None:
        if self._numbers is None:
            self._scratch.free_offsets.append(self._offset)


class Trend(NamedTuple):
    """This says how each number of a column compares with the one before it."""

    falls: "Column"
    """These are the indices of the numbers that are lower."""
    repeats: int
    rises: int

    @property
    def only_rises(self) -> bool:
        return not self.falls and not self.repeats


class Column(Sequence[float]):
    """A column is a list of floats that can only grow. All but its end is kept on disk."""

    def __init__(self, numbers: Iterable[float] = ()) -> None:
        self._blocks: list[_Block] = []
        self._end: array[float] = array("d")
        self._trend: Trend | None = None
        self._trend_length = 1
        self._finite_length = 0
        self.extend(numbers)

    def append(self, number: float) -> None:
        self._end.append(number)
        if len(self._end) == BLOCK_LENGTH:
            self._store_full_blocks()

    def extend(self, numbers: Iterable[float]) -> None:
        if isinstance(numbers, list | array):
            self._end += array("d", numbers)
            self._store_full_blocks()
            return
        remaining = iter(numbers)
        for chunk in iter(lambda: list(itertools.islice(remaining, BLOCK_LENGTH)), []):
            self.extend(chunk)

    def _store_full_blocks(self) -> None:
        while len(self._end) >= BLOCK_LENGTH:
            self._blocks.append(_Block(self._end[:BLOCK_LENGTH]))
            self._end = self._end[BLOCK_LENGTH:]

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[list[float]]:
        """Yield the numbers from `start` up to `end`, in lists of at most a block's length."""
        if end is None:
            end = len(self)
        while start < end:
            block, first = divmod(start, BLOCK_LENGTH)
            length = min(BLOCK_LENGTH - first, end - start)
            yield self._read(block, first, first + length).tolist()
            start += length

    def _read(self, block: int, start: int, end: int) -> "array[float]":
        if block == len(self._blocks):
            return self._end[start:end]
        return self._blocks[block].read(start, end)

    def trend(self) -> Trend:
        """Return the column's trend. Only numbers added since the last call are looked at."""
        falls, repeats, _ = self._trend or Trend(Column(), 0, 0)
        for chunk in self.chunks(self._trend_length):
            before = [self[self._trend_length - 1], *chunk]
            if not all(map(operator.lt, before, chunk)):
                is_fall = map(operator.gt, before, chunk)
                falls.extend(itertools.compress(itertools.count(self._trend_length), is_fall))
                repeats += sum(map(operator.eq, before, chunk))
            self._trend_length += len(chunk)
        self._trend = Trend(falls, repeats, self._trend_length - 1 - repeats - len(falls))
        return self._trend

    def is_finite(self) -> bool:
        """Say whether no number is NaN or infinite."""
        for chunk in self.chunks(self._finite_length):
            if not math.isfinite(sum(chunk)) and not all(map(math.isfinite, chunk)):
                return False
            self._finite_length += len(chunk)
        return True

    def copy(self, end: int | None = None) -> "Column":
        """Return a column with the numbers up to `end`. It shares this one's full blocks."""
        if end is None:
            end = len(self)
        whole_blocks, rest = divmod(end, BLOCK_LENGTH)
        copy = Column(self._read(whole_blocks, 0, rest))
        copy._blocks = self._blocks[:whole_blocks]
        return copy

    def __len__(self) -> int:
        return len(self._blocks) * BLOCK_LENGTH + len(self._end)

    def __iter__(self) -> Iterator[float]:
        return itertools.chain.from_iterable(self.chunks())

    @overload
    def __getitem__(self, index: int) -> float: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[float]: ...
    def __getitem__(self, index: int | slice) -> float | Sequence[float]:
        """Return a number or a slice. A short slice is a plain list."""
        if not isinstance(index, slice):
            block, position = divmod(range(len(self))[index], BLOCK_LENGTH)
            return self._read(block, position, position + 1)[0]
        start, end, stride = index.indices(len(self))
        if stride != 1:
            return [self[position] for position in range(start, end, stride)]
        numbers = itertools.chain.from_iterable(self.chunks(start, end))
        if end - start <= BLOCK_LENGTH:
            return list(numbers)
        if start == 0:
            return self.copy(end)
        return Column(numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (array("d", self),)


def as_column(numbers: Sequence[float]) -> Column:
    if isinstance(numbers, Column):
        return numbers
    return Column(numbers)
