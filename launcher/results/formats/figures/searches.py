"""A search's panels: its best score against its cost, and each parameter against the score."""

from ....parameters.conditions import varying_keys
from ....parameters.labels import Labels
from ....text import printable
from ...importances import NOISE
from ...searches import Search
from ...table import Tables
from .canvas import Block, Canvas, Key, Scale
from .settings import ParameterAxis
from .style import PALETTE, colour

_MAX_SEARCHES = 12
_MAX_PARAMETERS = 15
_LEAST_WIDTH = 110


def draw(canvas: Canvas, tables: Tables) -> list[str]:
    """Draw a block for each search that has decided one of the tables."""
    searches = [search for table in tables for search in table.searches if search.candidates]
    if not searches:
        return []
    for search in searches[:_MAX_SEARCHES]:
        _draw_search(canvas, search, tables[0].layout.labels)
    sentences = [
        "Each search shows its best score so far against its cost in full-length runs, and each "
        "parameter against the first rung's score.",
        "These scores chose the winner, which has a star, and so they flatter it.",
    ]
    if len(searches) > _MAX_SEARCHES:
        sentences.append(f"These are the first {_MAX_SEARCHES} of {len(searches)} searches.")
    return sentences


def _draw_search(canvas: Canvas, search: Search, labels: Labels) -> None:
    title = "The search"
    if search.task:
        title += f" on {printable(labels.of(search.task))}"
    block = Block(title, least_width=_LEAST_WIDTH, aspect=0.5)
    canvas.blocks.append(block)  # the limit on panels is for tasks, which --where can choose

    axes = canvas.add_panel("", Scale("runs spent"), Scale("best so far")).axes
    keys = []
    for number, rung in enumerate(search.rungs):
        if rung.records:
            _, best_score = rung.records[-1]
            costs, scores = zip(*rung.records, (search.spent, best_score), strict=True)
            axes.step(costs, scores, where="post", color=colour(number), label=rung.name)
            keys.append(Key(rung.name, colour(number)))
    block.legend = keys

    for key in _plotted_keys(search):
        _draw_parameter(canvas, search, key, labels)


def _plotted_keys(search: Search) -> list[str]:
    """Return the keys of the parameters that get a panel, with the most important first."""
    scored = [each for each in search.candidates if each.first_score is not None]
    varying = varying_keys(candidate.settings for candidate in scored)
    ranked = [each.key for each in search.importances if each.key in varying]
    return list(dict.fromkeys([*ranked, *varying]))[:_MAX_PARAMETERS]


def _draw_parameter(canvas: Canvas, search: Search, key: str, labels: Labels) -> None:
    """Plot each candidate's first score against one parameter, with a star on the leader."""
    title = ""
    for importance in search.importances:
        if importance.key == key:
            title = f"explains {importance.share:.0%}" if importance.is_significant else NOISE
    active = [c for c in search.candidates if c.first_score is not None and key in c.settings]
    axis = ParameterAxis(key, (candidate.settings[key] for candidate in active), labels)
    axes = canvas.add_panel(title, axis.scale, Scale(f"score at {search.rungs[0].name}")).axes
    axis.set_up(axes)
    places = [axis.place(candidate.settings[key]) for candidate in active]
    scores = [candidate.first_score or 0 for candidate in active]
    axes.plot(places, scores, "o", color=PALETTE[0], markersize=2.4, alpha=0.7)
    if active[0] is search.candidates[0]:
        axes.plot(places[0], scores[0], "*", color=PALETTE[1], markersize=8, clip_on=False)
