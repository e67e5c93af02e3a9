"""Joining the series that continue one another, and telling whether two such chains agree.

A job may spread one metric over several files, as when its logger starts a new one at each attempt.
It may also write the same metric twice, in different formats.
"""

import bisect
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .curves import Curve
from .restarts import Stretch, kept_stretches, make_curve
from .rollbacks import Rollbacks
from .series import Series, logger_of

_MOST_LAG = 100  # a logger's latest figure may be this many values behind its curve


class FileAge(NamedTuple):
    """When a file was written, relative to a job's attempts and to its other files."""

    is_from_last_attempt: bool
    order: float
    """A file that was written later has a higher one."""


class Chain(NamedTuple):
    """Series that continue one another, and the curve that they make together."""

    series: list[Series]
    curve: Curve
    kept: list[Stretch]
    """The parts of the series that are in the curve."""
    may_be_rolled_back: bool
    """Whether another log, which may count other steps, went back to before some of its values."""

    @property
    def superseded(self) -> int:
        """How many values were dropped because the job began again from an earlier step."""
        written = sum(len(series.values) for series in self.series)
        return written - sum(stretch.end - stretch.start for stretch in self.kept)

    @property
    def last_series(self) -> Series:
        """The last series that has values."""
        return next(series for series in reversed(self.series) if series.has_values)

    @property
    def fullness(self) -> tuple[int, bool]:
        """A sort key that prefers the chain with more values, and then the one with steps."""
        return len(self.curve.values) + self.curve.skipped, self.last_series.step_key is not None

    def agrees_with(self, fullest: "Chain") -> bool:
        """Return whether this chain holds nothing that the fullest one does not."""
        curve = self.curve
        full = fullest.curve
        if curve.diverged and not full.diverged:
            return False
        if self._has_values_of(fullest):
            return True
        last = self.last_series
        if len(curve.values) == 1 and last.is_figure and last.step_key:
            recent = fullest.last_series.values[-_MOST_LAG:]
            return any(_is_close(curve.values[0], value) for value in (*recent, *full.values[-1:]))
        if len(curve.values) == 1 and last.step_key is None:  # a final figure
            ends = (*full.values[-1:], fullest.last_series.values[-1])
            return any(_is_close(curve.values[0], value) for value in ends)
        for step, value in zip(curve.steps, curve.values, strict=True):
            index = bisect.bisect_left(full.steps, step)
            if index == len(full.steps) or full.steps[index] != step:
                return False
            if not _is_close(value, full.values[index]):
                return False
        return True

    def has_other_steps_than(self, other: "Chain") -> bool:
        """Say whether two chains have the same values, at steps that are in different units."""
        both = self.last_series, other.last_series
        if any(series.step_key is None or series.is_figure for series in both):
            return False
        length = min(len(self.curve.steps), len(other.curve.steps))
        # Loggers differ in whether they count from 0 or from 1.
        if not length or abs(self.curve.steps[length - 1] - other.curve.steps[length - 1]) <= 1:
            return False
        return self._has_values_of(other) or other._has_values_of(self)

    def _has_values_of(self, fuller: "Chain") -> bool:
        """Say whether this has the other's values in order. A logger may lag by its last ones."""
        curve = self.curve
        full = fuller.curve
        if len(curve.values) > len(full.values):
            return False
        if len(curve.values) < len(full.values):
            if len(curve.values) < 2 or self.last_series.step_key is None:
                return False
            last = len(curve.steps) - 1
            products = curve.steps[last] * full.steps[0], curve.steps[0] * full.steps[last]
            if not math.isclose(*products):  # the steps are not in proportion
                return False
        return all(map(_is_close, curve.values, full.values))


def make_chains(
    all_series: Sequence[Series],
    ages: Mapping[str, FileAge],
    was_restarted: bool,
    rollbacks: Rollbacks | None,
) -> list[Chain]:
    """Join series into chains, and return those that have a value or have diverged.

    `ages` has the age of each series' file, by path.
    """
    by_logger = defaultdict(list)
    for series in all_series:
        by_logger[logger_of(series.path, is_events=bool(series.times)), series.part].append(series)
    chains = []
    for same_logger in by_logger.values():
        for linked in _link(same_logger, ages):
            kept = kept_stretches(linked, was_restarted)
            is_in_doubt = False
            if rollbacks:
                kept, is_in_doubt = rollbacks.applied(linked, kept)
            chain = Chain(linked, make_curve(kept), kept, is_in_doubt)
            if chain.curve.steps or chain.curve.diverged:
                chains.append(chain)
    return chains


def _link(same_logger: Sequence[Series], ages: Mapping[str, FileAge]) -> list[list[Series]]:
    """Sort one logger's series into sequences. Earlier attempts' files come first in each."""
    earlier = []
    current = []
    for series in same_logger:
        if not ages[series.path].is_from_last_attempt:
            earlier.append(series)
        elif series.first_step is not None:
            current.append(series)
    earlier.sort(key=lambda series: ages[series.path].order)
    current.sort(key=lambda series: (series.times or (0,), series.first_step))
    if not current:
        return [earlier]

    sequences: list[list[Series]] = []
    for series in current:
        if sequences and _continues(sequences[-1][-1], series):
            sequences[-1].append(series)
        else:
            sequences.append([series])
    return [earlier + sequence for sequence in sequences]


def _continues(before: Series, after: Series) -> bool:
    """Return whether one series of an attempt goes on from another.

    Files that cover the same steps do not: they may be two seeds, or two workers.
    """
    assert before.first_step is not None and after.first_step is not None
    if before.times and after.times:
        is_same_folder = os.path.dirname(before.path) == os.path.dirname(after.path)
        is_later = after.times[0] >= before.times[1]
        return is_later and (is_same_folder or after.first_step > before.first_step)
    if after.step_key is None:
        return False
    return not before.steps or after.first_step > before.steps[-1]


def _is_close(a: float, b: float) -> bool:
    """Compare to float32's digits, or to those that one of the two was printed with."""
    if math.isclose(a, b, rel_tol=1e-6):
        return True
    return any(round(a, digits) == b or round(b, digits) == a for digits in range(2, 7))
