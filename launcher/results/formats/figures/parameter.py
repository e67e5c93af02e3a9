"""The score against one parameter, with a panel for each task."""

import itertools
import statistics
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from ....errors import SweepError
from ....text import printable
from ...drawing import Drawing
from ...table import Table
from . import captions
from .canvas import Block, Canvas, Key, Scale
from .curves import COLOURED_AMONG_MANY, WIDTH_WITH_OWN_LEGEND
from .marks import SEED_ALPHA, draw_bars, draw_level
from .settings import Family, ParameterAxis, Trial, choose_keys, families_of, on_trials, trials_of
from .spreads import MEANINGS, Spread, band_of, spread_of, spread_of_sample
from .style import DASHED, GREY, PALETTE, colour

_SHIFT = 1.5  # points between neighbouring families, so that their bars do not hide each other
_SHIFT_AMONG_NAMES = 4.0


def draw(canvas: Canvas, table: Table, drawing: Drawing) -> list[str]:
    """Draw a line for each choice of the other settings, and a level one for other methods."""
    trials = trials_of(table)
    [key] = choose_keys(table, trials, drawing, wanted=1)
    if (drawing.seeds or drawing.band) and all(t.first_score is not None for t in trials):
        raise SweepError(
            "--seeds and --band need each candidate's jobs, and this is a tuned search. Add --all."
        )
    axis = ParameterAxis(key, (t.value(key) for t in trials if t.has([key])), table.layout.labels)
    along = families_of(table, [trial for trial in trials if trial.has([key])], [key])
    levels, left_out = _levels(table, [trial for trial in trials if not trial.has([key])], along)
    families = along + levels
    # Error bars on hundreds of scattered points would hide them, so there they must be asked for.
    has_bars = bool(drawing.band) or not any(family.loose_keys for family in along)
    band = band_of(table, drawing) if has_bars else "none"
    painter = _Painter(table, key, axis, band, drawing.seeds)

    tasks = list(dict.fromkeys(trial.task for trial in trials))
    block = canvas.add_block(Block(), len(tasks))
    has_many = len(families) > len(PALETTE)
    for task in tasks:
        panel = canvas.add_panel(task, axis.scale, Scale(captions.metric_label(table)))
        axis.set_up(panel.axes)
        own = [f._replace(trials=[t for t in f.trials if t.task == task]) for f in families]
        own = [family for family in own if family.trials]
        coloured = _best(table, own) if has_many else own
        for family in own:
            painter.draw(panel.axes, family, coloured)
        if has_many:
            block.least_width = WIDTH_WITH_OWN_LEGEND
            panel.legend = list(map(painter.key_of, coloured))
    if not has_many and any(family.name for family in families):
        block.legend = list(map(painter.key_of, families))

    cells = [trial.cell for trial in trials if trial.first_score is None]
    sentences = [
        f"Points show the mean of {printable(table.name)} over {captions.seed_count(cells)}, "
        f"against {axis.scale.label}."
    ]
    if painter.has_bars:
        sentences.append(f"Bars show {MEANINGS[band]}.")
    if drawing.seeds:
        sentences.append("Small dots show single seeds.")
    if axis.is_ordered and axis.scale.names:
        sentences.append("The values are evenly spaced, and not to scale.")
    if levels:
        sentences.append(f"Dashed lines show methods that have no {axis.scale.label}.")
    if left_out:
        sentences.append(f"Settings that have no {axis.scale.label} are left out.")
    if has_many:
        sentences.append(
            f"Each panel names its best {COLOURED_AMONG_MANY} lines, and the others are grey."
        )
    return sentences + on_trials(table, families)


def _levels(
    table: Table, trials: Sequence[Trial], along: Sequence[Family]
) -> tuple[list[Family], bool]:
    """Return a family for each setting without the parameter, and whether some are left out.

    A search in which the parameter is conditional would fill the panel with such lines.
    """
    searched = {id(f.trials[0].cell.group.sweep) for f in along if f.loose_keys}
    kept = [t for t in trials if t.first_score is None and id(t.cell.group.sweep) not in searched]
    columns = dict.fromkeys(trial.column for trial in kept)
    families = [
        Family(captions.method_name(table, column), [t for t in kept if t.column == column])
        for column in columns
    ]
    return families, len(kept) < len(trials)


def _best(table: Table, families: Sequence[Family]) -> list[Family]:
    sign = 1 if table.minimize else -1
    ranked = sorted(families, key=lambda f: statistics.fmean(sign * t.mean for t in f.trials))
    return ranked[:COLOURED_AMONG_MANY]


class _Painter:
    """This draws families of trials, each in one colour in every panel."""

    def __init__(self, table: Table, key: str, axis: ParameterAxis, band: str, seeds: bool) -> None:
        self._table = table
        self._key = key
        self._axis = axis
        self._band = band
        self._draws_seeds = seeds
        self._numbers: dict[str, int] = {}
        self.has_bars = False

    def key_of(self, family: Family) -> Key:
        """Return a family's entry in a legend."""
        name = family.name or printable(family.trials[0].cell.group.sweep.name)
        if not family.trials[0].has([self._key]):
            return Key(name, self._colour(family), DASHED)
        is_joined = self._axis.is_ordered and not family.loose_keys
        return Key(name, self._colour(family), "-" if is_joined else "none", "o")

    def _colour(self, family: Family) -> str:
        """Return the colour of a family's first column, unless the palette has a better one."""
        if family.name not in self._numbers:
            known = self._table.colour_numbers
            number = min(known[trial.column] for trial in family.trials)
            is_one_column = len({trial.column for trial in family.trials}) == 1
            is_fixed = is_one_column and bool(self._table.layout.colours)
            taken = set(self._numbers.values())
            if number in taken or (number >= len(PALETTE) and not is_fixed):
                number = next(n for n in itertools.count() if n not in taken)
            self._numbers[family.name] = number
        return colour(self._numbers[family.name])

    def draw(self, axes: Axes, family: Family, coloured: Sequence[Family]) -> None:
        is_grey = all(family.name != each.name for each in coloured)
        if not family.trials[0].has([self._key]):
            [trial] = family.trials
            if is_grey:
                draw_level(axes, Spread(trial.mean), GREY, family.name)
            else:
                draw_level(axes, self._spread(trial), self._colour(family), family.name)
            return
        trials = sorted(family.trials, key=self._place)
        places = list(map(self._place, trials))
        means = [trial.mean for trial in trials]
        if is_grey:
            style = "-" if self._axis.is_ordered and not family.loose_keys else "none"
            axes.plot(
                places, means, ".", ls=style, color=GREY, lw=0.5, zorder=0.9, label=family.name
            )
            return
        earlier = set(axes.get_children())
        key = self.key_of(family)
        spreads = list(map(self._spread, trials))
        self.has_bars |= any(spread.has_band for spread in spreads)
        draw_bars(axes, places, spreads, key.colour)
        if self._draws_seeds:
            self._draw_seeds(axes, places, trials, key.colour)
        [line] = axes.plot(places, means, "o", ls=key.linestyle, color=key.colour, label=key.name)
        if family.loose_keys:
            line.set(markersize=2.4, alpha=0.7)
            return
        distance = _SHIFT if self._axis.is_ordered else _SHIFT_AMONG_NAMES
        along = [each.name for each in coloured if each.trials[0].has([self._key])]
        inches = distance * (along.index(family.name) - (len(along) - 1) / 2) / 72
        shifted = axes.transData + ScaledTranslation(inches, 0, axes.figure.dpi_scale_trans)
        for artist in set(axes.get_children()) - earlier:
            artist.set_transform(shifted)

    def _draw_seeds(
        self, axes: Axes, places: Sequence[float], trials: Sequence[Trial], colour: str
    ) -> None:
        dots = [
            (place, score)
            for place, trial in zip(places, trials, strict=True)
            if trial.first_score is None
            for score in trial.cell.scores
        ]
        xs, ys = [x for x, _ in dots], [y for _, y in dots]
        axes.plot(xs, ys, "o", color=colour, markersize=1.6, alpha=SEED_ALPHA)

    def _place(self, trial: Trial) -> float:
        return self._axis.place(trial.value(self._key))

    def _spread(self, trial: Trial) -> Spread:
        if trial.first_score is not None:
            return Spread(trial.first_score)
        if trial.cell.is_published:
            return spread_of_sample(trial.cell.sample, self._band)
        return spread_of(trial.cell.scores, self._band)
