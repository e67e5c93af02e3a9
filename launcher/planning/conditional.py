"""Conditional parameters of `search`, such as a momentum that exists only for SGD.

A job for which a parameter's `when` does not hold lacks that parameter altogether: in its
arguments, its id, its `params` and its `coordinates`.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.conditions import Condition, matches
from ..parameters.jobs import Parameters, Renderer
from ..parameters.overrides import Overrides
from ..parameters.seeds import seed_keys
from ..parameters.values import plain_value
from ..text import value_text
from ..tuning.distributions import possible_values
from ..tuning.draws import Draw, distinct_draws, endless_draws
from ..tuning.settings import read_tune
from ..tuning.when import inactive_keys, inherited_conditions, read_whens
from .axes import Axes, Axis, Point, ValueLists, varying_axes
from .needs import OPENING
from .replacements import Replacement
from .rules import GoodConfig
from .sweep import FULL, Sweep

CONDITIONAL_SEARCH = "a conditional search"
"""A `Replacement` by this names a value of `base` that jobs lack where `when` does not hold."""

_MOST_VALUES_LISTED = 8


class ConditionalSearch:
    """This draws the settings of a search that has `when`, and takes inactive ones out of jobs."""

    def __init__(self, sweep: Sweep, overrides: Overrides, renderer: Renderer) -> None:
        self._sweep = sweep
        self._overrides = overrides
        self._renderer = renderer
        self.whens = read_whens(sweep.search)
        self._named_keys = {each.key for when in self.whens.values() for each in when}
        self._base: Parameters = {}
        self._single_overrides: Parameters = {}
        self._active_keys: set[str] = set()
        if self.whens:
            self._base = renderer.parameters(sweep.base, "base")
            for key, values in overrides.items():
                if len(values) == 1:
                    self._single_overrides[key] = renderer.parameter(key, values[0], "--set")
        self._good_config = GoodConfig(sweep, renderer, sweep.search)
        self._template_by_key = _templates_by_key(sweep, overrides)

    def with_draws(self, axes: Axes) -> Axes:
        """Return the axes with the draws as each grid's last axis.

        A grid is split along the axes that the conditions depend on. Each part gets its own draws
        from one stream, so that it has `trials` different ones whichever parameters it lacks.
        """
        if not self.whens:
            return axes
        self._check_conditions()
        deciding_keys = self._deciding_keys()
        self._check_replicates(deciding_keys, varying_axes(axes.grids))
        parts = [part for grid in axes.grids for part in _split(grid, deciding_keys)]
        endless = endless_draws(self._sweep.search, self._sweep.sample_seed, self._overrides)

        grids = []
        every_draw: list[list[Draw]] = []
        for part, stream in zip(parts, itertools.tee(endless, len(parts)), strict=True):
            fixed = {each.key: each for axis in part if len(axis) == 1 for each in axis[0]}
            drawn = distinct_draws(self._as_given(stream, fixed), axes.trials, is_patient=True)
            every_draw.append(drawn)
            grids.append([*part, [self._render(draw) for draw in drawn]])

        drawn_keys = {key for drawn in every_draw for draw in drawn for key in draw}
        longest = max(every_draw, key=len)
        searched = {
            key: [draw.get(key) for draw in longest]
            for key in self._sweep.search
            if key in drawn_keys
        }
        return axes._replace(grids=grids, searched=searched)

    def remove_inactive(
        self, parameters: Parameters, pinned: Parameters, point: Point, variant: str
    ) -> Point:
        """Remove a job's inactive parameters in place, and return its point without them."""
        values = {key: parameters[key].value for key in self._named_keys if key in parameters}
        # What `base` gives a conditional parameter never counts.
        for key in self.whens:
            values.pop(key, None)
        for parameter in (*point, *pinned.values()):
            if parameter.key in self.whens:
                values[parameter.key] = parameter.value
        for key in self._named_keys:
            if OPENING in repr(values.get(key)):
                raise SweepError(_not_known_at_launch(key))

        inactive = inactive_keys(self.whens, values)
        self._active_keys.update(self.whens.keys() - inactive)
        if variant != FULL:
            self._refuse_undrawn(variant, values, inactive)
        for key in sorted(inactive):
            if key in self._template_by_key:
                raise SweepError(
                    f"templates[{self._template_by_key[key]!r}] has {{{key}}}, which some jobs "
                    "lack because of its when. Make that parameter in refine, or leave it out."
                )
            parameters.pop(key, None)
            pinned.pop(key, None)
        return tuple(parameter for parameter in point if parameter.key not in inactive)

    def replacements(self) -> list[Replacement]:
        """Return the values that `base` gives to conditional parameters, which no job gets."""
        return [
            Replacement(key, self._base[key].value, "base", CONDITIONAL_SEARCH)
            for key in self.whens
            if key in self._base and self._base[key].value is not None
        ]

    def warnings(self) -> Iterator[str]:
        """Warn of each parameter that no job has, unless the user's `--set` has chosen that."""
        for key, conditions in inherited_conditions(self.whens).items():
            is_chosen = any(condition.key in self._overrides for condition in conditions)
            if key not in self._active_keys and (key in self._overrides or not is_chosen):
                yield f"no job gets {key}, since none has {_text(conditions)}."

    def _refuse_undrawn(self, variant: str, values: Mapping[str, Any], inactive: set[str]) -> None:
        """Refuse a variant that meets a `when` for which its unchanged job has drawn nothing."""
        present = {key: value for key, value in values.items() if key not in inactive}
        for key, conditions in self.whens.items():
            holds = all(each.key in present and each.holds(present) for each in conditions)
            if holds and key not in values:
                raise SweepError(
                    f"ablate[{variant!r}] gives {_text(conditions)} to jobs that drew no {key}. "
                    f"Give {key} a value in that variant, or None for the script's default."
                )

    def _as_given(self, stream: Iterator[Draw], fixed: Parameters) -> Iterator[Draw]:
        """Yield each draw without the parameters that are inactive in jobs with these values."""
        task_key = self._sweep.good_config_key
        pinned = self._single_overrides | {k: fixed[k] for k in self._overrides if k in fixed}
        known = self._base | fixed | pinned
        for draw in stream:
            if task_key in draw:
                known[task_key] = self._renderer.parameter(task_key, draw[task_key], "search")
            given = known | self._good_config.for_job(known) | pinned
            values = {key: given[key].value for key in self._named_keys if key in given}
            inactive = inactive_keys(self.whens, values | draw)
            yield {key: value for key, value in draw.items() if key not in inactive}

    def _render(self, draw: Draw) -> Point:
        return tuple(self._renderer.parameter(key, value, "search") for key, value in draw.items())

    def _deciding_keys(self) -> set[str]:
        """Return the keys whose values decide which parameters are active."""
        keys = set(self._named_keys)
        unsearched = keys - self._sweep.search.keys() - self._overrides.keys()
        for settings in self._sweep.good_config.values():
            if not unsearched.isdisjoint(self._renderer.parameters(settings, "good_config")):
                keys.add(self._sweep.good_config_key)
        return keys

    def _check_replicates(self, deciding_keys: set[str], axis_keys: Sequence[str]) -> None:
        """Refuse conditions that would give the jobs of one candidate different settings."""
        sweep = self._sweep
        for key in seed_keys(sweep.seed_key, axis_keys):
            if key in deciding_keys:
                raise SweepError(
                    f"a when in search names the seed, {key}, but all seeds of a draw must run the "
                    "same settings. Remove that condition."
                )
        task_key = sweep.good_config_key
        is_across_tasks = sweep.tune is not None and read_tune(sweep.tune).across_tasks
        if is_across_tasks and task_key in deciding_keys and task_key in axis_keys:
            raise SweepError(
                f"a when in search depends on the {task_key}, but across_tasks gives every "
                f"{task_key} the same settings. Remove one of the two."
            )

    def _check_conditions(self) -> None:
        """Refuse a condition on an unknown parameter, and conditions that no value can meet."""
        choices = self._choices()
        for key, conditions in self.whens.items():
            for condition in conditions:
                self._check_name(key, condition.key, choices)
        for key, conditions in inherited_conditions(self.whens).items():
            for name in dict.fromkeys(condition.key for condition in conditions):
                # A fixed value is a switch, which the user may flip in the file or with --set.
                if len(choices[name]) > 1 or name in self._sweep.search:
                    on_name = [condition for condition in conditions if condition.key == name]
                    _check_can_hold(key, on_name, choices[name])

    def _check_name(self, key: str, name: str, choices: ValueLists) -> None:
        if name in self._sweep.templates and name not in self._overrides:
            raise SweepError(
                f"search[{key!r}]['when'] names {name}, a template, which is made after the draws. "
                "Name the parameters that it is made from."
            )
        if name not in choices:
            advice = suggest(name, [known for known in choices if known != key])
            if self._sweep.needs or self._sweep.refine:
                advice += " What refine or another stage's winner gives is not known in time."
            raise SweepError(
                f"search[{key!r}]['when'] names {name!r}, which is no parameter. {advice}"
            )

    def _choices(self) -> ValueLists:
        """Return the values that the file or `--set` may give each parameter, as far as needed."""
        sweep = self._sweep
        choices: ValueLists = defaultdict(list)
        for grid in [{"exclusive": sweep.exclusive, "aligned": sweep.aligned}, *sweep.grids]:
            for key, values in {**grid["exclusive"], **grid["aligned"]}.items():
                choices[key] += values
        fixed = [sweep.base, *(grid["base"] for grid in sweep.grids), *sweep.good_config.values()]
        for settings in (*fixed, *sweep.ablate.values()):
            for key, parameter in self._renderer.parameters(settings, "base").items():
                choices[key].append(parameter.value)
        for key, spec in sweep.search.items():
            choices[key] = []
            if key in self._named_keys:
                choices[key] = possible_values(f"search[{key!r}]", spec)
        for key, values in self._overrides.items():
            if len(choices[key]) > 1 or key in sweep.search or len(values) > 1:
                choices[key] += values
        for key in self._named_keys & choices.keys():
            choices[key] = [plain_value(value, key, nests=True) for value in choices[key]]
        return dict(choices)


def _split(grid: Sequence[Axis], keys: set[str]) -> Iterator[list[Axis]]:
    """Yield the parts of a grid in which each of these keys has one value."""
    options = []
    for axis in grid:
        if any(parameter.key in keys for parameter in axis[0]):
            options.append([[position] for position in axis])
        else:
            options.append([axis])
    return map(list, itertools.product(*options))


def _check_can_hold(key: str, conditions: Sequence[Condition], values: Sequence[Any]) -> None:
    """Refuse conditions on one parameter that none of its values meets, or a misspelt choice."""
    name = conditions[0].key
    demands = [conditions]
    if not any(isinstance(value, list) for value in values):
        demands += [[choice] for each in conditions for choice in each.alternatives()]
    for demand in demands:
        if not any(matches({name: value}, demand) for value in values):
            raise SweepError(
                f"search[{key!r}] exists only when {_text(demand)}, which can never hold. "
                f"{_what_it_takes(name, values)}"
            )


def _what_it_takes(name: str, values: Sequence[Any]) -> str:
    texts = list(dict.fromkeys(map(value_text, values)))
    if len(texts) <= _MOST_VALUES_LISTED:
        return f"The values of {name} are: {', '.join(texts)}."
    if all(type(value) in (int, float) for value in values):
        return (
            f"{name} is from {min(values):.4g} to {max(values):.4g}. For a part of that range, "
            f"compare, as in '{name}>{sorted(values)[len(values) // 2]:.3g}'."
        )
    return f"The values of {name} are: {', '.join(texts[:_MOST_VALUES_LISTED])}, ..."


def _text(conditions: Sequence[Condition]) -> str:
    return " and ".join(dict.fromkeys(condition.text for condition in conditions))


def _not_known_at_launch(key: str) -> str:
    return (
        f"a when in search names {key}, which comes from another stage, and is not known at "
        "launch. Give it a value here, or launch this stage later, with `gen-sweep best -o` as its "
        "good_config in place of needs."
    )


def _templates_by_key(sweep: Sweep, overrides: Overrides) -> Mapping[str, str]:
    """Return, for each parameter that templates use, the key of one that does."""
    users = {}
    for key, text in sweep.templates.items():
        if key not in overrides:
            for name in re.findall(r"\{([^{}:]+)[:}]", text.replace("{{", "")):
                users[name] = key
    return users
