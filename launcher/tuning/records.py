"""What tuning decides and measures. `store/decisions.py` keeps these records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Ask:
    """Run these jobs this far."""

    jobs: Sequence[str]
    step: float | None
    """None for to their end."""


@dataclass(frozen=True)
class Result:
    """What an attempt has come to. It replaces any earlier result of the same attempt."""

    job: str
    attempt: int
    plan: str
    """That made the attempt."""
    measure: str
    """Names the metric and the steps, so that scores by another are not taken for these."""
    state: Literal["running", "paused", "dropped", "done", "retrying", "failed"]
    cost: float
    """In full-length runs."""
    step: float
    """The last that it has logged."""
    asked: float | None
    scores: Sequence[tuple[float | None, float | None]]
    """At each rung's step that it has reached. A score of None has diverged."""
    best: float | None
    restarted: bool
    """Whether it began again from nothing, after an earlier attempt."""
    time: float
    seconds: float = 0

    @property
    def launch(self) -> int:
        """This is the number of the launch that made the attempt."""
        return int(self.plan.partition("-")[0])


@dataclass(frozen=True)
class Close:
    """A plan's search has nothing more to run."""

    search: str
    plan: str
    winner: Sequence[str] = field(default=(), compare=False)
    """The best candidate's jobs that have run to their end."""


@dataclass
class Trial:
    """All that the records say of one job."""

    asked: float = 0
    results: dict[int, Result] = field(default_factory=dict)
    """By attempt."""


def step_of(stored: float | None) -> float:
    return math.inf if stored is None else stored


def stored_step(step: float) -> float | None:
    return None if step == math.inf else step
