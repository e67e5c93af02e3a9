"""Making one curve from series in the order written, without what a restart has superseded."""

import bisect
import itertools
import math
import operator
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .clocks import Clock
from .columns import Column, as_column
from .curves import Curve, mean_of
from .series import Series


class Stretch(NamedTuple):
    """These are neighbouring values of one series, whose steps never go back."""

    steps: Sequence[float]
    values: Column
    start: int
    end: int
    clock: Clock | None

    def index_of(self, step: float) -> int:
        """Return the index of the first value at this step or a later one."""
        return bisect.bisect_left(self.steps, step, self.start, self.end)


def kept_stretches(all_series: Sequence[Series], was_restarted: bool) -> list[Stretch]:
    """Return what still stands of series that follow one another, in the order of its steps.

    Where the steps go back or a series begins, the job began again, and all that it had written
    from that step on is superseded.
    """
    kept: list[Stretch] = []
    for series in all_series:
        for restart_step, stretch in _stretches(series):
            if restart_step is not None:
                _cut(kept, restart_step)
            elif _is_closing_figure(kept, stretch):
                stretch = _after_the_last_step(kept, stretch)
            elif kept and not was_restarted:
                stretch = _insert_if_late(kept, stretch)
            if stretch.start < stretch.end:
                if kept and stretch.steps[stretch.start] < _last_step(kept):
                    _cut(kept, stretch.steps[stretch.start])
                kept.append(stretch)
    return kept


def _stretches(series: Series) -> Iterator[tuple[float | None, Stretch]]:
    """Yield a series' stretches, each with the step at which the job is known to begin again."""
    steps = series.steps
    restart_steps: dict[int, float | None] = {}
    if not isinstance(steps, range):
        steps = as_column(steps)
        restart_steps = dict.fromkeys(map(int, steps.trend().falls))
    if steps:
        restart_steps[0] = steps[0]
    for index, step in sorted(series.starts, reverse=True):  # so the lowest step stands
        if index < len(steps):
            step = min(step, steps[index])
        restart_steps[index] = step
    values = as_column(series.values)
    for start, end in itertools.pairwise([*sorted(restart_steps), len(steps)]):
        yield restart_steps[start], Stretch(steps, values, start, end, series.clock)


def _last_step(kept: Sequence[Stretch]) -> float:
    return kept[-1].steps[kept[-1].end - 1]


def _cut(kept: list[Stretch], step: float) -> list[Stretch]:
    """Remove and return all that is kept from this step on."""
    removed: list[Stretch] = []
    while kept and _last_step(kept) >= step:
        stretch = kept.pop()
        index = stretch.index_of(step)
        removed.insert(0, stretch._replace(start=index))
        if index > stretch.start:
            kept.append(stretch._replace(end=index))
    return removed


def _is_closing_figure(kept: Sequence[Stretch], stretch: Stretch) -> bool:
    """Say whether a curve is followed by a lone value at step 0, or at -1.

    That is how MLflow and TensorBoard store a value that was logged with no step.
    """
    is_lone_and_last = stretch.start + 1 == len(stretch.steps)
    return bool(kept) and is_lone_and_last and stretch.steps[stretch.start] <= 0


def _after_the_last_step(kept: Sequence[Stretch], stretch: Stretch) -> Stretch:
    """Return a lone value at the next step, where a table's row with no step would be."""
    value = stretch.values[stretch.start]
    clock = stretch.clock
    if clock:
        clock = clock._replace(seconds=[clock.seconds[stretch.start]])
    return Stretch(Column([_last_step(kept) + 1]), Column([value]), 0, 1, clock)


def _insert_if_late(kept: list[Stretch], stretch: Stretch) -> Stretch:
    """Put a stretch's first step among the earlier ones if it only came late, and return the rest.

    Within one attempt, a lone step between earlier ones is an evaluation that took a while.
    """
    step = stretch.steps[stretch.start]
    after = stretch.index_of(math.nextafter(step, math.inf))
    is_last = after == stretch.end
    if step <= kept[0].steps[kept[0].start]:
        return stretch
    if not is_last and stretch.steps[after] <= _last_step(kept):
        return stretch
    later = _cut(kept, step)
    is_repeated = later[0].steps[later[0].start] == step
    if is_repeated and is_last:  # nothing shows that the job went on from where it was
        return stretch
    kept += [stretch._replace(end=after), *later]
    return stretch._replace(start=after)


class _Taken(NamedTuple):
    """This identifies a stretch without keeping its columns alive."""

    steps: "weakref.ref[Column] | None"
    values: "weakref.ref[Column]"
    start: int
    end: int


class _Averages:
    """This averages the values that share a step, and can go on when more have been written."""

    def __init__(self) -> None:
        self.taken: list[_Taken] = []
        self.steps = Column()
        self.values = Column()
        self.skipped = 0
        self._open_step = math.nan
        self._open_values = Column()

    def add(self, steps: Sequence[float], values: Sequence[float]) -> None:
        only_rises = steps[0] != self._open_step and all(map(operator.lt, steps, steps[1:]))
        if only_rises and math.isfinite(sum(values)):  # the usual case, and much faster
            self._close_step()
            self.steps.extend(steps[:-1])
            self.values.extend(values[:-1])
            self._open_step = steps[-1]
            self._open_values.append(values[-1])
            return
        at_step: dict[float, list[float]] = {}
        for step, value in zip(steps, values, strict=True):
            if math.isfinite(value):
                at_step.setdefault(step, []).append(value)
            else:
                self.skipped += 1
        self._open_values.extend(at_step.pop(self._open_step, []))
        if at_step:
            self._close_step()
            self._open_step, last_values = at_step.popitem()
            self._open_values.extend(last_values)
            self.steps.extend(list(at_step))
            self.values.extend(list(map(mean_of, at_step.values())))

    def _close_step(self) -> None:
        if self._open_values:
            self.steps.append(self._open_step)
            self.values.append(mean_of(self._open_values))
            self._open_values = Column()

    def curve(self) -> Curve:
        steps, values = self.steps.copy(), self.values.copy()
        if self._open_values:
            steps.append(self._open_step)
            values.append(mean_of(self._open_values))
        return Curve(steps[:], values[:], skipped=self.skipped)


_averages_by_last_column: "weakref.WeakKeyDictionary[Column, _Averages]" = (
    weakref.WeakKeyDictionary()
)


def make_curve(kept: Sequence[Stretch]) -> Curve:
    """Return the curve of these stretches. The value at a step is the mean of all that have it."""
    if not kept:
        return Curve([], [])
    steps, values, start, end, _ = kept[-1]
    is_whole_series = len(kept) == 1 and end - start == len(values)
    if is_whole_series and values.is_finite():
        if not isinstance(steps, Column):
            return Curve(Column(steps)[:], values[:])
        if steps.trend().only_rises:
            return Curve(steps[:], values[:])

    # While a job runs, only its last stretch grows, so the work of the last poll still stands.
    taken = list(map(_note_of, kept))
    averages = _averages_by_last_column.get(values)
    if averages and _has_only_grown(averages.taken, taken):
        new = [kept[-1]._replace(start=averages.taken[-1].end)]
    else:
        averages = _averages_by_last_column[values] = _Averages()
        new = list(kept)
    for stretch in new:
        index = stretch.start
        for chunk in stretch.values.chunks(stretch.start, stretch.end):
            averages.add(stretch.steps[index : index + len(chunk)], chunk)
            index += len(chunk)
    averages.taken = taken
    if math.isfinite(values[end - 1]):
        return averages.curve()
    return averages.curve()._replace(diverged=True, diverged_at=steps[end - 1])


def _note_of(stretch: Stretch) -> _Taken:
    steps = None
    if isinstance(stretch.steps, Column):
        steps = weakref.ref(stretch.steps)
    return _Taken(steps, weakref.ref(stretch.values), stretch.start, stretch.end)


def _has_only_grown(before: Sequence[_Taken], now: Sequence[_Taken]) -> bool:
    if not before or before[-1].end > now[-1].end:
        return False
    return [*before[:-1], before[-1]._replace(end=now[-1].end)] == now
