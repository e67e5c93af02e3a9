"""An attempt's records: who claimed it, and how it ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, final

from ..tuning.records import Fault
from ..tuning.resuming import Mark

MadeFrom = Mapping[str, Mapping[str, tuple[int, str]]]
"""This maps each upstream folder and job id to the number and marker of the attempt that was used.

For the id of a search, the number is 0 and the marker is the id of its winner's first job.
"""


class StartedFrom(NamedTuple):
    """The upstream attempt whose folder a job's own began as a copy of."""

    place: str
    """This is its run folder, as a path from the job's."""
    job: str
    attempt: int


@dataclass(frozen=True)
class Process:
    """One process, named so that a reboot or a reused pid cannot be mistaken for it."""

    host: str
    boot: str
    pid: int
    start: int
    """This counts clock ticks since boot, so unlike a wall-clock time it does not move with NTP."""


@dataclass(frozen=True)
class Span:
    """What one attempt took: when it ran, on which GPUs, and how it ended."""

    number: int
    state: Literal["done", "failed", "stopped", "lost"]
    process: str | None = None
    """The attempts of a pack share this marker. It is None if nothing was run."""
    cards: tuple[str, ...] = ()
    """Attempts that have a name here in common had the same GPU."""
    started: float = 0
    seconds: float | None = 0
    """With no outcome, this runs to the last heartbeat. It is None if that is not known."""
    cpu_seconds: float | None = None
    setup: str | None = None
    is_discarded: bool = False
    """The job had to start again after this attempt."""


@final
@dataclass(frozen=True)
class Claim:
    """A worker's record that it has taken an attempt. The first four fields name the worker."""

    host: str
    boot: str
    pid: int
    start: int
    plan: str
    gpu: str | None
    started: float
    marker: str
    """Every process of the attempt inherits this value in MARKER_VARIABLE."""
    argv: list[str] | None = None
    commit: str | None = None
    diff: str | None = None
    """This names the file in `diffs/` that holds the uncommitted changes."""
    pane: str | None = None
    allocation: int | None = None
    """Under a scheduler, this is the number of the allocation that the worker runs in."""
    restarts: int = 0
    """This counts how often the scheduler had requeued that allocation."""
    made_from: MadeFrom | None = None
    given: dict[str, Any] | None = None
    """These are the parameters that the winner of an upstream search has settled."""
    started_on_disk: float | None = None
    """This is `started` by the disk's clock, if that is known."""
    started_from: StartedFrom | None = None
    copy_of: str | None = None
    """This done job had the same inputs, so its output was copied and nothing was run."""
    inherited_attempts: int = 0
    """This many attempts of another job wrote what the job's folder started with."""
    earlier: tuple[Span, ...] = ()
    """These are the job's earlier attempts on this disk. A host lists only a job's last claim."""

    @property
    def first_file_time(self) -> float:
        """A file with this time or a later one was written by this attempt or a later one."""
        return self.started_on_disk or self.started

    @property
    def worker(self) -> Process:
        return Process(self.host, self.boot, self.pid, self.start)


@dataclass(frozen=True)
class Start:
    """What a later attempt at a job of a search found, just before its process started."""

    plan: str
    """The metric and the steps of this tuned plan show whether the attempt goes on."""
    mark: Mark = field(default_factory=Mark)
    was_interrupted: bool = False
    """An attempt in the same folder was cut short, which may be why this one goes wrong."""
    is_again: bool = False
    """The job could not go on, so its folder was set aside."""


@dataclass(frozen=True)
class Demand:
    """What a job's next attempt must get from its GPUs."""

    mib: int = 0
    cap: int | None = None
    """This is the most jobs that may share a GPU with it, itself included."""
    died_on: Mapping[str, str] = field(default_factory=dict)
    """This has the error on each GPU where the job died, by the GPU's UUID."""


@final
@dataclass(frozen=True)
class Outcome:
    """A worker's record of how an attempt ended."""

    state: Literal["done", "failed", "stopped"]
    exit_code: int
    """This is the code as a shell reports it, so it is 128 + N after signal N."""
    ended: float
    peak_memory_mb: int | None = None
    error: str | None = None
    """This says why it failed, such as the last error line of its output."""
    retry_at: float | None = None
    """If this is set, the job gets another attempt, which may start at this time."""
    first_step: float | None = None
    """An attempt that has a `Start` ran from this step, up to `last_step`."""
    is_paused: bool = False
    """Tuning stopped the attempt at a rung."""
    peak_gpu_memory_mb: int | None = None
    demand: Demand | None = None
    is_excused: bool = False
    """The machine may be at fault, so the failure uses up no retry."""
    code: tuple[str, ...] = ()
    """These are the ids of the versions of the code that wrote the job's folder, oldest first."""
    setup: str | None = None
    """This is the id of the attempt's Python, packages and GPUs."""
    last_step: float | None = None
    fault: Fault | None = None
    """This says why the job's next attempt has to start in an empty folder, if it does."""
    cpu_seconds: float | None = None
    """This is the processor time of the whole process, so each job of a pack may have all of it."""


def span_of(
    number: int, claim: Claim, outcome: Outcome | None, is_void: bool, seconds_alive: float | None
) -> Span:
    """Return what an attempt took. `seconds_alive` counts only if it has no outcome."""
    place = f"{claim.host} {claim.boot}"
    if claim.allocation is not None:  # a scheduler numbers each allocation's own GPUs from 0
        place = claim.marker
    cards = tuple(f"{place} {device}" for device in (claim.gpu or "").split(",") if device)
    if outcome is None:
        return Span(
            number, "lost", claim.marker, cards, claim.started, seconds_alive, is_discarded=is_void
        )
    is_discarded = is_void or outcome.fault is not None
    # A pack that went unread hands its other jobs back, with no process to measure.
    is_handed_back = outcome.retry_at == outcome.ended and outcome.peak_memory_mb is None
    if claim.copy_of or (outcome.state == "stopped" and is_handed_back):
        return Span(number, outcome.state, setup=outcome.setup, is_discarded=is_discarded)
    return Span(
        number=number,
        state=outcome.state,
        process=claim.marker,
        cards=cards,
        started=claim.started,
        seconds=max(0.0, outcome.ended - claim.started),
        cpu_seconds=outcome.cpu_seconds,
        setup=outcome.setup,
        is_discarded=is_discarded,
    )
