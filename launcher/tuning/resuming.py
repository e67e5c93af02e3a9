"""Telling from what an attempt has logged whether it went on from where its job had stopped."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .records import Fault

_NEAR_THE_START = 0.1  # a share of the steps that the job had run
_LEAST_JUMP = 0.1  # a share of a full run, which covers what a logger had not flushed
_WHOLE_RUN = (0.95, 1.25)  # the shares of `steps` between which a real run's length may lie


@dataclass(frozen=True)
class Mark:
    """Where a job's curve stood before an attempt. It is part of a stored record."""

    step: float = 0
    """The last step logged. With no `step_key`, it is the number of values."""
    first_step: float = 0
    gap: float = 0
    """The largest distance between two neighbouring steps."""
    step_key: str | None = None


class Added(NamedTuple):
    """What one attempt has added to a job's metric."""

    lowest_step: float | None
    """The step from which it has written. With no `step_key`, that is usually unknown."""
    last_step: float
    values: int
    step_key: str | None
    is_figure: bool = False
    """Whether the file holds only the latest value, so that others may have come before it."""


class Span(NamedTuple):
    """The steps that an attempt has run, and why they cannot count, if that is so."""

    first_step: float
    last_step: float
    fault: Fault | None = None


def mark_of(steps: Sequence[float], step_key: str | None) -> Mark:
    """Return the mark of a curve with these steps."""
    if not steps:
        return Mark()
    gaps = (after - before for before, after in itertools.pairwise(steps))
    return Mark(steps[-1], steps[0], max(gaps, default=steps[0]), step_key)


def span_of(mark: Mark, added: Added | None, run_steps: float | None) -> Span:
    """Return the steps that an attempt has run so far. `run_steps` is the length of a full run.

    An attempt may repeat steps, as from an older checkpoint. If it goes back to the very start,
    nothing shows whether its weights did too. So that is a fault, as a jump ahead is.
    """
    if added is None:
        return Span(mark.step, mark.step)
    if not mark.step:
        return Span(0, added.last_step)
    last_step = added.last_step
    if added.step_key is None:
        last_step = mark.step + added.values
    lowest = added.lowest_step
    start = min(mark.step, max(mark.first_step, mark.gap, _NEAR_THE_START * mark.step))
    if added.step_key != mark.step_key or (lowest is not None and lowest <= start):
        return Span(0, added.last_step, "went back")
    if lowest is None:
        return Span(mark.step, last_step)
    if lowest <= mark.step:
        return Span(lowest - mark.gap, last_step)
    if has_jumped(mark, [lowest], run_steps) and not added.is_figure:
        return Span(lowest - mark.gap, last_step, "jumped")
    return Span(mark.step, last_step)


def has_jumped(mark: Mark, later_steps: Sequence[float], run_steps: float | None) -> bool:
    """Say whether the steps that follow a mark leave out a stretch of the run."""
    # A job that is ended between saving and logging leaves out one value.
    allowed = max(2 * mark.gap, _LEAST_JUMP * (run_steps or mark.step))
    steps = [mark.step, *later_steps]
    return any(after - before > allowed for before, after in itertools.pairwise(steps))


def has_run_on(mark: Mark, span: Span, run_steps: float | None) -> bool:
    """Say whether an attempt has added a whole run to the steps from which it resumed."""
    if not (run_steps and span.first_step) or span.last_step <= run_steps + span.first_step / 2:
        return False
    slack = 0.0
    if mark.step_key:
        slack = mark.gap
    shortest, longest = (share * run_steps for share in _WHOLE_RUN)
    return shortest - slack <= span.last_step - span.first_step <= longest + slack


def has_stood_still(mark: Mark, span: Span, run_steps: float | None) -> bool:
    """Say whether an attempt has got no further, although its job had further to go."""
    was_at_end = run_steps is not None and mark.step >= run_steps
    return span.last_step <= mark.step and not was_at_end
