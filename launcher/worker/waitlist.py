"""The jobs or searches whose needs a worker is waiting for."""

import itertools
import time
from collections import defaultdict

from ..state.facts import Entry
from .source import Idle
from .view import View

_SECOND_LOOK_SECONDS = 1


class Waitlist:
    """Each entry waits under one need at a time, so that a look costs little however many wait."""

    def __init__(self, view: View) -> None:
        self._view = view
        # The key is an upstream folder's path from this one, and the id of a job or search there.
        self._waiting: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._next_look = 0.0
        self._next_review = 0.0
        self._is_coming = True

    def add(self, entry: Entry) -> bool:
        """Add an entry if one of its needs is not done, and return whether it was added."""
        for name, ids in (entry.needs or {}).items():
            place = entry.plan.needs[name]
            upstream = self._view.here.upstream(place)
            for need in ids:
                if upstream.waits_for(need):
                    self._waiting[place, need].append(entry)
                    self._is_coming = True
                    return True
        return False

    def take_freed(self) -> list[Entry]:
        """Remove and return the entries whose need has been done. They may have further needs."""
        began = time.monotonic()
        if not self._waiting or began < self._next_look:
            return []
        freed = []
        for place, need in list(self._waiting):
            if not self._view.here.upstream(place).waits_for(need):
                freed += self._waiting.pop((place, need))
        self._next_look = began + 10 * (time.monotonic() - began)
        return freed

    def take_all(self) -> list[Entry]:
        entries = [entry for entries in self._waiting.values() for entry in entries]
        self._waiting.clear()
        return entries

    def idle(self) -> Idle | None:
        """Say what is being waited for, or return None once none of it can come.

        It takes two looks to give up, because a rerun voids its jobs before it plans them.
        """
        began = time.monotonic()
        if self._waiting and began >= self._next_review:
            was_coming = self._is_coming
            self._is_coming = self._can_any_come()
            if not (self._is_coming or was_coming):
                self._waiting.clear()
            took = time.monotonic() - began
            self._next_review = began + max(_SECOND_LOOK_SECONDS, 10 * took)
        if not self._waiting:
            return None
        stages = sorted({place.rpartition("/")[2] for place, _ in self._waiting})
        return Idle("needs", f"Waiting for {', '.join(stages)}.", self._is_coming)

    def _can_any_come(self) -> bool:
        here = self._view.here
        for entry in itertools.chain.from_iterable(self._waiting.values()):
            waits = here.waits(entry.plan, entry.needs)
            if all(wait.is_coming for wait in waits) and not here.halt(entry.plan):
                return True
        return False
