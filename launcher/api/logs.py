"""`logs`: what jobs have printed, byte for byte."""

import contextlib
import itertools
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..backends.registry import fetch, remote_backends
from ..errors import SweepError
from ..loading.sources import Source
from ..parameters.overrides import Assignments
from ..runtime import log
from ..state.copies import Stages
from ..state.selection import Filters, Names, Selection
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..text import describe
from .arguments import public
from .looking import chosen_jobs
from .waiting import LONGEST_GAP, follow

_REMOTE_GAP = 3


@dataclass(frozen=True)
class Chunk:
    id: str
    label: str
    """The job's parameters that tell it from the others."""
    attempt: int
    data: bytes


@dataclass(frozen=True)
class Logs:
    """Iterate over it, once, for the output."""

    ids: list[str]
    chunks: Iterator[Chunk] = field(repr=False)

    def __iter__(self) -> Iterator[Chunk]:
        return self.chunks


@public
def logs(
    source: Source,
    ids: Names = None,
    *,
    set: Assignments = None,
    where: Assignments = None,
    state: Names = None,
    host: str | None = None,
    stage: str | None = None,
    ssh: bool = True,
    follow: bool = False,
    lines: int | None = None,
    attempt: int | None = None,
) -> Logs:
    """The output of each chosen job's last attempt, or of an earlier `attempt`.

    `lines` keeps the last few. With `follow`, it goes on until the jobs have ended.
    """
    if lines is not None and lines < 0:
        raise SweepError(f"-n must be 0 or more, not {lines}.")
    if follow and not ssh:
        raise SweepError("-f has to ask the hosts, so it takes no --no-ssh.")
    if follow and attempt is not None:
        raise SweepError("-f follows the newest attempt, so it takes no --attempt.")
    stages = chosen_jobs(Selection(source, Filters(ids, set, where, state, host, stage)), ssh)
    chosen = [status for statuses in stages.values() for status in statuses]
    most = max(status.last.number for status in chosen)
    if attempt is not None and not 1 <= attempt <= most:
        raise SweepError(f"there is no attempt {attempt}. The last one is {most}.")
    if not most and not follow:
        log.info("No such job has started yet.")
    for folder, statuses in stages.items():
        fetch(remote_backends(folder, ssh).values(), statuses)
    reader = _Reader(names_stages=len(stages) > 1)
    so_far = (
        reader.read(folder, status, number, lines)
        for folder, statuses in stages.items()
        for status in statuses
        if 0 < (number := attempt or status.last.number) <= status.last.number
    )
    later = reader.follow(stages) if follow else ()
    return Logs(
        [s.job.id for s in chosen], itertools.chain(itertools.chain.from_iterable(so_far), later)
    )


class _Reader:
    """Goes on in each log from where it left off."""

    def __init__(self, names_stages: bool) -> None:
        self._names_stages = names_stages
        self._positions: dict[tuple[str, int], int] = {}

    def read(
        self, folder: RunFolder, status: JobStatus, number: int, lines: int | None = None
    ) -> Iterator[Chunk]:
        key, label = (status.job.id, number), describe(status.params, status.plan.origin.label_keys)
        label = f"{folder.name} {label}".strip() if self._names_stages else label
        with (
            contextlib.suppress(FileNotFoundError),
            open(folder.find_log(*key), "rb") as file,
        ):
            file.seek(self._positions.get(key, 0) if lines is None else _tail(file.fileno(), lines))
            while data := file.read(1 << 16):
                yield Chunk(status.job.id, label, number, data)
            self._positions[key] = file.tell()

    def follow(self, stages: Stages) -> Iterator[Chunk]:
        chosen = [status for statuses in stages.values() for status in statuses]
        shown = _unended(chosen)
        backends = {folder: remote_backends(folder).values() for folder in stages}
        gap = _REMOTE_GAP if any(status.is_remote for status in chosen) else LONGEST_GAP
        looks = follow(list(stages), lambda: itertools.chain(*backends.values()), longest_gap=gap)
        while shown:
            look, chosen = next(looks), []
            for folder, every in look.stages.items():
                chosen += (statuses := [status for status in every if status.job.id in shown])
                if look.has_asked:
                    fetch(backends[folder], statuses)
                for status in statuses:
                    for number in range(max(1, shown[status.job.id]), status.last.number + 1):
                        yield from self.read(folder, status, number)
            shown = _unended(chosen)


def _unended(statuses: list[JobStatus]) -> dict[str, int]:
    return {s.job.id: s.last.number for s in statuses if s.is_live and not s.is_held_back}


def _tail(descriptor: int, lines: int) -> int:
    """Where the last lines begin."""
    with contextlib.suppress(ValueError), mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as file:
        position = len(file)
        for _ in range(lines):  # each redraw of a progress bar is one
            end = position - 1 - (file[max(0, position - 2) : position] == b"\r\n")
            start = file.rfind(b"\r", 0, max(0, end))
            if not (position := max(start, file.rfind(b"\n", start + 1, max(0, end))) + 1):
                break
        return position
    return 0  # an empty file cannot be mapped
