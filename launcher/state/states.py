"""The states that a job can be in. docs/glossary.md explains their names to users."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import msgspec

from ..records.attempts import Claim, Outcome, Process
from ..records.plans import Plan, PlannedJob
from .facts import Allocation, Entry, SearchFacts, Wait, Workers

Ending = Literal["done", "failed", "stopped", "lost", "pruned", "stale"]
StateName = Literal["pending", "running", Ending, "not launched"]

STATES: tuple[StateName, ...] = ("pending", "running", *get_args(Ending))
"""These are the states of jobs that have been launched."""
NOT_LAUNCHED: StateName = "not launched"
FINISHED: frozenset[StateName] = frozenset(("done", "pruned"))

Reason = Literal["halt", "pause", "needs", "retry", "search", "scheduler", "worker"]


class _State(msgspec.Struct, frozen=True, tag=True, kw_only=True):
    note: str | None = None
    """This is a scheduler's word on why the job waits, or why it ended."""


class NotLaunched(_State, frozen=True):
    """The job has never started, and no launch is going to start it."""

    name: ClassVar[StateName] = NOT_LAUNCHED


class Waiting(_State, frozen=True):
    """The job has an attempt coming, which may not start yet."""

    name: ClassVar[StateName] = "pending"
    why: Reason
    is_coming: bool = True
    """The job may get further without another launch."""
    waits: Sequence[Wait] = ()
    until: float = 0
    """A retry may start at this time."""


class Ready(_State, frozen=True):
    """The next worker that has room may claim this attempt."""

    name: ClassVar[StateName] = "pending"
    attempt: int


class Running(_State, frozen=True):
    """An attempt's process is alive."""

    name: ClassVar[StateName] = "running"
    is_orphaned: bool = False
    """Its worker is dead, so nobody will record how it ends."""


class Ended(_State, frozen=True):
    """The job will not run again without another launch."""

    how: Ending

    @property
    def name(self) -> StateName:
        return self.how


State = NotLaunched | Waiting | Ready | Running | Ended


class LastAttempt(msgspec.Struct, frozen=True):
    """How a job's last attempt stands, whatever is planned after it."""

    number: int = 0
    state: Literal["not launched", "running", Ending] = "not launched"
    claim: Claim | None = None
    outcome: Outcome | None = None
    heartbeat_age: float | None = None
    """This is set only for an unfinished attempt on another host, whose processes we cannot see."""
    orphans: tuple[Process, ...] = ()
    allocation: Allocation | None = None
    is_void: bool = False
    is_deleted: bool = False
    """The attempt was done, but the job's folder is gone from the disk where it ran."""
    is_stale: bool = False
    """What it was made from has since been run again. If it was done, its state is stale."""

    @property
    def needs_attempt(self) -> bool:
        """This is true if it is neither done nor live. A silent attempt elsewhere may be live."""
        return self.state not in ("done", "running") and self.heartbeat_age is None


class Latest(NamedTuple):
    """A job's newest value of a metric."""

    name: str
    value: float
    step: float | None = None
    progress: float | None = None
    """This runs from 0 to 1. It is set for a running job whose last step is known."""


class HostReport(msgspec.Struct, frozen=True):
    """What a host tells of a job's folder, which lies on the host's own disk."""

    metric: Latest | None = None
    silence: float | None = None
    times_set_aside: int = 0
    last_void: int | None = None
    has_checkpoints: bool = True
    code: tuple[str, ...] = ()
    """These are the ids of the versions of the code that the job has used so far."""
    curve_arrays: tuple[str, ...] = ()
    """These NumPy files hold curves, and so are pulled although checkpoints have their endings."""


class JobStatus(NamedTuple):
    """A job with its state, and the facts that commands show or act on."""

    entry: Entry
    last: LastAttempt
    state: State
    workers: Workers = "none"
    allocation: Allocation | None = None
    search: SearchFacts | None = None
    host: str | None = None
    """If ssh reaches the host that has the job, this is its name."""
    report: HostReport | None = None
    """This is set if the job lies on that host's own disk."""

    @property
    def job(self) -> PlannedJob:
        return self.entry.job

    @property
    def plan(self) -> Plan:
        """This is the newest plan that lists the job."""
        return self.entry.plan

    @property
    def pending_plan(self) -> Plan | None:
        """This plan has granted the attempt that a pending job is waiting to make."""
        if self.is_pending and self.entry.grant:
            return self.entry.grant.plan
        return None

    @property
    def params(self) -> dict[str, Any]:
        """These are the job's parameters, with those that an upstream winner has settled."""
        claim = self.last.claim
        if claim and claim.given:
            return self.job.params | claim.given
        return self.job.params

    @property
    def is_pending(self) -> bool:
        return isinstance(self.state, (Waiting, Ready))

    @property
    def is_running(self) -> bool:
        return isinstance(self.state, Running)

    @property
    def is_live(self) -> bool:
        return self.is_pending or self.is_running

    @property
    def is_done(self) -> bool:
        return self.state.name == "done"

    @property
    def is_finished(self) -> bool:
        return self.state.name in FINISHED

    @property
    def can_advance(self) -> bool:
        """This is true if the job may get further without another launch."""
        if isinstance(self.state, Running):
            return not self.state.is_orphaned
        if isinstance(self.state, Waiting):
            return self.state.is_coming
        return isinstance(self.state, Ready)

    @property
    def waits(self) -> Sequence[Wait]:
        """These are a pending job's needs that are not done."""
        if isinstance(self.state, Waiting):
            return self.state.waits
        return ()

    @property
    def is_held_back(self) -> bool:
        """This is true if one of its needs will not be done without another launch."""
        return not all(wait.is_coming for wait in self.waits)

    @property
    def is_queued(self) -> bool:
        """This is true if it waits for a scheduler, and so for none of the user's own workers."""
        return self.is_pending and self.allocation is not None and not self.allocation.has_ended

    @property
    def is_reserve(self) -> bool:
        """This is true if its search has yet to ask for it, and may never."""
        return self.search is not None and not (self.search.trial.asked or self.last.number)

    @property
    def is_undecided(self) -> bool:
        """This is true if it belongs to a search that is not over."""
        return self.search is not None and not self.search.is_decided

    @property
    def awaits_decision(self) -> bool:
        """This is true if it is done, and a worker has yet to decide its search."""
        return self.is_done and self.is_undecided and self.workers != "none"

    @property
    def is_remote(self) -> bool:
        return self.report is not None

    @property
    def disk(self) -> str | None:
        """This is the host on whose own disk the job lies, or None for this disk."""
        if self.is_remote:
            return self.host
        return None

    @property
    def place(self) -> str | None:
        """This is the job's host, by the name that the user knows."""
        if self.host or self.last.claim is None:
            return self.host
        return self.last.claim.host

    @property
    def machine(self) -> str:
        """This is the hostname of the machine that is to run the job, or that last did."""
        if self.pending_plan:
            return self.pending_plan.host
        if self.last.claim:
            return self.last.claim.host
        return self.plan.host
