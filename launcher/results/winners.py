"""Choosing each task's best settings, and saying how sure that choice is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError
from ..planning.conditional import CONDITIONAL_SEARCH
from ..planning.needs import OPENING
from ..store.encoding import finite
from ..text import describe, printable, value_text
from .cells import Cell
from .inputs import COMMAND
from .searches import Candidate
from .significance import is_within_noise, significance_among, wins_within_noise
from .stats import sample_of, welch_p_value
from .table import Table


@dataclass(frozen=True)
class Verdict:
    """A task's best settings, or a runner-up, and how sure that is."""

    cell: Cell
    params: dict[str, Any]
    """The task's old `good_config`, overridden by the settings that won."""
    within_noise: list[dict[str, Any]]
    """The settings of the rivals that cannot be told from it, best first."""
    remark: str
    """The comment that is written above it in a `good_config`."""
    rank: int = 1


def find_verdicts(table: Table, top: int = 1) -> list[Verdict]:
    """Return the `top` best settings of each task, judging each task by itself."""
    verdicts = []
    for task, row in table.by_task.items():
        cells = list(row.values())
        if any(cell.group.search for cell in cells):
            verdicts += _search_verdicts(table, cells)
        else:
            verdicts += _grid_verdicts(table, task, top)
    return verdicts


def find_common_verdicts(table: Table, top: int = 1) -> list[Verdict]:
    """Return the same `top` settings for every task: those with the best IQM across tasks."""
    searches = [cell.group.search for cell in table.cells if cell.group.search]
    if len({search.task for search in searches}) > 1:
        raise SweepError("each task was tuned by itself. For one winner, set across_tasks in tune.")
    tasks = [task for task in table.by_task if table.winner(task)]
    if searches or len(tasks) < 2:
        return find_verdicts(table, top)

    pooled = table.on_one_scale
    across_tasks = pooled.across_tasks
    estimates = across_tasks.iqms
    ranked = [
        column for column in estimates if all(table.by_task[task][column].scored for task in tasks)
    ]
    ranked.sort(key=across_tasks.rank)
    if not ranked:
        raise SweepError("--across-tasks needs settings with a score on every task, and none has.")

    best_iqm = min(estimates, key=across_tasks.rank)
    close_rivals = {
        column: [
            rival
            for rival in ranked
            if rival != column and across_tasks.is_within_noise(rival, column)
        ]
        for column in ranked[:top]
    }
    verdicts = []
    for task in tasks:
        row = table.by_task[task]
        for rank, column in enumerate(ranked[:top], 1):
            cell = row[column]
            close = close_rivals[column]
            iqm = f"IQM {pooled.number(estimates[column].iqm, 1)}"
            if pooled.layout.scale:
                iqm += f" by {pooled.layout.scale}"
            remark = f"{_figures(table, cell, cell)}. Across tasks, {iqm}"
            if rank == 1:
                remark += "."
                if close:
                    remark += f" Within the noise of {close[0]}."
                if across_tasks.rank(best_iqm) < across_tasks.rank(column):
                    remark += (
                        f" {best_iqm} has a better IQM, but on one task all its seeds diverged."
                    )
            within_noise = [row[rival].group.settings for rival in close]
            verdicts.append(_make_verdict(cell, within_noise, remark, rank))
    return verdicts


def _grid_verdicts(table: Table, task: str, top: int) -> list[Verdict]:
    """Return the verdicts for a task that was not tuned, in the order of their scores."""
    ranked = table.ranked(task)
    unscored = len(table.by_task[task]) - len(ranked)
    verdicts = []
    for rank, cell in enumerate(ranked[:top], 1):
        rivals = [rival for rival in ranked if rival is not cell]
        close = [
            rival
            for rival in rivals
            if rival.rank.diverged_share == cell.rank.diverged_share
            and is_within_noise(rival, cell, len(ranked))
        ]
        remark = _figures(table, cell, cell)
        if rank == 1:
            remark += f". {_comparison(table, cell, rivals, close)}"
            if unscored:
                remark += f" Settings with no score: {unscored}."
        within_noise = [rival.group.settings for rival in close]
        verdicts.append(_make_verdict(cell, within_noise, remark, rank))
    return verdicts


def _search_verdicts(table: Table, cells: Sequence[Cell]) -> list[Verdict]:
    """Return the verdicts for a task that was tuned.

    They keep the search's own order, since a winner's fresh seeds must not reopen the choice.
    """
    best = cells[0]
    search = best.group.search
    if search is None or best.group.rank != 1 or not best.scored:
        return []
    winner, *others = search.candidates
    finalists = [other for other in others if other.rung == winner.rung]
    within_noise = [
        other.settings for other in finalists if _is_close(other, winner, len(finalists) + 1)
    ]
    if best.group.is_confirmed:
        seeds = "fresh seeds"
    else:
        seeds = "the seeds that chose it, which flatter it"
    verb = "Won" if search.is_over else "Leads"
    tried = len(search.candidates) + search.lost
    remark = f"{_figures(table, best, best)}, on {seeds}. {verb} among {tried}."

    verdicts = [_make_verdict(best, within_noise, remark, rank=1)]
    for cell in cells[1:]:
        if cell.scored:
            remark = f"{_figures(table, cell, best)}, in the search"
            verdicts.append(_make_verdict(cell, [], remark, cell.group.rank))
    return verdicts


def _is_close(candidate: Candidate, winner: Candidate, finalists: int) -> bool:
    """Return whether a candidate cannot be told from the winner, whatever the tasks' units."""
    if len(winner.scores_by_task) > 1:
        return wins_within_noise(candidate.scores_by_task, winner.scores_by_task, finalists)
    samples = sample_of(candidate.scores), sample_of(winner.scores)
    return welch_p_value(*samples) >= significance_among(finalists)


def _make_verdict(
    cell: Cell, within_noise: list[dict[str, Any]], remark: str, rank: int
) -> Verdict:
    group = cell.group
    old_config = group.sweep.good_config.get(value_text(group.task), {})
    not_parameters = COMMAND, group.sweep.code_key
    settings = {key: value for key, value in group.settings.items() if key not in not_parameters}
    for key, value in settings.items():
        if OPENING in repr(value):  # another stage's winner has given it
            settings[key] = group.params.get(key, value)
    variant = settings.pop(group.sweep.variant_key or "", "")
    settings |= group.sweep.variants.get(variant, {})
    for each in group.sweep.replaced:
        if each.by == CONDITIONAL_SEARCH and each.key not in group.params:
            settings[each.key] = None  # Otherwise `base` would give what the winner ran without.
    if rank > 1:
        remark = f"{rank}. {_settings_text(cell)} ({remark})"
    return Verdict(
        cell=cell,
        params=finite(old_config | settings),
        within_noise=within_noise,
        remark=printable(remark),
        rank=rank,
    )


def _settings_text(cell: Cell) -> str:
    return describe(cell.group.settings, list(cell.group.settings))


def _figures(table: Table, cell: Cell, best: Cell) -> str:
    """Return text such as `273.8 ± 4.4, n=4 of 5`, with the decimals that suit the best cell."""
    text = f"{table.summary_text(cell, best.mean)}, n={cell.n or 'unknown'}"
    if cell.unscored:
        text += f" of {len(cell.group.jobs)}"
    text = ", ".join([text, *cell.labels])
    if cell.no_effect:
        text += f", no effect of {' or '.join(cell.no_effect)}"
    return text


def _comparison(table: Table, best: Cell, rivals: Sequence[Cell], close: Sequence[Cell]) -> str:
    """Return a sentence on how the best compares with its rivals, of which some may be close."""

    def name(cell: Cell) -> str:
        return f"{_settings_text(cell)} ({_figures(table, cell, best)})"

    if close and not best.sample.shows_noise:
        return f"Too few seeds to test it against {name(close[0])}."
    untested = [each for each in close if not each.sample.shows_noise]
    if untested:
        others = [each for each in rivals if all(each is not one for one in untested)]
        tested = [each for each in close if each.sample.shows_noise]
        opening = f"{_comparison(table, best, others, tested)} " if others else ""
        return f"{opening}Too few seeds to test it against {name(untested[0])}."
    if len(close) > 1:
        return f"Within the noise of {name(close[0])} and {len(close) - 1} more."
    if close:
        return f"Within the noise of {name(close[0])}."
    if rivals and rivals[0].rank.diverged_share > best.rank.diverged_share:
        return f"It diverges less often than {name(rivals[0])}."
    if rivals:
        return f"Clearly ahead of {name(rivals[0])}."
    return "It has no rival."
