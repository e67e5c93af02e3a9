"""Sending a host its share, in that host's own paths."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ...planning.jobs import Job, program_words
from ...planning.sweep import Sweep
from ...running.drafts import Draft
from ...running.environment import KNOWN_SAFE, carried
from ...state.folder import RunFolder
from ...state.hosts import SENT, HostFiles, KnownHost
from ...state.plans import Plan, PlannedJob
from ...state.reports import to_report
from ...state.status import JobStatus, LastAttempt
from .checking import Checked
from .contact import contact, longest_grace, merged
from .paths import Mover, moved

_STARTING_SECONDS = 120


def send_share(
    draft: Draft,
    sweep: Sweep,
    checked: Checked,
    jobs: Sequence[Job],
    statuses: Mapping[str, JobStatus],
) -> dict[str, Any]:
    known = checked.known
    plan = _plan_for(draft.plan, sweep, checked)
    move = Mover(draft.plan.directory, plan.directory)
    planned = [
        PlannedJob(
            job.id,
            statuses[job.id].last.number if job.id in statuses else None,
            job.params,
            job.coordinates,
            list(map(move, job.arguments)),
            job.position,
        )
        for job in jobs
    ]
    if not known.shared:
        _note_as_sent(draft.folder, known, plan, planned, statuses)
    return contact(
        draft.folder,
        known,
        "launch",
        _STARTING_SECONDS + plan.grace,
        plan=vars(plan),
        jobs=[vars(job) for job in planned],
        snapshot=draft.snapshot,
        taken_over=[
            j.id for j in jobs if j.id in statuses and statuses[j.id].host not in (None, known.name)
        ],
    )


def send_again(
    folder: RunFolder, known: KnownHost, chosen: Sequence[JobStatus], choices: Mapping[str, Any]
) -> dict[str, Any]:
    seconds = _STARTING_SECONDS + longest_grace(folder, known.name)
    return contact(folder, known, "relaunch", seconds, chosen=to_report(chosen), choices=choices)


def _plan_for(plan: Plan, sweep: Sweep, checked: Checked) -> Plan:
    reply, own = checked.reply, checked.host.env
    # The host has its own search paths. Only what the sweep asks for by name goes from here.
    asked_for = carried(plan.carried_env, plan.carried_patterns[len(KNOWN_SAFE) :] or [""])
    plan = dataclasses.replace(
        plan,
        host=reply["machine"],
        command=program_words(sweep, "{python}"),
        env={name: value for name, value in plan.env.items() if name not in own},
        carried_patterns=[*plan.carried_patterns, *own],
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
    """Before they go: if the line is cut, the host may have started them, so they stay its own."""
    plan = dataclasses.replace(plan, id=SENT)
    new = (j for j in jobs if j.id not in statuses or statuses[j.id].host != known.name)
    sent = to_report(JobStatus(job, LastAttempt(), plan, plan, "pending") for job in new)
    host_files = HostFiles(folder, known.name)
    host_files.write_report(merged(host_files.read_report(), sent), durable=True)
