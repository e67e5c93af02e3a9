"""The score against two parameters, with a panel for each task and each other setting."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize

from ....errors import SweepError
from ....text import printable
from ...drawing import Drawing
from ...table import Table
from . import captions
from .canvas import Block, Canvas, CellText, Panel
from .settings import ParameterAxis, Trial, choose_keys, families_of, on_trials, trials_of

_LEAST_WIDTH = 150
_MOST_ROWS = 40


class _Colouring(NamedTuple):
    """The colour of each score."""

    norm: Normalize
    cmap: Colormap


class _Side(NamedTuple):
    """The parameter along one side of the panels."""

    key: str
    axis: ParameterAxis

    def place(self, trial: Trial) -> float:
        return self.axis.place(trial.value(self.key))


def draw(canvas: Canvas, table: Table, drawing: Drawing) -> list[str]:
    """Draw a grid as coloured cells, and a random search as coloured points."""
    every_trial = trials_of(table)
    keys = choose_keys(table, every_trial, drawing, wanted=2)
    trials = [trial for trial in every_trial if trial.has(keys)]
    if not trials:
        raise SweepError(
            f"no setting has both {keys[0]} and {keys[1]}. Name others with --x and --y."
        )
    families = families_of(table, trials, keys)
    x, y = _sides(table, trials, keys, in_steps=True)
    filled = len({(x.place(trial), y.place(trial)) for trial in trials})
    is_grid = 2 * filled >= len(x.axis) * len(y.axis) and len(y.axis) <= _MOST_ROWS
    if not is_grid or any(family.loose_keys for family in families):
        is_grid = False
        x, y = _sides(table, trials, keys, in_steps=False)

    by_panel = {
        (task, family.name): own
        for task in dict.fromkeys(trial.task for trial in trials)
        for family in families
        if (own := [trial for trial in family.trials if trial.task == task])
    }
    block = Block(captions.metric_label(table), least_width=_LEAST_WIDTH)
    canvas.add_block(block, len(by_panel))
    for (task, name), own in by_panel.items():
        panel = canvas.add_panel(", ".join(filter(None, (task, name))), x.axis.scale, y.axis.scale)
        pooled = [trial.mean for trial in trials if table.shares_scale or trial.task == task]
        colouring = _add_colour_bar(canvas, panel, pooled, table.minimize)
        if is_grid:
            _draw_cells(table, panel, own, x, y, colouring)
        else:
            _draw_points(table, panel, own, x, y, colouring)
        x.axis.set_up(panel.axes)
        y.axis.set_up(panel.axes, is_upright=True)

    cells = [trial.cell for trial in trials if trial.first_score is None]
    sentences = [
        f"Colours show the mean of {printable(table.name)} over {captions.seed_count(cells)}, "
        f"against {x.axis.scale.label} and {y.axis.scale.label}.",
        "Brighter is better.",
    ]
    if len({trial.task for trial in trials}) > 1 and not table.shares_scale:
        sentences.append("Each task has its own scale of colours.")
    if is_grid and any(len(own) < len(x.axis) * len(y.axis) for own in by_panel.values()):
        sentences.append("A blank cell has no score.")
    if is_grid and any(trial.has_diverged_seeds for trial in trials):
        sentences.append("A dagger marks a mean that leaves out diverged seeds.")
    if len(trials) < len(every_trial):
        sentences.append("Settings that lack one of the two parameters are left out.")
    return sentences + on_trials(table, families)


def _sides(
    table: Table, trials: Sequence[Trial], keys: Sequence[str], in_steps: bool
) -> list[_Side]:
    labels = table.layout.labels
    return [
        _Side(key, ParameterAxis(key, (trial.value(key) for trial in trials), labels, in_steps))
        for key in keys
    ]


def _add_colour_bar(
    canvas: Canvas, panel: Panel, means: Sequence[float], minimize: bool
) -> _Colouring:
    colours = matplotlib.colormaps["viridis_r" if minimize else "viridis"]
    colouring = _Colouring(Normalize(min(means), max(means)), colours)
    panel.colour_bar = canvas.add_axes("colours")
    bar = canvas.figure.colorbar(ScalarMappable(*colouring), cax=panel.colour_bar)
    bar.outline.set_visible(False)
    return colouring


def _draw_cells(
    table: Table,
    panel: Panel,
    trials: Sequence[Trial],
    x: _Side,
    y: _Side,
    colouring: _Colouring,
) -> None:
    means = [[math.nan] * len(x.axis) for _ in range(len(y.axis))]
    texts = []
    largest = max(abs(trial.mean) for trial in trials)
    for trial in trials:
        across, up = int(x.place(trial)), int(y.place(trial))
        means[up][across] = trial.mean
        red, green, blue, _ = colouring.cmap(colouring.norm(trial.mean))
        is_dark = 0.3 * red + 0.6 * green + 0.1 * blue < 0.5
        text = table.number(trial.mean, largest).replace("-", "\N{MINUS SIGN}")
        if trial.has_diverged_seeds:
            text += "\N{DAGGER}"
        texts.append(CellText(across, up, text, "white" if is_dark else "black"))
    x_edges, y_edges = ([at - 0.5 for at in range(len(side.axis) + 1)] for side in (x, y))
    panel.axes.grid(False)
    panel.axes.pcolormesh(x_edges, y_edges, means, cmap=colouring.cmap, norm=colouring.norm)
    panel.cell_texts = texts


def _draw_points(
    table: Table,
    panel: Panel,
    trials: Sequence[Trial],
    x: _Side,
    y: _Side,
    colouring: _Colouring,
) -> None:
    trials = sorted(trials, key=lambda trial: trial.mean, reverse=table.minimize)  # the best on top
    panel.axes.scatter(
        list(map(x.place, trials)),
        list(map(y.place, trials)),
        c=[trial.mean for trial in trials],
        s=12,
        cmap=colouring.cmap,
        norm=colouring.norm,
        linewidths=0,
    )
