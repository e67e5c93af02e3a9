"""What a backend is given, what it must do, and what it tells the caller along the way."""

import abc
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import SweepError
from ..planning.hosts import Host
from ..runtime import log
from ..state.states import JobStatus, StateName
from ..store.folder import RunFolder

if TYPE_CHECKING:
    # `status` has no use for these.
    from ..launch.drafts import Draft
    from ..launch.grants import Prior

_TIMEOUTS_UNTIL_GIVEN_UP = 15


@dataclass(frozen=True)
class HostCheck:
    """What a host said before a launch. If it did not answer, the optional fields are None."""

    name: str
    problems: Sequence[str]
    slots: int | None
    shares_disk: bool | None
    gpus: str | None
    directory: str | None


@dataclass(frozen=True)
class HostsChecked:
    """A progress event: the hosts of a launch have been checked."""

    hosts: Sequence[HostCheck]


@dataclass(frozen=True)
class Started:
    """A progress event: a backend has taken its part of a launch."""

    backend: str
    granted: int
    """This many jobs have a new attempt."""
    facts: Mapping[str, str]
    """These are a summary's lines by their heading: workers and GPUs, an array, or each host."""
    notes: Sequence[str] = ()
    failures: Mapping[str, str] = field(default_factory=dict)
    """For each place that did not start, this says why."""
    workers: int = 0
    """This counts the workers on this machine, including those of earlier launches."""
    new_workers: int = 0
    session: str | None = None
    """This names the tmux session that was started here."""
    output: str | None = None
    """This names the tmuxp file that was written."""
    before: "Mapping[str, Prior] | None" = field(default=None, repr=False)
    """This has each job as the launch found it. It is None if only the jobs' hosts know."""
    draft: "Draft" = field(kw_only=True, repr=False)


@dataclass(frozen=True)
class Waiting:
    """A progress event: this many of the awaited jobs are in each state."""

    counts: Counter[StateName]


@dataclass(frozen=True)
class Finding:
    """One thing that `doctor` has looked at."""

    subject: str
    text: str
    fix: str | None = None
    """This says what the user should do. It is None if all is well."""


@dataclass(frozen=True)
class Leftover:
    """Something that `clean` would remove."""

    kind: str
    name: str
    """This is a path, or a tmux session's name."""
    bytes: int = 0
    remove: Callable[[], object] = field(default=lambda: None, repr=False, compare=False)


ProgressCallback = Callable[[HostsChecked | Started | Waiting], object]


@dataclass(frozen=True)
class Options:
    """The caller's choices for one launch. `run` describes them."""

    parallel: int | None = None
    gpus: list[str] | None = None
    dry_run: bool = False
    progress: ProgressCallback = field(default=lambda _: None)
    warn: Callable[[str], None] = log.warning
    """This shows a warning. A launch says each thing once, however many stages meet it."""

    tmux: bool = True
    only_plan: bool = False
    output: str | None = None
    writes_file: bool = True
    echo: bool = False

    hosts: Sequence[Host] = ()
    sync: bool = False
    skip_bad_hosts: bool = False
    hand_over: Sequence[str] = ()


class Backend(Protocol):
    """A place where jobs run: this machine, other hosts over ssh, or a Slurm cluster.

    A backend is made for each call of the library, so it may keep what `check` and `start` learn.
    A backend that derives from this class need only write the methods that have no default.
    """

    folder: RunFolder
    options: Options

    @abc.abstractmethod
    def check(self, draft: "Draft") -> None:
        """Raise if the launch cannot start.

        If this raises, and in a dry run, it has written nothing. Otherwise the folder is now up
        to date with this backend, as after `refresh`.
        """

    def script(self, draft: "Draft") -> str | None:
        """Return the script that `start` would submit, if any, for a dry run to show."""
        return None

    @classmethod
    def arrange(cls, stages: "Sequence[tuple[Any, Draft]]") -> None:
        """Decide what concerns several stages, after all checks and before any start.

        Each item of `stages` is an instance of this backend, with its stage's draft.
        """
        return

    @abc.abstractmethod
    def start(self, draft: "Draft") -> None:
        """Grant the attempts, start workers, and give `options.progress` a `Started`."""

    def refresh(self) -> list[str]:
        """Store what is known of the jobs. Return a sentence for each place that did not answer."""
        return []

    def wake(self) -> bool:
        """React to the end of an upstream job. Return whether held-back jobs were given up."""
        return False

    @abc.abstractmethod
    def is_at_work(self, advancing: Sequence[JobStatus]) -> bool:
        """Say whether the backend has one of these jobs, and has not given up on its workers.

        The state of each of them says that it may get further.
        """

    @abc.abstractmethod
    def stop(self, job_ids: Sequence[str], now: bool) -> list[str]:
        """Carry out a stop request that is in the folder. Return the jobs that would not end."""

    def fetch(self, statuses: Sequence[JobStatus]) -> list[str]:
        """Bring the jobs' output into the folder. Return a sentence for each failure."""
        return []

    @abc.abstractmethod
    def attach(self, chosen: Sequence[JobStatus], to_pane: bool) -> list[str]:
        """Return the command that takes a terminal to these jobs' session, or to a job's pane."""

    def diagnose(self, draft: "Draft | None") -> list[Finding]:
        """Check what the backend needs of this machine, and of any experiment. Write nothing."""
        return []

    def leftovers(self) -> list[Leftover]:
        """Return what the backend has made outside the run folder, and no job needs any more."""
        return []

    def close(self, failed: bool) -> None:
        """Wait for any process that must not outlive the call, or end it if the call `failed`."""


def ssh_timeout() -> float:
    """Return the seconds within which a host must answer a question."""
    text = os.environ.get("GEN_SWEEP_SSH_TIMEOUT", "20")
    if not (text.isdecimal() and int(text)):
        raise SweepError(f"GEN_SWEEP_SSH_TIMEOUT is {text!r}. Give whole seconds, such as 60.")
    return float(text)


class Silence:
    """A timer of how long a host or Slurm has not answered.

    It allows a while before giving up, because connections come back.
    """

    def __init__(self) -> None:
        self._since: float | None = None

    def note(self, has_answered: bool) -> None:
        """Record whether the latest question was answered."""
        if has_answered:
            self._since = None
        elif self._since is None:
            self._since = time.monotonic()

    @property
    def is_too_long(self) -> bool:
        limit = _TIMEOUTS_UNTIL_GIVEN_UP * ssh_timeout()
        return self._since is not None and time.monotonic() - self._since > limit
