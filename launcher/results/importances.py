"""A report's ranking of the searched parameters, for tuned sweeps and for plain searches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..text import count, printable
from ..tuning.importance import LEAST_CANDIDATES, MOST_CANDIDATES, Importance, importances
from .cells import Cell
from .searches import Search
from .seed_axes import group_by
from .table import Table

HEADERS = ("parameter", "explains", "how sure")
NOISE = "not distinguishable from noise"

_CLEAR = 0.005
_LARGE_SHARE = 0.25


@dataclass(frozen=True)
class ParameterRanking:
    """The parameters of one task's search, with the most important first."""

    task: str
    """This is the task's text. It is empty for a search over all tasks."""
    score: str
    """This says which score the parameters are judged by."""
    candidates: int
    importances: Sequence[Importance]

    @property
    def caption(self) -> str:
        candidates = count(min(self.candidates, MOST_CANDIDATES), "candidate")
        return printable(f"Importance to {self.score}, among {candidates}")

    def rows(self) -> Iterator[list[str]]:
        """Yield the texts of each parameter's row, under `HEADERS`."""
        for each in self.importances:
            yield [printable(each.key), f"{each.share:.0%}", certainty_text(each)]


def certainty_text(importance: Importance) -> str:
    """Return how sure it is that a parameter matters, in words."""
    if not importance.is_significant and importance.share >= _LARGE_SHARE:
        return "too few candidates to tell"
    if not importance.is_significant:
        return NOISE
    if importance.p_value < 0.001:
        return "clear (p < 0.001)"
    if importance.p_value < _CLEAR:
        return f"clear (p = {importance.p_value:.3f})"
    return f"likely (p = {importance.p_value:.3f})"


def ranking_of(search: Search) -> ParameterRanking:
    """Return the ranking of a tuned search's parameters. It is empty if that has too few scores."""
    score = f"the score at {search.rungs[0].name}"
    return ParameterRanking(search.task, score, len(search.tried), search.importances)


def plain_rankings(table: Table) -> list[ParameterRanking]:
    """Return a ranking for each task of each sweep that has `search` and no `tune`."""
    cells = [
        cell
        for cell in table.cells
        if cell.group.sweep.has_search and not cell.group.sweep.searches
        if cell.scored or _is_lost(cell)
    ]
    rankings = []
    for same_task in group_by(cells, _contest):
        group = same_task[0].group
        names = []
        if len(table.sweeps) > 1:
            names.append(group.sweep.name)
        if group.task is not None:
            names.append(group.row)
        if len(same_task) >= LEAST_CANDIDATES:
            settings = [cell.group.settings for cell in same_task]
            found = importances(settings, list(map(_score, same_task)), is_adaptive=False)
            rankings.append(ParameterRanking(" ".join(names), table.name, len(same_task), found))
    return [ranking for ranking in rankings if ranking.importances]


def rankings(table: Table) -> list[ParameterRanking]:
    """Return the rankings of all of a table's searches that have enough candidates."""
    tuned = [ranking_of(search) for search in table.searches if search.importances]
    return tuned + plain_rankings(table)


def _contest(cell: Cell) -> tuple[int, str, str | None]:
    """Return what is the same for cells that may be ranked together."""
    return id(cell.group.sweep), repr(cell.group.task), cell.group.code


def _is_lost(cell: Cell) -> bool:
    return bool(cell.diverged or cell.left_out["failed"])


def _score(cell: Cell) -> float:
    """Return a cell's score, where higher is better. As in tuning, one lost seed is the worst."""
    if _is_lost(cell):
        return -math.inf
    return -cell.rank.signed_mean
