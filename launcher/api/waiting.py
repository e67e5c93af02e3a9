"""The one loop that follows a sweep: for `--wait`, `logs -f` and `status --watch`."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..backends.protocol import Backend, ProgressCallback, Waiting
from ..backends.registry import fetch, open_study, refresh
from ..runtime import gc_paused, log
from ..state.copies import Stages, read_stages
from ..state.states import JobStatus
from ..store.folder import RunFolder

_FIRST_GAP = 2.0
LONGEST_GAP = 30.0
_PAUSE_SECONDS = 0.2


class Update(NamedTuple):
    """A study as one turn of the loop found it."""

    stages: Stages
    troubles: list[str]
    """This says what did not answer when the backends were last asked."""
    has_asked: bool


def follow(
    folders: Sequence[RunFolder],
    backends: Callable[[], Iterable[Backend]],
    pause: float = _PAUSE_SECONDS,
    longest_gap: float = LONGEST_GAP,
    warns: bool = True,
) -> Iterator[Update]:
    """Yield the study's state without end. The backends are asked ever less often.

    A large sweep is also read less often, so that following takes a tenth of a core at most.
    """
    study = open_study()
    troubles: list[str] = []
    gap = _FIRST_GAP
    next_asking = 0.0
    while True:
        has_asked = time.monotonic() >= next_asking
        if has_asked:
            known_troubles = len(troubles)
            troubles = refresh(backends())
            if warns and len(troubles) > known_troubles:
                for trouble in troubles:
                    log.warning(trouble)
            next_asking = time.monotonic() + gap
            gap = min(1.5 * gap, longest_gap)
        began = time.monotonic()
        cpu_before = time.thread_time()
        with gc_paused():
            stages = read_stages(study.look(), folders)
        reading = time.monotonic() - began
        yield Update(stages, troubles, has_asked)
        time.sleep(max(pause, 10 * max(reading, time.thread_time() - cpu_before)))


class Awaited(NamedTuple):
    """One stage's part of what is waited for."""

    job_ids: Collection[str]
    backends: Collection[Backend]


def wait_for(awaited: Mapping[RunFolder, Awaited], progress: ProgressCallback) -> Stages:
    """Wait until the jobs have ended, or nothing is left that could end them, and return them."""
    backends = [backend for stage in awaited.values() for backend in stage.backends]
    was_idle = False
    for update in follow(list(awaited), lambda: backends):
        stages = {
            folder: [status for status in statuses if status.job.id in awaited[folder].job_ids]
            for folder, statuses in update.stages.items()
        }
        every = [status for statuses in stages.values() for status in statuses]
        progress(Waiting(Counter(status.state.name for status in every if not status.is_reserve)))
        is_idle = not any(_is_at_work(awaited[folder], stages[folder]) for folder in stages)
        is_over = not any(status.is_live or status.awaits_decision for status in every)
        # Twice, since a worker may have recorded its last job just before it was seen to be gone.
        if is_over or (is_idle and was_idle):
            break
        was_idle = is_idle
    for folder, statuses in stages.items():
        fetch(awaited[folder].backends, statuses)
    return stages


def _is_at_work(stage: Awaited, statuses: Sequence[JobStatus]) -> bool:
    # A job that waits for its needs gets further only if their stage is at work.
    advancing = [
        status
        for status in statuses
        if (status.can_advance and not status.waits) or status.awaits_decision
    ]
    return any(backend.is_at_work(advancing) for backend in stage.backends)
