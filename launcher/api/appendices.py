"""`appendix`: each method's hyperparameters, search, seeds, hardware, versions and compute."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import SweepError, suggest
from ..loading.experiment import Experiment
from ..loading.sources import Source
from ..parameters.jobs import Job
from ..parameters.values import plain_value
from ..records.plans import PlannedJob
from ..results.appendix.compute import Costed, compute_blocks, total_blocks
from ..results.appendix.costs import costs_of
from ..results.appendix.document import Block, Section
from ..results.appendix.hyperparameters import setting_blocks
from ..results.appendix.machines import machine_blocks
from ..results.appendix.paths import ShortPaths
from ..results.appendix.searching import Space, search_blocks
from ..results.appendix.work import Work, work_of
from ..results.bundles.anonymity import Anonymiser
from ..results.bundles.identities import Identities
from ..results.columns import name_columns
from ..results.formats.appendices import WRITERS
from ..results.groups import Pooling, SeedGroup, make_groups, winning_groups
from ..results.sweeps import ReportJob, ReportSweep
from ..state.grids import TodaysGrids
from ..state.selection import plans_of
from ..state.states import JobStatus
from ..store.plans import plan_ids, read_jobs
from ..text import as_utf8, value_text
from ..tuning.draws import read_search
from .arguments import public
from .gathering import Results, Stage
from .looking import current_stages
from .writing import ending_of, write

_ENDINGS = {"markdown": ".md", "latex": ".tex"}
_FROM_ELSEWHERE = "Their hardware and compute are not known, and are in no total."


class _Facts(NamedTuple):
    """What the appendix shows of one stage's settings. Secrets and paths are rewritten in this."""

    sweep: ReportSweep
    groups: list[SeedGroup]
    """These hold only the done jobs that a report would show."""
    space: Space


@public
def appendix(
    source: Source,
    *,
    format: str | None = None,
    output: str | os.PathLike[str] | None = None,
    ssh: bool = True,
) -> str:
    """Return the appendix of a study, an experiment or a run folder. docs/appendix.md describes it.

    `format` is "markdown" or "latex". With `output`, the text is also written to that file, in
    the form that its ending names.
    """
    if format is not None and format not in _ENDINGS:
        raise SweepError(f"an appendix has no format {format!r}. {suggest(format, _ENDINGS)}")
    ending = _ENDINGS[format or "markdown"]
    if output is not None:
        ending = ending_of(output, [ending] if format else list(WRITERS))
    results = Results([source])
    text = appendix_text(results, ending, ssh)
    if output is not None:
        results.check_writable(output)
        write(output, as_utf8(text))
    return text


def appendix_text(results: Results, ending: str, ssh: bool) -> str:
    """Return the appendix as a file with this ending would hold it."""
    return WRITERS[ending](appendix_sections(results, ssh))


def appendix_sections(results: Results, ssh: bool) -> list[Section]:
    """Return a section for each method and each stage before them, and then one of totals."""
    if results.bundles:
        return results.bundles[0].contents.appendix
    labels = results.labels
    stages = results.stages(ssh)
    stages.sort(key=lambda stage: (not stage.is_reported, labels.place(stage.sweep.name)))
    # `stages` has just asked the hosts and the scheduler, so the folders have their news.
    launched = current_stages([stage.folder for stage in stages if stage.folder], backends=[])
    statuses = [launched[stage.folder] if stage.folder else [] for stage in stages]
    if not any(statuses) and all(stage.folder for stage in stages):
        raise SweepError(f"nothing has been launched in {stages[0].sweep.typed} yet.")
    facts = [
        _facts(stage._replace(sweep=replace(stage.sweep, labels=labels)), its_statuses)
        for stage, its_statuses in zip(stages, statuses, strict=True)
    ]
    work = list(map(_work, stages, statuses, facts))
    costs = iter(costs_of([each.span for each in itertools.chain(*work)]))
    costed = [[(each, next(costs)) for each in of_stage] for of_stage in work]

    projects = {status.plan.program.directory for status in itertools.chain(*statuses)}
    projects |= {folder.project for folder in launched}
    facts = ShortPaths(launched, projects).rewritten(facts)
    # The appendix goes into a paper under review. It names no machine or user of its own accord,
    # so only what the settings themselves hold has to be hidden.
    anonymiser = Anonymiser(Identities(), hidden=(), allowed=())
    anonymiser.rewritten(facts)  # this learns what has to be hidden wherever it is repeated
    facts = anonymiser.rewritten(facts)
    sections = list(map(_section, stages, facts, costed))
    totals = [(each.title, cost) for each, cost in zip(sections, costed, strict=True) if cost]
    if totals:
        sections.append(Section("Compute in total", total_blocks(totals)))
    return sections


def _facts(stage: Stage, statuses: Sequence[JobStatus]) -> _Facts:
    sweep = stage.sweep
    if not stage.is_needed:
        return _Facts(replace(sweep, searches=(), sides=()), [], Space({}, {}))
    if any(not search.tuning.early_terminate for search in sweep.searches):
        groups, _ = winning_groups(sweep, sweep.jobs, top=1)
    else:
        groups, _ = make_groups(sweep, sweep.jobs, Pooling())
    defaults = {}  # the jobs of a run folder have these among their parameters already
    if isinstance(stage.source, Experiment):
        given = stage.source.sweep.defaults
        defaults = {key: plain_value(given[key], "defaults", nests=True) for key in given}
    finished = []
    for group in groups:
        done = [job for job in group.jobs if job.state == "done"]
        jobs = [replace(job, params=defaults | job.params) for job in done]
        if jobs:
            finished.append(replace(group, jobs=jobs))
    return _Facts(sweep, finished, _space(stage, statuses))


def _space(stage: Stage, statuses: Sequence[JobStatus]) -> Space:
    """Return what was searched. A run folder has a range only if it was given as `--search`."""
    folder, sweep = stage.folder, stage.sweep
    if folder is None or not statuses:
        return Space({}, {})
    plans = plans_of(folder, statuses)
    keys = [key for search in sweep.searches for key in search.tuning.keys]
    jobs: list[Job | PlannedJob | ReportJob] = list(sweep.jobs)  # it lacks untried candidates
    if isinstance(stage.source, Experiment):
        grids = TodaysGrids(stage.source)
        flags = grids.default_flags(plans)
        declared = stage.source.searching(flags.search, flags.trials).sweep.search
        if not declared.keys() >= set(keys):
            jobs += grids.under(flags).jobs
    else:
        declared = read_search(plans[-1].origin.search)
        if keys and plans[-1].id in plan_ids(folder):
            jobs += read_jobs(folder, plans[-1].id)
    listed = {
        key: [job.coordinates[key] for job in jobs if key in job.coordinates]
        for key in dict.fromkeys(keys)
        if key not in declared
    }
    return Space(declared, listed)


def _work(stage: Stage, statuses: Sequence[JobStatus], facts: _Facts) -> list[Work]:
    if stage.folder is None:
        return []
    grid = {job.id for job in stage.sweep.jobs if stage.is_needed}
    reported = {job.id for group in facts.groups for job in group.jobs}
    return work_of(stage.folder, statuses, grid, reported)


def _section(stage: Stage, facts: _Facts, costed: Costed) -> Section:
    sweep, groups, space = facts
    title = sweep.labels.of(sweep.name)
    if stage.folder is None and title == sweep.name:
        title = f"Results from elsewhere: {title}"
    if not stage.is_reported:
        title += " (an earlier stage)"
    if stage.folder is None:
        return Section(title, _outside_blocks(sweep, groups))
    jobs = [job for group in groups for job in group.jobs]
    blocks = [Block("Command", command) for command in dict.fromkeys(job.command for job in jobs)]
    if groups:
        blocks += setting_blocks(sweep, groups)
    elif stage.is_needed:
        blocks.append(Block("Hyperparameters", "No run has finished yet."))
    blocks += search_blocks(sweep, space, stage.is_reported)
    versions = {version for job in jobs if job.code for version in job.code.versions}
    blocks += machine_blocks(stage.folder, [work for work, _ in costed], versions)
    names = zip(groups, name_columns(groups, names_sweeps=False, fallback=title), strict=True)
    columns = {job.id: name for group, name in names for job in group.jobs}
    return Section(title, blocks + compute_blocks(costed, columns))


def _outside_blocks(sweep: ReportSweep, groups: Sequence[SeedGroup]) -> list[Block]:
    if sweep.origin == "folders":
        text = f"These results come from the folders of earlier runs. {_FROM_ELSEWHERE}"
        return [Block("Source", text), *setting_blocks(sweep, groups)]
    labels = sweep.labels
    methods = dict.fromkeys(value_text(job.params["method"]) for job in sweep.jobs)
    names = (labels.of_value("method", name) or name for name in sorted(methods, key=labels.place))
    text = f"The results of {', '.join(names)} come from a table, and were not run here."
    return [Block("Source", f"{text} {_FROM_ELSEWHERE}")]
