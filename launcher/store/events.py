"""What workers note for each other: failures, halts, packing, and the sweep's end."""

import contextlib
import os
from dataclasses import dataclass

from ..records.plans import Plan
from . import files
from .encoding import read_record, write_record
from .folder import RunFolder
from .plans import plan_ids

PACK_VARIABLE = "GEN_SWEEP_PACK"
NO_METRIC = "There is no metric to tune by: no more jobs start."
TAKES_NO_PACKS = (
    f"The program has not read {PACK_VARIABLE}, so each job runs as a process of its own. "
    "If it does not take packs, remove pack from the sweep."
)


def note_failure(folder: RunFolder, plan_id: str, job_id: str) -> None:
    """Count a job against its plan's `max_failures`."""
    files.replace(f"{folder.events}/{plan_id}.{job_id}.failed", [])


def halt_tuning(folder: RunFolder, plan_id: str, why: str) -> None:
    """Have a tuned plan start no more jobs."""
    files.replace(f"{folder.events}/{plan_id}.halted", [why])


def why_halted(folder: RunFolder, plan: Plan) -> str | None:
    """Return a sentence that says why the plan starts no more jobs, or None if it goes on."""
    halted = f"{folder.events}/{plan.id}.halted"
    if plan.tuning and os.path.exists(halted):
        return os.fsdecode(files.read(halted)) or NO_METRIC
    if plan.policy.max_failures is None:
        return None
    names = files.names(folder.events)
    failures = sum(name.startswith(f"{plan.id}.") and name.endswith(".failed") for name in names)
    if failures < plan.policy.max_failures:
        return None
    return f"Reached max_failures={plan.policy.max_failures}: no more jobs start."


def note_packing(folder: RunFolder, plan_id: str, takes_packs: bool) -> None:
    """Record whether the plan's program has been seen to read its pack."""
    if takes_packs:
        path = f"{folder.events}/{plan_id}.packs"
    else:
        path = f"{folder.events}/{plan_id}.unpacked"
    if not os.path.exists(path):
        with contextlib.suppress(OSError):  # the next pack shows it again
            files.replace(path, [])


def takes_packs(folder: RunFolder, plan_id: str) -> bool | None:
    """Say whether the program reads packs, or return None if that is unknown.

    One result from the program proves that it does.
    """
    if os.path.exists(f"{folder.events}/{plan_id}.packs"):
        return True
    if os.path.exists(f"{folder.events}/{plan_id}.unpacked"):
        return False
    return None


def ignores_packs(folder: RunFolder, plan: Plan) -> bool:
    """Say whether the plan asks for packs, and its program has been seen not to read them."""
    return plan.resources.pack > 1 and takes_packs(folder, plan.id) is False


@dataclass(frozen=True)
class _Failure:
    error: str


def note_on_finish_failure(folder: RunFolder, plan_id: str, text: str) -> None:
    write_record(f"{folder.events}/{plan_id}.on_finish", _Failure(text))


def on_finish_failure(folder: RunFolder) -> str | None:
    """Return how `on_finish` failed after the newest launch, if it did."""
    for plan_id in plan_ids(folder)[-1:]:
        failure = read_record(f"{folder.events}/{plan_id}.on_finish", _Failure)
        if failure:
            return failure.error
    return None


def claim_ending(folder: RunFolder, newest_plan_id: str) -> bool:
    """Say whether the caller is the one to run `on_finish`. A newer plan allows it once more."""
    return files.create_once(f"{folder.events}/{newest_plan_id}.finished", "")
