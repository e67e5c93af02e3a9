"""How long a job had been running at each value of its curve, over all its attempts.

Loggers differ at a restart. Some clocks begin again at 0, some go on, and some have counted the
wait. So a clock is only trusted between two values of one attempt. The interval in which a job
was resumed takes the pace of the intervals beside it, which also leaves out work that was lost.
"""

import bisect
import itertools
import statistics
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from .curves import Curve
from .restarts import Stretch

_PAUSE_FACTOR = 10  # a pause is this many times as long, and as slow, as the usual interval
_LEAST_PAUSE_SECONDS = 600


class _Interval(NamedTuple):
    """What lies between one value and the one before it."""

    steps: float
    seconds: float | None
    """This is None if no clock has measured it."""


def running_times(kept: Sequence[Stretch], steps: Sequence[float]) -> Sequence[float] | None:
    """Return the seconds at each of a curve's steps, or None if its files do not tell.

    `kept` has the stretches from which the curve was made.
    """
    written = []
    intervals = []
    for stretch in kept:
        if stretch.clock is None:
            return None
        own_steps = stretch.steps[stretch.start : stretch.end]
        before = None
        if not written:
            before = _start_of(stretch)
        times = stretch.clock.seconds[stretch.start : stretch.end]
        for step, time in zip(own_steps, times, strict=True):
            seconds = None
            if before is not None and time >= before:
                seconds = time - before
            intervals.append(_Interval(step - (written[-1] if written else 0), seconds))
            written.append(step)
            before = time
    lengths = _filled(intervals)
    if lengths is None:
        return None
    time_at = dict(zip(written, itertools.accumulate(lengths), strict=True))
    return array("d", (time_at[step] for step in steps))


def _start_of(stretch: Stretch) -> float | None:
    """Return what the clock read when the attempt that wrote a curve's first value began."""
    assert stretch.clock
    if stretch.start == 0:
        return stretch.clock.start
    # An earlier attempt's values come first in this file, so only a clock that went back tells.
    before, first = stretch.clock.seconds[stretch.start - 1 : stretch.start + 1]
    if first <= before and stretch.clock.start == 0:
        return 0.0
    return None


def _filled(intervals: Sequence[_Interval]) -> list[float] | None:
    """Return each interval's seconds, or None if too little was measured to give a pace."""
    measured = [at for at, each in enumerate(intervals) if each.steps and each.seconds is not None]
    if measured[:1] == [0] and len(measured) > 1:  # the first interval includes starting up
        del measured[0]
    lengths = []
    for index, (steps, seconds) in enumerate(intervals):
        if seconds is None:
            place = bisect.bisect_left(measured, index)
            beside = [intervals[at] for at in measured[max(place - 1, 0) : place + 1]]
            if not beside:
                return None
            if index == 0:  # the job may have begun far past step 0, from another's checkpoint
                steps = min(max(steps, 0), beside[0].steps)
            pace = sum(each.seconds or 0 for each in beside) / sum(each.steps for each in beside)
            seconds = steps * pace
        lengths.append(seconds)
    return lengths


def times_at(steps: Sequence[float], timed: Curve) -> Sequence[float] | None:
    """Return the seconds at these steps, given a curve of the seconds at other steps of the job.

    Return None if that curve ends more than one of its own intervals too early.
    """
    if timed.steps[0] > 0:
        timed = Curve([0, *timed.steps], [0, *timed.values])
    if len(timed.steps) < 2 or steps[0] < timed.steps[0]:
        return None
    (step_before, last_step), (time_before, last_time) = timed.steps[-2:], timed.values[-2:]
    timed = Curve(
        [*timed.steps, 2 * last_step - step_before], [*timed.values, 2 * last_time - time_before]
    )
    if steps[-1] > timed.steps[-1]:
        return None
    return array("d", map(timed.at, steps))


def has_pause(steps: Sequence[float], times: Sequence[float]) -> bool:
    """Return whether one interval took so long that the job may have been stopped and resumed."""
    lengths = [after - before for before, after in itertools.pairwise(times)]
    if max(lengths, default=0) < _LEAST_PAUSE_SECONDS:
        return False
    gaps = [after - before for before, after in itertools.pairwise(steps)]
    usual_length = statistics.median_low(lengths)
    usual_pace = statistics.median_low(s / gap for s, gap in zip(lengths, gaps, strict=True))
    return any(
        seconds >= _LEAST_PAUSE_SECONDS
        and seconds > _PAUSE_FACTOR * max(usual_length, usual_pace * gap)
        for seconds, gap in zip(lengths, gaps, strict=True)
    )
