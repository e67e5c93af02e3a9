"""The end of a smoke test, which passes only if a report could score each of its jobs."""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import SweepError
from ..launch.drafts import Draft
from ..metrics.reading import Output, metric_names, no_such_metric, read_metric
from ..parameters.metric import Metric, read_metrics
from ..runtime import log
from ..text import near_path
from .starting import Launch

_MOST_FILES_SEEN = 20_000
_MOST_FILES_NAMED = 5


def conclude_smoke(launched: Launch, drafts: Sequence[Draft]) -> Launch:
    """Check that the finished jobs logged their metrics. If they did, remove their folders."""
    problems = [problem for draft in drafts for problem in _missing_metrics(draft)]
    for problem in problems:
        log.warning("%s", problem)
    if problems:
        return replace(launched, ok=False)
    for folder in {draft.folder for draft in drafts}:
        shutil.rmtree(folder.path)
    return launched


def _missing_metrics(draft: Draft) -> Iterator[str]:
    """Describe, for each of a stage's metrics, the first job that it cannot be read from."""
    folders = [draft.folder.job_dir(job_id) for job_id in draft.job_ids]
    ran = [folder for folder in folders if os.path.isdir(folder)]  # A search runs only some jobs.
    for metric in read_metrics(draft.plan.measure.metric):
        problems = (_problem(draft, job_dir, metric) for job_dir in ran)
        yield from itertools.islice(filter(None, problems), 1)


def _problem(draft: Draft, job_dir: str, metric: Metric) -> str | None:
    try:
        if read_metric(Output(job_dir), metric):
            return None
        names = sorted(metric_names(job_dir))
    except SweepError as error:
        return str(error)
    problem = f"{near_path(job_dir)} does not have {no_such_metric(metric, names)}"
    inside = [os.path.relpath(path, job_dir) for path in _written(job_dir, 0)]
    inside = [name for name in inside if name != "params.json" and not name.startswith("attempt-")]
    if inside:
        problem += f" In its folder the job wrote {_some(inside)}."
    outside = _written(draft.plan.program.directory, draft.plan.created, draft.folder.path)
    if outside:
        problem += (
            " Outside its folder, where no metric is read, these files were written meanwhile: "
            f"{_some([near_path(path) for path in outside])}."
        )
    return problem


def _written(top: str, since: float, run_folder: str = "") -> list[str]:
    """Return the files under `top` that have changed since a time, leaving out the run folder."""
    paths = []
    for path in itertools.islice(_files(top, run_folder), _MOST_FILES_SEEN):
        if os.path.exists(path) and os.path.getmtime(path) >= since:
            paths.append(path)
    return sorted(paths)


def _files(top: str, run_folder: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__pycache__"))]
        if folder == run_folder or "pyvenv.cfg" in names:
            subfolders.clear()
        else:
            yield from (f"{folder}/{name}" for name in names if not name.startswith("."))


def _some(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_FILES_NAMED])
    if len(names) > _MOST_FILES_NAMED:
        text += f" and {len(names) - _MOST_FILES_NAMED:,} more"
    return text
