"""What a launch says of finished work that an edit has outdated, or is about to have repeated."""

import os
from collections.abc import Iterator, Mapping, Sequence

from ..backends.registry import open_study
from ..code.sentences import codes_that_matter, outdated_line
from ..code.study import JobCode, StudyCode
from ..launch.drafts import Draft
from ..launch.near_misses import near_miss_note
from ..state.copies import Stages
from ..state.states import JobStatus
from ..text import count, near_path


def advice(drafts: Sequence[Draft], stages: Stages) -> Iterator[str]:
    """Yield the warnings for a launch of an experiment, given all that its folders hold."""
    launches = [(draft, draft.request) for draft in drafts if draft.request]
    if not launches or not any(stages.values()):
        return
    envs = {draft.folder: request.experiment.env for draft, request in launches}
    code = StudyCode(open_study().look(), stages, envs)
    codes: list[JobCode | None] = []
    consequences: list[str] = []
    for draft, request in launches:
        folder = draft.folder
        note = near_miss_note(request, stages[folder], draft.plan.seed_keys)
        if note:
            yield f"{folder.name}: {note}"
        in_grid = {job.id for job in request.grid.jobs}
        statuses = [status for status in stages[folder] if status.job.id in in_grid]
        codes += codes_that_matter(statuses, code.jobs(folder))
        consequences += _consequences(draft, statuses, code.jobs(folder))
    last, request = launches[-1]
    typed = last.folder.path
    if request.experiment.is_file:
        typed = os.path.abspath(request.experiment.path)
    yield from filter(None, [outdated_line(codes, near_path(typed))])
    yield from consequences


def _consequences(
    draft: Draft, statuses: Sequence[JobStatus], codes: Mapping[str, JobCode]
) -> Iterator[str]:
    """Yield what this launch is going to do with a stage's outdated jobs."""
    launched = set(draft.job_ids).intersection(codes)
    outdated = [s for s in statuses if s.job.id in launched and codes[s.job.id].is_outdated]
    if draft.plan.tuning and outdated:
        yield f"Until then, a search of {draft.folder.name} that has such a job starts no more."
        return
    resuming = sum(status.last.state in ("stopped", "lost") for status in outdated)
    if resuming:
        yield (
            f"This launch takes up {count(resuming, 'job')} that the old code left unfinished. "
            "Any that resumes from its output will have run both versions."
        )
