"""The one loop that follows a sweep: for `wait`, `logs -f` and `status --watch`."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..backends.protocol import Backend, Progress, Waiting
from ..backends.registry import fetch, refresh
from ..runtime import log
from ..state.overview import Stages, read_overviews
from ..state.status import JobStatus
from ..store.folder import RunFolder

_FIRST_GAP, LONGEST_GAP = 2.0, 30.0
_PAUSE_SECONDS = 0.2


class Look(NamedTuple):
    stages: Stages
    troubles: list[str]
    """What did not answer when the backends were last asked."""
    has_asked: bool


def follow(
    folders: Sequence[RunFolder],
    backends: Callable[[], Iterable[Backend]],
    pause: float = _PAUSE_SECONDS,
    longest_gap: float = LONGEST_GAP,
    warns: bool = True,
) -> Iterator[Look]:
    """The backends are asked ever less often, down to once in `longest_gap` seconds.

    A large sweep is also read less often, so that following takes a tenth of a core at most.
    """
    troubles: list[str] = []
    gap, due = _FIRST_GAP, 0.0
    while True:
        if has_asked := time.monotonic() >= due:
            before, troubles = troubles, list(dict.fromkeys(refresh(backends())))
            for trouble in troubles if warns and len(troubles) > len(before) else ():
                log.warning(trouble)
            gap, due = min(1.5 * gap, longest_gap), time.monotonic() + gap
        began, spent = time.monotonic(), time.thread_time()
        stages = read_overviews(folders)
        reading = time.monotonic() - began
        yield Look(stages, troubles, has_asked)
        time.sleep(max(pause, 10 * max(reading, time.thread_time() - spent)))


class Awaited(NamedTuple):
    """One stage's part of what is waited for."""

    job_ids: Collection[str]
    backends: Collection[Backend]


def wait_for(awaited: Mapping[RunFolder, Awaited], progress: Progress) -> Stages:
    """Until the jobs have ended, or nothing is left that could end them."""
    backends, was_idle = [one for own in awaited.values() for one in own.backends], False
    for look in follow(list(awaited), lambda: backends):
        stages = {
            folder: [status for status in statuses if status.job.id in awaited[folder].job_ids]
            for folder, statuses in look.stages.items()
        }
        every = (status for own in stages.values() for status in own if not status.is_reserve)
        progress(Waiting(Counter(status.state for status in every)))
        live = {folder: _live(statuses) for folder, statuses in stages.items()}
        # A job that waits for its needs comes further only if their stage is at work.
        is_idle = not any(
            backend.is_at_work([status for status in own if not status.waits])
            for folder, own in live.items()
            for backend in awaited[folder].backends
        )
        # Twice, since a worker may have recorded its last job just before it was seen to be gone.
        if not any(live.values()) or (is_idle and was_idle):
            break
        was_idle = is_idle
    for folder, statuses in stages.items():
        fetch(awaited[folder].backends, statuses)
    return stages


def _live(statuses: Sequence[JobStatus]) -> list[JobStatus]:
    # Even with every job of a search done, a worker has yet to choose among them.
    undecided = (s for s in statuses if s.trial and not s.is_decided and s.state == "done")
    live = [status for status in statuses if status.is_live]
    return live or [replace(s, state="pending", array_index=None) for s in undecided]
