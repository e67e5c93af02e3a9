"""What workers note for each other: durations, memory, failures, packing, and the sweep's end."""

import contextlib
import hashlib
import os

from . import files
from .files import json_line
from .folder import RunFolder
from .plans import Plan, PlannedJob

PACK_VARIABLE = "GEN_SWEEP_PACK"
TAKES_NO_PACKS = (
    f"The program has not read {PACK_VARIABLE}, so each job runs as a process of its own. "
    "If it does not take packs, remove pack from the sweep."
)

_SHORTEST_WORTH_ORDERING = 1.0


def known_seconds(folder: RunFolder, plan: Plan, job: PlannedJob) -> float | None:
    """The longest that a done job took, of those that differ from this one only in seed."""
    if job.coordinates.keys().isdisjoint(plan.seed_keys):
        return None
    seconds = (files.read_record(_group_path(folder.durations, plan, job)) or {}).get("seconds")
    return seconds if isinstance(seconds, float) else None


def note_seconds(folder: RunFolder, plan: Plan, job: PlannedJob, seconds: float) -> None:
    # The longest, because an attempt that resumed from a checkpoint did only part of the work.
    if seconds > _SHORTEST_WORTH_ORDERING and seconds > (known_seconds(folder, plan, job) or 0):
        with contextlib.suppress(OSError):  # only a hint
            files.replace(
                _group_path(folder.durations, plan, job), [json_line({"seconds": seconds})]
            )


def known_peak(folder: RunFolder, plan: Plan, job: PlannedJob) -> int:
    """The most MiB that any seed of its setting has held on a GPU, or 0."""
    mib = (files.read_record(_group_path(folder.peaks, plan, job)) or {}).get("mib")
    return mib if isinstance(mib, int) else 0


def note_peak(folder: RunFolder, plan: Plan, job: PlannedJob, mib: int) -> None:
    if mib and mib > known_peak(folder, plan, job):
        with contextlib.suppress(OSError):  # only a hint
            files.replace(_group_path(folder.peaks, plan, job), [json_line({"mib": mib})])


def _group_path(parent: str, plan: Plan, job: PlannedJob) -> str:
    group = ascii(plan.group_of(job)).encode()
    return f"{parent}/{hashlib.sha256(group).hexdigest()[:16]}"


def note_failure(folder: RunFolder, plan_id: str, job_id: str) -> None:
    files.replace(f"{folder.events}/{plan_id}.{job_id}.failed", [])


def note_halt(folder: RunFolder, plan_id: str) -> None:
    files.replace(f"{folder.events}/{plan_id}.halted", [])


def lacks_metric(folder: RunFolder, plan: Plan) -> bool:
    """Say whether tuning has halted because the script does not log the metric."""
    return bool(plan.tuning) and os.path.exists(f"{folder.events}/{plan.id}.halted")


def is_halted(folder: RunFolder, plan: Plan) -> bool:
    """Whether it has reached `max_failures`, or is tuning a script that lacks the metric."""
    if lacks_metric(folder, plan):
        return True
    if plan.policy.max_failures is None:
        return False
    names = files.names(folder.events)
    failures = sum(name.startswith(f"{plan.id}.") and name.endswith(".failed") for name in names)
    return failures >= plan.policy.max_failures


def note_packing(folder: RunFolder, plan_id: str, takes_packs: bool) -> None:
    path = f"{folder.events}/{plan_id}.{'packs' if takes_packs else 'unpacked'}"
    if not os.path.exists(path):
        with contextlib.suppress(OSError):  # the next pack shows it again
            files.replace(path, [])


def takes_packs(folder: RunFolder, plan_id: str) -> bool | None:
    """Whether the program reads packs, or None if unknown. One result from it proves it does."""
    if os.path.exists(f"{folder.events}/{plan_id}.packs"):
        return True
    return False if os.path.exists(f"{folder.events}/{plan_id}.unpacked") else None


def note_on_finish_failure(folder: RunFolder, plan_id: str, text: str) -> None:
    files.replace(f"{folder.events}/{plan_id}.on_finish", [json_line({"error": text})])


def on_finish_failure(folder: RunFolder, plan_id: str) -> str | None:
    return (files.read_record(f"{folder.events}/{plan_id}.on_finish") or {}).get("error")


def claim_ending(folder: RunFolder, newest_plan_id: str) -> bool:
    """Whether the caller is the one to run `on_finish`. A newer plan allows it once more."""
    return files.create_once(f"{folder.events}/{newest_plan_id}.finished", "")
