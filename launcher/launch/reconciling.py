"""Fitting a launch of an experiment to what its run folders already hold."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..loading.request import Request
from ..planning.shares import EVERY_SHARE
from ..planning.stages import Unit, needed_by
from ..records.plans import Plan
from ..state.grids import Flags, TodaysGrids
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..store.plans import read_jobs, read_plans
from ..text import count, near_path
from .drafts import Batch, Draft


def brought_up_to_date(
    draft: Draft, statuses: Sequence[JobStatus], launch: Sequence[Draft]
) -> Draft:
    """Return a draft that knows the sweep's state, and withdraws the jobs that an edit removed.

    `launch` has all the drafts that start together, of which several may be for this stage.
    """
    request = draft.request
    assert request
    notes = _share_warnings(draft)
    withdrawn = _removed_by_edit(draft.folder, statuses, request)
    if withdrawn:
        spared = {job for each in launch if each.folder == draft.folder for job in each.job_ids}
        withdrawn = [job_id for job_id in withdrawn if job_id not in spared]
    if withdrawn:
        notes.append(
            f"Withdrew {count(len(withdrawn), 'pending job')} that the grid no longer has."
        )
    if draft.plan.tuning:  # a search takes over what a plain launch has yet to start
        launched = set(draft.job_ids)
        plain = (status.job.id for status in statuses if status.is_pending and not status.search)
        withdrawn += filter(launched.__contains__, plain)
    draft = draft.with_plans(lambda plan: replace(plan, withdrawn=withdrawn))
    return replace(draft, statuses=statuses, notes=notes).without_finished_searches()


def only_as_needed(drafts: Sequence[Draft], is_on_this_disk: bool) -> list[Draft]:
    """Return a launch's drafts with only the jobs that are wanted, or that later ones need.

    What has been deleted is not made again for jobs that are done. What lies on a host's own disk
    is made again if a job on this disk needs it.
    """
    fitted = [drafts[-1]]
    needed: set[Unit] = set()
    for draft in reversed(drafts[:-1]):
        assert draft.request
        needed |= _needs_of_unsettled(fitted[-1], is_on_this_disk)
        units = {unit for stage, unit in needed if stage == draft.request.name}
        fitted.append(_as_needed(draft, units, is_on_this_disk))
    return fitted[::-1]


def refuse_to_repeat_a_search(draft: Draft, statuses: Iterable[JobStatus]) -> None:
    """Raise SweepError if a launch on this disk would start a search anew that a host has begun.

    Its workers could not see the host's scores, so they would run it all again, and might find
    another winner.
    """
    in_searches = {job.id for batch in draft.batches for job in batch.jobs if job.role}
    begun = (status for status in statuses if status.is_finished or status.is_running)
    hosts = sorted({s.disk for s in begun if s.disk and s.job.id in in_searches})
    if hosts:
        places = " and ".join(near_path(f"{draft.folder.hosts}/{name}") for name in hosts)
        raise draft.error(
            f"{draft.folder.name} has begun on the own disk of {', '.join(hosts)}, and here it "
            f"would start from the beginning. To go on with it, give --hosts {','.join(hosts)}. "
            f"To start it anew here, delete {places}."
        )


def _as_needed(draft: Draft, needed: Collection[str], is_on_this_disk: bool) -> Draft:
    """Return one stage's draft, given the ids of its jobs and searches that others need."""
    assert draft.request
    plan = draft.plan
    launched = set(draft.job_ids)
    on_other_disks = {
        status.job.id
        for status in draft.statuses
        if status.is_remote and status.plan.unit(status.job) in needed
    }
    if on_other_disks and is_on_this_disk:
        launched |= {job.id for job in draft.request.jobs if plan.unit(job) in needed}
        name = draft.request.name
        note = f"{name}: {count(len(on_other_disks), 'job')} of another disk must also run here."
        statuses = [status for status in draft.statuses if status.job.id not in on_other_disks]
        draft = replace(draft, statuses=statuses, notes=[*draft.notes, note])
    assert draft.request
    kept = {plan.unit(status.job) for status in draft.statuses}
    kept -= {plan.unit(status.job) for status in draft.statuses if status.last.is_deleted}
    kept.update(needed, map(plan.unit, draft.request.wanted or ()))
    jobs = [job for job in draft.request.jobs if job.id in launched and plan.unit(job) in kept]
    return replace(draft, batches=[Batch(plan, jobs)])


def _needs_of_unsettled(draft: Draft, is_on_this_disk: bool) -> set[Unit]:
    """Return the needs of the draft's jobs, less those of jobs that are done or a host's affair."""
    assert draft.request
    unsettled = set(draft.job_ids)
    for status in draft.statuses:
        if status.is_done or (status.is_remote and status.is_live and is_on_this_disk):
            unsettled.discard(status.job.id)
    return needed_by(job for job in draft.request.jobs if job.id in unsettled)


def _removed_by_edit(
    folder: RunFolder, statuses: Iterable[JobStatus], request: Request
) -> list[str]:
    """Return the pending jobs that this file, with the flags of their launch, no longer gives."""
    pending = [status for status in statuses if status.pending_plan]
    if not pending:
        return []
    launched = {job.id for job in request.grid.jobs}
    these_flags = Flags(request.overrides, request.search, request.trials).key
    grids = TodaysGrids(request.as_written)
    removed = []
    for status in pending:
        plan = status.entry.granting_plan
        if not _is_of_this_file(plan, grids) or status.job.id in launched:
            continue
        flags = Flags.of(plan)
        ids: set[str] | None = launched
        if flags.key != these_flags:
            ids = grids.ids_under(flags)
        # If the file no longer works with those flags we cannot tell, and keeping does less harm.
        if ids is not None and status.job.id not in ids:
            removed.append(status.job.id)
    if not removed:
        return []
    wanted = _wanted_by_other_files(folder, grids)
    return [job_id for job_id in removed if job_id not in wanted]


def _is_of_this_file(plan: Plan, grids: TodaysGrids) -> bool:
    """Say whether this experiment launched a plan, perhaps under a name that it had before."""
    origin, experiment = plan.origin.experiment, grids.experiment
    was_file = origin.endswith((".py", ".yaml", ".yml", ".json"))
    is_renamed = was_file and experiment.is_file and not grids.is_of_another_file(plan)
    return origin == experiment.origin or is_renamed


def _wanted_by_other_files(folder: RunFolder, grids: TodaysGrids) -> set[str]:
    """Return the jobs that another file with this name has launched, and has not withdrawn."""
    by_file: dict[str, set[str]] = {}
    for plan in filter(grids.is_of_another_file, read_plans(folder)):
        ids = by_file.setdefault(plan.origin.experiment, set())
        ids.difference_update(plan.withdrawn)
        ids.update(job.id for job in read_jobs(folder, plan.id))
    return set().union(*by_file.values())


def _share_warnings(draft: Draft) -> list[str]:
    origin = draft.plan.origin
    index, total = origin.share
    if index == EVERY_SHARE:
        return []
    shared_out = [plan for plan in read_plans(draft.folder) if plan.origin.share[0] != EVERY_SHARE]
    if not shared_out:
        return []
    last = shared_out[-1]
    if last.origin.grid_digest != origin.grid_digest:
        what = "The grid"
    elif last.origin.share[1] != total:
        what = "-tn"
    elif last.origin.shared_with != origin.shared_with:
        what = "The study"
    else:
        return []
    assert draft.request
    today = {job.id for job in draft.request.grid.jobs}
    if today.isdisjoint(job.id for job in read_jobs(draft.folder, last.id)):
        return []
    return [
        f"{what} has changed since the last launch, and so have the shares. Launch every share "
        "again. A machine with its own disk may repeat jobs that another has done."
    ]
