"""The code that jobs ran, as one more axis of a report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..code.sentences import name_some, outdated_line, ways_out
from ..code.study import JobCode, disagreement
from ..errors import SweepError
from ..records.code import ENV
from ..state.states import FINISHED
from ..text import count
from .sweeps import ReportJob, ReportSweep


def with_code(sweep: ReportSweep, codes: Mapping[str, JobCode], unfinished: bool) -> ReportSweep:
    """Return the sweep with each job's code, and the label of the column that it belongs in.

    Only jobs that get a score make columns. Any other agrees with every job. It goes with the
    oldest code if it has a score, and with the newest if it has yet to run.
    """

    def is_scored(job: ReportJob) -> bool:
        return unfinished or job.state in FINISHED or bool(sweep.searches)

    jobs = [replace(job, code=codes.get(job.id)) if is_scored(job) else job for job in sweep.jobs]
    recorded = [job for job in jobs if job.code]
    key = "code"
    if any(key in job.params for job in jobs):
        key = "(code)"
    if not recorded:
        return replace(sweep, code_key=key)
    recorded.sort(key=lambda job: (not (job.code and job.code.is_outdated), job.output.began))
    labels = list({job.code.label: None for job in recorded if job.code})
    if not disagreement(job.code for job in recorded):
        labels = labels[-1:]

    def label(job: ReportJob) -> str:
        if job.code and len(labels) > 1:
            return job.code.label
        if job.state == "done":
            return labels[0]
        return labels[-1]

    jobs = [replace(job, code_label=label(job)) for job in jobs]
    return replace(sweep, jobs=jobs, code_key=key)


def what_differs(jobs: Sequence[ReportJob]) -> str:
    """Return the names of the files on which these jobs disagree. That is empty if they agree."""
    parts = disagreement(job.code for job in jobs)
    return name_some("the env" if part.name == ENV else part.name for part in parts)


def code_notes(sweep: ReportSweep, jobs: Sequence[ReportJob], is_apart: bool) -> list[str]:
    """Return what a reader must know of these jobs' code."""
    notes = []
    if is_apart:
        notes.append(
            f"Kept apart by {sweep.code_key}, and not ranked together: jobs that differ in "
            f"{what_differs(jobs)}. `gen-sweep changes` shows how."
        )
    elif what_differs(jobs) and not sweep.searches:
        notes.append(f"Averaged as asked, though they differ in {what_differs(jobs)}.")
    unrecorded = sum(job.state == "done" and job.code is None for job in jobs)
    if unrecorded and any(job.code for job in jobs):
        notes.append(
            f"Taken to agree with any code: {count(unrecorded, 'job')} from before code was "
            "recorded. `rerun --outdated` passes over such jobs, so if an edit has changed their "
            "results, choose them for `rerun` with --where."
        )
    return [*notes, *filter(None, [outdated_line((job.code for job in jobs), sweep.typed)])]


def refuse_to_rank(sweep: ReportSweep, candidates: Sequence[ReportJob]) -> None:
    """Raise SweepError if candidates for a winner ran code that disagrees."""
    differs = what_differs(candidates)
    if differs:
        raise SweepError(
            f"the candidates of {sweep.name} cannot be ranked, since they ran different code: "
            f"{differs} changed between them. Some are outdated. {ways_out(sweep.typed)} "
            f"`gen-sweep changes` shows the edit, and --ignore {sweep.code_key} ranks them anyway."
        )
