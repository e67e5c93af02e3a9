"""Optuna's TPE, rebuilt from the standings for each choice, so that it needs no storage.

A worker has only its plan, so the sampler cannot make new jobs. It proposes a point, and the
nearest of the plan's many untried draws is run.
"""

import importlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

from ..errors import needing_extra
from ..parameters.conditions import sort_key, varying_keys
from .rules.base import in_order
from .settings import Tuning
from .standings import Standings

_FIRST_IN_ORDER = 10  # which are evenly spread, and so teach it more than its own random ones
_MOST_OBSERVED = 300


def check_sampler(tuning: Tuning | None) -> None:
    if tuning and tuning.sampler:
        with needing_extra("optuna", "a sampler, as for W&B's bayes,"):
            importlib.import_module("optuna")


class Sampler:
    def __init__(self, search: Standings) -> None:
        first = {c: search.jobs[jobs[0]].coordinates for c, jobs in search.candidates.items()}
        columns = {
            key: [own.get(key) for own in first.values()] for key in varying_keys(first.values())
        }
        places = [_places(values) for values in columns.values()]
        self._choices = [count for _, count in places]
        self._points = dict(zip(first, zip(*(own for own, _ in places), strict=True), strict=False))

    def __call__(self, search: Standings) -> int:
        observed = _observed(search)
        if len(observed) < _FIRST_IN_ORDER or not self._choices:
            return in_order(search)
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        kinds = optuna.distributions
        space: dict[str, Any] = {
            str(number): kinds.CategoricalDistribution(range(count))
            if count
            else kinds.FloatDistribution(0, 1)
            for number, count in enumerate(self._choices)
        }
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=len(search.untried))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for candidate, score in observed:
            params = dict(zip(space, self._points[candidate], strict=True))
            study.add_trial(optuna.create_trial(params=params, distributions=space, value=score))
        proposed = study.ask(space).params
        wanted = self._vector([proposed[name] for name in space])
        return min(
            search.untried, key=lambda own: math.dist(wanted, self._vector(self._points[own]))
        )

    def _vector(self, point: Sequence[float]) -> Sequence[float]:
        """Any two values that have no order are equally far apart."""
        if not any(self._choices):
            return point
        parts = (
            [0.5 * (value == choice) for choice in range(count)] if count else [value]
            for value, count in zip(point, self._choices, strict=True)
        )
        return list(itertools.chain(*parts))


def _observed(search: Standings) -> list[tuple[int, float]]:
    """Candidates by their place in the ranking, where a higher rung beats any score below it."""
    ranked = [candidate for candidate, _ in search.ranking()] + sorted(search.lost)
    places = list(enumerate(ranked))
    best, rest = places[: _MOST_OBSERVED // 3], places[_MOST_OBSERVED // 3 :]
    every = math.ceil(len(places) / _MOST_OBSERVED)
    return [(candidate, -place) for place, candidate in best + rest[:: max(1, every)]]


def _places(values: Sequence[Any]) -> tuple[list[float], int]:
    """Numbers as their rank from 0 to 1, which undoes any log scale. Others as choices, counted."""
    keys = list(map(sort_key, values))
    distinct = {key: place for place, key in enumerate(sorted(set(keys)))}
    if all(is_text == 0 for is_text, *_ in distinct):
        return [(distinct[key] + 0.5) / len(distinct) for key in keys], 0
    return [distinct[key] for key in keys], len(distinct)
