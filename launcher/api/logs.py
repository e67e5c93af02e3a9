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
    """A piece of what one attempt of a job has printed."""

    id: str
    label: str
    """This shows the parameters that tell the job from the others."""
    attempt: int
    data: bytes


@dataclass(frozen=True)
class Logs:
    """The output of the jobs in `ids`. Iterating over it, which works once, yields each `Chunk`."""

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
    """Return the output of each chosen job's last attempt, or of an earlier `attempt`.

    `lines` keeps only the last lines of each. With `follow`, it goes on until the jobs have ended.
    """
    if lines is not None and lines < 0:
        raise SweepError(f"-n must be 0 or more, not {lines}.")
    if follow and not ssh:
        raise SweepError("-f has to ask the hosts, so it takes no --no-ssh.")
    if follow and attempt is not None:
        raise SweepError("-f follows the newest attempt, so it takes no --attempt.")
    filters = Filters(ids=ids, set=set, where=where, state=state, host=host, stage=stage)
    stages = chosen_jobs(Selection(source, filters), ssh)
    chosen = [status for statuses in stages.values() for status in statuses]
    last_attempt = max(status.last.number for status in chosen)
    if attempt is not None and not 1 <= attempt <= last_attempt:
        raise SweepError(f"there is no attempt {attempt}. The last one is {last_attempt}.")
    if not last_attempt and not follow:
        log.info("No such job has started yet.")
    for folder, statuses in stages.items():
        fetch(remote_backends(folder, ssh).values(), statuses)
    reader = _Reader(names_stages=len(stages) > 1)
    chunks = reader.so_far(stages, attempt, lines)
    if follow:
        chunks = itertools.chain(chunks, reader.follow(stages))
    return Logs([status.job.id for status in chosen], chunks)


class _Reader:
    """Reads logs, and goes on in each log from where it left off."""

    def __init__(self, names_stages: bool) -> None:
        self._names_stages = names_stages
        self._positions: dict[tuple[RunFolder, str, int], int] = {}

    def so_far(self, stages: Stages, attempt: int | None, lines: int | None) -> Iterator[Chunk]:
        """Yield what each job has printed in this attempt, or by default in its last."""
        for folder, statuses in stages.items():
            for status in statuses:
                number = attempt or status.last.number
                if 0 < number <= status.last.number:
                    yield from self._read(folder, status, number, lines)

    def follow(self, stages: Stages) -> Iterator[Chunk]:
        """Yield what the jobs print from now on, in any attempt, until they have all ended."""
        chosen = [status for statuses in stages.values() for status in statuses]
        attempts = _attempts_of_live_jobs(stages)
        backends = {folder: remote_backends(folder).values() for folder in stages}
        gap = LONGEST_GAP
        if any(status.is_remote for status in chosen):
            gap = _REMOTE_GAP
        looks = follow(list(stages), lambda: itertools.chain(*backends.values()), longest_gap=gap)
        while attempts:
            look = next(looks)
            followed: Stages = {}
            for folder, every_job in look.stages.items():
                statuses = [status for status in every_job if (folder, status.job.id) in attempts]
                followed[folder] = statuses
                if look.has_asked:
                    fetch(backends[folder], statuses)
                for status in statuses:
                    first = max(1, attempts[folder, status.job.id])
                    for number in range(first, status.last.number + 1):
                        yield from self._read(folder, status, number)
            attempts = _attempts_of_live_jobs(followed)

    def _read(
        self, folder: RunFolder, status: JobStatus, attempt: int, lines: int | None = None
    ) -> Iterator[Chunk]:
        job_id = status.job.id
        label = describe(status.params, status.plan.origin.label_keys)
        if self._names_stages:
            label = f"{folder.name} {label}".strip()
        with (
            contextlib.suppress(FileNotFoundError),
            open(folder.find_log(job_id, attempt), "rb") as file,
        ):
            if lines is None:
                file.seek(self._positions.get((folder, job_id, attempt), 0))
            else:
                file.seek(_start_of_last_lines(file.fileno(), lines))
            while data := file.read(1 << 16):
                yield Chunk(job_id, label, attempt, data)
            self._positions[folder, job_id, attempt] = file.tell()


def _attempts_of_live_jobs(stages: Stages) -> dict[tuple[RunFolder, str], int]:
    """Return the number of the last attempt of each job that may yet print more."""
    return {
        (folder, status.job.id): status.last.number  # two sweeps may have a job with the same id
        for folder, statuses in stages.items()
        for status in statuses
        if status.is_live and not status.is_held_back
    }


def _start_of_last_lines(descriptor: int, lines: int) -> int:
    """Return the offset of a file's last lines. Each redraw of a progress bar is a line."""
    with contextlib.suppress(ValueError), mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as file:
        position = len(file)
        for _ in range(lines):
            # Step over the line's own ending, and then look for the ending before that.
            end = max(0, position - 1)
            if file[max(0, position - 2) : position] == b"\r\n":
                end = position - 2
            last_return = file.rfind(b"\r", 0, end)
            last_newline = file.rfind(b"\n", last_return + 1, end)
            position = max(last_return, last_newline) + 1
            if position == 0:
                break
        return position
    return 0  # an empty file cannot be mapped
