"""The values that an experiment gives, but that `good_config` or a winner replaces."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..parameters.jobs import Parameter, Parameters, Renderer
from ..text import value_text
from .needs import comparable, in_short
from .nesting import Overruled
from .rules import GoodConfig
from .sweep import Sweep

GOOD_CONFIG = "good_config"


@dataclass(frozen=True)
class Replacement:
    """A value that the experiment gives a parameter, and what its jobs run with instead."""

    key: str
    written: Any
    written_in: str
    """This is "base", "an axis", "grids" or "good_config"."""
    by: str
    """This is "good_config", or text such as "the winner of tune"."""
    value: Any = None
    """This is the value from `good_config`. A winner's is not known at launch."""
    task: str | None = None
    """This is the task whose jobs are meant, or None if all are."""


class Replacements:
    """This collects the replacements in one sweep while its jobs are being built."""

    def __init__(self, sweep: Sweep, winners: Mapping[str, str], renderer: Renderer) -> None:
        """`winners` has the placeholder of each parameter that is taken from a winner."""
        self._task_key = sweep.good_config_key
        self._winners = winners
        self._base = renderer.parameters(sweep.base, "base")
        self._whole_good_config = GoodConfig(sweep, renderer, tuned_keys=())
        self._in_grids: set[tuple[str, bytes]] = set()
        for grid in sweep.grids:
            given = list(renderer.parameters(grid["base"], "base").values())
            for key, values in {**grid["exclusive"], **grid["aligned"]}.items():
                given += [renderer.parameter(key, value, "grids") for value in values]
            self._in_grids.update((parameter.key, parameter.identity) for parameter in given)
        self._seen: set[tuple[int, int, int]] = set()
        self._found: dict[str, Replacement] = {}

    def note(
        self,
        parameters: Parameters,
        coordinates: Parameters,
        task_settings: Parameters,
        pinned: Parameters,
    ) -> None:
        """Note what is replaced in one job. `pinned` has the values that nothing replaces."""
        task = pinned.get(self._task_key) or parameters.get(self._task_key)
        for key, new in task_settings.items():
            old = parameters.get(key)
            # Jobs share their parameters, so each combination is looked at only once.
            if old is None or key in pinned or (id(old), id(new), id(task)) in self._seen:
                continue
            self._seen.add((id(old), id(new), id(task)))
            if comparable(old.value) != comparable(new.value):
                place = self._place_of(old, coordinates)
                self._add(Replacement(key, old.value, place, GOOD_CONFIG, new.value, _name(task)))
        for key, placeholder in self._winners.items():
            if key in coordinates or key in pinned:
                continue
            by = f"the winner of {in_short(key, placeholder)}"
            from_good_config = self._whole_good_config.for_job(parameters).get(key)
            if from_good_config:
                written = from_good_config.value
                self._add(Replacement(key, written, GOOD_CONFIG, by, task=_name(task)))
            elif key in self._base and self._base[key].value != placeholder:
                self._add(Replacement(key, self._base[key].value, "base", by))

    def note_overruled(
        self, overruled: Overruled, parameters: Parameters, coordinates: Parameters
    ) -> None:
        """Note a value that `good_config` or a winner has replaced under another key."""
        key, value, loser, winner = overruled
        task = _name(parameters.get(self._task_key))
        task_settings = self._whole_good_config.for_job(parameters)
        place = self._place_of(loser, coordinates)
        if winner.value == self._winners.get(winner.key, ()):
            by = f"the winner of {in_short(winner.key, winner.value)}"
            if task_settings.get(loser.key) is loser:
                self._add(Replacement(key, value, GOOD_CONFIG, by, task=task))
            else:
                self._add(Replacement(key, value, place, by))
        elif task_settings.get(winner.key) is winner and loser.key not in task_settings:
            self._add(Replacement(key, value, place, GOOD_CONFIG, winner.value, task))

    def is_from_grids(self, parameter: Parameter) -> bool:
        """Return whether an entry of `grids` gives this value to this key."""
        return (parameter.key, parameter.identity) in self._in_grids

    def found(self) -> list[Replacement]:
        """Return each replacement that has been noted, once."""
        return list(self._found.values())

    def _place_of(self, parameter: Parameter, coordinates: Parameters) -> str:
        if parameter.key not in coordinates:
            return "base"
        if self.is_from_grids(parameter):
            return "grids"
        return "an axis"

    def _add(self, replacement: Replacement) -> None:
        if replacement.written is not None or replacement.written_in == "grids":
            self._found.setdefault(repr(replacement), replacement)


def _name(task: Parameter | None) -> str | None:
    if task is None:
        return None
    return value_text(task.value)


def replacement_lines(replacements: Iterable[Replacement]) -> Iterator[str]:
    """Yield a sentence for each replaced value, which names the tasks that it applies to."""
    tasks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in replacements:
        opening = f"{each.key}={value_text(each.written)} from {each.written_in}"
        new_value = ""
        if each.by == GOOD_CONFIG:
            new_value = f" with {value_text(each.value)}"
        names = tasks[f"{opening} is replaced by {each.by}"][new_value]
        if each.task is not None:
            names.append(each.task)
    for opening, by_value in tasks.items():
        endings = []
        for new_value, names in by_value.items():
            if names:
                endings.append(f"{new_value} for {', '.join(names)}")
        yield f"{opening}{';'.join(endings)}."
