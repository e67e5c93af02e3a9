"""NumPy's .npy and .npz files. Only plain numbers are read, so no pickle is ever loaded.

An .npy file is one curve, named after the file. An .npz file has a curve under each name, and may
have their steps beside them, as Stable-Baselines3's evaluations.npz has.
"""

import contextlib
import functools
import itertools
import math
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, NamedTuple

from ...errors import SweepError
from ...text import near_path
from ..columns import BLOCK_LENGTH, Column
from ..following import unless_unchanged
from ..rows import with_attempts
from ..series import Query, Series, name_of_file
from ..steps import STEP_KEYS, choose_step, step_candidates

RANK = 5

_MAGIC = b"\x93NUMPY"
_ZIP_OF_ARRAYS = re.compile(rb"PK\x03\x04.{26}[^\0]{1,200}?\.npy", re.DOTALL)
_HEADER = re.compile(
    r"'descr': '([<>|=])(\w+)', 'fortran_order': (True|False), 'shape': \(([\d, ]*)\)"
)
_CODES = {"f2": "e", "f4": "f", "f8": "d", "b1": "?"}
_CODES |= {"i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"}


class _Array(NamedTuple):
    """This is what an array's header says, with a way to open the array."""

    open: Callable[[], IO[bytes]]
    offset: int
    byte_order: str
    type: str
    is_by_column: bool
    shape: tuple[int, ...]

    @property
    def is_flat(self) -> bool:
        return math.prod(self.shape[1:]) == 1

    @property
    def length(self) -> int:
        return math.prod(self.shape[:1])

    def numbers(self) -> Column:
        """Return all the numbers in the order in which they are stored."""
        code = _CODES[self.type]
        numbers = Column()
        total = math.prod(self.shape)
        with self.open() as file:
            file.read(self.offset)
            while len(numbers) < total:
                count = min(BLOCK_LENGTH, total - len(numbers))
                layout = struct.Struct(f"{self.byte_order}{count}{code}")
                numbers.extend(list(layout.unpack(file.read(layout.size))))
        return numbers

    def rows(self) -> Iterator[Sequence[float]]:
        numbers = self.numbers()
        width = len(numbers) // self.length
        for index in range(self.length):
            if self.is_by_column:
                yield numbers[index :: self.length]
            else:
                yield numbers[index * width : (index + 1) * width]


def recognises(head: bytes) -> bool:
    return head.startswith(_MAGIC) or _ZIP_OF_ARRAYS.match(head) is not None


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    for path in paths:
        yield from unless_unchanged(path, query, functools.partial(_read_file, path, query))


def names(path: str) -> Iterable[str]:
    with _opened(path) as arrays:
        if "" not in arrays:
            return [name for name in _curves(arrays, None) if name.lower() not in STEP_KEYS]
        if arrays[""].type in _CODES and (arrays[""].is_flat or arrays[""].shape[1:] == (2,)):
            return [name_of_file(path)]
    return []


def _read_file(path: str, query: Query) -> list[Series]:
    try:
        return _series_in_file(path, query)
    except SweepError:
        if query.is_any_name:  # no other file has the metric, so the user needs to know why
            raise
        return []


def _series_in_file(path: str, query: Query) -> list[Series]:
    with _opened(path) as arrays:
        if "" in arrays:
            if query.is_any_name or query.key == name_of_file(path):
                return _plain_series(arrays[""], path)
        elif query.key in _curves(arrays, query.step_key):
            return [_named_series(arrays, query, path)]
    return []


def _curves(arrays: dict[str, _Array], step_key: str | None) -> list[str]:
    """Return the names of the curves. With no steps, a matrix shows that these are no curves."""
    step_keys = [*step_candidates(arrays, ""), *arrays.keys() & {step_key}]
    lengths = {arrays[key].length for key in step_keys if arrays[key].is_flat}
    if not lengths and not all(array.is_flat for array in arrays.values()):
        return []
    return [
        name
        for name, array in arrays.items()
        if math.prod(array.shape) and (array.is_flat or array.length in lengths)
    ]


def _named_series(arrays: dict[str, _Array], query: Query, path: str) -> Series:
    array = arrays[query.key]
    _check_type(array, path)
    if array.is_flat:
        values = array.numbers()
    else:  # each row has the episodes of one evaluation
        values = Column(sum(row) / len(row) for row in array.rows())
    beside = [
        name
        for name, other in arrays.items()
        if other.is_flat and other.length == array.length and other.type in _CODES
    ]
    series = Series(path, range(1, len(values) + 1), values)
    if query.step_key:
        series.has_named_step = query.step_key in beside
    if series.has_named_step:
        series.step_key = query.step_key
    else:
        columns = {key: arrays[key].numbers() for key in step_candidates(beside, query.key)}
        series.step_key = choose_step(columns, query.restarts)
    if series.step_key:
        series.steps = arrays[series.step_key].numbers()
    return with_attempts(series, [], query)


def _plain_series(array: _Array, path: str) -> list[Series]:
    _check_type(array, path)
    if not math.prod(array.shape):
        return []
    if array.is_flat:
        return [Series(path, range(1, array.length + 1), array.numbers())]
    if array.shape[1:] == (2,):
        steps = Column(row[0] for row in array.rows())
        if steps.trend().only_rises and all(step.is_integer() for step in steps):
            return [Series(path, steps, Column(row[1] for row in array.rows()), "step")]
    raise SweepError(
        f"{near_path(path)} has the shape {array.shape}, which does not say where the steps are. "
        "Save one value for each evaluation, or use np.savez(path, timesteps=..., results=...)."
    )


def _check_type(array: _Array, path: str) -> None:
    if array.type not in _CODES:
        raise SweepError(
            f"{near_path(path)} holds pickled objects or text, which are never loaded. "
            "Save an array of numbers, such as np.array(values, dtype=float)."
        )


@contextlib.contextmanager
def _opened(path: str) -> Iterator[dict[str, _Array]]:
    """Give a file's arrays by name. That of an .npy file has none, and a cut file has no arrays."""
    import zipfile  # it is slow to import

    damage = (zipfile.BadZipFile, struct.error, zlib.error, EOFError, NotImplementedError)
    with contextlib.ExitStack() as stack:
        arrays = {}
        with contextlib.suppress(*damage):
            openers: dict[str, Callable[[], IO[bytes]]] = {"": lambda: open(path, "rb")}  # noqa: SIM115
            if _header(openers[""]) is None:
                archive = stack.enter_context(zipfile.ZipFile(path))
                openers = {
                    os.path.splitext(name)[0]: functools.partial(archive.open, name)
                    for name in itertools.islice(archive.namelist(), 1000)
                }
            headers = {name: _header(opener) for name, opener in openers.items()}
            arrays = {name: array for name, array in headers.items() if array}
        with contextlib.suppress(*damage):  # its writer may be in the middle of it
            yield arrays


def _header(opener: Callable[[], IO[bytes]]) -> _Array | None:
    with opener() as file:
        start = file.read(8)
        if len(start) < 8 or not start.startswith(_MAGIC):
            return None
        length_bytes = 2 if start[6] == 1 else 4
        length = int.from_bytes(file.read(length_bytes), "little")
        match = _HEADER.search(file.read(min(length, 1 << 16)).decode(errors="replace"))
    if match is None:
        return None
    byte_order, kind, is_by_column, sizes = match.groups()
    shape = tuple(map(int, re.findall(r"\d+", sizes)))
    offset = 8 + length_bytes + length
    return _Array(opener, offset, byte_order.replace("|", "<"), kind, is_by_column == "True", shape)
