"""Comparing the start of a job's curves with those of another run of the same job."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..parameters.metric import Metric
from ..text import number_text
from .curves import Curve
from .reading import Output, read_metric

_TOLERANCE = 1e-6  # float32's digits


class Comparison(NamedTuple):
    """How far two runs have been compared, and where they part, if they do."""

    values: int = 0
    step: float | None = None
    last_step: float | None = None
    """The stored run's curve ends at this step."""
    problem: str | None = None


def compare_starts(stored: Output, replayed: Output, metrics: Sequence[Metric]) -> Comparison:
    """Compare each metric as far as both runs have it. If both are done, they must end alike."""
    total = Comparison()
    for metric in metrics:
        old, new = read_metric(stored, metric), read_metric(replayed, metric)
        # An edit may well drop or rename a metric, as long as that is not the first.
        if old is None or (new is None and not (replayed.is_done and metric is metrics[0])):
            continue
        if new is None:
            return total._replace(problem=f"today's code does not log {metric.name}")
        first_new = 0
        if stored.started_from:  # these values were copied, so they show nothing
            start = read_metric(stored.started_from, metric)
            first_new = len(start.curve.values) if start else 0
        one = _compare(metric.name, old.curve, new.curve, stored.is_done, replayed.is_done)
        if one.problem or metric is metrics[0]:  # the first says how far the comparison went
            total = one._replace(values=max(0, one.values - first_new))
        if total.problem:
            break
    return total


def _compare(
    name: str, old: Curve, new: Curve, is_old_whole: bool, is_new_whole: bool
) -> Comparison:
    length = min(len(old.values), len(new.values))
    if not (is_new_whole and is_old_whole):  # the last step may be waiting for more values
        length = max(0, length - 1)
    last_step = old.steps[-1] if old.steps else None
    for index in range(length):
        step, then, now = old.steps[index], old.values[index], new.values[index]
        problem = None
        if new.steps[index] != step:
            parting = number_text(min(step, new.steps[index]))
            problem = f"the curves of {name} part at step {parting}, which only one of them has"
        elif not math.isclose(then, now, rel_tol=_TOLERANCE):
            problem = f"{name} at step {number_text(step)} is {now:.7g}, and was {then:.7g}"
        if problem:
            return Comparison(index + 1, step, last_step, problem)
    comparison = Comparison(length, old.steps[length - 1] if length else None, last_step)
    is_shorter = is_new_whole and len(new.values) < len(old.values)
    is_longer = is_old_whole and len(new.values) > len(old.values)
    if is_shorter or is_longer or (is_new_whole and is_old_whole and new.diverged != old.diverged):
        problem = f"{name} has {len(new.values):,} finite values, and had {len(old.values):,}"
        return comparison._replace(problem=problem)
    return comparison
