"""A search's panels: its best score against its cost, and each parameter against the score."""

import math
from typing import TYPE_CHECKING

from ...parameters.conditions import sort_key, varying_keys
from ...text import printable, value_text
from ..importances import NOISE
from ..searches import Candidate, Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS_ACROSS = 4
_MAX_PARAMETERS = 15
_MAX_NUMBERS_AS_CATEGORIES = 5


def panel_rows(search: Search) -> int:
    """Return how many rows of panels `draw` makes for a search."""
    return math.ceil((1 + len(_plotted_keys(search))) / _PANELS_ACROSS)


def draw(figure: "Figure", search: Search) -> None:
    """Draw a panel of a search's progress, and then one for each parameter that varies."""
    title = "the scores that chose the winner (★), which flatter it"
    if search.task:
        title = f"{printable(search.task)}: {title}"
    figure.suptitle(title, fontsize=9)
    keys = _plotted_keys(search)
    down = panel_rows(search)
    across = min(_PANELS_ACROSS, 1 + len(keys))

    axes = figure.add_subplot(down, across, 1, xlabel="runs spent", ylabel="best so far")
    for rung in search.rungs:
        if rung.records:
            _, best_score = rung.records[-1]
            costs, scores = zip(*rung.records, (search.spent, best_score), strict=True)
            axes.step(costs, scores, where="post", label=rung.name, linewidth=1.2)
    axes.legend(fontsize=6)

    scored = [candidate for candidate in search.candidates if candidate.first_score is not None]
    importances = {each.key: each for each in search.importances}
    for panel, key in enumerate(keys, 2):
        axes = figure.add_subplot(down, across, panel, xlabel=printable(key))
        axes.set_ylabel(f"score at {search.rungs[0].name}")
        if key in importances and importances[key].is_significant:
            axes.set_title(f"explains {importances[key].share:.0%}", fontsize=8)
        elif key in importances:
            axes.set_title(NOISE, fontsize=8, color="grey")
        active = [candidate for candidate in scored if key in candidate.settings]
        _scatter(axes, key, active, has_leader=key in search.candidates[0].settings)


def _plotted_keys(search: Search) -> list[str]:
    """Return the keys of the parameters that get a panel, with the most important first."""
    varying = varying_keys(candidate.settings for candidate in search.candidates)
    ranked = [each.key for each in search.importances if each.key in varying]
    return list(dict.fromkeys([*ranked, *varying]))[:_MAX_PARAMETERS]


def _scatter(axes: "Axes", key: str, candidates: list[Candidate], has_leader: bool) -> None:
    """Plot each candidate's first score against one parameter, with a star on the leader."""
    values = [candidate.settings[key] for candidate in candidates]
    distinct = {sort_key(value): value for value in sorted(values, key=sort_key)}
    positions: list[float]
    if len(distinct) <= _MAX_NUMBERS_AS_CATEGORIES or any(is_text for is_text, *_ in distinct):
        position_of = {category: position for position, category in enumerate(distinct)}
        positions = [position_of[sort_key(value)] for value in values]
        labels = [printable(value_text(value))[:12] for value in distinct.values()]
        axes.set_xticks(range(len(distinct)), labels, fontsize=7)
        axes.margins(x=0.2)
    else:
        positions = [number for _, number, _ in map(sort_key, values)]
        median = sorted(positions)[len(positions) // 2]
        if min(positions) > 0 and median < max(positions) / 4:  # they look log-spaced
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
    scores = [candidate.first_score or 0 for candidate in candidates]
    axes.scatter(positions, scores, s=9, color="C0", alpha=0.6, linewidths=0)
    if has_leader:
        axes.scatter(positions[:1], scores[:1], s=80, color="C3", marker="*")
