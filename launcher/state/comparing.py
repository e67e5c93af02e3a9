"""How the jobs that a run folder holds differ from those that its experiment gives today."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..parameters.jobs import Job
from ..records.plans import Plan, planned
from .facts import Entry, JobFacts
from .grids import Flags, TodaysGrids
from .resolve import resolve
from .states import JobStatus


class Comparison(NamedTuple):
    """One stage's launched jobs beside its grid."""

    new: Sequence[JobStatus] = ()
    """An edit has added these jobs since the last launch. Their state is "not launched"."""
    former: Collection[str] = ()
    """These are the ids of launched jobs that the grid no longer has."""
    unlaunched: int = 0
    """The grid has this many more jobs, which were left out, as `-idx` and `--where` do."""
    has_new_search: bool = False
    """An edit has changed a search's candidates or settings, which has not been launched since."""
    is_launched: bool = True
    """This is false for a sweep that has never been launched, while others of its study have."""


def compare(
    grids: TodaysGrids, plans: Sequence[Plan], default: Flags, statuses: Sequence[JobStatus]
) -> Comparison:
    """Compare a stage's grid with its launched jobs. `plans` are the folder's, oldest first."""
    if not plans:
        return Comparison()
    former = {status.job.id for status in statuses if not grids.gives(status, default)}
    flags = grids.main_flags(plans, default)
    if grids.ids_under(flags) is None:
        return Comparison(former=former)
    grid = grids.under(flags)
    is_edited = grids.is_edited(plans, flags)
    if grid.tuning:  # a search leaves most of its jobs unlaunched
        return Comparison(former=former, has_new_search=is_edited)
    launched = {status.job.id for status in statuses}
    missing = [job for job in grid.jobs if job.id not in launched]
    if not is_edited:
        return Comparison(former=former, unlaunched=len(missing))
    return Comparison([not_launched(job, plans[-1]) for job in missing], former)


def not_launched(job: Job, plan: Plan) -> JobStatus:
    """Return the status of a job that no plan lists. `plan` stands in for the one it would get."""
    return resolve(JobFacts(Entry(planned(job, None), plan, grant=None), workers="none"))
