"""A search's panels: its best score against its cost, and each parameter against the score."""

import math
from typing import TYPE_CHECKING

from ...parameters.conditions import sort_key, varying_keys
from ...text import printable, value_text
from ..searches import Candidate, Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ACROSS, _MOST_PARAMETERS = 4, 15


def rows(search: Search) -> int:
    return math.ceil((1 + len(_keys(search))) / _ACROSS)


def draw(figure: "Figure", search: Search) -> None:
    name = f"{printable(search.task)}: " * bool(search.task)
    figure.suptitle(f"{name}the scores that chose the winner (★), which flatter it", fontsize=9)
    shape = rows(search), min(_ACROSS, 1 + len(_keys(search)))
    axes = figure.add_subplot(*shape, 1, xlabel="runs spent", ylabel="best so far")
    for rung in search.rungs:
        if rung.records:
            costs, scores = zip(*rung.records, (search.spent, rung.records[-1][1]), strict=True)
            axes.step(costs, scores, where="post", label=rung.name, linewidth=1.2)
    axes.legend(fontsize=6)
    scored = [one for one in search.candidates if one.first_score is not None]
    for place, key in enumerate(_keys(search), 2):
        axes = figure.add_subplot(*shape, place, xlabel=printable(key))
        axes.set_ylabel(f"score at {search.rungs[0].name}")
        _scatter(axes, key, scored)


def _keys(search: Search) -> list[str]:
    return varying_keys(one.settings for one in search.candidates)[:_MOST_PARAMETERS]


def _scatter(axes: "Axes", key: str, candidates: list[Candidate]) -> None:
    values = [one.settings.get(key) for one in candidates]
    distinct = {sort_key(value): value for value in sorted(values, key=sort_key)}
    places = [sort_key(value)[1] for value in values]
    if len(distinct) <= 5 or any(is_text for is_text, *_ in distinct):
        order = {own: place for place, own in enumerate(distinct)}
        places = [order[sort_key(value)] for value in values]
        labels = [printable(value_text(value))[:12] for value in distinct.values()]
        axes.set_xticks(range(len(order)), labels, fontsize=7)
        axes.margins(x=0.2)
    elif min(places) > 0 and sorted(places)[len(places) // 2] < max(places) / 4:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    scores = [one.first_score or 0 for one in candidates]
    axes.scatter(places, scores, s=9, color="C0", alpha=0.6, linewidths=0)
    axes.scatter(places[:1], scores[:1], s=80, color="C3", marker="*")
