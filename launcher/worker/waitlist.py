"""A worker's attempts whose needs are not yet done."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from ..parameters.jobs import Needs
from ..state.inputs import Need, Supply
from ..state.needs import Outlook
from ..store.folder import RunFolder
from ..store.plans import Plan

Item = TypeVar("Item")

_DOUBT_SECONDS = 1


class Waitlist(Generic[Item]):
    """Each item waits under one need at a time, so that a look costs little however many wait."""

    def __init__(self, folder: RunFolder) -> None:
        self.supply, self._folder = Supply(folder), folder
        self._waiting: dict[Need, list[tuple[Plan, Needs, Item]]] = defaultdict(list)
        self._freed: deque[Item] = deque()
        self._began = time.time()
        self._look_at = self._doubt_at = 0.0
        self._was_hopeless = False

    def admits(self, plan: Plan, needs: Needs, item: Item) -> bool:
        """If not, `freed` gives the item back once it may be worth another try."""
        if need := self.supply.missing(plan, needs):
            self._waiting[need].append((plan, needs, item))
            self._was_hopeless = False
        return need is None

    def freed(self) -> Item | None:
        if self._waiting and not self._freed and (began := time.monotonic()) >= self._look_at:
            self.supply.look_again()
            for need in list(filter(self.supply.is_done, self._waiting)):
                self._freed += (item for *_, item in self._waiting.pop(need))
                self._doubt_at = max(self._doubt_at, began + _DOUBT_SECONDS)
            self._look_at = began + 10 * (time.monotonic() - began)
        return self._freed.popleft() if self._freed else None

    @property
    def stages(self) -> list[str]:
        return sorted({place.rpartition("/")[2] for place, _ in self._waiting})

    def has_hope(self, is_wanted: Callable[[Item], bool]) -> bool:
        """Gives up only after two looks: a rerun makes its jobs void before it plans them."""
        if self._waiting and (began := time.monotonic()) >= self._doubt_at:
            is_hopeless = not self.can_come(is_wanted)
            if is_hopeless and self._was_hopeless:
                self._waiting.clear()
            self._was_hopeless = is_hopeless
            took = time.monotonic() - began
            self._doubt_at = began + max(_DOUBT_SECONDS, took * (2 if is_hopeless else 20))
        return bool(self._waiting or self._freed)

    def can_come(self, is_wanted: Callable[[Item], bool]) -> bool:
        outlook = Outlook(self._folder, self._began)
        entries: Iterable[tuple[Plan, Needs, Item]] = (e for x in self._waiting.values() for e in x)
        return any(
            all(wait.is_coming for wait in outlook.waits(plan, needs)) and is_wanted(item)
            for plan, needs, item in entries
        )
