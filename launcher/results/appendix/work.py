"""Every attempt that a stage has made, and the kind of work that each turned out to be."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...records.attempts import Span, span_of
from ...state.listings import listed_statuses
from ...state.states import JobStatus
from ...store.attempts import Attempt, list_attempts
from ...store.folder import RunFolder
from ...store.hosts import known_hosts

REPORTED = "Finished runs"
CANDIDATES = "Other candidates"
PRUNED = "Pruned"
FAILED = "Failed"
LOST = "Lost"
STOPPED = "Stopped"
UNFINISHED = "Not finished yet"
RERUN = "Run again from the start"
WITHDRAWN = "No longer in the grid"
KINDS = (REPORTED, CANDIDATES, PRUNED, FAILED, LOST, STOPPED, UNFINISHED, RERUN, WITHDRAWN)

_BY_ENDING = {"done": CANDIDATES, "pruned": PRUNED, "failed": FAILED, "lost": LOST, "stale": RERUN}


class Work(NamedTuple):
    """One attempt, and what came of it."""

    job: str
    """If a job has taken a copy of the attempt's output, this is that job."""
    span: Span
    kind: str
    is_of_run: bool
    """The attempt led up to a reported result, even if it failed and the job resumed."""


def work_of(
    folder: RunFolder,
    statuses: Sequence[JobStatus],
    grid: Collection[str],
    reported: Collection[str],
) -> list[Work]:
    """Return all the attempts of a run folder, on any host. The last two arguments are job ids."""
    by_id = {status.job.id: status for status in statuses}
    heirs = _heirs(by_id, grid)
    work = []
    for job_id, spans in sorted(_spans_by_job(folder).items()):
        status = by_id.get(job_id)
        owner = heirs.get(job_id, job_id)
        last_discarded = _last_discarded(spans, status)
        for span in spans:
            if status is None or owner not in grid:
                kind = WITHDRAWN
            elif span.number <= last_discarded or _is_duplicate(span, status):
                kind = RERUN
            else:
                kind = _kind(span, by_id[owner], owner in reported)
            work.append(Work(owner, span, kind, owner in reported and kind != RERUN))
    return work


def _spans_by_job(folder: RunFolder) -> dict[str, list[Span]]:
    """Return each job's attempts. One that is known only by a gap in the numbers has no length."""
    found: dict[str, dict[object, Span]] = defaultdict(dict)
    for job_id, span in _recorded_spans(folder):
        found[job_id].setdefault((span.number, span.process), span)  # hosts may share a disk
    by_job = {}
    for job_id, unique in found.items():
        spans = list(unique.values())
        numbers = {span.number for span in spans}
        for number in set(range(1, max(numbers))) - numbers:
            spans.append(Span(number, "lost", process=f"{job_id}.{number}", seconds=None))
        by_job[job_id] = sorted(spans, key=lambda span: (span.number, span.started))
    return by_job


def _recorded_spans(folder: RunFolder) -> Iterator[tuple[str, Span]]:
    for job_id, last in list_attempts(folder).last.items():
        for span in Attempt(folder, job_id, last + 1).earlier_spans():
            yield job_id, span
    for name, known in known_hosts(folder).items():
        for status in [] if known.shared else listed_statuses(folder, name):
            attempt = status.last
            if attempt.claim:
                newest = span_of(
                    attempt.number, attempt.claim, attempt.outcome, attempt.is_void, None
                )
                for span in (newest, *attempt.claim.earlier):
                    yield status.job.id, span


def _heirs(statuses: Mapping[str, JobStatus], grid: Collection[str]) -> dict[str, str]:
    """Map each job that has left the grid to the job in the grid that has a copy of its output."""
    heirs = {}
    for job_id in sorted(statuses.keys() & grid):
        claim = statuses[job_id].last.claim
        while claim and claim.copy_of and claim.copy_of in statuses:
            original = claim.copy_of
            if original in grid or original in heirs:
                break
            heirs[original] = job_id
            claim = statuses[original].last.claim
    return heirs


def _last_discarded(spans: Sequence[Span], status: JobStatus | None) -> int:
    """Return the number of the last attempt after which the job started again, or else 0."""
    numbers = [span.number for span in spans if span.is_discarded]
    if status:
        last = status.last
        numbers += [s.number for s in spans if s.state == "done" and s.number < last.number]
        if last.is_stale:
            numbers.append(last.number)
    return max(numbers, default=0)


def _is_duplicate(span: Span, status: JobStatus) -> bool:
    """Return whether a second host has done a job whose result comes from another."""
    claim = status.last.claim
    return span.state == "done" and claim is not None and span.process not in (None, claim.marker)


def _kind(span: Span, status: JobStatus, is_reported: bool) -> str:
    if span.state == "failed":
        return FAILED
    if span.state == "lost" and not (status.is_running and span.number == status.last.number):
        return LOST
    if is_reported:
        return REPORTED
    if status.is_live:
        return UNFINISHED
    # A job that was paused or stopped and then resumed counts by how it ended.
    return _BY_ENDING.get(status.state.name, STOPPED)
