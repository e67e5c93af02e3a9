"""Whose fault a failure on a GPU was. What the job does elsewhere, or with more room, tells."""

import itertools
import re
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..records.attempts import Demand, Outcome
from ..store.attempts import Attempt
from ..store.output import last_lines
from .cards import Card
from .nvidia_smi import Gpu

_OUT_OF_MEMORY = re.compile(
    r"(cuda|gpu|hip)\b.{0,40}out.of.memory|OutOfMemoryError|CUDA_ERROR_OUT_OF_MEMORY"
    r"|ALLOC_FAILED|RESOURCE_EXHAUSTED|ResourceExhausted|cudaErrorMemoryAllocation",
    re.IGNORECASE,
)
_OF_THE_DEVICE = re.compile(r"cuda|cublas|cudnn|nccl|\bgpu\b|\becc\b|\bxid\b", re.IGNORECASE)
_NEVER_THE_CARDS = (126, 127, 128 + signal.SIGKILL)  # it could not start, or was killed
_TAIL_LINES = 30
_AT_ONCE_SECONDS = 120
_MOST_CARDS_TRIED = 4
_FULL_MIB = 1024
_WHOLE = 0.8  # of a card. A job that had this much alone needs more than there is


def demand_of(attempt: Attempt) -> Demand:
    """Return what an attempt must get from its GPUs, after the way that the one before it ended."""
    for earlier in itertools.islice(attempt.earlier(), 1):
        outcome = earlier.read_outcome()
        if outcome and outcome.retry_at and outcome.demand:
            return outcome.demand
    return Demand()


class Stay(NamedTuple):
    gpus: Sequence[Gpu]
    """As the job found them."""
    jobs: int
    """The most that one of them had, this one included."""
    since: float


def is_full(gpu: Gpu) -> bool:
    return gpu.free_mib is not None and gpu.free_mib < min(_FULL_MIB, (gpu.total_mib or 0) / 10)


def excuse(
    outcome: Outcome, log: str, stay: Stay, demand: Demand, cards: Mapping[Gpu, Card]
) -> Demand | None:
    """What an attempt that costs no retry should have, or None if the fault is the job's."""
    tail, own = "\n".join(last_lines(log)[-_TAIL_LINES:]), {gpu.uuid for gpu in stay.gpus}
    now = [gpu for gpu in cards if gpu.uuid in own]
    if len(now) < len(own) or any(gpu.fault for gpu in now):
        return demand
    if outcome.exit_code in _NEVER_THE_CARDS or (outcome.error or "").startswith(
        ("timeout", "no output")
    ):
        return None
    is_at_once = time.monotonic() - stay.since < _AT_ONCE_SECONDS
    if _OUT_OF_MEMORY.search(tail):
        return _with_more_room(stay, demand, now, cards)
    if not (is_at_once or _OF_THE_DEVICE.search(tail)):
        return None
    died_on = {
        **demand.died_on,
        **dict.fromkeys(own, outcome.error or f"exit code {outcome.exit_code}"),
    }
    others = [
        gpu
        for gpu, card in cards.items()
        if not (gpu.fault or card.is_aside or gpu.uuid in died_on)
    ]
    has_failed_on_a_sound_one = demand.died_on and all(cards[gpu].is_sound for gpu in now)
    if has_failed_on_a_sound_one or len(died_on) >= _MOST_CARDS_TRIED * len(own):
        return None
    if len(others) < len(own):
        return None
    return replace(demand, died_on=died_on)


def _with_more_room(
    stay: Stay, demand: Demand, now: Sequence[Gpu], cards: Mapping[Gpu, Card]
) -> Demand | None:
    whole = int(_WHOLE * max(gpu.total_mib or 0 for gpu in cards if not gpu.fault))
    room = min(gpu.free_mib or 0 for gpu in (*stay.gpus, *now))
    if stay.jobs > 1:
        return replace(demand, cap=stay.jobs // 2)
    if room >= whole:
        return None
    return replace(demand, mib=min(whole, max(2 * max(room, demand.mib), room + whole // 4)), cap=1)
