"""A report as data, one record a group: objects, JSON Lines and CSV."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

from ...store.files import json_line
from ...text import value_text
from ..cells import Cell
from ..stats import Estimate, ProfilePoint
from ..table import Table, Tables, is_as_good, tally

_FIGURES = ("n", "mean", "std", *Estimate._fields)


class Interval(TypedDict):
    iqm: float
    ci_low: float | None
    ci_high: float | None


class Chance(TypedDict):
    probability: float
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True)
class Group:
    """Jobs that differ only in seed. A figure that they have too few scores for is None."""

    params: dict[str, Any]
    """All that the jobs share."""
    n: int
    mean: float | None
    std: float | None
    iqm: float | None
    ci_low: float | None
    ci_high: float | None
    sweep: str
    task: Any
    settings: dict[str, Any]
    """What sets it apart from its task's other groups."""
    scores: dict[str, float]
    """By job id."""
    not_counted: dict[str, int]
    """The jobs with no score, by state."""
    best: bool
    across_tasks: Interval | None
    """For these settings, over every task."""
    metric: str
    diverged: int
    """Jobs that ended in NaN or infinity. They rank last, and are in neither `n` nor `mean`."""
    within_noise: bool
    """Whether it is the best, or cannot be told from the best. A table marks these."""
    improvement: Chance | None
    """That one of its jobs beats one of the baseline's."""
    improvement_across_tasks: Chance | None
    confirmed: bool | None
    """For a search's winner: whether these are fresh seeds. If not, they chose it, and flatter."""


def as_groups(table: Table) -> list[Group]:
    groups = []
    for task, row in table.by_task.items():
        winner = table.winner(task)
        for column, cell in row.items():
            across, over = table.across_tasks.get(column), table.improvements.get(column)
            groups.append(
                Group(
                    cell.group.params,
                    **_figures(cell),
                    sweep=cell.group.sweep.name,
                    task=cell.group.task,
                    settings=cell.group.settings,
                    scores={entry.job.id: entry.score for entry in cell.scored},
                    not_counted=dict(cell.left_out),
                    best=bool(winner and cell.rank == winner.rank),
                    across_tasks=_named(across, Interval),
                    metric=table.name,
                    diverged=cell.diverged,
                    within_noise=bool(winner and cell.scored and is_as_good(cell, winner)),
                    improvement=_named(table.over_baseline([cell]), Chance),
                    improvement_across_tasks=_named(over, Chance),
                    confirmed=cell.group.is_confirmed,
                )
            )
    return groups


def as_json_lines(table: Table) -> str:
    return "".join(json_line(vars(group)) for group in as_groups(table))


def as_csv(tables: Tables) -> str:
    groups = [group for table in tables for group in as_groups(table)]
    keys = list({key: None for group in groups for key in group.settings})
    records = list(map(_flat, groups))
    labels = ["sweep", tables[0].sweeps[0].task_key, *keys]
    header = [*(f"param_{key}" if key in records[0] else key for key in labels), *records[0]]
    rows = (
        [group.sweep, group.task, *map(group.settings.get, keys), *record.values()]
        for group, record in zip(groups, records, strict=True)
    )
    return _csv([header, *rows])


def profiles_as_csv(tables: Tables) -> str:
    rows = (
        [table.name, column, *point]
        for table in tables
        for column, points in table.profiles().items()
        for point in points
    )
    return _csv([["metric", "settings", *ProfilePoint._fields], *rows])


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _flat(group: Group) -> dict[str, Any]:
    def spread(name: str, kind: Any) -> dict[str, Any]:
        return {f"{name}_{key}": (vars(group)[name] or {}).get(key) for key in kind.__annotations__}

    return {
        **{name: vars(group)[name] for name in (*_FIGURES, "best")},
        "not_counted": tally(Counter(group.not_counted)),
        **spread("across_tasks", Interval),
        **{name: vars(group)[name] for name in ("metric", "diverged", "within_noise")},
        **spread("improvement", Chance),
        **spread("improvement_across_tasks", Chance),
        "confirmed": group.confirmed,
    }


def _finite(found: Estimate) -> list[float | None]:
    """A figure that takes in a diverged job has no value."""
    return [value if value is not None and math.isfinite(value) else None for value in found]


def _named(found: Estimate | None, kind: Any) -> Any:
    if found is None or not math.isfinite(found.iqm):
        return None
    return dict(zip(kind.__annotations__, _finite(found), strict=True))


def _figures(cell: Cell) -> dict[str, Any]:
    values = (*cell.summary, *_finite(cell.estimate)) if cell.scored else [None] * 5
    return dict(zip(_FIGURES, [len(cell.scored), *values], strict=True))


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str | list):
        return value
    text = value_text(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
