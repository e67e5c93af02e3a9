"""From sources and flags to scored tables."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import SweepError, suggest
from ..metrics.reading import list_metrics
from ..metrics.scores import Scoring
from ..parameters.metric import Metric
from ..results.cells import Cell
from ..results.checks import checked_cells
from ..results.columns import name_columns
from ..results.groups import SeedGroup
from ..results.normalization import OWN_SCALE, normalized, read_bounds
from ..results.scoring import found_metrics, score_groups
from ..results.seed_axes import group_by
from ..results.sweeps import ReportSweep
from ..results.table import Layout, NoBaseline, Table
from ..results.verdicts import with_verdicts
from ..runtime import gc_paused
from ..text import printable
from .gathering import Results
from .grouping import chosen_groups
from .questions import Question
from .titles import as_titled, choose_metrics, with_labels

_AS_IF_FIXED = (
    "The noise is judged here as if the number of seeds had been fixed in advance, which settle "
    "does not do. For a claim, take the verdicts of `report`."
)


def make_tables(
    results: Results, question: Question, only_one: str = "", whole_curves: bool = False
) -> list[Table]:
    """Score the jobs, and return a table for each metric.

    `only_one` names a caller that takes one metric. If the sweep declares several, it gets the
    first. With `whole_curves`, every value is kept, and so is every candidate of a search.
    """
    bounds = None
    scale = None
    if question.normalize:
        bounds = read_bounds(question.normalize)
        scale = OWN_SCALE if bounds is None else "the given bounds"
    labels = results.labels | question.own_labels
    is_study = results.is_study
    with gc_paused():
        sweeps = with_labels(results.sweeps(question), labels, question)
        groups, notes = chosen_groups(sweeps, question, is_study, every_candidate=whole_curves)
        metrics = _metrics(sweeps, groups, question, only_one, is_study)
        select_by = next(iter(as_titled(question.select_by, sweeps)), None)
        is_settled = any(group.sweep.sides for group in groups)
        if is_settled and question.ranks:
            notes.append(_AS_IF_FIXED)
        layout = Layout(
            digits=question.digits,
            sort=question.sort,
            baseline=question.baseline,
            scale=scale,
            interval=question.interval,
            is_sequential=is_settled and not (question.ranks or whole_curves),
            labels=labels,
            names_sweeps=is_study,
            transpose=question.transpose,
            difference=question.difference,
            drawing=question.drawing,
            colours=_colours(results, question.ssh) if is_study else {},
        )
        contents = []
        for metric in metrics:
            if whole_curves:
                metric = replace(metric, at=None, last=1)
            scoring = Scoring(
                metric,
                best=question.best,
                auc=question.auc,
                unfinished=question.unfinished,
                window=question.steps,
                select_by=select_by,
            )
            holders = [group for group in groups if _may_have(group.sweep, metric)]
            if not holders:
                titles = {own.title: None for group in groups for own in group.sweep.metrics}
                raise SweepError(
                    f"there is no metric {metric.name!r}. {suggest(metric.name, titles)}"
                )
            cells = score_groups(holders, scoring, results.readings, whole_curves, question.drawing)
            cells = _without_other_measures(cells, metric, question)
            if not whole_curves:
                cells = checked_cells(cells, scoring, stops=not question.explain)
            if layout.is_sequential:
                is_pooled = question.group_by is not None or bool(question.ignore)
                cells = with_verdicts(cells, scoring, is_pooled)
            if scale:
                cells = normalized(cells, bounds)
            table_notes = notes + _absence_notes(groups, cells, metric, question)
            contents.append((cells, scoring, replace(layout, notes=table_notes)))
        return _as_tables(contents)


def _as_tables(contents: Sequence[tuple[list[Cell], Scoring, Layout]]) -> list[Table]:
    """Return the tables. A baseline need not have every metric, as a published one seldom has."""
    tables = []
    without_baseline = 0
    for cells, scoring, layout in contents:
        try:
            tables.append(Table(cells, scoring, layout))
        except NoBaseline:
            without_baseline += 1
            if without_baseline == len(contents):
                raise
            note = printable(f"The baseline, {layout.baseline}, has no {scoring.metric.name}.")
            plain = replace(layout, baseline=None, difference=False, notes=[*layout.notes, note])
            tables.append(Table(cells, scoring, plain))
    return tables


def _metrics(
    sweeps: Sequence[ReportSweep],
    groups: Sequence[SeedGroup],
    question: Question,
    only_one: str,
    is_study: bool,
) -> list[Metric]:
    metrics = choose_metrics(sweeps, question)
    titles = {metric.title for group in groups for metric in group.sweep.metrics}
    if titles and not question.asked:  # a sweep that --where has left out brings no table
        metrics = [metric for metric in metrics if metric.name in titles]
    if not metrics:
        names = list_metrics(found_metrics(groups, question.file))
        advice = "name a metric with --metric."
        if is_study:
            advice += ' In a study, give it to a sweep or a source: {"path": ..., "metric": ...}.'
        raise SweepError(f"{advice} {names}")
    if not only_one:
        return metrics
    if len(metrics) > 1 and question.metric:
        raise SweepError(f"{only_one} takes one metric, and has {len(metrics)}.")
    return metrics[:1]


def _may_have(sweep: ReportSweep, metric: Metric) -> bool:
    """Return whether a sweep may have a metric. A CSV file has only those that it is known to."""
    return sweep.origin != "table" or _declares(sweep, metric)


def _declares(sweep: ReportSweep, metric: Metric) -> bool:
    return any(own.title == metric.name for own in sweep.metrics)


def _without_other_measures(cells: list[Cell], metric: Metric, question: Question) -> list[Cell]:
    """Leave out each sweep that is in the report for other metrics, and has not logged this one."""
    if question.asked:
        return cells
    absent = set()
    for same_sweep in group_by(cells, lambda cell: id(cell.group.sweep)):
        sweep = same_sweep[0].group.sweep
        is_logged = any(entry.reading for cell in same_sweep for entry in cell.entries)
        if sweep.metrics and not (is_logged or _declares(sweep, metric)):
            absent.add(id(sweep))
    return [cell for cell in cells if id(cell.group.sweep) not in absent] or cells


def _absence_notes(
    groups: Sequence[SeedGroup], cells: Sequence[Cell], metric: Metric, question: Question
) -> list[str]:
    """Return a note on each source that a table lacks, unless the metric is only a further one."""
    present = {id(cell.group.sweep): cell.group.sweep for cell in cells}
    main_titles = {sweep.metrics[0].title for sweep in present.values() if sweep.metrics}
    if not (question.asked or metric.name in main_titles):
        return []
    absent = {id(group.sweep): group.sweep for group in groups if id(group.sweep) not in present}
    return [
        printable(
            f"{sweep.name} is left out, since it has {sweep.metrics[0].title}. If that is "
            f"{metric.name} by another name, give the two one label."
        )
        for sweep in absent.values()
        if sweep.metrics
    ]


def _colours(results: Results, ssh: bool) -> Mapping[tuple[str, str], int]:
    """Number all of a study's columns, so that each has one colour in every output."""
    if results.colours is None:
        results.colours = {}
        # If the whole study gives no table, each output has to number its own columns.
        with contextlib.suppress(SweepError):
            question = Question(ssh=ssh)
            sweeps = [replace(sweep, labels=results.labels) for sweep in results.sweeps(question)]
            groups, _ = chosen_groups(sweeps, question, is_study=True)
            numbers: dict[str, int] = {}
            for group, column in zip(groups, name_columns(groups, True, ""), strict=True):
                number = numbers.setdefault(column, len(numbers) + 1)
                results.colours |= {(group.sweep.name, job.id): number for job in group.jobs}
    return results.colours
