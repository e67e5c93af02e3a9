"""Following sources as their jobs run, at a small and bounded cost."""

import contextlib
import glob
import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence

from ...backends.registry import open_study
from ...errors import SweepError
from ...parameters.secrets import Secrets
from ...runtime import gc_paused, log
from ...state.copies import read_stages
from ...state.states import JobStatus
from ...store.folder import MARKER_FILE, RunFolder
from ...store.hosts import known_hosts
from ..gathering import Results
from .hosts import HostRounds
from .readings import LiveReadings
from .snapshots import Snapshot

TOGETHER = "All together"

# Each piece of upkeep waits for a multiple of the processor time that it last took.
_LOOK_SECONDS = 1.0
_LOOK_FACTOR = 60
_RELOAD_SECONDS = 10.0
_RELOAD_FACTOR = 300
_FACTOR_AFTER_A_CHANGE = 8
_FIRST_ROUND_SECONDS = 2.0  # the first view waits this long for hosts


class LiveSource:
    """Sources that are reported on together. Only one thread at a time may use this."""

    def __init__(self, sources: Sequence[str], secrets: Secrets) -> None:
        self._sources = sources
        self._secrets = secrets
        self._study = open_study()
        self._snapshot: Snapshot | None = None
        self._states: object = None
        self._loaded_at = 0.0
        self._loading_seconds = 0.0
        self._next_look = 0.0
        self._next_file_look = 0.0
        self._hosts = HostRounds()
        self._rounds_seen = 0
        self._next_round = 0.0
        self._hosts_have_news = True
        self.readings = LiveReadings()
        self.warnings: dict[str, None] = {}
        """The library has warned of these things since the sources were last loaded."""
        self.version = 0
        """This rises whenever an answer may have changed."""

    def expire(self) -> None:
        """Have the sources loaded again when they are next used, as after an action."""
        self._snapshot = None

    @contextlib.contextmanager
    def current(self) -> Iterator[Snapshot]:
        """Yield the sources as they stand, and keep the warnings that the block logs."""
        thread = threading.get_ident()

        def keep(record: logging.LogRecord) -> bool:
            if record.thread == thread and record.levelno >= logging.WARNING:
                self.warnings[record.getMessage()] = None
            return record.thread != thread

        log.addFilter(keep)
        try:
            with gc_paused():
                if self._snapshot is None or self._is_old(self._snapshot):
                    self._snapshot = self._load()
                self._ask_hosts(self._snapshot)
                if self._hosts.finished != self._rounds_seen:
                    self._snapshot = self._load()
                self._look_at_files()
                yield self._snapshot
        finally:
            log.removeFilter(keep)

    def _is_old(self, snapshot: Snapshot) -> bool:
        """Say whether a job's state has changed, or it is time to look for edits and ask Slurm."""
        now = time.monotonic()
        age = now - self._loaded_at
        if age > self._reload_seconds:
            return True
        if now < self._next_look or age < _FACTOR_AFTER_A_CHANGE * self._loading_seconds:
            return False
        began = time.thread_time()
        stages = read_stages(self._study.look(), [stage.folder for stage in snapshot.stages])
        states = _states_of(status for stage in stages.values() for status in stage)
        self._next_look = now + max(_LOOK_SECONDS, _LOOK_FACTOR * (time.thread_time() - began))
        return states != self._states

    @property
    def _reload_seconds(self) -> float:
        return max(_RELOAD_SECONDS, _RELOAD_FACTOR * self._loading_seconds)

    def _ask_hosts(self, snapshot: Snapshot) -> None:
        """Start a round of the hosts if one is due. Once all jobs have ended, none is."""
        now = time.monotonic()
        if not self._hosts_have_news or now < self._next_round or self._hosts.is_under_way:
            return
        patience = 0.0
        if not self._next_round:
            patience = _FIRST_ROUND_SECONDS
        self._next_round = now + self._reload_seconds
        folders = _with_hosts(snapshot)
        if folders:
            self._hosts_have_news = False
            self._hosts.start(folders, patience)

    def _load(self) -> Snapshot:
        self.expire()
        self.warnings.clear()
        self._rounds_seen = self._hosts.finished
        began = time.thread_time()
        snapshot = Snapshot(self._sources, self.readings, self._secrets)
        statuses = [status for stage in snapshot.stages for status in stage.everything]
        self._states = _states_of(statuses)
        if any(status.is_live for status in statuses):
            self._hosts_have_news = True
        if _with_hosts(snapshot):
            self.warnings |= dict.fromkeys(self._hosts.troubles)
        self._loading_seconds = time.thread_time() - began
        self._loaded_at = time.monotonic()
        self._next_file_look = 0
        self.version += 1
        return snapshot

    def _look_at_files(self) -> None:
        if time.monotonic() >= self._next_file_look:
            began = time.thread_time()
            self.version += self.readings.forget_changed()
            gap = max(_LOOK_SECONDS, _LOOK_FACTOR * (time.thread_time() - began))
            self._next_file_look = time.monotonic() + gap


def _states_of(statuses: Iterable[JobStatus]) -> set[tuple[str, str, int]]:
    return {(status.job.id, status.state.name, status.last.number) for status in statuses}


def _with_hosts(snapshot: Snapshot) -> list[RunFolder]:
    return [stage.folder for stage in snapshot.stages if known_hosts(stage.folder)]


class Project:
    """The sources that were named, or with none, whichever sweeps are under runs/ by now."""

    def __init__(self, sources: Sequence[str], secrets: Secrets) -> None:
        if sources:
            Results(sources)  # a mistake in a name is reported at once
        self._given = list(dict.fromkeys(sources))
        self._secrets = secrets
        self._open: dict[str, LiveSource] = {}

    def names(self) -> list[str]:
        """Return the name of each source. Several that were named can also be seen together."""
        if len(self._given) > 1:
            return [*self._given, TOGETHER]
        return self._given or sorted(map(os.path.dirname, glob.glob(f"runs/*/{MARKER_FILE}")))

    def source(self, name: str) -> LiveSource:
        """Return one of `names`. No other path is ever loaded."""
        if name not in self.names():
            raise SweepError(f"this page does not show {name!r}. Choose a sweep from the list.")
        if name not in self._open:
            self._open[name] = LiveSource(
                self._given if name == TOGETHER else [name], self._secrets
            )
        return self._open[name]
