"""How long a job had been running at each value of its curve, over all its attempts.

Loggers differ at a restart. Some clocks begin again at 0, some go on, and some have counted the
wait. So a clock is only trusted between two values of one attempt. The interval in which a job
was resumed takes the pace of the intervals beside it, which also leaves out work that was lost.
"""

import bisect
import itertools
import math
import operator
import statistics
from array import array
from collections.abc import Sequence

from .curves import Curve
from .restarts import Stretch

_PAUSE_FACTOR = 10  # a pause is this many times as long, and as slow, as the usual interval
_LEAST_PAUSE_SECONDS = 600


def running_times(kept: Sequence[Stretch], steps: Sequence[float]) -> Sequence[float] | None:
    """Return the seconds at each of a curve's steps, or None if its files do not tell.

    `kept` has the stretches from which the curve was made.
    """
    written: list[float] = []
    lengths: list[float] = []  # the seconds up to each value from the one before, or else NaN
    for stretch in kept:
        if stretch.clock is None:
            return None
        start = None if written else _start_of(stretch)
        times = stretch.clock.seconds[stretch.start : stretch.end]
        lengths += map(operator.sub, times, [math.nan if start is None else start, *times])
        written += stretch.steps[stretch.start : stretch.end]
    filled = _filled(lengths, list(map(operator.sub, written, [0, *written])))
    if filled is None:
        return None
    time_at = dict(zip(written, itertools.accumulate(filled), strict=True))
    return array("d", map(time_at.__getitem__, steps))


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


def _filled(lengths: Sequence[float], steps: Sequence[float]) -> list[float] | None:
    """Return the seconds of intervals of so many steps, or None if no pace has been measured.

    An interval is unmeasured if its length is NaN, or if its clock went back.
    """
    filled = list(lengths)
    unmeasured = [index for index, seconds in enumerate(lengths) if not seconds >= 0]
    if not unmeasured:
        return filled
    measured = [index for index, seconds in enumerate(lengths) if seconds >= 0 and steps[index]]
    if not measured:
        return None
    if measured[0] == 0 and len(measured) > 1:  # the first interval includes starting up
        del measured[0]
    for index in unmeasured:
        place = bisect.bisect_left(measured, index)
        beside = measured[max(place - 1, 0) : place + 1]
        pace = sum(lengths[at] for at in beside) / sum(steps[at] for at in beside)
        filled[index] = pace * steps[index]
        if index == 0:  # the job may have begun far past step 0, from another's checkpoint
            filled[0] = min(max(filled[0], 0), lengths[beside[0]])
    return filled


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
    lengths = list(map(operator.sub, times[1:], times))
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
