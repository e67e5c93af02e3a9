"""Reading a file that gives each task's low and high score, for `--normalize`."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import SweepError
from ..metrics.formats.tables import delimiter_of, title_lines
from ..metrics.series import with_decimal_points

# A column is recognised if its name contains one of these words.
_TASK_WORDS = ("task", "env", "game")
_LOW_WORDS = ("low", "min", "random", "worst")
_HIGH_WORDS = ("high", "max", "expert", "human", "best", "upper")


def read_bounds_file(path: Path) -> list[tuple[Any, Any]]:
    """Return each task in a YAML, JSON or CSV file with its bounds, which are not yet checked."""
    from ..loading.documents import read_document, read_text  # yaml is slow to import

    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return _read_table(read_text(path))
    document = read_document(path)
    if not isinstance(document, Mapping):
        raise SweepError(f"{path} must map each task to [low, high].")
    return [(task, _low_then_high(ends)) for task, ends in document.items()]


def _read_table(text: str) -> list[tuple[Any, Any]]:
    lines = [line for line in text.splitlines() if line.strip(",; \t") and line[0] != "#"]
    del lines[: title_lines(lines)]
    if not lines:
        return []
    delimiter = delimiter_of(lines[0])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    table = [[cell.strip() for cell in row] for row in reader]

    columns = []
    has_header = not any(re.match(r"\W?\d", cell) for cell in table[0][1:])
    if has_header:
        columns = table.pop(0)
    width = max(map(len, table), default=0)
    columns += [str(number) for number in range(len(columns), width)]  # for those with no name
    task_columns = [name for name in columns if _contains_any(name, _TASK_WORDS)]
    task_column = (task_columns or columns)[0]

    rows = [{name: cell for name, cell in zip(columns, row, strict=False) if cell} for row in table]
    numeric_rows: Sequence[dict[str, str]] = rows
    if delimiter == ";":
        numeric_rows = with_decimal_points(rows)
    bounds = []
    for row, numeric_row in zip(rows, numeric_rows, strict=True):
        ends = {name: cell for name, cell in numeric_row.items() if name != task_column}
        bounds.append((row.get(task_column), _low_then_high(ends)))
    return bounds


def _low_then_high(ends: Any) -> Any:
    """Put named bounds in order, since they may come either way round and among other columns."""
    if not isinstance(ends, Mapping):
        return ends
    names = list(ends)
    if len(names) > 2:
        names = [name for name in names if _contains_any(name, _LOW_WORDS + _HIGH_WORDS)] or names
    names.sort(key=lambda name: _contains_any(name, _HIGH_WORDS))
    return [ends[name] for name in names]


def _contains_any(name: Any, words: Sequence[str]) -> bool:
    return any(word in str(name).lower() for word in words)
