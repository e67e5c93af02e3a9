"""A job's score at a rung."""

import pytest

from gen_sweep.launcher.metrics.curves import Curve
from gen_sweep.launcher.metrics.reading import Reading
from gen_sweep.launcher.metrics.rungs import rung_scores
from gen_sweep.launcher.parameters.metric import Metric
from gen_sweep.launcher.tuning.settings import END, read_tune


@pytest.mark.parametrize("interval", [1, 7, 10, 25])
def test_logging_seldom_gains_a_job_nothing(interval):
    steps = list(range(interval, 101, interval))
    reading = Reading(Curve(steps, [2 * step for step in steps]), ["log"], "r", "step")
    tuning = read_tune({"budget": 4, "steps": 100, "rungs": [[30, 1], [60, 1], [1, 1]]})
    scores = dict(rung_scores(reading, Metric("r"), tuning, is_done=True))
    assert scores == pytest.approx({30: 60, 60: 120, END: 2 * steps[-1]})
