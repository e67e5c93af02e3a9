"""Where each job's number came from, for `report --explain`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .cells import Cell, Scored, Unscored
from .table import Table


@dataclass(frozen=True)
class Explanation:
    """The source of one job's score on one metric, or the reason that it has none."""

    id: str
    params: dict[str, Any]
    state: str
    metric: str
    score: float | None
    not_counted: str | None
    """Why the job has no score."""
    files: list[str]
    """The files read, within the job's folder. The last has the last value."""
    key: str | None
    step_key: str | None
    """The key of the steps. It is None where values are only counted."""
    step: float | None
    attempt: int | None
    """The attempt that last wrote the last file. It is None if that was not the job's last."""
    dropped: list[str]
    """What was left out of the job's curve."""
    findings: list[str]
    """What the checks found, by comparing the job with others."""


def explain(table: Table) -> Iterator[Explanation]:
    """Yield an explanation for each job in a table."""
    for cell in table.cells:
        for entry in cell.entries:
            yield _explain_job(entry, cell, table.name)


def _explain_job(entry: Scored | Unscored, cell: Cell, metric: str) -> Explanation:
    job = entry.job
    score = step = not_counted = None
    if isinstance(entry, Scored):
        score = entry.score
        step = entry.step
    else:
        not_counted = entry.why
    findings = []
    if entry.finding:
        findings.append(entry.finding)
    if cell.unit_clash and entry.reading:
        findings.append(f"Steps are in different units: {cell.unit_clash}.")
    without_source = Explanation(
        id=job.id,
        params=job.params,
        state=job.state,
        metric=metric,
        score=score,
        not_counted=not_counted,
        files=[],
        key=None,
        step_key=None,
        step=step,
        attempt=None,
        dropped=[],
        findings=findings,
    )
    reading = entry.reading
    if reading is None:
        return without_source
    doubts = [f"It has {doubt}." for doubt in reading.doubts]
    return replace(
        without_source,
        files=reading.files,
        key=reading.key,
        step_key=reading.step_key,
        attempt=job.output.attempts if reading.is_from_last_attempt else None,
        dropped=reading.dropped,
        findings=findings + doubts,
    )
