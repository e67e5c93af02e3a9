"""What a launch must know of `settle`: which jobs it has no use for, and whether it has more."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..parameters.jobs import Job
from ..records.plans import Plan, PlannedJob
from ..state.states import JobStatus
from ..tuning.rules.settle import Settle
from ..tuning.standings import Standings


def is_spare(status: JobStatus) -> bool:
    """Return whether `settle` has not asked for a job, which is neither done nor running.

    An earlier launch without `settle` may have left it stopped or failed. That is no failure now.
    """
    if not (status.plan.settling and status.search) or status.is_done or status.is_running:
        return False
    return not status.search.trial.asked


def with_more_to_run(
    plan: Plan, jobs: Iterable[Job | PlannedJob], statuses: Sequence[JobStatus]
) -> set[str]:
    """Return the ids of the plan's searches in which `settle` would ask for another seed.

    Such a search may have been closed, because the user stopped a seed before it had started.
    """
    if not plan.settling:
        return set()
    trials = {status.job.id: status.search.trial for status in statuses if status.search}
    by_search = defaultdict(list)
    for job in jobs:
        by_search[plan.unit(job)].append(job)
    search_ids = set()
    for search_id, members in by_search.items():
        standings = Standings(plan.search_setup, members)
        standings.update(trials, trials)
        if Settle(standings).next():
            search_ids.add(search_id)
    return search_ids
