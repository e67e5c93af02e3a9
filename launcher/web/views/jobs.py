"""The list of jobs, a page at a time."""

from collections.abc import Sequence

from ...api.live.snapshots import KnownJob
from ...api.statuses import Status
from ...parameters.conditions import check_keys, read_conditions, varying_keys
from ...text import describe, duration
from ..asking import Asked, Data

_PAGE = 100


def data(asked: Asked) -> Data:
    every_job = list(asked.snapshot.jobs.values())
    conditions = read_conditions(asked.where)
    check_keys(conditions, [job.params for job in every_job])
    state = asked.query.get("state")
    chosen = [
        job
        for job in every_job
        if state in (None, job.state) and all(each.holds(job.params) for each in conditions)
    ]
    pages = max(1, -(-len(chosen) // _PAGE))
    page = min(asked.number("page") or 1, pages)
    shown = chosen[(page - 1) * _PAGE : page * _PAGE]
    keys = varying_keys(job.params for job in every_job)
    return {
        "total": len(chosen),
        "page": page,
        "pages": pages,
        "jobs": [_row(job, keys, asked) for job in shown],
    }


def _row(job: KnownJob, keys: Sequence[str], asked: Asked) -> Data:
    row: Data = {"address": job.address, "state": job.state, "isOurs": job.stage is not None}
    status = job.described()
    if status:
        row |= progress_of(status, keys)
    return row | {"label": describe(asked.secrets.rewritten(job.params), keys)}


def progress_of(status: Status, keys: Sequence[str]) -> Data:
    """Return where a job runs, and how far it has come."""
    return {
        "address": f"{status.stage}/{status.id}",
        "label": describe(status.params, keys),
        "host": status.host,
        "gpu": status.gpu,
        "allocation": status.slurm_job,
        "isReachable": status.reachable,
        "isOutdated": status.outdated,
        "metric": status.metric,
        "value": status.value,
        "step": status.step,
        "progress": status.progress,
        "silence": status.silent_seconds and duration(status.silent_seconds),
        "error": status.error,
    }
