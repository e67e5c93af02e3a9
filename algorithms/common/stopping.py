"""SIGTERM and Ctrl-C: end at once, unless a train loop has asked to save first."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from .exits import Stopped

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass
class StopRequest:
    """A request to stop, which is true once a signal has come."""

    signal_number: int = 0

    def __bool__(self) -> bool:
        return self.signal_number != 0


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def immediate_stop() -> Iterator[None]:
    """Raise `Stopped` wherever the signal finds the program."""

    def stop(number: int, _frame: FrameType | None) -> None:
        raise Stopped(number)

    with _handling(stop):
        yield


@contextmanager
def deferred_stop() -> Iterator[StopRequest]:
    """Only note the signal, so that the block can save and break. `Stopped` is raised after it."""
    request = StopRequest()

    def note(number: int, _frame: FrameType | None) -> None:
        request.signal_number = number

    with _handling(note):
        yield request
    if request:
        raise Stopped(request.signal_number)
