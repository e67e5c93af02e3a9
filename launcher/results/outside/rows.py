"""Reading the rows of a CSV file of results, as people type it and as spreadsheets save it."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import SweepError
from ...metrics.formats.tables import delimiter_of
from ...metrics.series import as_number, has_decimal_comma, is_no_value, with_decimal_point

MOST_BYTES = 128 * 2**20

_NAMES = ("method", "task", "metric", "seed")
_NUMBERS = ("step", "score", "mean", "std", "n")
_WANTED = (
    "It needs the columns method and task, and either seed, score and an optional step, or mean "
    "and optional std and n."
)
_LINES_BEFORE_HEADER = 20
_DASHES = ("--", "\u2013", "\u2014")
_MAY_BE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_SURELY_THOUSANDS = re.compile(r"[-+\u2212]?\d{1,3}(,\d{3}){2,}")
_SURELY_A_POINT = re.compile(r".*\.(\d{1,2}|\d{4,})|-?0\.\d+|.*,\d{3}\.\d+")


class Row(NamedTuple):
    """One row of the file. An empty cell is empty text, or None in place of a number."""

    line: int
    method: str
    task: str
    metric: str
    seed: str
    step: float | None
    score: float | None
    mean: float | None
    std: float | None
    n: float | None


def read_rows(path: Path) -> Iterator[Row]:
    """Yield the file's rows, or raise a SweepError that names the line at fault."""
    lines = _read_lines(path)
    start, delimiter, header = _find_header(path, lines)

    def cells_by_line() -> Iterator[tuple[int, dict[str, str]]]:
        return _cells(path, lines, start, delimiter, header)

    numbers = (cells.get(key, "") for _, cells in cells_by_line() for key in _NUMBERS)
    has_commas = delimiter != "," and _has_decimal_commas(path, numbers)
    for line, cells in cells_by_line():
        method, task, metric, seed = (_name(cells.get(key, "")) for key in _NAMES)
        step, score, mean, std, n = (
            _number(path, line, key, cells.get(key, ""), has_commas) for key in _NUMBERS
        )
        yield Row(line, method, task, metric, seed, step, score, mean, std, n)


def line_error(path: Path, line: int, problem: str) -> SweepError:
    """Return an error whose message starts with the file and the line."""
    return SweepError(f"{path}, line {line}: {problem}")


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise SweepError(f"{path} is larger than the limit of {MOST_BYTES >> 20} MB.")
        with open(path, encoding="utf-8-sig") as file:
            return list(file)
    except OSError as error:
        raise SweepError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SweepError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from None


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the header's line, its delimiter and its names. A title may come before it."""
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER], 1):
        delimiter = delimiter_of(line)
        _, cells = next(_records(path, [line.rstrip()], 0, delimiter, strict=False))
        header = _as_header(cells)
        if line.startswith("#") or not {"method", "task"} <= set(header):
            continue
        for name in (*_NAMES, *_NUMBERS):
            if header.count(name) > 1:
                raise line_error(path, number, f"there are two columns called {name}. Keep one.")
        if "mean" in header or {"seed", "score"} <= set(header):
            return number, delimiter, header
    first = next((line.strip() for line in lines if line.strip()), None)
    if first is None:
        raise SweepError(f"{path} is empty. {_WANTED}")
    raise SweepError(f"{path} begins with {first!r:.100}. {_WANTED}")


def _as_header(cells: Iterable[str]) -> list[str]:
    return [cell.lower().lstrip("\ufeff") for cell in cells]


def _records(
    path: Path, lines: Sequence[str], start: int, delimiter: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield each record after line `start`, with the number of its first line."""
    rest = (line.rstrip(" \n") + "\n" for line in lines[start:])
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, line, f"a quote is out of place: {error}.") from None


def _cells(
    path: Path, lines: Sequence[str], start: int, delimiter: str, header: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's cells by their column. Files that were joined may repeat the header."""
    width = max(place for place, name in enumerate(header, 1) if name)
    for line, cells in _records(path, lines, start, delimiter):
        if not any(cells) or cells[0].startswith("#") or _as_header(cells) == header:
            continue
        if any(cells[width:]):
            problem = (
                f"there are more cells than the header's {width}. Put quotes around a cell that "
                f"holds {delimiter!r}."
            )
            raise line_error(path, line, problem)
        yield line, dict(zip(header, cells, strict=False))


def _has_decimal_commas(path: Path, numbers: Iterable[str]) -> bool:
    """Return whether commas mark decimals, as they may where they do not part the columns."""
    unclear = None
    has_commas = has_points = False
    for cell in numbers:
        if _MAY_BE_THOUSANDS.fullmatch(cell):
            unclear = cell
        elif _SURELY_A_POINT.fullmatch(cell) or _SURELY_THOUSANDS.fullmatch(cell):
            has_points = True
        elif has_decimal_comma([cell]):
            has_commas = True
    if has_commas and has_points:
        raise SweepError(f"{path} has both decimal commas and decimal points. Use one of them.")
    if unclear and not (has_commas or has_points):
        raise SweepError(
            f"{path} has {unclear}, whose comma may mark thousands or decimals. Write numbers "
            "with a decimal point, and with no mark for thousands."
        )
    return has_commas


def _name(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def _number(path: Path, line: int, key: str, cell: str, has_commas: bool) -> float | None:
    if is_no_value(cell) or cell in _DASHES:
        return None
    number = as_number(with_decimal_point(cell) if has_commas else cell)
    if number is not None:
        return number
    advice = "Write a plain number, such as 1000000 or 512.5."
    if "±" in cell or "+/-" in cell or "+-" in cell:
        advice = "Put the mean and the standard deviation in the columns mean and std."
    raise line_error(path, line, f"{key} is {cell!r:.60}, which is no number. {advice}")
