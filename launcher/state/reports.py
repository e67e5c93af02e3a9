"""Jobs' statuses as JSON: what a host with a disk of its own sends, and what is kept of that."""

from collections.abc import Iterable, Mapping
from typing import Any

from .attempts import Claim, Outcome
from .plans import Plan, PlannedJob
from .records import from_json
from .status import JobStatus, LastAttempt

_PLAIN_FIELDS = ("state", "task", "note", "metric", "times_set_aside")


def to_report(statuses: Iterable[JobStatus]) -> dict[str, Any]:
    plans: dict[str, Any] = {}
    jobs = []
    for status in statuses:
        last, granter = status.last, status.granted_by
        plans |= {plan.id: vars(plan) for plan in (status.plan, granter) if plan}
        jobs.append(
            {
                "job": vars(status.job),
                "last": [last.number, last.state, last.heartbeat_age],
                "claim": last.claim and vars(last.claim),
                "outcome": last.outcome and vars(last.outcome),
                "plan": status.plan.id,
                "granted_by": granter and granter.id,
                **{name: getattr(status, name) for name in _PLAIN_FIELDS},
            }
        )
    return {"plans": plans, "jobs": jobs}


def from_report(report: Mapping[str, Any], **extra: Any) -> list[JobStatus]:
    plans = {key: from_json(Plan, plan) for key, plan in report.get("plans", {}).items()}
    statuses = []
    for entry in report.get("jobs", ()):
        number, state, heartbeat_age = entry["last"]
        claim = entry["claim"] and from_json(Claim, entry["claim"])
        outcome = entry["outcome"] and from_json(Outcome, entry["outcome"])
        status = JobStatus(
            from_json(PlannedJob, entry["job"]),
            LastAttempt(number, state, claim, outcome, heartbeat_age),
            plans[entry["plan"]],
            plans.get(entry["granted_by"]),
            **{name: entry[name] for name in _PLAIN_FIELDS},
            **extra,
        )
        statuses.append(status)
    return statuses
