"""Sharing out time, so that each second of a process or of a GPU is counted exactly once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...records.attempts import Span
from ..seed_axes import group_by


class Cost(NamedTuple):
    """Seconds of three kinds. One that was not recorded is None."""

    wall: float | None
    gpu: float | None
    cpu: float | None


def costs_of(spans: Sequence[Span]) -> list[Cost]:
    """Return each attempt's cost, given all the attempts that may have shared a process or a GPU.

    A pack's process is divided equally among its attempts. At each moment, a GPU is divided
    equally among the processes that hold it.
    """
    packs = group_by((span for span in spans if span.process), lambda span: span.process)
    seconds = {pack[0].process: _most(span.seconds for span in pack) for pack in packs}
    holders = defaultdict(list)
    for first, *_ in packs:
        for card in first.cards:
            holders[card].append((first, seconds[first.process] or 0))
    gpu_seconds: dict[str | None, float] = defaultdict(float)
    for card in sorted(holders):
        _share_card(holders[card], gpu_seconds)

    shares: dict[str | None, Cost] = {None: Cost(0, 0, 0)}
    for pack in packs:
        process = pack[0].process
        wall = seconds[process]
        gpu = None if wall is None else gpu_seconds[process]
        whole = wall, gpu, _most(span.cpu_seconds for span in pack)
        shares[process] = Cost(*(None if part is None else part / len(pack) for part in whole))
    return [shares[span.process] for span in spans]


def _most(numbers: Iterable[float | None]) -> float | None:
    return max((number for number in numbers if number is not None), default=None)


def _share_card(holders: Sequence[tuple[Span, float]], totals: dict[str | None, float]) -> None:
    """Add each process's share of one GPU to its total. Each holder comes with its length."""
    events = []
    for span, seconds in holders:
        events += [(span.started, False, span), (span.started + seconds, True, span)]
    events.sort(key=lambda event: event[:2])
    share_so_far = 0.0  # what a process would have had, if it had been there from the start
    holding = 0
    previous = -math.inf
    for time, is_end, span in events:
        if holding:
            share_so_far += (time - previous) / holding
        previous = time
        totals[span.process] += share_so_far if is_end else -share_so_far
        holding += -1 if is_end else 1
