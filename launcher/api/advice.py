"""What a launch says of finished work that an edit has outdated, or is about to have repeated."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..backends.registry import open_study
from ..code.sentences import codes_that_matter, outdated_lines
from ..code.study import JobCode, StudyCode
from ..launch.drafts import Draft
from ..launch.near_misses import near_miss_note
from ..loading.experiment import typed_for
from ..state.copies import Stages
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..text import count


def advice(drafts: Sequence[Draft], stages: Stages) -> Iterator[str]:
    """Yield the warnings for a launch of an experiment, given all that its folders hold."""
    launches = [(draft, draft.request) for draft in drafts if draft.request]
    if not launches or not any(stages.values()):
        return
    envs = {draft.folder: request.experiment.env for draft, request in launches}
    code = StudyCode(open_study().look(), stages, envs)
    wanted = [request.experiment for _, request in launches if request.wanted is not None]
    codes = []
    consequences: list[str] = []
    seen: dict[RunFolder, set[str]] = defaultdict(set)  # `--set` may give a stage several grids
    for draft, request in launches:
        folder = draft.folder
        note = near_miss_note(request, stages[folder], draft.plan.seed_keys)
        if note:
            yield f"{folder.name}: {note}"
        in_grid = {job.id for job in request.grid.jobs} - seen[folder]
        seen[folder] |= in_grid
        statuses = [status for status in stages[folder] if status.job.id in in_grid]
        typed = typed_for(request.name, wanted)
        codes.append((typed, codes_that_matter(statuses, code.jobs(folder))))
        consequences += _consequences(draft, statuses, code.jobs(folder))
    yield from outdated_lines(codes)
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
