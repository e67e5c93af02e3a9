"""`gen-sweep logs EXP`: jobs' output, byte for byte."""

import contextlib
import mmap
import sys
import time
from argparse import Namespace
from collections.abc import Sequence

from ..backends.updates import LONGEST_GAP, Poller
from ..errors import SweepError
from ..state.folder import RunFolder
from ..state.overview import read_overview
from ..state.status import JobStatus
from ..text import describe, short_id
from .flags import warn
from .selecting import bring_outputs, chosen_jobs

_POLL_SECONDS = 0.25
_REMOTE_POLL_SECONDS = 3


def main(arguments: Namespace) -> int:
    if arguments.lines is not None and arguments.lines < 0:
        raise SweepError(f"-n must be 0 or more, not {arguments.lines}.")
    if arguments.follow and arguments.no_ssh:
        raise SweepError("-f has to ask the hosts, so it takes no --no-ssh.")
    if arguments.follow and arguments.attempt is not None:
        raise SweepError("-f follows the newest attempt, so it takes no --attempt.")
    folder, chosen = chosen_jobs(arguments)
    most, wanted = max(status.last.number for status in chosen), arguments.attempt
    if wanted is not None and not 1 <= wanted <= most:
        raise SweepError(f"there is no attempt {wanted}. The last one is {most}.")
    if not most and not arguments.follow:
        print("No such job has started yet.", file=sys.stderr)

    if not arguments.no_ssh:
        bring_outputs(folder, chosen)
    printer = _Printer(folder, headed=len(chosen) > 1)
    for status in chosen:
        if 0 < (number := wanted or status.last.number) <= status.last.number:
            printer.show(status, number, arguments.lines)
    if arguments.follow:
        _follow(folder, chosen, printer)
    return 0


def _follow(folder: RunFolder, chosen: Sequence[JobStatus], printer: "_Printer") -> None:
    shown = {s.job.id: s.last.number for s in chosen if s.state in ("pending", "running")}
    is_apart = any(status.is_reported for status in chosen)
    poller = Poller(
        folder, warn=warn, longest_gap=_REMOTE_POLL_SECONDS if is_apart else LONGEST_GAP
    )
    while shown:
        has_asked = poller.poll()
        began = time.monotonic()
        statuses = [status for status in read_overview(folder) if status.job.id in shown]
        if has_asked:
            bring_outputs(folder, statuses)
        for status in statuses:
            for number in range(max(1, shown[status.job.id]), status.last.number + 1):
                printer.show(status, number)
        shown = {s.job.id: s.last.number for s in statuses if s.state in ("pending", "running")}
        time.sleep(max(_POLL_SECONDS, 5 * (time.monotonic() - began)) if shown else 0)


class _Printer:
    """Goes on in each log from where it left off."""

    def __init__(self, folder: RunFolder, headed: bool) -> None:
        self._folder, self._headed = folder, headed
        self._positions: dict[tuple[str, int], int] = {}
        self._current: tuple[str, int] | None = None

    def show(self, status: JobStatus, number: int, lines: int | None = None) -> None:
        key, out = (status.job.id, number), sys.stdout.buffer
        with contextlib.suppress(FileNotFoundError), open(self._folder.find_log(*key), "rb") as log:
            log.seek(self._positions.get(key, 0) if lines is None else _tail(log.fileno(), lines))
            while data := log.read(1 << 16):
                if self._headed and key != self._current:
                    name = (
                        f"{short_id(key[0])} {describe(status.job.params, status.plan.label_keys)}"
                    )
                    gap = "\n" if self._current else ""
                    out.write(f"{gap}==> {name.strip()}, attempt {number} <==\n".encode())
                self._current = key
                out.write(data)
            self._positions[key] = log.tell()
        out.flush()


def _tail(descriptor: int, lines: int) -> int:
    """Where the last lines begin."""
    with contextlib.suppress(ValueError), mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as log:
        position = len(log)
        for _ in range(lines):
            if not (position := log.rfind(b"\n", 0, position - 1) + 1):
                break
        return position
    return 0  # an empty file cannot be mapped
