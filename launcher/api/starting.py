"""The one path from drafts to their backends, for a launch, a relaunch, a rerun and steering."""

import contextlib
import dataclasses
import functools
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..backends.protocol import Backend, HostsChecked, Options, Started, Waiting
from ..backends.registry import LOCAL, by_backend, open_backend, refresh, remote_backends
from ..errors import SweepError
from ..launch.drafts import Draft, brought_up_to_date, from_request, from_statuses, only_as_needed
from ..launch.grants import planned
from ..launch.stops import void_other_copies, withdraw_on_hosts
from ..loading.experiment import Experiment
from ..loading.request import Request
from ..runtime import gc_paused, log
from ..state.idleness import why_held_back
from ..state.overview import Stages, read_overview, read_overviews
from ..state.status import FINISHED, JobStatus, State
from ..store.events import on_finish_failure
from ..store.folder import RunFolder
from ..store.plans import plan_ids, read_plans, session_name
from .waiting import Awaited, wait_for

if TYPE_CHECKING:
    from ..results.searches import RungSummary


@dataclass(frozen=True)
class Launch:
    """What a launch did."""

    ok: bool
    """Whether every place started its part. If it was waited for, also whether every job is
    finished, and every search has a winner."""
    folder: str
    """Of the last stage."""
    ids: list[str] = field(repr=False)
    """Of all its jobs in every stage, those that were already done or running among them."""
    starts: list[Started]
    counts: Counter[State] | None = None
    """Its jobs by the state that they ended in, if it was waited for."""
    request: Request | None = field(default=None, repr=False)
    _script: Callable[[], str | None] = field(default=lambda: None, repr=False)

    @property
    def script(self) -> str | None:
        """After a dry run, the batch script that a scheduler would get."""
        return self._script()

    @property
    def rungs(self) -> "list[RungSummary]":
        """With `tune`, what one task's search is expected to run."""
        return expected_rungs(self.request) if self.request else []

    @property
    def granted(self) -> int:
        """How many jobs have a new attempt."""
        return sum(started.granted for started in self.starts)


def expected_rungs(request: Request) -> "list[RungSummary]":
    if not (request.grid.tuning and request.jobs):
        return []
    from ..results.searches import forecast

    return forecast(from_request(request).plan, [planned(job, None) for job in request.jobs])


class Part(NamedTuple):
    """The jobs of one stage that go to one backend."""

    backend: str
    draft: Draft
    ids: list[str]
    """With those of a search that is over, which the draft may leave out."""


def parts_of(
    folder: RunFolder,
    chosen: Sequence[JobStatus],
    options: Options,
    redo: bool = False,
    set_aside: bool = False,
) -> list[Part]:
    """Each job by the plan in its status, which may differ from the stored one of that id."""
    chosen = [dataclasses.replace(status, granted_by=None) for status in chosen]
    if not chosen or (options.tmux and not options.only_plan):
        places = by_backend(folder, chosen)
    else:
        places = {LOCAL: chosen}
    parts = []
    for name, own in places.items():
        launched = _on_this_disk(own, redo) if name == LOCAL else own
        draft = from_statuses(folder, launched, redo, set_aside)
        ids = dict.fromkeys([*(status.job.id for status in own), *draft.job_ids])
        parts.append(Part(name, draft, list(ids)))
    return parts


def launch(parts: Sequence[Part], options: Options, wait: bool = False) -> Launch:
    """Each stage comes after those that it needs. Every backend checks before any starts."""
    last, starts = parts[-1].draft, []
    if sys.platform != "linux" and not options.dry_run:
        raise SweepError(f"a launch needs Linux, and this machine is {sys.platform}.")
    if options.output and all(part.backend != LOCAL for part in parts):
        raise SweepError("these jobs run elsewhere, so there is no tmuxp file. Drop -o.")

    def note(event: HostsChecked | Started | Waiting) -> None:
        if isinstance(event, Started):
            starts.append(event)
            for text in event.notes:
                log.warning(text)
        options.progress(event)

    output = options.output or (last.request.experiment if last.request else Experiment).output
    file = output if options.tmux and options.writes_file else None
    own = dataclasses.replace(
        options, progress=note, output=file, warn=functools.cache(log.warning)
    )
    backends = [open_backend(p.backend, p.draft.folder, _for(p.draft, last, own)) for p in parts]
    for backend, part in zip(backends, parts, strict=True):
        backend.check(part.draft)
    if options.dry_run:
        script = functools.partial(_scripts, backends, parts)
        return Launch(True, last.folder.path, _ids(parts), [], None, last.request, script)

    parts, stages = _in_one_session(_reconciled(parts)), None
    pairs = [(backend, part.draft) for backend, part in zip(backends, parts, strict=True)]
    for kind in dict.fromkeys(type(backend) for backend in backends):
        kind.arrange([pair for pair in pairs if type(pair[0]) is kind])
    with contextlib.ExitStack() as started:
        for backend, draft in pairs:
            started.enter_context(_closing(backend))
            backend.start(draft)
        if options.echo and not options.tmux:  # the workers show their own progress
            started.close()
        if wait or not options.tmux:
            stages = wait_for(_awaited(parts, backends), note)
    ok = not any(one.failures for one in starts)
    counts = None if stages is None else _endings(parts, stages)
    every = (status for statuses in (stages or {}).values() for status in statuses)
    for reason in _without_winners(stages or {}):
        log.warning(reason)
        ok = False
    ok = ok and {*(counts or ()), *(status.state for status in every)} <= FINISHED
    return Launch(ok, last.folder.path, _ids(parts), starts, counts, last.request)


def _on_this_disk(chosen: Sequence[JobStatus], redo: bool) -> list[JobStatus]:
    own = [status for status in chosen if not status.is_remote]
    wanted = (s for s in chosen if s.is_remote and (redo or s.state not in FINISHED or not own))
    if hosts := sorted({status.host or "" for status in wanted}):
        raise SweepError(
            f"these jobs lie on the disks of {', '.join(hosts)}. `run` and `rerun` start "
            "them there, without --no-tmux. To run them here, launch the experiment file."
        )
    return own


def _for(draft: Draft, last: Draft, options: Options) -> Options:
    """An earlier stage that asks for no GPU gets none, whichever the launch or a host names."""
    is_on_cpu = draft.folder != last.folder and draft.newest.resources.gpu_names == []
    return (
        dataclasses.replace(options, gpus=[])
        if is_on_cpu and (options.gpus or options.hosts)
        else options
    )


def _scripts(backends: Sequence[Backend], parts: Sequence[Part]) -> str | None:
    scripts = (backend.script(part.draft) for backend, part in zip(backends, parts, strict=True))
    return "\n".join(filter(None, scripts)) or None


def _ids(parts: Sequence[Part]) -> list[str]:
    return [job_id for part in parts for job_id in part.ids]


def _reconciled(parts: Sequence[Part]) -> Sequence[Part]:
    """Take account of what other backends hold, and tell them what this launch replaces."""
    for _, draft, _ in parts:
        if draft.redo:
            void_other_copies(draft.folder, draft.statuses)
    if not parts[-1].draft.request:
        return parts
    name, folders = parts[-1].backend, [part.draft.folder for part in parts]
    used = (pair for folder in folders for pair in remote_backends(folder).items())
    for trouble in dict.fromkeys(refresh(backend for other, backend in used if other != name)):
        log.warning(trouble)
    with gc_paused():
        stages = read_overviews(folders)
        known = [brought_up_to_date(part.draft, stages[part.draft.folder]) for part in parts]
        drafts = only_as_needed(known, is_on_this_disk=name != "ssh")
    found = []
    for part, before, draft in zip(parts, known, drafts, strict=True):
        withdraw_on_hosts(draft)
        dropped = set(before.job_ids).difference(draft.job_ids)
        found.append(Part(name, draft, [own for own in part.ids if own not in dropped]))
    return found


def _in_one_session(parts: Sequence[Part]) -> Sequence[Part]:
    """The last stage's monitors serve them all."""
    if len({part.draft.folder for part in parts}) == 1:
        return parts
    name = session_name(parts[-1].draft.folder, os.urandom(3).hex())
    *earlier, last = (part._replace(draft=part.draft.changed(tmux_session=name)) for part in parts)
    return [*(part._replace(draft=part.draft.changed(monitors=[])) for part in earlier), last]


def _awaited(parts: Sequence[Part], backends: Sequence[Backend]) -> dict[RunFolder, Awaited]:
    awaited = {}
    for folder in dict.fromkeys(backend.folder for backend in backends):
        pairs = [pair for pair in zip(parts, backends, strict=True) if pair[1].folder == folder]
        names = {part.backend for part, _ in pairs}
        # A launch for this machine alone waits on what other places hold only if it needs that.
        others = (
            remote_backends(folder) if names != {LOCAL} or folder != backends[-1].folder else {}
        )
        others = {LOCAL: open_backend(LOCAL, folder)} | others
        own = [*(one for name, one in others.items() if name not in names), *(b for _, b in pairs)]
        awaited[folder] = Awaited(set(_ids([part for part, _ in pairs])), own)
    return awaited


def _endings(parts: Sequence[Part], stages: Stages) -> Counter[State]:
    counts: Counter[State] = Counter()
    for folder, statuses in stages.items():
        if failure := (plans := plan_ids(folder)) and on_finish_failure(folder, plans[-1]):
            log.warning(failure)
        for reason in why_held_back(folder, statuses):
            log.warning(reason)
        counts.update(status.state for status in statuses if not status.is_reserve)
        own = [part for part in parts if part.draft.folder == folder]
        searches = {status.job.role.search for status in statuses if status.job.role}
        jobs = [job for part in own for batch in part.draft.batches for job in batch.jobs]
        jobs += request.jobs if (request := own[0].draft.request) else ()
        unasked = (job.id for job in jobs if job.role and job.role.search in searches)
        # Such as those that a host refused.
        if missing := set(_ids(own)).difference(unasked, (s.job.id for s in statuses)):
            withdrawn = (job_id for plan in read_plans(folder) for job_id in plan.withdrawn)
            counts += Counter({"pending": len(missing.difference(withdrawn))})
    return counts


def _without_winners(stages: Stages) -> Iterator[str]:
    for folder, statuses in stages.items():
        if names := {s.job.role.search for s in statuses if s.trial and s.job.role}:
            from ..results.searches import searches_of, why_no_winner

            searches = searches_of(read_overview(folder))  # a rerun may await only part of one
            yield from why_no_winner(folder.name, (one for one in searches if one.task in names))


@contextlib.contextmanager
def _closing(backend: Backend) -> Iterator[None]:
    failed = True
    try:
        yield
        failed = False
    finally:
        backend.close(failed)
