"""A report as data, with one record for each group: as objects, JSON Lines or CSV."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from ...store.encoding import json_line
from ...text import value_text
from ...tuning.sequential import Verdict
from ..cells import Cell
from ..notes import tally
from ..stats import Estimate, ProfilePoint
from ..table import Standing, Table, Tables


class Interval(TypedDict):
    """An interquartile mean, and its 95% interval."""

    iqm: float
    ci_low: float | None
    ci_high: float | None


class Chance(TypedDict):
    """A probability, and its 95% interval."""

    probability: float
    ci_low: float | None
    ci_high: float | None


class Difference(TypedDict):
    """A difference between two means, and its 95% interval."""

    mean: float
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True)
class Group:
    """The results of jobs that differ only in seed.

    A figure is None if the jobs have too few scores for it.
    """

    params: dict[str, Any]
    """All the parameters that the jobs share."""
    n: int | None
    """The number of seeds in the mean. It is None for a published mean that does not say."""
    mean: float | None
    std: float | None
    iqm: float | None
    ci_low: float | None
    ci_high: float | None
    sweep: str
    task: Any
    settings: dict[str, Any]
    """The values that set this group apart from its task's other groups."""
    scores: dict[str, float]
    """Each job's score, by its id."""
    not_counted: dict[str, int]
    """The number of jobs with no score, for each reason."""
    best: bool
    across_tasks: Interval | None
    """The interquartile mean of these settings over every task, if the tasks share a scale."""
    metric: str
    diverged: int
    """How many jobs ended in NaN or infinity. They rank last, and are in neither `n` nor `mean`."""
    within_noise: bool | None
    """Whether the group is the best, or cannot be told from the best. A table marks these.

    With `settle` it is None, as are the ends of every interval.
    """
    improvement: Chance | None
    """The chance that one of its jobs beats one of the baseline's."""
    improvement_across_tasks: Chance | None
    confirmed: bool | None
    """For a search's winner, whether these are fresh seeds. If not, they chose it, and flatter."""
    code: str | None
    """The label of the code that the jobs ran. Several are joined by commas if they were pooled."""
    outdated: bool
    """Whether any of the jobs ran code that disagrees with the project as it is now."""
    win_rate: Chance | None
    """The chance that a job with these settings beats another column's, over every task."""
    no_effect: list[str]
    """The parameters in which its jobs differ from their twins, which logged the same curves."""
    row: str
    """The group's row in the table, which is its task's label."""
    column: str
    published: bool
    """Whether the group is a published mean, which has no `scores`."""
    difference: Difference | None
    """The group's mean less the baseline's, or for a variant, less the full method's."""
    verdict: Verdict | None = None
    """With `settle`, how the group compares with its baseline. The baseline itself has None."""
    verdict_seeds: int | None = None
    """How many seeds the verdict took, or if it is open, how many it has used."""
    seeds_needed: int | None = None
    """For an open verdict, an estimate of how many more seeds each side needs."""
    blocked: str | None = None
    """What keeps an open verdict from going on, and how to free it."""


def as_groups(table: Table) -> list[Group]:
    """Return a record for each cell of a table, task by task."""
    groups = []
    for task, row in table.by_task.items():
        standings = table.standings(task)
        differences = table.differences(task)
        for column, cell in row.items():
            gap = differences.get(column)
            groups.append(_as_group(table, column, cell, standings[column], gap))
    return groups


def _as_group(
    table: Table, column: str, cell: Cell, standing: Standing, gap: Estimate | None
) -> Group:
    jobs = cell.group.jobs
    mean = std = iqm = ci_low = ci_high = None
    if cell.scored:
        mean, std = cell.summary
    if cell.scores:
        iqm, ci_low, ci_high = map(_finite_or_none, table.method.estimate([cell.outcomes]))
    group = Group(
        params=cell.group.params,
        n=cell.n,
        mean=mean,
        std=std,
        iqm=iqm,
        ci_low=ci_low,
        ci_high=ci_high,
        sweep=cell.group.sweep.name,
        task=cell.group.task,
        settings=cell.group.settings,
        scores={entry.job.id: entry.score for entry in cell.scored if not entry.job.is_mean},
        not_counted=dict(cell.left_out),
        best=standing.is_best,
        across_tasks=_as_interval(table.across_tasks.iqms.get(column)),
        metric=table.name,
        diverged=cell.diverged,
        within_noise=standing.is_as_good,
        improvement=_as_chance(table.over_baseline([cell])),
        improvement_across_tasks=_as_chance(table.improvements.get(column)),
        confirmed=cell.group.is_confirmed,
        code=",".join(dict.fromkeys(job.code_label or "" for job in jobs if job.code)) or None,
        outdated=any(job.code.is_outdated for job in jobs if job.code),
        win_rate=_as_chance(table.across_tasks.win_rates.get(column)),
        no_effect=list(cell.no_effect),
        row=cell.group.row,
        column=column,
        published=cell.is_published,
        difference=_as_difference(gap),
    )
    if table.layout.is_sequential:
        group = replace(group, within_noise=None)
    if cell.comparison is None:
        return group
    return replace(
        group,
        verdict=cell.comparison.verdict,
        verdict_seeds=cell.comparison.seeds,
        seeds_needed=cell.comparison.seeds_needed,
        blocked=cell.comparison.blocked,
    )


def _as_interval(estimate: Estimate | None) -> Interval | None:
    if estimate is None or not math.isfinite(estimate.iqm):
        return None
    return Interval(
        iqm=estimate.iqm,
        ci_low=_finite_or_none(estimate.ci_low),
        ci_high=_finite_or_none(estimate.ci_high),
    )


def _as_chance(estimate: Estimate | None) -> Chance | None:
    if estimate is None:
        return None
    return Chance(probability=estimate.iqm, ci_low=estimate.ci_low, ci_high=estimate.ci_high)


def _as_difference(estimate: Estimate | None) -> Difference | None:
    if estimate is None:
        return None
    return Difference(mean=estimate.iqm, ci_low=estimate.ci_low, ci_high=estimate.ci_high)


def _finite_or_none(value: float | None) -> float | None:
    """A figure that takes in a diverged job is infinite, and is reported as having no value."""
    if value is None or not math.isfinite(value):
        return None
    return value


def as_json_lines(table: Table) -> str:
    """Return a line of JSON for each group."""
    return "".join(json_line(vars(group)) for group in as_groups(table))


def as_csv(tables: Tables) -> str:
    """Return CSV with a row for each group: its sweep, task and settings, and then its figures."""
    groups = [group for table in tables for group in as_groups(table)]
    setting_keys = list({key: None for group in groups for key in group.settings})
    figure_names = list(_csv_figures(groups[0]))
    header = []
    for name in ("sweep", tables[0].sweeps[0].task_key, *setting_keys):
        if name in figure_names:
            name = f"param_{name}"
        header.append(name)
    rows: list[list[Any]] = [header + figure_names]
    for group in groups:
        settings = [group.settings.get(key) for key in setting_keys]
        rows.append([group.sweep, group.task, *settings, *_csv_figures(group).values()])
    return write_csv(rows)


def profiles_as_csv(tables: Tables) -> str:
    """Return CSV with a row for each point of each column's performance profile."""
    rows: list[list[Any]] = [["metric", "settings", *ProfilePoint._fields]]
    for table in tables:
        for column, points in table.profiles().items():
            rows += [[table.name, column, *point] for point in points]
    return write_csv(rows)


def _csv_figures(group: Group) -> dict[str, Any]:
    return {
        "n": group.n,
        "mean": group.mean,
        "std": group.std,
        "iqm": group.iqm,
        "ci_low": group.ci_low,
        "ci_high": group.ci_high,
        "best": group.best,
        "not_counted": tally(Counter(group.not_counted)),
        **_estimate_columns("across_tasks", "iqm", group.across_tasks),
        "metric": group.metric,
        "diverged": group.diverged,
        "within_noise": group.within_noise,
        **_estimate_columns("improvement", "probability", group.improvement),
        **_estimate_columns(
            "improvement_across_tasks", "probability", group.improvement_across_tasks
        ),
        "confirmed": group.confirmed,
        "outdated": group.outdated,
        **_estimate_columns("win_rate", "probability", group.win_rate),
        "no_effect": " ".join(group.no_effect),
        "verdict": group.verdict,
        "verdict_seeds": group.verdict_seeds,
        "seeds_needed": group.seeds_needed,
        "blocked": group.blocked,
        "row": group.row,
        "column": group.column,
        "published": group.published,
        **_estimate_columns("difference", "mean", group.difference),
    }


def _estimate_columns(
    prefix: str, value_key: str, estimate: Mapping[str, object] | None
) -> dict[str, object]:
    """Give an estimate and each end of its interval a column. All are empty if there is none."""
    values = estimate or {}
    return {f"{prefix}_{key}": values.get(key) for key in (value_key, "ci_low", "ci_high")}


def write_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return rows as CSV, in which no text can be taken for a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def _escape_formula(value: Any) -> Any:
    """Put a quote before text that starts like a formula, since a spreadsheet would run it."""
    if not isinstance(value, str | list):
        return value
    text = value_text(value)
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        return f"'{text}"
    return text
