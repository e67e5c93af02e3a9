"""The settings that a grid or a search has tried, for the figures of score against parameters."""

import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from ....errors import SweepError, suggest
from ....parameters.conditions import sort_key, varying_keys
from ....parameters.labels import Labels
from ....text import printable, value_text
from ...cells import Cell
from ...columns import name_columns
from ...drawing import Drawing
from ...seed_axes import group_by
from ...table import Table
from . import captions
from .canvas import Scale
from .style import PALETTE
from .ticks import number_labels

_MOST_VALUES_AS_TICKS = 8
_CROWDED = 0.02  # of an axis: values that are nearer than this cannot be told apart


class Trial(NamedTuple):
    """One setting's result on one task."""

    task: str
    column: str
    cell: Cell
    settings: Mapping[str, Any]
    first_score: float | None = None
    """A candidate of a tuned search has this score. Its cell is that of the search's winner."""

    @property
    def mean(self) -> float:
        if self.first_score is None:
            return self.cell.mean
        return self.first_score

    @property
    def has_diverged_seeds(self) -> bool:
        return self.first_score is None and self.cell.diverged > 0

    def value(self, key: str) -> Any:
        return {**self.cell.group.params, **self.settings}[key]

    def has(self, keys: Iterable[str]) -> bool:
        return all(key in self.settings or key in self.cell.group.params for key in keys)


def trials_of(table: Table) -> list[Trial]:
    """Return each setting that has a score. A tuned column stands for all its candidates."""
    trials = []
    searches = {id(search) for search in table.searches}
    drawn = set()
    for task, row in table.by_task.items():
        for column in (column for column in table.columns if column in row):
            cell = row[column]
            search = cell.group.search
            if search is None and cell.scored:
                trials.append(Trial(task, column, cell, cell.group.settings))
            elif search and id(search) not in drawn:
                if table.layout.scale or id(search) not in searches:
                    raise SweepError(
                        f"a tuned search is drawn by its own scores of {search.metric}. Add --all "
                        "to score every candidate's jobs in another way."
                    )
                drawn.add(id(search))
                # A candidate that lacks a parameter must not take the winner's value of it.
                cell = replace(cell, group=replace(cell.group, params={}))
                title = task if search.task else ""
                trials += [
                    Trial(title, column, cell, each.settings, each.first_score)
                    for each in search.candidates
                    if each.first_score is not None
                ]
    return trials


def choose_keys(table: Table, trials: Sequence[Trial], drawing: Drawing, wanted: int) -> list[str]:
    """Return the parameters along the axes: those named, or else the only ones that vary."""
    if not trials:
        raise SweepError(f"--plot {drawing.plot} needs scores, and no job has one yet.")
    choices = _varying(trials)
    if len(choices) < wanted:
        found = f"only {choices[0]} does" if choices else "none does"
        needed = "two parameters that vary" if wanted == 2 else "a parameter that varies"
        raise SweepError(
            f"--plot {drawing.plot} needs {needed}, besides seeds and tasks, and {found}."
        )
    by_label = {table.layout.labels.of(key): key for key in choices}
    flags = list({"--x": drawing.x, "--y": drawing.y}.items())[:wanted]
    keys = {}
    for flag, given in flags:
        if given is not None:
            keys[flag] = given if given in choices else by_label.get(given, given)
            if keys[flag] not in choices:
                raise SweepError(
                    f"{flag} {given}: the settings do not differ in that. {suggest(given, choices)}"
                )
    rest = [key for key in choices if key not in keys.values()]
    missing = [flag for flag, _ in flags if flag not in keys]
    if missing and len(rest) != len(missing):
        raise SweepError(
            f"--plot {drawing.plot} needs {' and '.join(missing)}. {suggest('', rest)}"
        )
    keys |= dict(zip(missing, rest, strict=False))
    return [keys[flag] for flag, _ in flags]


def _varying(trials: Sequence[Trial]) -> list[str]:
    """Return the parameters that vary within some sweep. A method's name counts only if alone."""
    keys: list[str] = []
    names: list[str] = []
    for same_sweep in group_by(trials, lambda trial: id(trial.cell.group.sweep)):
        sweep = same_sweep[0].cell.group.sweep
        for key in varying_keys(trial.settings for trial in same_sweep):
            is_name = key in (sweep.method_key, sweep.variant_key, sweep.code_key)
            (names if is_name else keys).append(key)
    return list(dict.fromkeys(keys or names))


class Family(NamedTuple):
    """Trials that differ only along the figure's axes, unless `loose_keys` names more."""

    name: str
    trials: list[Trial]
    loose_keys: Sequence[str] = ()


def families_of(table: Table, trials: Sequence[Trial], keys: Sequence[str]) -> list[Family]:
    """Part the trials by all their other settings, so that no two settings are ever averaged.

    In a random search hardly any two trials share those, so there each method is one family.
    """
    parts: list[tuple[list[Trial], dict[str, Any], list[str]]] = []
    for same_sweep in group_by(trials, lambda trial: id(trial.cell.group.sweep)):
        sweep = same_sweep[0].cell.group.sweep
        others = dict.fromkeys(key for t in same_sweep for key in t.settings if key not in keys)
        kept = list(others)
        alike = _parted_by(same_sweep, kept)
        settings = len({repr(trial.settings) for trial in same_sweep})
        is_search = sweep.has_search or len(alike) > len(PALETTE)
        if is_search and len(alike) > settings / 2:
            kept = [k for k in kept if k in (sweep.method_key, sweep.variant_key, sweep.code_key)]
            alike = _parted_by(same_sweep, kept)
        if not (table.layout.sort or table.layout.labels.order):
            alike.sort(key=functools.partial(_by_numbers, keys=kept))
        for part in alike:
            shared = {key: part[0].settings[key] for key in kept if key in part[0].settings}
            varying = varying_keys(trial.settings for trial in part)
            parts.append((part, shared, [key for key in varying if key in others]))

    names_sweeps = table.layout.names_sweeps or len(table.sweeps) > 1
    groups = [
        replace(part[0].cell.group, task=None, settings=shared, search=None)
        for part, shared, _ in parts
    ]
    names = name_columns(groups, names_sweeps, fallback="")
    return [Family(name, part, loose) for name, (part, _, loose) in zip(names, parts, strict=True)]


def _parted_by(trials: Sequence[Trial], keys: Sequence[str]) -> list[list[Trial]]:
    return group_by(trials, lambda trial: repr([trial.settings.get(key) for key in keys]))


def _by_numbers(part: Sequence[Trial], keys: Sequence[str]) -> list[tuple[int, float]]:
    """Return a sort key that puts numbers in order, and leaves names as they came."""
    return [sort_key(part[0].settings.get(key))[:2] for key in keys]


def on_trials(table: Table, families: Sequence[Family]) -> list[str]:
    """Say how the trials were scored, and in what else they differ."""
    trials = [trial for family in families for trial in family.trials]
    sentences = []
    if any(trial.first_score is None for trial in trials):
        sentences += captions.on_scores(table)
    for trial in trials:
        search = trial.cell.group.search
        if search:
            sentences.append(
                f"A tuned search's candidates have their scores at {search.rungs[0].name}, which "
                "chose the winner and so flatter it."
            )
            if len(table.by_task) > 1 and not search.task:
                sentences.append("Those are means over tasks that are each scaled from 0 to 1.")
    unstable = [trial.column for trial in trials if trial.has_diverged_seeds]
    if unstable:
        names = captions.listed(unstable)
        sentences.append(f"Some seeds diverged, and are in no mean, for {names}.")
    loose = [table.layout.labels.of(key) for family in families for key in family.loose_keys]
    if loose:
        names = printable(captions.listed(loose))
        sentences.append(f"Each point is one setting, and the settings also differ in {names}.")
    return sentences


class ParameterAxis:
    """The place of each of a parameter's values along an axis."""

    def __init__(
        self, key: str, values: Iterable[Any], labels: Labels, in_steps: bool = False
    ) -> None:
        """With `in_steps`, even numbers are categories, as along the side of a heat map."""
        distinct = {sort_key(value): value for value in sorted(values, key=sort_key)}
        numbers = [number for _, number, _ in distinct]
        is_numeric = not any(is_text for is_text, _, _ in distinct)
        is_numeric = is_numeric and all(map(math.isfinite, numbers))
        given = [labels.of_value(key, value) for value in distinct.values()]
        self.is_ordered = is_numeric
        self.is_log = is_numeric and _looks_logarithmic(numbers)
        self.scale = Scale(printable(labels.of(key)))
        is_chosen = len(numbers) <= _MOST_VALUES_AS_TICKS and all(map(_is_round, numbers))
        is_crowded = is_numeric and is_chosen and _is_crowded(numbers, self.is_log)
        if is_numeric and not (in_steps or any(given) or is_crowded):
            self._places = dict(zip(distinct, numbers, strict=True))
            if is_chosen:
                self.scale.values = numbers
            return

        self.is_log = False
        texts = number_labels(numbers) if is_numeric else map(value_text, distinct.values())
        names = dict(
            zip(distinct, (g or t for g, t in zip(given, texts, strict=True)), strict=True)
        )
        order = sorted(distinct, key=lambda each: labels.place(value_text(distinct[each])))
        self._places = {each: place for place, each in enumerate(order)}
        self.scale.names = [printable(names[each]) for each in order]

    def __len__(self) -> int:
        return len(self._places)

    def place(self, value: Any) -> float:
        return self._places[sort_key(value)]

    def set_up(self, axes: Axes, is_upright: bool = False) -> None:
        """Give one of a panel's axes this scale, and limits that are the same in every panel."""
        low, high = min(self._places.values()), max(self._places.values())
        if self.scale.names is not None or low == high:
            limits = low - 0.5, high + 0.5
        elif self.is_log:
            (axes.set_yscale if is_upright else axes.set_xscale)("log")
            margin = (high / low) ** 0.06
            limits = low / margin, high * margin
        else:
            margin = (high - low) * 0.06
            limits = low - margin, high + margin
        (axes.set_ylim if is_upright else axes.set_xlim)(limits)


def _looks_logarithmic(numbers: Sequence[float]) -> bool:
    """Return whether rising numbers are spread more evenly by their logarithms than as they are."""
    if len(numbers) < 3 or numbers[0] <= 0 or numbers[-1] < 4 * numbers[0]:
        return False
    return _unevenness(list(map(math.log, numbers))) < _unevenness(numbers)


def _unevenness(numbers: Sequence[float]) -> float:
    span = numbers[-1] - numbers[0]
    last = len(numbers) - 1
    return statistics.fmean(
        abs((n - numbers[0]) / span - at / last) for at, n in enumerate(numbers)
    )


def _is_round(number: float) -> bool:
    """Return whether a number looks chosen by hand, and not drawn at random."""
    return isinstance(number, int) or float(f"{number:.4g}") == number


def _is_crowded(numbers: Sequence[float], is_log: bool) -> bool:
    """Return whether a few values would fall on one spot, as 0 and 0.001 do beside 0.1."""
    places = list(map(math.log, numbers)) if is_log else numbers
    span = places[-1] - places[0]
    return any(after - before < _CROWDED * span for before, after in itertools.pairwise(places))
