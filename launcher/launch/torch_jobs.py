"""Whether a launch would start jobs that train with torch."""

from ..gpus.torch_check import trains_with_torch
from ..state.study import Study
from .drafts import Draft


def needs_torch_check(draft: Draft, study: Study) -> bool:
    """Return whether this launch would start a torch job that has not asked for the CPU."""
    if not trains_with_torch(draft.newest.program):
        return False
    jobs = (job for batch in draft.batches for job in batch.jobs)
    ids = [job.id for job in jobs if "cpu" not in job.params.values()]
    attempts = study.look().at(draft.folder).last_attempts(ids).values()
    return any(draft.redo or last.needs_attempt for last in attempts)
