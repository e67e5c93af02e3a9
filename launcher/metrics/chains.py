"""Joining the series that continue one another, and telling whether two such chains agree.

A job may spread one metric over several files, as when its logger starts a new one at each attempt.
It may also write the same metric twice, in different formats.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .curves import Curve, make_curve
from .series import Series


class FileAge(NamedTuple):
    """When a file was written, relative to a job's attempts and to its other files."""

    is_from_last_attempt: bool
    order: float
    """A file that was written later has a higher one."""


class Chain(NamedTuple):
    """Series that continue one another, and the curve that they make together."""

    series: list[Series]
    curve: Curve
    superseded: int
    """How many values were dropped because the job began again from an earlier step."""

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
        if len(curve.values) == len(full.values) and all(map(_is_close, curve.values, full.values)):
            return True
        if self.last_series.step_key is None and len(curve.values) == 1:  # a final figure
            return bool(full.values) and _is_close(curve.values[0], full.values[-1])
        value_at = dict(zip(full.steps, full.values, strict=True))
        points = zip(curve.steps, curve.values, strict=True)
        return all(step in value_at and _is_close(value, value_at[step]) for step, value in points)


def make_chains(
    all_series: Sequence[Series], ages: Mapping[str, FileAge], was_restarted: bool
) -> list[Chain]:
    """Join series into chains, and return those that have a value or have diverged.

    `ages` has the age of each series' file, by path.
    """
    by_logger = defaultdict(list)
    for series in all_series:
        by_logger[_logger_of(series)].append(series)
    chains = []
    for same_logger in by_logger.values():
        for linked in _link(same_logger, ages):
            chain = _join(linked, was_restarted)
            if chain.curve.steps or chain.curve.diverged:
                chains.append(chain)
    return chains


def _logger_of(series: Series) -> tuple[str, str]:
    """Return a key that is the same for all the series that one logger wrote.

    A logger that starts again changes the numbers in its path, as in version_1.
    """
    folder, name = os.path.split(series.path)
    if series.times:  # an event file, whose name holds its time and host
        name = "events"
    return re.sub(r"[0-9a-f]*[0-9][0-9a-f]*", "0", f"{folder}/{name}"), series.part


def _link(same_logger: Sequence[Series], ages: Mapping[str, FileAge]) -> list[list[Series]]:
    """Sort one logger's series into sequences. Earlier attempts' files come first in each."""
    earlier = []
    current = []
    for series in same_logger:
        if not ages[series.path].is_from_last_attempt:
            earlier.append(series)
        elif series.steps:
            current.append(series)
    earlier.sort(key=lambda series: ages[series.path].order)
    current.sort(key=lambda series: (series.times or (0,), series.steps[0]))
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
    if before.times and after.times:
        is_same_folder = os.path.dirname(before.path) == os.path.dirname(after.path)
        is_later = after.times[0] >= before.times[1]
        return is_later and (is_same_folder or after.steps[0] > before.steps[0])
    return after.step_key is not None and after.steps[0] > before.steps[-1]


def _join(linked: list[Series], was_restarted: bool) -> Chain:
    if len(linked) == 1:
        steps = linked[0].steps
        values = linked[0].values
    else:
        steps = []
        values = []
        for series in linked:
            if series.steps:
                # The None marks where this file begins, which supersedes anything from there on.
                steps += [series.steps[0], *series.steps]
                values += [None, *series.values]
    curve, superseded = make_curve(steps, values, was_restarted)
    return Chain(linked, curve, superseded)


def _is_close(a: float, b: float) -> bool:
    """Compare to float32's digits, or to those that one of the two was printed with."""
    if math.isclose(a, b, rel_tol=1e-6):
        return True
    return any(round(a, digits) == b or round(b, digits) == a for digits in range(2, 7))
