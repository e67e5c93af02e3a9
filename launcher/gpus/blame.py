"""Deciding whether a failure on a GPU was the fault of the job, or of the GPU and its other users.

The job is tried again on another GPU, or with more memory, and what it does there settles it.
"""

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
_DEVICE_ERROR = re.compile(r"cuda|cublas|cudnn|nccl|\bgpu\b|\becc\b|\bxid\b", re.IGNORECASE)
_JOB_FAULT_EXIT_CODES = (126, 127, 128 + signal.SIGKILL)  # it could not start, or was killed
_TAIL_LINES = 30
_EARLY_FAILURE_SECONDS = 120
_MOST_CARDS_TRIED = 4
_FULL_MIB = 1024
_WHOLE_CARD_FRACTION = 0.8  # a job that had this much to itself needs more than there is


def demand_of(attempt: Attempt) -> Demand:
    """Return what an attempt must get from its GPUs, after the way that the one before it ended."""
    for earlier in itertools.islice(attempt.earlier(), 1):
        outcome = earlier.read_outcome()
        if outcome and outcome.retry_at and outcome.demand:
            return outcome.demand
    return Demand()


class Stay(NamedTuple):
    """A job's time on its GPUs."""

    gpus: Sequence[Gpu]
    """These are the GPUs as they were when the job started."""
    jobs: int
    """This is the most jobs that any of the GPUs had, including this job."""
    since: float


def is_full(gpu: Gpu) -> bool:
    """Return whether the GPU is known to have almost no free memory."""
    return gpu.free_mib is not None and gpu.free_mib < min(_FULL_MIB, (gpu.total_mib or 0) / 10)


def excuse(
    outcome: Outcome, log: str, stay: Stay, demand: Demand, cards: Mapping[Gpu, Card]
) -> Demand | None:
    """Decide whether a failed job gets another attempt that does not count as a retry.

    Return what that attempt must get from its GPUs, or None if the fault is the job's.
    `cards` has every GPU as it is now, with its record.
    """
    tail = "\n".join(last_lines(log)[-_TAIL_LINES:])
    job_uuids = {gpu.uuid for gpu in stay.gpus}
    gpus_now = [gpu for gpu in cards if gpu.uuid in job_uuids]
    if len(gpus_now) < len(job_uuids) or any(gpu.fault for gpu in gpus_now):
        return demand
    error = outcome.error or ""
    if outcome.exit_code in _JOB_FAULT_EXIT_CODES or error.startswith(("timeout", "no output")):
        return None
    has_failed_early = time.monotonic() - stay.since < _EARLY_FAILURE_SECONDS
    if _OUT_OF_MEMORY.search(tail):
        return _with_more_room(stay, demand, gpus_now, cards)
    if has_failed_early or _DEVICE_ERROR.search(tail):
        return _on_other_gpus(error or f"exit code {outcome.exit_code}", demand, job_uuids, cards)
    return None


def _on_other_gpus(
    error: str, demand: Demand, job_uuids: set[str], cards: Mapping[Gpu, Card]
) -> Demand | None:
    """Return a demand that avoids the job's GPUs, or None if trying others would show nothing."""
    died_on = {**demand.died_on, **dict.fromkeys(job_uuids, error)}
    untried = [
        gpu
        for gpu, card in cards.items()
        if not (gpu.fault or card.is_aside or gpu.uuid in died_on)
    ]
    are_sound = all(card.is_sound for gpu, card in cards.items() if gpu.uuid in job_uuids)
    if demand.died_on and are_sound:  # it has failed again, on GPUs that are known to work
        return None
    if len(died_on) >= _MOST_CARDS_TRIED * len(job_uuids) or len(untried) < len(job_uuids):
        return None
    return replace(demand, died_on=died_on)


def _with_more_room(
    stay: Stay, demand: Demand, gpus_now: Sequence[Gpu], cards: Mapping[Gpu, Card]
) -> Demand | None:
    """Return a demand for fewer neighbours or more memory, or None if the job had a whole GPU."""
    largest_mib = max(gpu.total_mib or 0 for gpu in cards if not gpu.fault)
    whole_mib = int(_WHOLE_CARD_FRACTION * largest_mib)
    free_mib = min(gpu.free_mib or 0 for gpu in (*stay.gpus, *gpus_now))
    if stay.jobs > 1:
        return replace(demand, cap=stay.jobs // 2)
    if free_mib >= whole_mib:
        return None
    doubled_mib = 2 * max(free_mib, demand.mib)
    wanted_mib = max(doubled_mib, free_mib + whole_mib // 4)
    return replace(demand, mib=min(whole_mib, wanted_mib), cap=1)
