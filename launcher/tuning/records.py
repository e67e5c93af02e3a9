"""The records of what tuning decides and measures.

`store/decisions.py` keeps them in the run folder, so their fields are a stored format.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from .comparisons import Trace

Fault = Literal["failed", "diverged", "stood still", "went back", "jumped", "ran on"]
"""The ways in which an attempt may not go on from where its job had stopped."""

ResultState = Literal["running", "paused", "dropped", "done", "retrying", "failed", "discarded"]


@dataclass(frozen=True)
class Ask:
    """A search's decision to run some jobs up to a step."""

    jobs: Sequence[str]
    step: float | None
    """The step at which the jobs are paused, or None if they run to their end."""


@dataclass(frozen=True)
class Result:
    """The measurement of one attempt at a job. It replaces any earlier result of that attempt."""

    job: str
    attempt: int
    plan: str
    """The id of the plan that made the attempt."""
    measure: str
    """This names the metric and the steps, so that scores by another are not taken for these."""
    state: ResultState
    """A discarded attempt did not go on from where its job had stopped, so it has no scores."""
    cost: float
    """What the attempt has cost, in full-length runs."""
    step: float
    """The last step that the attempt has logged."""
    asked: float | None
    """The step that the job was asked to reach, or None for its end."""
    scores: Sequence[tuple[float | None, float | None]]
    """The step and score of each rung reached. A score is None if the job has diverged."""
    best: float | None
    """The best value that the job has logged."""
    restarted: bool
    """Whether the job began again from nothing, after an earlier attempt."""
    time: float
    seconds: float = 0
    code: tuple[str, ...] = ()
    """The ids of the versions of the code that gave these scores."""
    smoothed: Sequence[tuple[float | None, float]] = ()
    """The step of each rung reached, with the mean of the later half of the values up to there."""
    fault: Fault | None = None
    """Why the job's next attempt has to start in an empty folder, if it does."""
    trace: Trace | None = None
    """This describes the whole curve of an attempt that is done."""

    @property
    def is_of_format_1(self) -> bool:
        """Whether it has scores, and none of the fields that have been stored beside them since."""
        return bool(self.scores) and not (self.code or self.smoothed)

    @property
    def launch(self) -> int:
        """The number of the launch that made the attempt."""
        return int(self.plan.partition("-")[0])


@dataclass(frozen=True)
class Close:
    """The decision that one of a plan's searches has nothing more to run."""

    search: str
    plan: str
    winner: Sequence[str] = field(default=(), compare=False)
    """The best candidate's jobs that have run to their end."""


@dataclass
class Trial:
    """Everything that the records say about one job."""

    asked: float = 0
    """The step that the job has been asked to reach. It is 0 until the job is asked for."""
    results: dict[int, Result] = field(default_factory=dict)
    """The latest result of each attempt, by the attempt's number."""

    @property
    def scored_code(self) -> list[str]:
        """The ids of the versions of the code behind each score that counts."""
        results = self.results.values()
        counted = (each for each in results if each.state not in ("failed", "retrying"))
        return [version for result in counted if result.scores for version in result.code]


def step_of(stored: float | None) -> float:
    """Read a step from a record, where None stands for infinity, the end of a run."""
    if stored is None:
        return math.inf
    return stored


def stored_step(step: float) -> float | None:
    """Return a step as a record stores it. JSON has no infinity, so that becomes None."""
    if step == math.inf:
        return None
    return step
