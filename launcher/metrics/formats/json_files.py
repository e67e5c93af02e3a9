"""JSON: a row on each line, or one object that holds series, a history of rows or final figures."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import jiter

from ..rows import Row, flattened, look_up, names_in, series_in
from ..series import Query, Series, as_number

RANK = 1

_START = re.compile(rb'\A(\xef\xbb\xbf)?\s*(\{|\[\s*[{\["])|\n\{"')
_NOT_SPACE = re.compile(r"\S")
_BATCH_BYTES = 1 << 20
_DAMAGED: Row = {}
"""This very object stands among the rows for each line that could not be parsed."""
_STEP_LISTS = ("steps", "step", "timesteps")


def recognises(head: bytes) -> bool:
    return b"\0" not in head[:8] and _START.search(head) is not None


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    # Most lines lack an evaluation, so only those with this part of its name are parsed. Any JSON
    # writer spells it plainly. After a restart all are needed, to see where the steps go back.
    word = ""
    if not query.restarts:
        word = max(re.findall(r"\w+", query.key, re.ASCII), key=len, default="")
    for path in paths:
        objects, is_one_object = _load(path, word)
        if is_one_object:
            yield from _series_in_object(objects[0], query, path)
        else:
            for series in series_in(objects, query, path):
                empty = itertools.filterfalse(None, objects)  # passes over the rest without a loop
                series.unreadable += sum(row is _DAMAGED for row in empty)
                yield series


def names(path: str) -> Iterable[str]:
    objects, is_one_object = _load(path, word="")
    metrics = names_in(objects)
    if not is_one_object:
        return metrics
    tree = objects[0]
    for _, rows in _histories(tree):
        metrics |= names_in(rows)
    for key, value in flattened(tree):
        if isinstance(value, list) and value:
            _, last_number = _step_and_value(value[-1])
            is_steps = key.endswith("_T") or key.rpartition("/")[2] in _STEP_LISTS
            if last_number is not None and not is_steps:
                metrics.add(key.removesuffix("/values"))
    return metrics


def _load(path: str, word: str) -> tuple[list[Row], bool]:
    """Return the file's objects that may hold `word`, and whether the file is a single object."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        nonblank_lines = filter(str.strip, iter(file.readline, ""))
        first_lines = list(itertools.islice(nonblank_lines, 2))
        if len(first_lines) == 2 and _is_whole_row(first_lines[0]):
            return _load_lines(first_lines, file, word), False
        text = "".join(first_lines) + file.read()
    if word not in text:
        return [], False
    values = list(_concatenated_values(text))
    if len(values) == 1 and isinstance(values[0], dict):
        return values, True
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    return [row for row in values if type(row) is dict], False


def _is_whole_row(line: str) -> bool:
    """Return whether a line stands alone, and is not the start of a value that takes several."""
    text = line.strip()
    if not text.endswith(("{", "[", ",")):
        return True
    return text[0] == "{" and text.endswith("},") and text.count("{") == text.count("}")


def _concatenated_values(text: str) -> Iterator[Any]:
    """Yield the values that repeated calls of `json.dump` leave, up to any that is cut off."""
    decoder = json.JSONDecoder()
    end = 0
    with contextlib.suppress(ValueError, RecursionError):
        while next_value := _NOT_SPACE.search(text, end):
            value, end = decoder.raw_decode(text, next_value.start())
            yield value


def _load_lines(lines: list[str], rest: TextIO, word: str) -> list[Row]:
    """Parse the lines that hold `word`: first among `lines`, and then in the rest of the file."""
    rows = []
    while lines:
        rows += _parse_lines([line for line in lines if word in line and line.lstrip()[:1] == "{"])
        lines = rest.readlines(_BATCH_BYTES)
    return rows


def _parse_lines(lines: Sequence[str]) -> list[Row]:
    """Parse many lines in one call. If that fails, halve them until the bad ones are found."""
    rows: list[Any] = []
    with contextlib.suppress(ValueError):  # jiter is three times as fast as json, and it takes NaN
        rows = jiter.from_json(f"[{','.join(lines)}]".encode())
    if len(rows) == len(lines):
        return [row for row in rows if type(row) is dict]
    if len(lines) == 1:
        return _salvage(lines[0])
    middle = len(lines) // 2
    return _parse_lines(lines[:middle]) + _parse_lines(lines[middle:])


def _salvage(line: str) -> list[Row]:
    """Return the row at the end of a line that is not valid JSON, or else `_DAMAGED`.

    A resumed job appends its first row to the line that was cut off. A comma may also end a row.
    """
    if not line.endswith("\n"):  # it may still be being written
        return []
    for start in re.finditer(r'\{"', line):
        with contextlib.suppress(ValueError, RecursionError):
            return [json.loads(line[start.start() :].rstrip().removesuffix(","))]
    return [_DAMAGED]


def _series_in_object(tree: Row, query: Query, path: str) -> Iterator[Series]:
    """Yield the metric's series in a file that is one object."""
    value = look_up(tree, query.key)
    if isinstance(value, dict) and isinstance(value.get("values"), list):
        yield from _series_in_list(value["values"], value, query, path)
    elif isinstance(value, list):
        yield from _series_in_list(value, _siblings(tree, query.key), query, path)
    elif value is not None:
        yield from series_in([tree], Query(query.key), path)

    for prefix, rows in _histories(tree):
        key = query.key.removeprefix(f"{prefix}/")
        for series in series_in(rows, Query(key, query.step_key, restarts=query.restarts), path):
            if series.has_values:
                series.part = series.part or prefix
                yield series


def _siblings(tree: Row, key: str) -> Row:
    """Return the entries that may hold the steps of the list at `key`: `KEY_T`, or those by it."""
    steps = look_up(tree, f"{key}_T")
    if steps:
        return {"step": steps}
    parent_key, _, name = key.rpartition("/")
    parent = tree
    if parent_key:
        parent = look_up(tree, parent_key) or tree
    return {sibling: value for sibling, value in parent.items() if sibling != name}


def _series_in_list(items: list[Any], siblings: Row, query: Query, path: str) -> list[Series]:
    """Read a list of values. Their steps are in a sibling list as long, or paired with each."""
    columns = {
        key: column
        for key, column in siblings.items()
        if isinstance(column, list) and len(column) == len(items)
    }
    if "values" in columns and "steps" in columns:
        columns = {"step": columns["steps"]}
    rows = []
    for index, item in enumerate(items):
        step, value = _step_and_value(item)
        row = {key: column[index] for key, column in columns.items()}
        if step is not None:
            row["step"] = step
        row[query.key] = value
        rows.append(row)
    return series_in(rows, query, path)


def _step_and_value(item: Any) -> tuple[Any, float | None]:
    """Read a bare value, a [step, value], or TensorBoard's exported [time, step, value]."""
    if isinstance(item, list) and len(item) in (2, 3) and type(item[-2]) is int:
        return item[-2], as_number(item[-1])
    return None, as_number(item)


def _histories(tree: Row) -> Iterator[tuple[str, list[Row]]]:
    """Yield each list of rows within an object, with its key."""
    for key, value in flattened(tree):
        if isinstance(value, list) and value and type(value[0]) is dict:
            yield key, [row for row in value if type(row) is dict and "py/object" not in row]
