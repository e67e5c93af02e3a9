"""Telling which column of some rows is their step."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .columns import Column
from .series import as_numbers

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


class StepColumn:
    """This holds a column that may be the step. A row with no step follows the one before it."""

    def __init__(self, rows_without: int) -> None:
        self.steps = Column(range(rows_without))
        self._missing = rows_without

    def add(self, cells: Sequence[Any]) -> None:
        steps = as_numbers(cells)
        try:
            is_whole = math.isfinite(sum(steps))
        except TypeError:
            is_whole = False
        if not is_whole:
            previous = self.steps[-1] if self.steps else -1
            for index, step in enumerate(steps):
                if step is None or not math.isfinite(step):
                    steps[index] = previous + 1
                    self._missing += 1
                previous = steps[index]
        self.steps.extend(steps)

    @property
    def is_in_most_rows(self) -> bool:
        return self._missing <= len(self.steps) / 2


def step_candidates(keys: Iterable[str], metric: str) -> Sequence[str]:
    """Return the keys that may be the step, best first.

    A count beside a nested metric, such as eval/step, comes before the same one at the top.
    """
    return _step_candidates(tuple(keys), metric)


@functools.lru_cache(256)
def _step_candidates(keys: Sequence[str], metric: str) -> Sequence[str]:
    by_lower_case = {key.lower(): key for key in keys}
    parent = metric.rpartition("/")[0].lower()
    candidates = []
    for step_key in STEP_KEYS:
        for name in (f"{parent}/{step_key}", step_key):
            key = by_lower_case.get(name)
            if key and key != metric:
                candidates.append(key)
    return tuple(candidates)


def choose_step(columns: Mapping[str, Column], restarts: int) -> str | None:
    """Return the first of these columns that behaves as steps do, or None if none does."""
    repeating = []
    for key, steps in columns.items():
        if _falls_too_often(key, columns, restarts):
            continue
        trend = steps.trend()
        is_exact = key.lower() in _EXACT_STEPS
        if trend.repeats - restarts <= (len(steps) - 1) / 2 or (is_exact and trend.rises):
            return key
        if trend.rises or (is_exact and steps[0]):
            repeating.append(key)
    return next(iter(repeating), None)


def _falls_too_often(key: str, columns: Mapping[str, Column], restarts: int) -> bool:
    """Say whether a column falls where no restart explains it, as an episode's length does."""
    falls = columns[key].trend().falls
    changes = len(columns[key]) - 1
    if falls and _another_count_rises(columns, falls):  # at a restart, no count goes on
        return True
    if len(falls) > restarts and len(falls) > changes / 10:
        falls_often = len(falls) > 2 and len(falls) > changes / 4
        return falls_often or key.lower() in _STEPS_OR_LENGTHS
    return False


def _another_count_rises(columns: Mapping[str, Column], falls: Column) -> bool:
    """Say whether some count rises at each of these rows. The first thousand are enough to tell."""
    indices = list(map(int, itertools.islice(falls, 1000)))
    for key, counts in columns.items():
        is_count = key.lower() not in _STEPS_OR_LENGTHS
        if is_count and all(counts[index] > counts[index - 1] for index in indices):
            return True
    return False
