"""Giving each host its share of a launch, in that host's own paths."""

from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...code.variables import hashed_variables
from ...launch.drafts import Batch, Draft
from ...launch.environment import KNOWN_SAFE, carried
from ...launch.relaunching import with_directory, with_paths_moved
from ...launch.stops import void_jobs
from ...loading.experiment import Experiment
from ...parameters.jobs import Job
from ...parameters.paths import Mover
from ...planning.stages import Stage, Unit
from ...planning.sweep import program_words
from ...records.hosts import SENT, KnownHost
from ...records.plans import Plan, planned
from ...runtime import log
from ...state.copies import best_copies
from ...state.facts import Entry, Grant, JobFacts, SearchFacts
from ...state.listings import listed_statuses
from ...state.resolve import resolve
from ...state.states import JobStatus
from ...store.code import read_acceptances
from ...store.folder import RunFolder
from ...store.hosts import HostFiles, host_troubles, known_hosts, longest_grace
from ...store.pulled import read_pulled
from ...text import count
from ...tuning.records import Trial
from ..protocol import Options
from ..registry import open_study
from ..stopping import stop_jobs
from .allotment import Shares, share_out, share_stages
from .checks import Checked
from .connection import HostFailed, on_each
from .contact import ask_hosts, contact, merged_listing
from .messages import AskLaunch, HostLaunch, SentBatch

STARTING_SECONDS = 120

Launches = dict[str, HostLaunch | HostFailed]
"""This has what came of the launch on each host, by the host's name."""


class Allotment(NamedTuple):
    """One stage's jobs by their host, with what is known of each job."""

    shares: Shares
    statuses: Mapping[str, JobStatus]


def allot(
    drafts: Sequence[Draft], hosts: Sequence[Checked], handed_over: Collection[str]
) -> list[Allotment]:
    """Decide which host gets each job of each stage."""
    statuses = [_release(draft, handed_over) for draft in drafts]
    stages = []
    over: set[Unit] = set()
    for draft, known in zip(drafts, statuses, strict=True):
        assert draft.request
        launched = set(draft.job_ids)
        jobs = [job for job in draft.request.jobs if job.id in launched]
        if len(drafts) > 1:  # a search that is over is not launched, but may be needed
            jobs = _with_known_searches(draft.request.jobs, launched, known)
        stage = Stage(draft.request.name, jobs, draft.plan.searches)
        over.update(stage.unit(job) for job in jobs if job.id not in launched)
        stages.append(stage)
    slots = {host.name: host.reply.findings.slots or 1 for host in hosts}
    if len(drafts) > 1:
        sharing = [host.name for host in hosts if host.reply.shared]
        shares, notes = share_stages(stages, statuses, slots, handed_over, sharing, over)
    else:
        shares = [share_out(stages[0].jobs, statuses[0], slots, handed_over)]
        notes = []
    left: Counter[tuple[str, str]] = Counter()
    for stage_shares in shares:
        left += stage_shares.left
    for (name, state), number in left.items():
        log.warning(f"{name} keeps {count(number, f'{state} job')}. --hand-over {name} moves them.")
    for note in notes:
        log.warning(note)
    return list(map(Allotment, shares, statuses))


def send_shares(
    draft: Draft, hosts: Sequence[Checked], allotment: Allotment, handed_over: Collection[str]
) -> Launches:
    """Send each host its share of a launch of the experiment."""
    folder = draft.folder

    def send(host: Checked) -> HostLaunch:
        jobs = allotment.shares.by_host[host.name]
        if not (jobs or draft.plan.withdrawn):
            return HostLaunch()
        return _send_share(draft, host, jobs, allotment.statuses, handed_over)

    names = [host.name for host in hosts]
    launches = dict(zip(names, on_each(send, hosts), strict=True))
    skipped = {*names, *host_troubles(folder)}
    others = (known for name, known in known_hosts(folder).items() if name not in skipped)
    ask_hosts(folder, (known for known in others if HostFiles(folder, known.name).orders()))
    return launches


def send_again(draft: Draft, options: Options) -> Launches:
    """Send jobs that were launched before back to their hosts."""
    folder = draft.folder
    hosts = known_hosts(folder)
    names = list(dict.fromkeys(batch.host or "" for batch in draft.batches))

    def send(name: str) -> HostLaunch:
        known = hosts[name]
        chosen = [status for status in draft.statuses if status.host == name]
        action = AskLaunch(
            [_batch_again(draft, batch, known) for batch in draft.batches if batch.host == name],
            takes_snapshot=draft.takes_snapshot,
            chosen=[status.job.id for status in chosen],
            accepted=read_acceptances(folder),
            redo=draft.redo,
            set_aside=draft.set_aside,
            parallel=options.parallel,
            gpus=options.gpus,
        )
        reply = contact(folder, known, action, STARTING_SECONDS + longest_grace(folder, name))
        for status in chosen:
            pulled = draft.set_aside and read_pulled(folder, status.job.id)
            if pulled and pulled.host == name and not status.is_running:
                folder.set_aside(status.job.id, status.last.number)
        return reply.launch

    return dict(zip(names, on_each(send, names), strict=True))


def for_any_host(plan: Plan, experiment: Experiment) -> Plan:
    """Return the plan with `{python}` left in its command, for a host to fill in."""
    command = program_words(experiment.sweep, "{python}")
    return replace(plan, program=replace(plan.program, command=command))


def take_over(folder: RunFolder, job_ids: Sequence[str]) -> None:
    """Free jobs from a host on this disk. If it is alive they save. If not, they are voided."""
    stop_jobs({folder: job_ids}, now=True)
    study = open_study()
    attempts = study.look().at(folder).last_attempts(job_ids)
    void_jobs(study, folder, [job_id for job_id, last in attempts.items() if last.state != "done"])


def _with_known_searches(
    jobs: Sequence[Job], launched: Container[str], known: Container[str]
) -> list[Job]:
    searches = {job.role.search for job in jobs if job.role and job.id in known}
    return [job for job in jobs if job.id in launched or (job.role and job.role.search in searches)]


def _release(draft: Draft, handed_over: Collection[str]) -> dict[str, JobStatus]:
    """Stop the jobs that are about to move, and return every job's status as it is after that."""
    folder = draft.folder
    launched = set(draft.job_ids)
    hosts = known_hosts(folder)
    unfinished = [s for s in draft.statuses if s.job.id in launched and not s.is_done]
    waiting_here = [s.job.id for s in unfinished if s.is_pending and not (s.host or s.is_queued)]
    if waiting_here:
        stop_jobs({folder: waiting_here}, now=False)
    handed_over = [name for name in handed_over if name in hosts]  # another stage may be meant
    for name in handed_over:
        job_ids = [status.job.id for status in unfinished if status.host == name]
        if not hosts[name].shared:
            HostFiles(folder, name).add_order("hand-over", job_ids)
        elif job_ids:
            log.warning("Waiting for the jobs on %s to stop, if it is still alive.", name)
            take_over(folder, job_ids)
    troubled = host_troubles(folder)
    ask_hosts(folder, (hosts[name] for name in handed_over if name not in troubled), waits=True)
    statuses = list(draft.statuses)
    if waiting_here or handed_over:
        statuses += best_copies(open_study().look(), folder)
    return {status.job.id: status for status in statuses}


def _send_share(
    draft: Draft,
    host: Checked,
    jobs: Sequence[Job],
    statuses: Mapping[str, JobStatus],
    handed_over: Collection[str],
) -> HostLaunch:
    assert draft.experiment
    known, findings = host.known, host.reply.findings
    plan = draft.plan.with_resources(findings.wanted_gpus, findings.slots)
    batch = _batch_for(known, Batch(plan, jobs), draft.experiment)
    if not known.shared:
        _note_as_sent(draft.folder, known, batch, statuses)
    earlier = [statuses[job.id] for job in jobs if job.id in statuses]
    taken_over = [
        status.job.id
        for status in earlier
        if status.host not in (None, known.name)
        and (status.host in handed_over or not status.is_live)  # or else this is only a copy
    ]
    action = AskLaunch(
        [batch],
        takes_snapshot=draft.takes_snapshot,
        attempts_elsewhere={s.job.id: s.last.number for s in earlier if s.last.number},
        taken_over=taken_over,
        accepted=read_acceptances(draft.folder),
    )
    return contact(draft.folder, known, action, STARTING_SECONDS + plan.policy.grace).launch


def _batch_again(draft: Draft, batch: Batch, known: KnownHost) -> SentBatch:
    if draft.experiment is None:  # the plan is the host's own
        return SentBatch(batch.plan, [planned(job, None) for job in batch.jobs])
    resources, host = batch.plan.resources, known.host
    gpus: Sequence[int | str] | None = host.gpus
    if gpus is None or resources.gpus == []:
        gpus = resources.gpus
    plan = batch.plan.with_resources(gpus, host.slots or resources.parallel)
    return _batch_for(known, batch._replace(plan=plan), draft.experiment)


def _batch_for(known: KnownHost, batch: Batch, experiment: Experiment) -> SentBatch:
    """Return a batch from the experiment with the host's own paths and variables."""
    plan = for_any_host(batch.plan, experiment)
    ours, its_own = plan.program, known.host.env
    # The host has its own search paths. Only what the sweep asks for by name goes from here.
    asked_for = carried(ours.carried_env, ours.carried_patterns[len(KNOWN_SAFE) :] or [""])
    hashes = hashed_variables(ours.env, ours.directory)
    program = replace(
        ours,
        replaced_by_host={name: hashes.get(name, "") for name in its_own},
        env={name: value for name, value in ours.env.items() if name not in its_own},
        carried_patterns=[*ours.carried_patterns, *its_own],
        carried_env={name: value for name, value in asked_for.items() if name not in its_own},
    )
    directory = known.host.directory or ""
    plan = with_directory(replace(plan, host=known.machine, program=program), directory)
    move = Mover(ours.directory, directory)
    return SentBatch(plan, [with_paths_moved(job, move) for job in batch.jobs])


def _note_as_sent(
    folder: RunFolder, known: KnownHost, batch: SentBatch, statuses: Mapping[str, JobStatus]
) -> None:
    """Record the jobs as the host's before sending: it may start them, and its reply be lost."""
    plan = replace(batch.plan, id=SENT)
    sent = []
    for job in batch.jobs:
        if job.id not in statuses or statuses[job.id].host != known.name:
            search = None
            if job.role:
                search = SearchFacts(Trial(), is_decided=False)
            entry = Entry(job, plan, Grant(plan, 1, None))
            sent.append(resolve(JobFacts(entry, workers="expected", search=search)))
    listing = merged_listing(listed_statuses(folder, known.name), sent)
    HostFiles(folder, known.name).write_listing(listing, durable=True)
