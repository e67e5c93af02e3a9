"""How long a setting's jobs take, and how much GPU memory. Losing these loses no work."""

import contextlib
import hashlib
from dataclasses import dataclass

from ..records.plans import Plan, PlannedJob
from .encoding import read_record, write_record
from .folder import RunFolder

_SHORTEST_WORTH_ORDERING = 1.0


@dataclass(frozen=True)
class _Hint:
    seconds: float | None = None
    mib: int = 0


def known_seconds(folder: RunFolder, plan: Plan, job: PlannedJob) -> float | None:
    """Return the longest that a done job took, of those that differ from this one only in seed."""
    if not _has_seed(plan, job):
        return None
    return _read(folder.durations, plan, job).seconds


def note_seconds(folder: RunFolder, plan: Plan, job: PlannedJob, seconds: float) -> None:
    if seconds <= _SHORTEST_WORTH_ORDERING or not _has_seed(plan, job):
        return
    # The longest is kept, because an attempt that resumed from a checkpoint did only part.
    if seconds > (known_seconds(folder, plan, job) or 0):
        with contextlib.suppress(OSError):
            write_record(_path(folder.durations, plan, job), _Hint(seconds=seconds))


def known_peak(folder: RunFolder, plan: Plan, job: PlannedJob) -> int:
    """Return the most MiB that any seed of the job's setting has held on a GPU, or 0."""
    return _read(folder.peaks, plan, job).mib


def note_peak(folder: RunFolder, plan: Plan, job: PlannedJob, mib: int) -> None:
    if mib and mib > known_peak(folder, plan, job):
        with contextlib.suppress(OSError):
            write_record(_path(folder.peaks, plan, job), _Hint(mib=mib))


def _has_seed(plan: Plan, job: PlannedJob) -> bool:
    return not job.coordinates.keys().isdisjoint(plan.seed_keys)


def _read(parent: str, plan: Plan, job: PlannedJob) -> _Hint:
    return read_record(_path(parent, plan, job), _Hint) or _Hint()


def _path(parent: str, plan: Plan, job: PlannedJob) -> str:
    group = ascii(plan.group_of(job)).encode()
    return f"{parent}/{hashlib.sha256(group).hexdigest()[:16]}"
