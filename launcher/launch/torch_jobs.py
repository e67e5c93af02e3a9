"""Whether a launch would start jobs that train with torch."""

from ..gpus.torch_check import trains_with_torch
from ..state.status import last_attempts_of
from .drafts import Draft


def needs_torch_check(draft: Draft) -> bool:
    """Return whether this launch would start a torch job that has not asked for the CPU."""
    jobs = [job for batch in draft.batches for job in batch.jobs]
    ids = [job.id for job in jobs if "cpu" not in job.params.values()]
    if not ids or not trains_with_torch(draft.newest.program):
        return False
    attempts = last_attempts_of(draft.folder, ids).values()
    return draft.redo or any(last.needs_attempt for last in attempts)
