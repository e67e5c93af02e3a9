"""The one path from drafts to their backends, for a launch, a rerun and steering."""

import contextlib
import functools
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..backends.protocol import Backend, HostsChecked, Options, Started, Waiting
from ..backends.registry import (
    LOCAL,
    SSH,
    by_backend,
    open_backend,
    open_study,
    refresh,
    remote_backends,
)
from ..errors import SweepError
from ..launch.drafts import Draft, plan_of
from ..launch.present import record_present_settings
from ..launch.reconciling import brought_up_to_date, only_as_needed, refuse_to_repeat_a_search
from ..launch.relaunching import on_this_machine
from ..launch.settling import is_spare
from ..launch.stops import void_other_copies, withdraw_on_hosts
from ..loading.experiment import Experiment
from ..loading.request import Request
from ..records.plans import Plan, planned
from ..runtime import gc_paused, log
from ..state.copies import Stages, best_copies, read_stages
from ..state.reasons import why_unfinished
from ..state.states import FINISHED, JobStatus, StateName
from ..store.folder import RunFolder
from ..store.plans import read_plans, session_name
from ..text import near_path
from .advice import advice
from .waiting import Awaited, wait_for

if TYPE_CHECKING:
    from ..results.searches import RungSummary
    from ..results.settling import Comparison


@dataclass(frozen=True)
class Launch:
    """What a launch did."""

    ok: bool
    """Every place has started its part.

    If the launch was waited for, every job is also finished, and every search has a winner.
    """
    folder: str
    """This is the run folder of the last stage."""
    ids: list[str] = field(repr=False)
    """These are all of its jobs in every stage, with those that were already done or running."""
    starts: list[Started]
    counts: Counter[StateName] | None = None
    """If it was waited for, this counts its jobs by the state that they ended in."""
    requests: Sequence[Request] = field(default=(), repr=False)
    """If the jobs came from an experiment's grids, this says what was asked of each stage."""
    _script: Callable[[], str | None] = field(default=lambda: None, repr=False)

    @property
    def request(self) -> Request | None:
        """This is the request of the last stage."""
        return self.requests[-1] if self.requests else None

    @property
    def script(self) -> str | None:
        """After a dry run, this is the batch script that a scheduler would get."""
        return self._script()

    @property
    def rungs(self) -> "list[RungSummary]":
        """This is what one task's search is expected to run, in the first sweep with `tune`."""
        wanted = (request for request in self.requests if request.wanted is not None)
        return next(filter(None, map(expected_rungs, wanted)), [])

    @property
    def granted(self) -> int:
        """This is the number of jobs that have a new attempt."""
        return sum(started.granted for started in self.starts)


def expected_rungs(request: Request) -> "list[RungSummary]":
    tuning = request.grid.tuning
    if not (tuning and request.jobs) or tuning.settle:
        return []
    from ..results.searches import forecast

    return forecast(plan_of(request), [planned(job, None) for job in request.jobs])


def planned_comparisons(request: Request) -> "list[Comparison]":
    """Return the comparisons that a request with `settle` is for, as they are before any seed."""
    tuning = request.grid.tuning
    if not (tuning and tuning.settle):
        return []
    from ..results.settling import sides_of

    return [sides.compare({}, (), "") for sides in sides_of(tuning.settle, request.jobs)]


class Part(NamedTuple):
    """The jobs of one stage that go to one backend."""

    backend: str
    draft: Draft
    ids: list[str]
    """These include the jobs of a search that is over, which the draft may leave out."""


def parts_of(
    folder: RunFolder,
    chosen: Sequence[JobStatus],
    options: Options,
    make_draft: Callable[[Sequence[JobStatus]], Draft],
) -> list[Part]:
    """Return the parts that launch these jobs again, each on the backend where it ran."""
    if not chosen:
        return []
    places = {LOCAL: list(chosen)}
    if options.tmux and not options.only_plan:
        places = by_backend(folder, chosen)
    parts = []
    for backend, statuses in places.items():
        draft = make_draft(statuses)
        if backend == LOCAL and any(status.is_remote for status in statuses):
            draft = make_draft(_on_this_disk(statuses, draft.redo))
        if backend != SSH and draft.experiment is None:
            draft = on_this_machine(draft)
        ids = dict.fromkeys([*(status.job.id for status in statuses), *draft.job_ids])
        parts.append(Part(backend, draft, list(ids)))
    return parts


def launch(parts: Sequence[Part], options: Options, wait: bool = False) -> Launch:
    """Launch the parts, in which each stage comes after those that it needs.

    Every backend checks its part before any of them starts.
    """
    last = parts[-1].draft
    if sys.platform != "linux" and not options.dry_run:
        raise SweepError(f"a launch needs Linux, and this machine is {sys.platform}.")
    if options.output and all(part.backend != LOCAL for part in parts):
        raise SweepError("these jobs run elsewhere, so there is no tmuxp file. Drop -o.")
    starts: list[Started] = []
    options = _recording(options, last, starts)
    requests = [part.draft.request for part in parts if part.draft.request]
    last_stages = _last_stages(parts)
    backends = [
        open_backend(part.backend, part.draft.folder, _for_stage(part.draft, last_stages, options))
        for part in parts
    ]
    for backend, part in zip(backends, parts, strict=True):
        backend.check(part.draft)
    if options.dry_run:
        if any(folder.exists() for folder in last_stages):
            stages = read_stages(open_study().look(), [part.draft.folder for part in parts])
            for warning in advice([part.draft for part in parts], stages):
                log.warning(warning)
        script = functools.partial(_scripts, backends, parts)
        return Launch(True, last.folder.path, _ids(parts), [], None, requests, script)

    parts = _in_one_session(_reconciled(parts))
    for part in parts:
        if part.draft.request:
            record_present_settings(part.draft.request)
    ended = _start(parts, backends, options, wait)
    ok = not any(started.failures for started in starts)
    if ended is None:
        return Launch(ok, last.folder.path, _ids(parts), starts, None, requests)
    for warning in _blocked_comparisons(ended):
        log.warning(warning)
    counts = _count_endings(parts, ended)
    no_winners = list(_without_winners(ended))
    for reason in no_winners:
        log.warning(reason)
    every = (status for statuses in ended.values() for status in statuses)
    are_finished = all(status.is_finished or _is_left_over(status) for status in every)
    ok = ok and are_finished and counts.keys() <= FINISHED and not no_winners
    return Launch(ok, last.folder.path, _ids(parts), starts, counts, requests)


def _recording(options: Options, last: Draft, starts: list[Started]) -> Options:
    """Return the options that the backends get. Each `Started` is added to `starts`."""

    def note(event: HostsChecked | Started | Waiting) -> None:
        if isinstance(event, Started):
            starts.append(event)
            for text in event.notes:
                log.warning(text)
        options.progress(event)

    output = None
    if options.tmux and options.writes_file:
        output = options.output or (last.experiment or Experiment).output
    return replace(options, progress=note, output=output, warn=functools.cache(log.warning))


def _start(
    parts: Sequence[Part], backends: Sequence[Backend], options: Options, wait: bool
) -> Stages | None:
    """Start every part. If the launch waits, return its jobs as they have ended."""
    pairs = [(backend, part.draft) for backend, part in zip(backends, parts, strict=True)]
    for backend_class in dict.fromkeys(type(backend) for backend in backends):
        backend_class.arrange([pair for pair in pairs if type(pair[0]) is backend_class])
    with contextlib.ExitStack() as started:
        for backend, draft in pairs:
            started.enter_context(_closing(backend))
            backend.start(draft)
        if options.echo and not options.tmux:  # the workers show their own progress
            started.close()
        if wait or not options.tmux:
            return wait_for(_awaited(parts, backends), options.progress)
    return None


def _on_this_disk(chosen: Sequence[JobStatus], redo: bool) -> list[JobStatus]:
    """Return the jobs on this disk, or raise SweepError if one on a host's would have to run."""
    local = [status for status in chosen if not status.is_remote]
    remote = [status for status in chosen if status.is_remote]
    if local and not redo:
        remote = [status for status in remote if not status.is_finished]
    if remote:
        hosts = ", ".join(sorted({status.host or "" for status in remote}))
        raise SweepError(
            f"these jobs lie on the disks of {hosts}. `run` and `rerun` start "
            "them there, without --no-tmux. To run them here, launch the experiment file."
        )
    return local


def _last_stages(parts: Sequence[Part]) -> list[RunFolder]:
    """Return the launch's run folders that no later part of it needs."""
    last: dict[RunFolder, None] = {}
    for part in parts:
        for place in part.draft.newest.needs.values():
            last.pop(part.draft.folder.beside(place), None)
        last[part.draft.folder] = None
    return list(last)


def _for_stage(draft: Draft, last_stages: Sequence[RunFolder], options: Options) -> Options:
    """Keep a stage that asks for no GPU on the CPU, unless the launch's GPUs can only be for it."""
    is_on_cpu = last_stages != [draft.folder] and draft.newest.resources.gpu_names == []
    if is_on_cpu and (options.gpus or options.hosts):
        return replace(options, gpus=[])
    return options


def _scripts(backends: Sequence[Backend], parts: Sequence[Part]) -> str | None:
    scripts = (backend.script(part.draft) for backend, part in zip(backends, parts, strict=True))
    return "\n".join(filter(None, scripts)) or None


def _ids(parts: Sequence[Part]) -> list[str]:
    return [job_id for part in parts for job_id in part.ids]


def _reconciled(parts: Sequence[Part]) -> Sequence[Part]:
    """Take account of what other backends hold, and tell them what this launch replaces."""
    study = open_study()
    for part in parts:
        draft = part.draft
        if draft.redo:
            void_other_copies(study, draft.folder, draft.statuses, draft.kept_copies)
    if not parts[-1].draft.request:
        return parts
    name = parts[-1].backend
    folders = [part.draft.folder for part in parts]
    used = (pair for folder in folders for pair in remote_backends(folder).items())
    for trouble in refresh(backend for other, backend in used if other != name):
        log.warning(trouble)
    with gc_paused():
        stages = read_stages(study.look(), folders)
        drafts = [part.draft for part in parts]
        whole = [brought_up_to_date(draft, stages[draft.folder], drafts) for draft in drafts]
        needed = only_as_needed(whole, is_on_this_disk=name != SSH)
    if name != SSH:
        for draft in needed:
            refuse_to_repeat_a_search(draft, stages[draft.folder])
    for warning in advice(drafts, stages):
        log.warning(warning)
    reconciled = []
    for part, before, draft in zip(parts, whole, needed, strict=True):
        withdraw_on_hosts(draft.folder, draft.plan, draft.statuses)
        dropped = set(before.job_ids).difference(draft.job_ids)
        reconciled.append(Part(name, draft, [job for job in part.ids if job not in dropped]))
    return reconciled


def _in_one_session(parts: Sequence[Part]) -> Sequence[Part]:
    """Give several stages one tmux session, in which only the last stages have monitors."""
    if len({part.draft.folder for part in parts}) == 1:
        return parts
    last = parts[-1].draft
    title = Path(last.plan.study).stem if last.plan.study else last.folder.name
    name = session_name(title, os.urandom(3).hex())

    def in_session(plan: Plan) -> Plan:
        return replace(plan, tmux_session=name)

    def without_monitors(plan: Plan) -> Plan:
        return replace(in_session(plan), session=replace(plan.session, monitors=[]))

    final_part = {part.draft.folder: number for number, part in enumerate(parts)}
    monitored = {final_part[folder] for folder in _last_stages(parts)}
    changed = []
    for number, part in enumerate(parts):
        change = in_session if number in monitored else without_monitors
        changed.append(part._replace(draft=part.draft.with_plans(change)))
    return changed


def _awaited(parts: Sequence[Part], backends: Sequence[Backend]) -> dict[RunFolder, Awaited]:
    awaited = {}
    last_stages = _last_stages(parts)
    for folder in dict.fromkeys(backend.folder for backend in backends):
        of_stage = [part for part in parts if part.draft.folder == folder]
        names = {part.backend for part in of_stage}
        others = {LOCAL: open_backend(LOCAL, folder)}
        # A launch for this machine alone waits on what other places hold only if it needs that.
        if names != {LOCAL} or folder not in last_stages:
            others |= remote_backends(folder)
        asked = [backend for name, backend in others.items() if name not in names]
        asked += [backend for backend in backends if backend.folder == folder]
        awaited[folder] = Awaited(set(_ids(of_stage)), asked)
    return awaited


def _count_endings(parts: Sequence[Part], stages: Stages) -> Counter[StateName]:
    """Count the launch's jobs by their state, and warn of what has kept some from ending."""
    counts: Counter[StateName] = Counter()
    for folder, statuses in stages.items():
        for reason in why_unfinished(folder, statuses):
            log.warning(reason)
        wanted = (status for status in statuses if not (status.is_reserve or is_spare(status)))
        counts.update(status.state.name for status in wanted)
        missing = _never_listed([part for part in parts if part.draft.folder == folder], statuses)
        if missing:
            counts["pending"] += len(missing)
    return counts


def _never_listed(parts: Sequence[Part], statuses: Sequence[JobStatus]) -> set[str]:
    """Return a stage's jobs that were to run and have no status, as when a host refused them."""
    missing = set(_ids(parts)).difference(status.job.id for status in statuses)
    if not missing:
        return missing
    first = parts[0].draft
    jobs = [job for part in parts for batch in part.draft.batches for job in batch.jobs]
    jobs += [job for part in parts if part.draft.request for job in part.draft.request.jobs]
    searches = {status.job.role.search for status in statuses if status.job.role}
    unasked = (job.id for job in jobs if job.role and job.role.search in searches)
    withdrawn = (job_id for plan in read_plans(first.folder) for job_id in plan.withdrawn)
    return missing.difference(unasked, withdrawn)


def _is_left_over(status: JobStatus) -> bool:
    """Return whether `settle` has finished a task without any need of this job."""
    return is_spare(status) and not status.is_undecided


def _blocked_comparisons(stages: Stages) -> Iterator[str]:
    for folder, statuses in stages.items():
        if any(status.plan.settling for status in statuses):
            from ..results.settling import comparisons_of

            everything = best_copies(open_study().look(), folder)
            for comparison in comparisons_of(everything, {}, near_path(folder.path)):
                if comparison.blocked:
                    yield f"Open: {comparison.name}. {comparison.blocked}"


def _without_winners(stages: Stages) -> Iterator[str]:
    for folder, statuses in stages.items():
        tuned = (status for status in statuses if not status.plan.settling)
        names = {status.job.role.search for status in tuned if status.job.role}
        if names:
            from ..results.searches import searches_of, why_no_winner
            from ..results.settling import without_settling

            # All of the folder's jobs are read, because a rerun may await only part of a search.
            searches = searches_of(without_settling(best_copies(open_study().look(), folder)))
            awaited = (search for search in searches if search.task in names)
            yield from why_no_winner(folder.name, awaited)


@contextlib.contextmanager
def _closing(backend: Backend) -> Iterator[None]:
    failed = True
    try:
        yield
        failed = False
    finally:
        backend.close(failed)
