"""What a run folder remembers of each host that is reached over ssh."""

from dataclasses import dataclass, field
from typing import Literal

from ..planning.hosts import Host

SENT = "0-sent"
"""A listing gives this id to a plan that was sent to the host, and has not been confirmed."""

Action = Literal["stop", "stop-after", "hand-over", "void"]


@dataclass(frozen=True)
class Order:
    """Something that a host must do to its jobs when it is next reached."""

    action: Action
    jobs: list[str]
    through_plan: int
    """An order may arrive late. It then leaves alone the plans with a higher number than this."""


@dataclass(frozen=True)
class KnownHost:
    """A host that has answered at least once."""

    host: Host
    """These are its settings, with its directory filled in."""
    machine: str
    """This is its own hostname, as its plans and claims have it."""
    shared: bool
    """The host works in this very run folder."""
    hub: str
    """This machine reached the host."""
    rsync: str | None = None
    """This is the path of rsync there, which may be only on the PATH that we give the agent."""
    hub_project: str | None = None
    """The project was in this directory of the hub when the host was checked."""
    is_synced: bool = False
    """Its newest launch sent it the code, with --sync."""

    @property
    def name(self) -> str:
        return self.host.name


@dataclass(frozen=True)
class Contact:
    """What happened when a host was last asked."""

    seen: float | None = None
    """The host last answered at this time."""
    trouble: str | None = None
    """This says why it has not answered since."""
    attended: bool = False
    """It then had a job that could get further without another launch."""
    reasons: list[str] = field(default_factory=list)
    """It gave these reasons why its jobs were waiting."""


@dataclass(frozen=True)
class Pulled:
    """A marker in a job's folder, which says whose output was copied into it."""

    host: str
    times_set_aside: int
    """This and `last_void` tell one run of the job on the host from the next."""
    local_attempts: int
    """The job had had this many attempts on this machine."""
    last_void: int | None = None
    is_whole: bool = False
    """No checkpoint was left out."""
    done_attempt: int | None = None
    """If the job was already done when it was pulled, this attempt had done it."""
    files: dict[str, tuple[int, int]] = field(default_factory=dict)
    """This has each pulled file's size and time, so that an edit made here can be recognised."""
