"""A job's scores at the rungs that it has reached."""

import bisect
from collections.abc import Iterator

from ..parameters.metric import Metric
from ..tuning.settings import END, Tuning
from .curves import Curve, mean_and_std
from .reading import Reading
from .scores import Scoring


def last_step(curve: Curve, tuning: Tuning) -> float:
    """As the rungs count. Those of W&B count finite values."""
    if tuning.early_terminate:
        return len(curve.values)
    return max([*curve.steps[-1:], curve.diverged_at or 0])


def last_pause(reading: Reading, tuning: Tuning) -> float:
    return tuning.rungs[0].step if reading.step_key is None and not tuning.early_terminate else END


def rung_scores(
    reading: Reading, metric: Metric, tuning: Tuning, is_done: bool
) -> Iterator[tuple[float, float | None]]:
    """Each is taken at the first value from its step on, however far the job has run since.

    None is the score of a job that has diverged there. Values with no steps are counted, and after
    a pause that count is unsure, so then a job has only its first rung and its end.
    """
    curve = reading.curve
    steps = range(1, len(curve.values) + 1) if tuning.early_terminate else curve.steps
    final = None if curve.diverged or reading.ends_unreadable else Scoring(metric).score(curve)
    for step in dict.fromkeys(rung.step for rung in tuning.rungs):
        if step > last_pause(reading, tuning):
            yield from [(step, final and final[0])] * is_done
        elif (place := bisect.bisect_left(steps, step)) < len(steps):
            yield step, mean_and_std(curve.values[max(0, place + 1 - metric.last) : place + 1])[0]
        elif is_done and (step == END or not tuning.early_terminate):
            yield step, final and final[0]
        elif step <= last_step(curve, tuning):
            yield step, None
