"""Giving each host its share of a launch, in that host's own paths."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ...launch.drafts import Draft
from ...launch.environment import KNOWN_SAFE, carried
from ...launch.grants import planned
from ...launch.stops import void_jobs
from ...parameters.jobs import Job
from ...parameters.paths import Mover
from ...planning.stages import Stage
from ...planning.sweep import program_words
from ...runtime import log
from ...state.overview import read_overview, to_listing
from ...state.status import JobStatus, LastAttempt, last_attempts_of
from ...store.files import to_json
from ...store.folder import RunFolder
from ...store.hosts import SENT, HostFiles, KnownHost, host_troubles, known_hosts
from ...store.plans import Plan, PlannedJob
from ...text import count
from ...tuning.records import Trial
from ..registry import stop_jobs
from .allotment import Shares, share_out, share_stages
from .checks import Checked
from .connection import HostFailed, on_each
from .contact import ask_hosts, contact, merged_listing

Reply = dict[str, Any]

STARTING_SECONDS = 120


class Allotment(NamedTuple):
    """One stage's jobs by their host, with what is known of them."""

    shares: Shares
    statuses: Mapping[str, JobStatus]


def allot(
    drafts: Sequence[Draft], hosts: Sequence[Checked], handed_over: Collection[str]
) -> list[Allotment]:
    statuses, stages, over = [_release(draft, handed_over) for draft in drafts], [], set[str]()
    for draft, known in zip(drafts, statuses, strict=True):
        assert draft.request
        launching, jobs = set(draft.job_ids), draft.request.jobs
        # A search that is over is not launched, but may be needed.
        searches = {j.role.search for j in jobs if j.role and j.id in known} if drafts[1:] else ()
        jobs = [j for j in jobs if j.id in launching or (j.role and j.role.search in searches)]
        over.update(job.id for job in jobs if job.id not in launching)
        stages.append(Stage(draft.request.experiment.sweep.name, jobs, draft.plan.searches))
    slots = {one.host.name: one.reply["slots"] for one in hosts}
    if drafts[1:]:
        sharing = [one.host.name for one in hosts if one.known.shared]
        shares, notes = share_stages(stages, statuses, slots, handed_over, sharing, over)
    else:
        shares, notes = [share_out(stages[0].jobs, statuses[0], slots, handed_over)], []
    for (name, state), number in sum(
        (own.left for own in shares), Counter[tuple[str, str]]()
    ).items():
        log.warning(f"{name} keeps {count(number, f'{state} job')}. --hand-over {name} moves them.")
    for note in notes:
        log.warning(note)
    return list(map(Allotment, shares, statuses))


def send_shares(
    draft: Draft, hosts: Sequence[Checked], allotment: Allotment, handed_over: Collection[str]
) -> dict[str, Reply | HostFailed]:
    folder, (shares, statuses), names = draft.folder, allotment, [one.host.name for one in hosts]

    def send(one: Checked) -> Reply:
        if (own := shares.by_host[one.host.name]) or draft.plan.withdrawn:
            return _send_share(draft, one, own, statuses, handed_over)
        return {"granted": 0, "workers": 0, "notes": []}

    replies = dict(zip(names, on_each(send, hosts), strict=True))
    skipped = {*names, *host_troubles(folder)}
    others = (known for name, known in known_hosts(folder).items() if name not in skipped)
    ask_hosts(folder, (known for known in others if HostFiles(folder, known.name).orders()))
    return replies


def for_any_host(draft: Draft) -> Plan:
    """With `{python}` left for the host to fill in."""
    assert draft.request
    return draft.plan.changed(command=program_words(draft.request.experiment.sweep, "{python}"))


def take_over(folder: RunFolder, job_ids: Sequence[str]) -> None:
    """Free jobs from a host on this disk. If it is alive they save. If not, they are voided."""
    stop_jobs(folder, job_ids, now=True)
    found = last_attempts_of(folder, job_ids)
    void_jobs(folder, [job_id for job_id, last in found.items() if last.state != "done"])


def _release(draft: Draft, handed_over: Collection[str]) -> dict[str, JobStatus]:
    """Stop the jobs that are about to move. Returns every job's status as it is after that."""
    folder, launching, hosts = draft.folder, set(draft.job_ids), known_hosts(draft.folder)
    unfinished = [s for s in draft.statuses if s.job.id in launching and s.state != "done"]
    waiting_here = [
        s.job.id for s in unfinished if s.state == "pending" and not (s.host or s.is_queued)
    ]
    if waiting_here:
        stop_jobs(folder, waiting_here, now=False)
    for name in handed_over:
        job_ids = [status.job.id for status in unfinished if status.host == name]
        if not hosts[name].shared:
            HostFiles(folder, name).add_order("hand-over", job_ids)
        elif job_ids:
            log.warning("Waiting for the jobs on %s to stop, if it is still alive.", name)
            take_over(folder, job_ids)
    troubled = host_troubles(folder)
    ask_hosts(folder, (hosts[name] for name in handed_over if name not in troubled), waits=True)
    now = read_overview(folder) if waiting_here or handed_over else []
    return {status.job.id: status for status in (*draft.statuses, *now)}


def _send_share(
    draft: Draft,
    checked: Checked,
    jobs: Sequence[Job],
    statuses: Mapping[str, JobStatus],
    handed_over: Collection[str],
) -> Reply:
    known, plan = checked.known, _plan_for(draft, checked)
    move = Mover(draft.plan.program.directory, plan.program.directory)
    lines = [
        dataclasses.replace(
            planned(job, statuses[job.id].last.number if job.id in statuses else None),
            arguments=list(map(move, job.arguments)),
            params=move.within(job.params) if job.needs else job.params,
        )
        for job in jobs
    ]
    if not known.shared:
        _note_as_sent(draft.folder, known, plan, lines, statuses)
    return contact(
        draft.folder,
        known,
        "launch",
        STARTING_SECONDS + plan.policy.grace,
        plan=plan.to_json(),
        jobs=list(map(to_json, lines)),
        snapshot=draft.takes_snapshot,
        taken_over=[
            status.job.id
            for status in (statuses[job.id] for job in jobs if job.id in statuses)
            if status.host not in (None, known.name)
            and (status.host in handed_over or not status.is_live)  # or else this is only a copy
        ],
    )


def _plan_for(draft: Draft, checked: Checked) -> Plan:
    reply, own, program = checked.reply, checked.host.env, draft.plan.program
    # The host has its own search paths. Only what the sweep asks for by name goes from here.
    asked_for = carried(program.carried_env, program.carried_patterns[len(KNOWN_SAFE) :] or [""])
    plan = for_any_host(draft).changed(
        host=reply["machine"],
        env={name: value for name, value in program.env.items() if name not in own},
        carried_patterns=[*program.carried_patterns, *own],
        carried_env={name: value for name, value in asked_for.items() if name not in own},
        parallel=reply["slots"],
        gpus=reply["wanted_gpus"],
    )
    return moved(plan, reply["directory"], reply["python"])


def _note_as_sent(
    folder: RunFolder,
    known: KnownHost,
    plan: Plan,
    jobs: Sequence[PlannedJob],
    statuses: Mapping[str, JobStatus],
) -> None:
    """Record the jobs as the host's before sending: it may start them, and its reply be lost."""
    plan = plan.changed(id=SENT)
    new = (j for j in jobs if j.id not in statuses or statuses[j.id].host != known.name)
    sent = to_listing(
        JobStatus(job, LastAttempt(), plan, plan, "pending", trial=job.role and Trial())
        for job in new
    )
    host_files = HostFiles(folder, known.name)
    host_files.write_listing(merged_listing(host_files.read_listing(), sent), durable=True)


def moved(plan: Plan, directory: str, python: str) -> Plan:
    """For a plan whose command still has `{python}` in it."""
    program = plan.program
    move = Mover(program.directory, directory)
    return plan.changed(
        directory=directory,
        command=[move(word).replace("{python}", python) for word in program.command],
        env={name: move(value) for name, value in program.env.items()},
        carried_env={name: move(value) for name, value in program.carried_env.items()},
    )
