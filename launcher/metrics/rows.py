"""Finding a metric and its step in rows, the shape of JSON Lines, CSV and a trainer's history."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..errors import SweepError
from .series import Query, Series, as_number, is_no_value

Row = Mapping[str, Any]

# These match in any case of letters. The best come first: environment steps or updates, and then
# coarser counts.
_EXACT_STEPS = (
    "step",
    "_step",
    "time/total_timesteps",
    "global_step",
    "timesteps_total",
    "timestep",
    "num_env_steps_sampled_lifetime",
    "totalenvinteracts",
    "t_env",
    "total_timesteps",
    "total_steps",
    "env_step",
    "env_steps",
    "num_steps",
    "num_timesteps",
    "frame",
    "frames",
)
_STEPS_OR_LENGTHS = ("timesteps", "steps")  # these may also be the length of an episode
_COUNTS = ("training_iteration", "iteration", "iter", "update", "epoch", "episode", "episodes")
STEP_KEYS = (*_EXACT_STEPS, *_STEPS_OR_LENGTHS, *_COUNTS)

_PART_KEYS = ("split", "mode", "phase", "stage")
_NAME_KEYS = ("key", "tag", "name", "metric")
AUXILIARY_KEYS = frozenset((*STEP_KEYS, *_PART_KEYS, *_NAME_KEYS, "value"))
"""The columns, in lower case, that can bear on how another column's metric is read."""

_MAX_DEPTH = 8


def series_in(rows: Sequence[Row], query: Query, path: str) -> list[Series]:
    """Return the metric's series in these rows, or an empty list if there are no rows.

    There is one series, or one for each part if the rows have parts such as `train` and `val`.
    """
    if not rows:
        return []
    cells = _column(rows, query.key)
    if not any(cell is not None for cell in cells):
        cells = [_value_if_named(row, query.key) for row in rows]
    metric_rows = [row for row, cell in zip(rows, cells, strict=True) if cell is not None]
    part_key = _part_key(metric_rows)
    if part_key is None:
        return [_make_series(rows, cells, query, path)]
    parts = dict.fromkeys(str(row.get(part_key)) for row in metric_rows)
    return [
        _make_series(rows, _cells_of_part(rows, cells, part_key, part), query, path, part)
        for part in parts
    ]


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


def _column(rows: Sequence[Row], key: str) -> list[Any]:
    cells = [row.get(key) for row in rows]
    if "/" in key and None in cells:  # only then is the slower, nested look-up needed
        return [look_up(row, key) for row in rows]
    return cells


def _value_if_named(row: Row, key: str) -> Any:
    """Return the figure in a row such as `{"key": "loss", "value": 0.3}`, if it is named `key`."""
    if key in map(row.get, _NAME_KEYS):
        return row.get("value")
    return None


def _part_key(metric_rows: Sequence[Row]) -> str | None:
    """Return the key, such as `split`, that divides the metric's rows into parts, if any does."""
    if metric_rows:
        for key in _PART_KEYS:
            if isinstance(metric_rows[-1].get(key), str):
                return key
    return None


def _cells_of_part(rows: Sequence[Row], cells: Sequence[Any], key: str, part: str) -> list[Any]:
    """Return the cells, with None in place of those that belong to other parts."""
    pairs = zip(rows, cells, strict=True)
    return [cell if str(row.get(key)) == part else None for row, cell in pairs]


def _numbers(cells: Sequence[Any]) -> list[Any]:
    """Return each cell as a float, or as None if it is no number."""
    try:
        return list(map(float, cells))  # the usual case, and much faster
    except (TypeError, ValueError, OverflowError):
        return list(map(as_number, cells))


def _make_series(
    rows: Sequence[Row], cells: Sequence[Any], query: Query, path: str, part: str = ""
) -> Series:
    """Make a series from the rows and the metric's cell in each of them."""
    values = _numbers(cells)
    if not query.restarts and values and None not in values:  # the usual case, in half the time
        step_key, steps = _find_steps(rows, query, path)
        return Series(path, steps, values, step_key, part)

    indices = [index for index, value in enumerate(values) if value is not None]
    if indices:
        step_key, steps = _find_steps([rows[index] for index in indices], query, path)
    else:
        step_key, steps = _find_steps(rows, query, path, has_metric=False)
    step_of_row = dict(zip(indices, steps, strict=False))
    if query.restarts and step_key:
        starts = _attempt_starts(rows, step_key, query.restarts)
        step_of_row = dict(sorted((starts | step_of_row).items()))
    elif query.restarts and not indices:  # the count began again, though it has no value yet
        step_of_row = {0: 1}
    series = Series(
        path,
        steps=list(step_of_row.values()),
        values=[values[index] for index in step_of_row],
        step_key=step_key,
        part=part,
    )

    filled_cells = len(cells) - cells.count(None)
    if filled_cells > len(indices):
        unreadable = [
            index
            for index, value in enumerate(values)
            if value is None and not is_no_value(cells[index])
        ]
        series.unreadable = len(unreadable)
        if unreadable and indices:
            series.ends_unreadable = unreadable[-1] > indices[-1]
    return series


def _attempt_starts(rows: Sequence[Row], step_key: str, restarts: int) -> dict[int, float]:
    """Return the step at which each attempt began, by the index of its first row.

    All rows are used, since those without the metric show a restart soonest.
    """
    steps = _numbers(_column(rows, step_key))
    known = [(index, step) for index, step in enumerate(steps) if step is not None]
    falls = [after for before, after in itertools.pairwise(known) if after[1] < before[1]]
    if len(falls) > restarts:  # then the other rows count something else
        return {}
    return dict(known[:1] + falls)


def _find_steps(
    rows: Sequence[Row], query: Query, path: str, has_metric: bool = True
) -> tuple[str | None, list[float]]:
    """Return the key of the rows' steps and those steps, or else None and a count from 1."""
    if query.step_key:
        steps = _step_column(rows, query.step_key)
        if steps:
            return query.step_key, steps
        if has_metric:
            raise SweepError(f"{path} has {query.key}, but not the step {query.step_key!r}.")

    columns: dict[str, list[float]] = {}
    for key in _step_candidates(rows, query.key):
        steps = _step_column(rows, key)
        if not steps:
            continue
        if not columns and all(map(operator.lt, steps, steps[1:])):
            return key, steps  # the best candidate only rises, so the others need not be read
        columns[key] = steps
    for key, steps in columns.items():
        if _is_a_step(key, steps, columns, query.restarts):
            return key, steps
    return None, list(map(float, range(1, len(rows) + 1)))


def _step_candidates(rows: Sequence[Row], metric: str) -> list[str]:
    """Return the keys that may be the step, best first.

    A count beside a nested metric, such as eval/step, comes before the same one at the top.
    """
    by_lower_case = {key.lower(): key for row in (rows[0], rows[-1]) for key, _ in flattened(row)}
    parent = metric.rpartition("/")[0].lower()
    candidates = []
    for step_key in STEP_KEYS:
        for name in (f"{parent}/{step_key}", step_key):
            key = by_lower_case.get(name)
            if key and key != metric:
                candidates.append(key)
    return candidates


def _step_column(rows: Sequence[Row], key: str) -> list[float]:
    """Return each row's step under `key`, or an empty list if most rows have none.

    A row with no step follows the one before it.
    """
    steps = _numbers(_column(rows, key))
    missing = steps.count(None)
    if missing > len(steps) / 2:
        return []
    if missing:
        if steps[0] is None:
            steps[0] = 0.0
        for index, step in enumerate(steps):
            if step is None:
                steps[index] = steps[index - 1] + 1
    return steps


def _is_a_step(
    key: str, steps: Sequence[float], columns: Mapping[str, Sequence[float]], restarts: int
) -> bool:
    """Return whether a column behaves as steps do: they rise, and fall only at a restart.

    `columns` holds all the columns that may be the step.
    """
    name = key.lower()
    changes = list(map(operator.sub, steps[1:], steps))
    falls = [index for index, change in enumerate(changes) if change < 0]
    if falls and _another_count_rises(columns, falls):  # at a restart, no count goes on
        return False
    if len(falls) > restarts and len(falls) > len(changes) / 10:
        falls_often = len(falls) > 2 and len(falls) > len(changes) / 4
        if falls_often or name in _STEPS_OR_LENGTHS:
            return False
    repeats = changes.count(0) - restarts
    return repeats <= len(changes) / 2 or (name in _EXACT_STEPS and any(changes))


def _another_count_rises(columns: Mapping[str, Sequence[float]], indices: Sequence[int]) -> bool:
    """Return whether some count rises after every one of these rows."""
    for key, counts in columns.items():
        is_count = key.lower() not in _STEPS_OR_LENGTHS
        if is_count and all(counts[index + 1] > counts[index] for index in indices):
            return True
    return False
