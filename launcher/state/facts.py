"""What is known of one job before any conclusion is drawn. These are the inputs of `resolve`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, final

import msgspec

from ..parameters.jobs import Needs
from ..records.attempts import Claim, Outcome, Process
from ..records.plans import Plan, PlannedJob
from ..tuning.records import Trial

Workers = Literal["present", "expected", "none"]
"""This says whether a plan has workers. They are expected until the first of them starts."""


Phase = Literal["queued", "running", "suspended", "left", "failed", "forgotten"]
"""An allocation has left if it completed or was cancelled. If nobody knows, it is forgotten."""


class Grant(NamedTuple):
    """A plan's permission to run a job."""

    plan: Plan
    attempt: int | None
    """This is the first attempt that is granted. It is None if a search decides that."""
    allocation: int | None


class Entry(NamedTuple):
    """What all plans together say of one job."""

    job: PlannedJob
    plan: Plan
    """This is the newest plan that lists the job."""
    grant: Grant | None
    """This is the job's newest grant, used or not. It is None if that was withdrawn."""
    needs: Needs | None = None
    """These must be done first. A job of a search waits for the needs of the whole search."""

    @property
    def plan_in_force(self) -> Plan:
        """This plan has the job's settings.

        That is the newest plan, unless it is for another host or backend than the job's grant.
        """
        if self.grant is None:
            return self.plan
        granting = self.grant.plan
        if (granting.host, granting.backend) == (self.plan.host, self.plan.backend):
            return self.plan
        return granting

    @property
    def granting_plan(self) -> Plan:
        """The job's next attempt would run under this plan."""
        if self.grant is None:
            return self.plan
        return self.grant.plan


@final
class Allocation(msgspec.Struct, frozen=True):
    """What a scheduler last said of one worker's place in its queue."""

    number: int
    phase: Phase
    restarts: int = 0
    note: str | None = None
    """This is the scheduler's word on why it waits, or why it ended."""
    name: str | None = None
    """The scheduler's own commands know it by this name."""

    @property
    def has_ended(self) -> bool:
        return self.phase in ("left", "failed", "forgotten")


class Wait(msgspec.Struct, frozen=True):
    """An upstream job or search that is needed and is not done."""

    stage: str
    id: str
    state: str
    is_coming: bool
    """It may get done without another launch."""


class SearchFacts(msgspec.Struct, frozen=True):
    """What tuning knows of a job that belongs to a search."""

    trial: Trial
    is_decided: bool
    """The job's search is over."""


class AttemptFacts(NamedTuple):
    """What the files and processes of a job's last attempt show."""

    number: int = 0
    """This is 0 if the job has never started."""
    claim: Claim | None = None
    outcome: Outcome | None = None
    is_void: bool = False
    is_stale: bool = False
    """What the attempt was made from has since been run again."""
    is_folder_gone: bool = False
    allocation: Allocation | None = None
    """Under a scheduler, the attempt ran in this allocation."""
    worker: Literal["alive", "dead", "unseen"] = "dead"
    """A worker on another host is unseen. From here on, fields matter only with no outcome."""
    orphans: tuple[Process, ...] = ()
    """These processes have outlived their worker."""
    heartbeat_age: float = 0


class JobFacts(NamedTuple):
    """All that decides one job's state."""

    entry: Entry
    attempt: AttemptFacts = AttemptFacts()
    is_stopped: bool = False
    """The user has stopped the job since its last launch."""
    halt: str | None = None
    """This says why the job's plan starts no more jobs."""
    workers: Workers = "present"
    allocation: Allocation | None = None
    """Under a scheduler, the job would run in this allocation."""
    waits: Sequence[Wait] = ()
    search: SearchFacts | None = None
    now: float = 0
