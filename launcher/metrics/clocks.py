"""Recognising the wall time that a logger has written beside each value."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any, NamedTuple

from .columns import Column

# These match in any case of letters, and the best come first.
_CLOCKS = (
    *("_runtime", "time/time_elapsed", "time/total_time", "time/total (s)", "time_total_s"),
    *("total_time", "time_elapsed", "wall_time", "walltime", "wall time"),
    *("_timestamp", "timestamp"),
)
_CLOCKS_OR_DURATIONS = ("elapsed_time", "elapsed", "runtime", "time")
"""These may also be how long one epoch or one evaluation took."""

# No job runs for 30 years, so a larger number is a date, in seconds or milliseconds since 1970.
_LEAST_DATE = 1e9
_LEAST_DATE_IN_MILLISECONDS = 1e12


class Clock(NamedTuple):
    """A logger's time at each value of a series."""

    key: str
    seconds: Sequence[float]
    start: float | None = 0.0
    """What the clock read when the logger began, if that is known."""


def clock_candidates(keys: Iterable[str], metric: str) -> Sequence[str]:
    """Return the keys that may hold the wall time, best first."""
    return _clock_candidates(tuple(keys), metric)


@functools.lru_cache(256)
def _clock_candidates(keys: Sequence[str], metric: str) -> Sequence[str]:
    by_lower_case = {key.lower(): key for key in keys}
    parent = metric.rpartition("/")[0].lower()
    names = (name for key in _CLOCKS + _CLOCKS_OR_DURATIONS for name in (f"{parent}/{key}", key))
    return tuple(by_lower_case[name] for name in names if name in by_lower_case)


def as_times(cells: Sequence[Any]) -> list[float]:
    """Return each logged number or ISO date as a number, or NaN if it is neither."""
    try:
        return list(map(float, cells))  # the usual case, and much faster
    except (TypeError, ValueError, OverflowError):
        return list(map(_as_time, cells))


def _as_time(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        pass
    try:
        date = datetime.fromisoformat(cell)
    except (TypeError, ValueError):
        return math.nan
    # The reader's own time zone must not change a figure.
    return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()


def choose_clock(columns: Mapping[str, Column], metric: str, restarts: int) -> Clock | None:
    """Return the first of these columns that behaves as a clock does, or None if none does."""
    for key in clock_candidates(columns, metric):
        times = columns[key]
        if not times.is_finite() or times[0] < 0 or (len(times) > 1 and not times.trend().rises):
            continue
        if times[0] >= _LEAST_DATE_IN_MILLISECONDS:
            return Clock(key, Column(time / 1000 for time in times), start=None)
        if times[0] >= _LEAST_DATE:
            return Clock(key, times, start=None)
        may_be_duration = key.lower().rpartition("/")[2] in _CLOCKS_OR_DURATIONS
        if not may_be_duration or len(times.trend().falls) <= max(restarts, len(times) // 20):
            return Clock(key, times)
    return None
