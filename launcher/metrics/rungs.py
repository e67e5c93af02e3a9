"""A job's scores at the rungs that it has reached."""

import bisect
from collections.abc import Iterator, Sequence

from ..parameters.metric import Metric
from ..tuning.settings import END, Tuning
from .curves import Curve, mean_of
from .reading import Reading
from .scores import Scoring


def last_step(curve: Curve, tuning: Tuning) -> float:
    """Return how far a job has run, as the rungs count. W&B's rungs count finite values."""
    if tuning.early_terminate:
        return len(curve.values)
    return max([*curve.steps[-1:], curve.diverged_at or 0])


def last_pause(reading: Reading, tuning: Tuning) -> float:
    """Return the highest step at which a job can be paused and scored.

    Values with no steps are counted, and after a pause that count is unsure. Such a job has only
    its first rung and its end.
    """
    if reading.step_key is None and not tuning.early_terminate:
        return tuning.rungs[0].step
    return END


def rung_scores(
    reading: Reading, metric: Metric, tuning: Tuning, is_done: bool
) -> Iterator[tuple[float, float | None]]:
    """Yield the step and the score of each rung that a job has reached.

    A score is taken at the rung's step, however far the job has run since. It is None if the job
    has diverged there.
    """
    curve = reading.curve
    steps: Sequence[float] = curve.steps
    if tuning.early_terminate:
        steps = range(1, len(curve.values) + 1)
    final_score = _final_score(reading, metric)
    for step in dict.fromkeys(rung.step for rung in tuning.rungs):
        index = bisect.bisect_left(steps, step)
        if step > last_pause(reading, tuning):
            if is_done:
                yield step, final_score
        elif index < len(steps):
            yield step, _score_at(step, steps, curve.values, metric.last)
        elif is_done and (step == END or not tuning.early_terminate):
            yield step, final_score
        elif step <= last_step(curve, tuning):
            yield step, None


def _score_at(step: float, steps: Sequence[float], values: Sequence[float], last: int) -> float:
    """Return the mean of the last values at a step, between the logged steps around it.

    The next logged value alone would favour a job that logs seldom, since it has trained longer.
    """

    def mean_up_to(index: int) -> float:
        return mean_of(values[max(0, index + 1 - last) : index + 1])

    after = bisect.bisect_left(steps, step)
    if after == 0:
        return mean_up_to(0)
    around = Curve(steps[after - 1 : after + 1], [mean_up_to(after - 1), mean_up_to(after)])
    return around.at(step)


def smoothed_score(curve: Curve, metric: Metric, step: float) -> float | None:
    """Return the mean of the later half of the values up to a rung, or None if there are none."""
    if step == END and metric.at is not None:
        curve = curve.up_to(metric.at)
    end = min(bisect.bisect_left(curve.steps, step) + 1, len(curve.values))
    if not end:
        return None
    return mean_of(curve.values[end // 2 : end])


def _final_score(reading: Reading, metric: Metric) -> float | None:
    scoring = Scoring(metric)
    ends_badly = reading.curve.diverged or reading.ends_unreadable
    if ends_badly and not scoring.ends_within(reading.curve):
        return None
    score_and_step = scoring.score(reading.curve)
    if score_and_step is None:
        return None
    return score_and_step[0]
