"""`jobs`: what an experiment would run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..backends.registry import open_study
from ..launch.arguments.checking import check_arguments
from ..loading.request import Choice, Request, make_requests
from ..loading.sources import Source, folder_named
from ..parameters.jobs import with_job_dir
from ..parameters.overrides import Assignments
from ..parameters.styles import read_style
from ..planning.needs import needs_as_lists
from ..planning.sweep import program_words
from ..runtime import gc_paused
from ..state.copies import read_stages
from ..state.selection import Filters, Selection
from ..store.paths import command_of, with_needed
from .arguments import public


@dataclass(frozen=True)
class Job:
    """One job of a sweep, with the command that it runs."""

    id: str
    params: dict[str, Any]
    argv: list[str]
    stage: str
    needs: dict[str, list[str]]
    """For each upstream stage, this has the ids of the jobs or searches that this job needs."""


@public
def jobs(
    source: Source,
    *,
    set: Assignments = None,
    where: Assignments = None,
    search: Assignments = None,
    trials: int | None = None,
    stage: str | None = None,
    machine_idx: int | None = None,
    total_machine_num: int | None = None,
    smoke: bool = False,
) -> list[Job]:
    """Return the jobs of an experiment file, a `Sweep` or a `Study`, in the order they would start.

    `set={"seed": [1, 2]}` replaces values, and a list is an axis. `where={"task": "hopper-*"}`
    keeps the jobs that match, and a list gives alternatives. `machine_idx` of `total_machine_num`
    chooses a share. `search` and `trials` override the sweep's own. `stage` lists that stage
    instead of the file's main sweep. The jobs of the stages that it needs come first.

    With `tune`, the list has every job that the search may choose. For a run folder, it has the
    jobs that were launched there. Nothing is written.
    """
    choice = Choice(
        overrides=set,
        where=where,
        share_index=machine_idx,
        shares=total_machine_num,
        smoke=smoke,
        search=search,
        trials=trials,
        stage=stage,
    )
    if folder_named(source):
        choice.check_for_folder()
        return list(_launched(Selection(source, Filters(where=where, stage=stage))))
    requests = make_requests(source, choice)
    check_arguments(requests, is_listing=True)
    with gc_paused():
        return list(jobs_of(requests))


def jobs_of(requests: Sequence[Request]) -> Iterator[Job]:
    """Yield the jobs of every stage's request."""
    for stage in requests:
        sweep = stage.experiment.sweep
        places = stage.experiment.places
        program = program_words(sweep)
        takes_arguments = read_style(sweep.style).form != "config"
        folder = str(stage.experiment.run_folder)
        for job in stage.listed:
            words = with_needed(program, folder, places, job.needs)
            if takes_arguments:
                words = words + job.arguments
            argv = with_job_dir(words, f"{folder}/{job.id}")
            yield Job(job.id, job.params, argv, sweep.name, needs_as_lists(job.needs))


def _launched(selection: Selection) -> Iterator[Job]:
    stages = read_stages(open_study().look(), selection.folders)
    for folder, statuses in selection.among(stages).items():
        for status in statuses:
            job = status.job
            argv = command_of(folder, status.plan, job)
            yield Job(job.id, status.params, argv, folder.name, needs_as_lists(job.needs))
