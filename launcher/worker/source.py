"""What a worker needs from whatever gives it jobs."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ..records.attempts import Claim, Outcome
from ..state.inputs import Assignment
from ..state.states import Reason


class Idle(NamedTuple):
    """Why a worker that has nothing to start should stay."""

    why: Reason
    text: str
    is_coming: bool = True
    """If this is false, the worker stays only until a second look confirms that."""


class Watch(Protocol):
    """Something that follows a running attempt, and may have it paused."""

    due: float
    """It next wants to be asked at this time on the monotonic clock."""

    def should_pause(self) -> bool: ...

    def judged(self, outcome: Outcome) -> Outcome:
        """Return the outcome, changed to a new start if the attempt did not resume its job."""


class JobSource(Protocol):
    """A plan, a search, a queue of those, or a scheduler's share of one."""

    def next(self) -> Assignment | None:
        """Return the attempt to make next, if one may start now.

        Until somebody claims that attempt, or something more urgent comes, the answer is the same.
        """

    def idle(self) -> Idle | None:
        """Once `next` has returned None, say why to stay, or return None if no more will come."""

    def companions(self, assignment: Assignment) -> Iterator[Assignment]:
        """Yield the attempts that could share a process with this one."""

    def watch(self, assignment: Assignment, claim: Claim) -> Watch | None:
        """Return what follows this attempt while it runs, if anything does."""

    def conclude(self, assignment: Assignment, claim: Claim, outcome: Outcome) -> Outcome:
        """Take note that an attempt has ended, and return the outcome that is to be recorded."""
