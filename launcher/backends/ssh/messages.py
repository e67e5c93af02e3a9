"""What a launching machine, the hub, and the agent on a host say to each other.

Both must run the same version. A request and a reply always have the key `protocol`, and a refusal
has `error`, so that every release can tell another of the mismatch.
"""

import msgspec

from ...records.code import Acceptance, Version
from ...records.hosts import Order
from ...records.plans import Plan, PlannedJob
from ...store.hosts import StoredListing


class _Action(msgspec.Struct, tag=True):
    pass


class AskState(_Action):
    """Do nothing but report."""


class AskCheck(_Action):
    """Say whether this plan could run here."""

    plan: Plan
    version: str
    syncs: bool
    checks_torch: bool


class SentBatch(msgspec.Struct):
    plan: Plan
    """A plan with no id is new, and has `{python}` for the host to fill in."""
    jobs: list[PlannedJob]


class AskLaunch(_Action):
    """Launch these jobs. The fields are those of a `Draft`, and of the launch's `Options`."""

    batches: list[SentBatch]
    takes_snapshot: bool = False
    attempts_elsewhere: dict[str, int] = {}
    taken_over: list[str] = []
    """Another host had these jobs, and may share this disk."""
    chosen: list[str] = []
    """These jobs were launched here before, and are launched again."""
    accepted: list[Acceptance] = []
    """The host's searches must know which edits the user has accepted."""
    redo: bool = False
    set_aside: bool = False
    parallel: int | None = None
    gpus: list[str] | None = None


class AskAttach(_Action):
    """Give the command that attaches to the sweep's session, or to one of these jobs' panes."""

    jobs: list[str] | None


HostAction = AskState | AskCheck | AskLaunch | AskAttach


class HostRequest(msgspec.Struct):
    protocol: int
    action: HostAction
    directory: str
    sweep: str
    orders: list[Order]
    waits: bool
    """The host waits for the jobs that the orders stop."""
    shared: bool = False
    token: str | None = None
    """If the host can see a file with this name in `runs/`, it shares the hub's disk."""


class HostFindings(msgspec.Struct):
    """A host's answer to `AskCheck`."""

    problems: list[str] = []
    warning: str | None = None
    slots: int | None = None
    gpus: str | None = None
    wanted_gpus: list[str] | None = None
    commit: str | None = None


class HostLaunch(msgspec.Struct):
    """A host's answer to `AskLaunch`."""

    granted: int = 0
    workers: int = 0
    notes: list[str] = []


class HostReply(msgspec.Struct):
    """How a host stands after it has done what it was asked."""

    protocol: int
    directory: str
    machine: str
    shared: bool
    rsync: str | None
    unended: list[str]
    """The orders stopped these jobs, and they would not end."""
    attended: bool = False
    reasons: list[str] = []
    listing: StoredListing | None = None
    versions: dict[str, Version] = {}
    """These are the versions of the code that the listing names, by their ids."""
    findings: HostFindings = msgspec.field(default_factory=HostFindings)
    launch: HostLaunch = msgspec.field(default_factory=HostLaunch)
    command: list[str] = []
    """This is the answer to `AskAttach`."""
