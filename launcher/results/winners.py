"""Each task's best settings, and those as a `good_config`."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError
from ..store.files import finite
from ..text import describe, printable, value_text
from .cells import Cell
from .inputs import COMMAND
from .stats import welch_p_value
from .table import SIGNIFICANCE, Table, is_within_noise, overlap


@dataclass(frozen=True)
class Verdict:
    """A task's best settings, or a runner-up, and how sure that is."""

    cell: Cell
    params: dict[str, Any]
    """The task's old `good_config`, and over it the settings that won."""
    within_noise: list[dict[str, Any]]
    """The settings of the rivals that cannot be told from it, best first."""
    remark: str
    rank: int = 1


def find_verdicts(table: Table, top: int = 1) -> list[Verdict]:
    """For each task by itself."""
    verdicts: list[Verdict] = []
    for task, row in table.by_task.items():
        if any(cell.group.search for cell in row.values()):
            verdicts += _of_search(table, list(row.values())) if table.winner(task) else ()
            continue
        ranked = table.ranked(task)
        for rank, cell in enumerate(ranked[:top], 1):
            rivals = [rival for rival in ranked if rival is not cell]
            close = [c for c in rivals if is_within_noise(*sorted([c, cell], key=_worse_first))]
            figures = _figures(table, cell, cell)
            remark = f"{figures}. {_comparison(table, cell, rivals, close, len(row) - len(ranked))}"
            verdicts.append(_verdict(cell, close, remark if rank == 1 else figures, rank))
    return verdicts


def find_common_verdicts(table: Table, pooled: Table, top: int = 1) -> list[Verdict]:
    """The same settings for every task: those with the best IQM in `pooled`, on its scale."""
    if searches := [cell.group.search for cell in table.cells if cell.group.search]:
        if len({search.task for search in searches}) > 1:
            raise SweepError(
                "each task was tuned by itself. For one winner, set across_tasks in tune."
            )
        return find_verdicts(table, top)
    if len(tasks := [task for task in table.by_task if table.winner(task)]) < 2:
        return find_verdicts(table, top)
    estimates = pooled.across_tasks
    whole = [c for c in estimates if all(table.by_task[task][c].scored for task in tasks)]
    if not (ranked := sorted(whole, key=pooled.overall_rank)):
        raise SweepError("--across-tasks needs settings with a score on every task, and none has.")
    verdicts = []
    for task in tasks:
        row = table.by_task[task]
        for rank, column in enumerate(ranked[:top], 1):
            close = [c for c in ranked if c != column and overlap(estimates[c], estimates[column])]
            iqm = f"IQM {pooled.number(estimates[column].iqm, 1)} by {pooled.layout.scale}"
            remark = f"{_figures(table, row[column], row[column])}. Across tasks, {iqm}"
            remark += (
                f". Within the noise of {close[0]}." if close and rank == 1 else "." * (rank == 1)
            )
            verdicts.append(_verdict(row[column], [row[c] for c in close], remark, rank))
    return verdicts


def _of_search(table: Table, cells: Sequence[Cell]) -> list[Verdict]:
    """In the search's own order. A winner's fresh seeds must not reopen the choice."""
    if not (
        (first := cells[0]).scored and (search := first.group.search) and first.group.rank == 1
    ):
        return []
    winner, *others = search.candidates
    close = [
        other.settings
        for other in others
        if other.rung == winner.rung and welch_p_value(other.scores, winner.scores) >= SIGNIFICANCE
    ]
    seeds = (
        "fresh seeds" if first.group.is_confirmed else "the seeds that chose it, which flatter it"
    )
    remark = f"{_figures(table, first, first)}, on {seeds}. "
    remark += (
        f"{'Won' if search.is_over else 'Leads'} among {len(search.candidates) + search.lost}."
    )
    verdicts = [dataclasses.replace(_verdict(first, [], remark, 1), within_noise=close)]
    for cell in filter(lambda cell: cell.scored, cells[1:]):
        figures = f"{_figures(table, cell, first)}, in the search"
        verdicts.append(_verdict(cell, [], figures, cell.group.rank))
    return verdicts


def _verdict(cell: Cell, close: list[Cell], remark: str, rank: int) -> Verdict:
    group = cell.group
    old = group.sweep.good_config.get(value_text(group.task), {})
    settings = {key: value for key, value in group.settings.items() if key != COMMAND}
    if rank > 1:
        remark = f"{rank}. {describe(group.settings, list(group.settings))} ({remark})"
    return Verdict(
        cell, finite(old | settings), [c.group.settings for c in close], printable(remark), rank
    )


def _worse_first(cell: Cell) -> float:
    return -cell.rank[0]


def as_python(verdicts: Sequence[Verdict]) -> str:
    if _has_no_tasks(verdicts):
        return f"{_comments(verdicts, '')}best = {verdicts[0].params!r}\n"
    lines = ["good_config = {"]
    for own in _by_task(verdicts):
        task = finite(own[0].cell.group.task)
        key = tuple(task) if isinstance(task, list) else task
        lines.append(f"{_comments(own, '    ')}    {key!r}: {own[0].params!r},")
    return "\n".join([*lines, "}", ""])


def as_yaml(verdicts: Sequence[Verdict]) -> str:
    """JSON's spelling of a value is YAML too, and leaves no doubt about what is text."""
    if _has_no_tasks(verdicts):
        return f"{_comments(verdicts, '')}best: {_json(verdicts[0].params)}\n"
    lines = ["good_config:" if verdicts else "good_config: {}"]
    for own in _by_task(verdicts):
        task = _json(finite(own[0].cell.group.task))
        lines.append(f"{_comments(own, '  ')}  {task}: {_json(own[0].params)}")
    return "\n".join([*lines, ""])


def _by_task(verdicts: Sequence[Verdict]) -> list[Sequence[Verdict]]:
    starts = [place for place, verdict in enumerate(verdicts) if verdict.rank == 1]
    return [verdicts[a:b] for a, b in itertools.pairwise([*starts, len(verdicts)])]


def _comments(verdicts: Sequence[Verdict], indent: str) -> str:
    return "".join(f"{indent}# {verdict.remark}\n" for verdict in verdicts)


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _has_no_tasks(verdicts: Sequence[Verdict]) -> bool:
    return len(_by_task(verdicts)) == 1 and verdicts[0].cell.group.task is None


def _figures(table: Table, cell: Cell, best: Cell) -> str:
    numbers = " ± ".join(table.number(v, best.mean) for v in cell.summary if v is not None)
    missing = f" of {len(cell.group.jobs)}" if cell.unscored else ""
    diverged = f", {cell.diverged} diverged" if cell.diverged else ""
    return f"{numbers}, n={len(cell.scored)}{missing}{diverged}"


def _comparison(
    table: Table, best: Cell, rivals: Sequence[Cell], close: Sequence[Cell], unscored: int
) -> str:
    def name(cell: Cell) -> str:
        settings = cell.group.settings
        return f"{describe(settings, list(settings))} ({_figures(table, cell, best)})"

    if close:
        more = f" and {len(close) - 1} more" if len(close) > 1 else ""
        verdict = f"Within the noise of {name(close[0])}{more}."
    else:
        verdict = f"Clearly ahead of {name(rivals[0])}." if rivals else "It has no rival."
    return verdict + (f" Settings with no score: {unscored}." if unscored else "")
