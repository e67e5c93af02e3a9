"""Some rows of a file, which can be asked for a column whether they came as dicts or as cells."""

import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Row = dict[str, Any]

_MAX_DEPTH = 8


class DictRows(NamedTuple):
    """These rows are dicts, which may be nested."""

    rows: Sequence[Row]

    def cells(self, key: str) -> list[Any]:
        """Return each row's cell under `key`, which is None if the row has none."""
        cells = list(map(dict.get, self.rows, itertools.repeat(key)))
        if "/" in key and None in cells:  # only then is the slower, nested look-up needed
            return [look_up(row, key) for row in self.rows]
        return cells

    def has_key(self, index: int, key: str) -> bool:
        """Say whether a row has a place for `key`, even an empty one."""
        return key in self.rows[index] or ("/" in key and key in self.row(index))

    def row(self, index: int) -> dict[str, Any]:
        return dict(flattened(self.rows[index]))

    def select(self, indices: Sequence[int]) -> "DictRows":
        return DictRows([self.rows[index] for index in indices])


class TableRows(NamedTuple):
    """These rows are lists of text under one header."""

    rows: Sequence[Sequence[str]]
    positions: Mapping[str, int]

    def cells(self, key: str) -> list[Any]:
        """Return each row's cell under `key`, which is None if it is empty."""
        if key not in self.positions:
            return [None] * len(self.rows)
        cells = list(map(operator.itemgetter(self.positions[key]), self.rows))
        if "" in cells:
            return [cell or None for cell in cells]
        return cells

    def has_key(self, index: int, key: str) -> bool:
        """Say whether a row has a place for `key`, even an empty one."""
        return key in self.positions

    def row(self, index: int) -> dict[str, Any]:
        cells = self.rows[index]
        return {key: cells[at] for key, at in self.positions.items() if cells[at].strip()}

    def select(self, indices: Sequence[int]) -> "TableRows":
        return TableRows([self.rows[index] for index in indices], self.positions)


Batch = DictRows | TableRows


def flattened(tree: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each leaf of nested dicts, with its keys joined by slashes."""
    for key, value in tree.items():
        if isinstance(value, dict) and "py/object" not in value and prefix.count("/") < _MAX_DEPTH:
            yield from flattened(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def look_up(tree: Any, key: str) -> Any:
    """Return a key's value in nested dicts, or None. `a/b` is that key, or `b` within `a`."""
    if not isinstance(tree, dict):
        return None
    if key in tree:
        return tree[key]
    for index, character in enumerate(key):
        if character == "/":
            value = look_up(tree.get(key[:index]), key[index + 1 :])
            if value is not None:
                return value
    return None
