"""From sources and flags to scored tables."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..backends.registry import fetch
from ..errors import SweepError, suggest
from ..loading.sources import Source
from ..metrics.reading import list_metrics
from ..metrics.scores import Scoring
from ..parameters.conditions import (
    Condition,
    check_keys,
    conditions_text,
    matches,
    nearest_values,
    read_conditions,
)
from ..parameters.metric import Declared, Metric, checked, read_metrics
from ..parameters.overrides import Assignments
from ..planning.stages import EVERY_STAGE
from ..results.cells import found_metrics, score_groups
from ..results.checks import checked_cells
from ..results.code_axis import refuse_to_rank, with_code
from ..results.groups import FLATTERING, Pooling, SeedGroup, make_groups, winning_groups
from ..results.normalization import OWN_SCALE, Normalize, normalized, read_bounds
from ..results.searches import why_no_winner
from ..results.seed_axes import group_by
from ..results.sweeps import IN_RESERVE, ReportJob, ReportSweep, from_folder, from_grid
from ..results.table import METHODS, Layout, Table
from ..results.verdicts import with_verdicts
from ..runtime import gc_paused, log
from ..state.grids import Flags, TodaysGrids
from ..state.selection import SET_NEEDS_THE_FILE, Filters, Names, Selection
from ..state.states import NOT_LAUNCHED, JobStatus
from ..text import count, split_names
from .looking import backends_of, code_of, current_stages

_MOST_DIGITS = 17
_AS_IF_FIXED = (
    "The noise is judged here as if the number of seeds had been fixed in advance, which settle "
    "does not do. For a claim, take the verdicts of `report`."
)


@dataclass(frozen=True)
class Question:
    """The keywords that `report`, `best` and `curves` share."""

    metric: Declared = None
    file: str | None = None
    step: str | None = None
    regex: str | None = None
    minimize: bool = False
    last: int | None = None
    best: bool = False
    auc: bool = False
    at: float | None = None
    normalize: Normalize | None = None
    shared_scale: bool = False
    early_stop: bool = False
    unfinished: bool = False
    all: bool = False
    set: Assignments = None
    where: Assignments = None
    group_by: Names = None
    ignore: Names = None
    stage: str | None = None
    ssh: bool = True
    digits: int | None = None
    sort: str | None = None
    baseline: str | None = None
    interval: str = "student"
    explain: bool = False
    """The caller shows each job and no table, so no finding needs to stop it."""
    top: int = 1
    ranks: bool = False
    """The caller is going to choose each task's winner."""
    across_tasks: bool = False

    def __post_init__(self) -> None:
        if self.last is not None and self.last < 1:
            raise SweepError(f"--last must be 1 or more, not {self.last}.")
        ways = {"--last": self.last, "--best": self.best, "--auc": self.auc}
        given = [flag for flag, value in ways.items() if value]
        if len(given) > 1:
            raise SweepError(f"{given[0]} and {given[1]} are two ways to score a job. Choose one.")
        if self.digits is not None and not 0 <= self.digits <= _MOST_DIGITS:
            raise SweepError(f"--digits must be from 0 to {_MOST_DIGITS}, not {self.digits}.")
        if self.interval not in METHODS:
            raise SweepError(
                f"there is no --interval {self.interval}. {suggest(self.interval, METHODS)}"
            )
        if self.stage == EVERY_STAGE:
            raise SweepError("a table is of one stage. Name it with --stage.")
        self.metrics([])  # so that a bad metric is refused before anything is read

    def metrics(self, declared: Sequence[Metric]) -> list[Metric]:
        """Return the metrics that were asked for, or else the sweep's, with the flags applied."""
        asked = self.metric or None
        if asked is None and self.regex is not None:
            asked = "value"
        metrics = read_metrics(asked, declared) or declared
        if self.regex is not None and len(metrics) > 1:
            raise SweepError("--regex finds one metric. Give each its own in the sweep's metric.")
        return [checked(self._overruled(metric)) for metric in metrics]

    def _overruled(self, metric: Metric) -> Metric:
        """Return the metric with each flag in place of what it says itself."""
        if self.file:  # a file and a regex replace each other
            metric = replace(metric, file=self.file, regex=self.regex)
        elif self.regex is not None:
            metric = replace(metric, file=None, regex=self.regex, step_key=None)
        if self.step is not None:
            metric = replace(metric, step_key=self.step)
        if self.at is not None:
            metric = replace(metric, at=self.at)
        if self.best or self.auc:
            metric = replace(metric, last=1)
        elif self.last is not None:
            metric = replace(metric, last=self.last)
        return replace(
            metric,
            minimize=self.minimize or metric.minimize,
            early_stop=self.early_stop or metric.early_stop,
            shared_scale=self.shared_scale or metric.shared_scale,
        )


def make_tables(
    sources: Sequence[Source], question: Question, only_one: str = "", whole_curves: bool = False
) -> list[Table]:
    """Score the sources' jobs, and return a table for each metric.

    `only_one` names a caller that takes one metric. If the sweep declares several, it gets the
    first. With `whole_curves`, every value is kept, and so is every candidate of a search.
    """
    if not sources:
        raise SweepError("name an experiment file, a run folder or a Sweep.")
    bounds = None
    scale = None
    if question.normalize:
        bounds = read_bounds(question.normalize)
        scale = OWN_SCALE if bounds is None else "the given bounds"
    with gc_paused():
        sweeps = {label: _sweep(source, question) for label, source in _by_label(sources).items()}
        groups, notes = _groups(sweeps, question, every_candidate=whole_curves)
        metrics = _choose_metrics(sweeps.values(), groups, question, only_one)
        is_settled = any(sweep.sides for sweep in sweeps.values())
        if is_settled and question.ranks:
            notes.append(_AS_IF_FIXED)
        layout = Layout(
            digits=question.digits,
            sort=question.sort,
            baseline=question.baseline,
            scale=scale,
            interval=question.interval,
            notes=notes,
            is_sequential=is_settled and not (question.ranks or whole_curves),
        )
        tables = []
        for metric in metrics:
            if whole_curves:
                metric = replace(metric, at=None, last=1)
            scoring = Scoring(
                metric, best=question.best, auc=question.auc, unfinished=question.unfinished
            )
            cells = score_groups(groups, scoring, whole_curves)
            if not whole_curves:
                cells = checked_cells(cells, scoring, stops=not question.explain)
            if layout.is_sequential:
                is_pooled = question.group_by is not None or bool(question.ignore)
                cells = with_verdicts(cells, scoring, is_pooled)
            if scale:
                cells = normalized(cells, bounds)
            tables.append(Table(cells, scoring, layout))
        return tables


def left_out(sweep: ReportSweep) -> str:
    """Return the warning that a report omits launched jobs which the grid no longer has."""
    return (
        f"{sweep.name}: leaving out {count(sweep.outside, 'launched job')} that today's grid "
        "lacks. --all adds them, and so does the --set that they were launched with."
    )


def _choose_metrics(
    sweeps: Iterable[ReportSweep], groups: list[SeedGroup], question: Question, only_one: str
) -> list[Metric]:
    declared = [metric for sweep in sweeps for metric in read_metrics(sweep.measure.metric)]
    metrics = question.metrics(_agreed(declared, question))
    if not metrics:
        names = list_metrics(found_metrics(groups, question.file))
        raise SweepError(f"name a metric with --metric. {names}")
    if not only_one:
        return metrics
    if len(metrics) > 1 and question.metric:
        raise SweepError(f"{only_one} takes one metric, and has {len(metrics)}.")
    return metrics[:1]


def _agreed(declared: Iterable[Metric], question: Question) -> list[Metric]:
    """Return one metric for each name. If sweeps declare it differently, only the name is kept.

    Sweeps may differ in the key of their steps and in `early_stop`, where each follows its own.
    """
    agreed = []
    for versions in group_by(declared, lambda metric: metric.name):
        metric = replace(
            versions[0],
            early_stop=False,
            shared_scale=any(version.shared_scale for version in versions),
        )
        if len({version.step_key for version in versions}) > 1:
            metric = replace(metric, step_key=None)
        settings = [replace(version, step_key=None).scoring_settings for version in versions]
        if any(other != settings[0] for other in settings):
            if not (question.metric or question.regex):
                raise SweepError(f"{metric.name} is declared in two ways. Choose with --metric.")
            metric = Metric(metric.name, shared_scale=metric.shared_scale)
        agreed.append(metric)
    return agreed


def _groups(
    sweeps: dict[str, ReportSweep], question: Question, every_candidate: bool
) -> tuple[list[SeedGroup], list[str]]:
    """Return the chosen jobs in groups that differ only by seed, and notes for the table."""
    every_job = [sweep.with_code_key(job) for sweep in sweeps.values() for job in sweep.jobs]
    conditions = read_conditions(question.where)
    check_keys(conditions, every_job)
    pooling = _read_pooling(question, every_job)
    name_counts = Counter(sweep.name for sweep in sweeps.values())
    groups = []
    notes = []
    for label, sweep in sweeps.items():
        jobs = [job for job in sweep.jobs if matches(sweep.with_code_key(job), conditions)]
        ignores_code = sweep.code_key in pooling.ignore
        is_pooled = pooling not in (Pooling(), Pooling(ignore=(sweep.code_key,)))
        wants_only_winners = not (every_candidate or question.all or is_pooled)
        if name_counts[sweep.name] > 1:
            sweep = replace(sweep, name=label)
        has_winners = any(not search.tuning.early_terminate for search in sweep.searches)
        if not ignores_code and (question.ranks or (has_winners and wants_only_winners)):
            _check_candidates(sweep, jobs, question)
        if has_winners and wants_only_winners:
            sweep_groups, sweep_notes = winning_groups(sweep, jobs, question.top)
            if jobs and not sweep_groups and len(sweeps) == 1:
                raise SweepError(_no_winner(sweep, conditions))
        else:
            jobs = [job for job in jobs if job.state != IN_RESERVE]
            sweep_groups, sweep_notes = make_groups(sweep, jobs, pooling)
            for search in sweep.searches:
                sweep_notes += [*search.notes, FLATTERING]
        groups += sweep_groups
        notes += sweep_notes
    if conditions and not groups:
        advice = nearest_values(conditions, every_job)
        raise SweepError(f"no job meets {conditions_text(conditions)}.{advice}")
    if not groups:
        names = " or ".join(sweeps)
        if any(sweep.outside for sweep in sweeps.values()):
            raise SweepError(f"no job of today's grid has been launched in {names} yet.")
        raise SweepError(f"nothing has been launched in {names} yet.")
    return groups, list(dict.fromkeys(notes))


def _check_candidates(sweep: ReportSweep, jobs: Sequence[ReportJob], question: Question) -> None:
    """Refuse to choose a winner among jobs whose code disagrees."""
    is_one_choice = question.across_tasks or any(not search.task for search in sweep.searches)
    by_task = defaultdict(list)
    for job in jobs:
        by_task[is_one_choice or repr(job.params.get(sweep.task_key))].append(job)
    for candidates in by_task.values():
        refuse_to_rank(sweep, candidates)


def _read_pooling(question: Question, jobs: Sequence[Mapping[str, object]]) -> Pooling:
    """Read --group-by and --ignore, and refuse a key that no job has or that is in both."""
    kept = None
    if question.group_by is not None:
        kept = _keys(question.group_by)
    ignore = _keys(question.ignore or ())
    if jobs and (kept or ignore):
        known = dict.fromkeys(key for job in jobs for key in job)
        for flag, keys in (("--group-by", kept or []), ("--ignore", ignore)):
            for key in keys:
                if key not in known:
                    advice = suggest(key, known)
                    raise SweepError(f"{flag} {key}: no job has that parameter. {advice}")
    in_both = set(ignore).intersection(kept or ())
    if in_both:
        raise SweepError(f"{min(in_both)} is in both --group-by and --ignore. Keep it in one.")
    return Pooling(kept, tuple(ignore))


def _no_winner(sweep: ReportSweep, conditions: Sequence[Condition]) -> str:
    if conditions and any(search.candidates for search in sweep.searches):
        return f"no winner meets {conditions_text(conditions)}. --all reports on every candidate."
    why = " ".join(why_no_winner(sweep.name, sweep.searches))
    why = why or f"no candidate of {sweep.name} has a score yet."
    return f"{why} `status` shows how the search stands."


def _keys(given: str | Sequence[str]) -> list[str]:
    if isinstance(given, str):
        given = [given]
    return [key for text in given for key in split_names(text)]


def _by_label(sources: Sequence[Source]) -> dict[str, Source]:
    """Label each source by its path, or a `Sweep` by its position, since names may repeat."""
    labelled: dict[str, Source] = {}
    for position, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            labelled[os.fspath(source)] = source
        else:
            labelled[f"sweep {position}"] = source
    return labelled


def _sweep(source: Source, question: Question) -> ReportSweep:
    """Fetch a source's results, and return the jobs of it that the report covers."""
    if question.set and question.all:
        raise SweepError(SET_NEEDS_THE_FILE)
    selection = Selection(source, Filters(set=question.set, stage=question.stage))
    folder = selection.folder
    backends = backends_of([folder], question.ssh)
    statuses = current_stages([folder], backends)[folder]
    fetch(backends, statuses)
    sweep = replace(_covered(selection, statuses, question), typed=selection.typed)
    codes = code_of(selection, {folder: statuses}).jobs(folder)
    return with_code(sweep, codes, question.unfinished)


def _covered(
    selection: Selection, statuses: Sequence[JobStatus], question: Question
) -> ReportSweep:
    folder = selection.folder
    grids = selection.grids.get(folder)
    if grids is None:
        return from_folder(folder, statuses)
    if question.all:
        return replace(from_folder(folder, statuses), measure=grids.experiment.sweep)
    grid = grids.under(selection.default_flags(folder, statuses))
    sweep = from_grid(grids.experiment, grid, statuses)
    if statuses and _is_unlaunched(sweep) and not question.set:
        sweep = _as_last_launched(grids, statuses) or sweep
    if sweep.outside:
        log.warning(left_out(sweep))
    return sweep


def _as_last_launched(grids: TodaysGrids, statuses: Sequence[JobStatus]) -> ReportSweep | None:
    """Return the grid under the newest launch's `--set`, if any job of that has been launched."""
    flags = Flags.of(max((status.plan for status in statuses), key=lambda plan: plan.number))
    if grids.ids_under(flags) is None:  # the file has changed since
        return None
    sweep = from_grid(grids.experiment, grids.under(flags), statuses)
    if _is_unlaunched(sweep):
        return None
    overrides = " ".join(flags.overrides)
    log.warning("%s was launched only with --set. Using: %s", sweep.name, overrides)
    return sweep


def _is_unlaunched(sweep: ReportSweep) -> bool:
    return all(job.state == NOT_LAUNCHED for job in sweep.jobs)
