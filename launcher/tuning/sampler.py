"""Optuna's TPE, rebuilt from the standings for each choice, so that it needs no storage.

A worker has only its plan, so the sampler cannot make new jobs. It proposes a point, and the
nearest of the plan's many untried draws is run.
"""

import importlib
import math
from collections.abc import Sequence
from typing import Any

from ..errors import needing_extra
from .points import dimensions_of
from .rules.base import in_order
from .settings import Tuning
from .standings import Standings

# The first draws are evenly spread, so they teach TPE more than its own random start would.
_STARTUP_TRIALS = 10
_MAX_OBSERVATIONS = 300


def check_sampler(tuning: Tuning | None) -> None:
    """Raise an error if the settings ask for a sampler and Optuna is not installed."""
    if tuning and tuning.sampler:
        with needing_extra("optuna", "a sampler, as for W&B's bayes,"):
            importlib.import_module("optuna")


class Sampler:
    """Chooses the next candidate to try, from how those before it have ranked."""

    def __init__(self, search: Standings) -> None:
        dimensions = dimensions_of(search)
        self._category_counts = [dimension.categories for dimension in dimensions]
        self._points = {
            candidate: [dimension.values.get(candidate) for dimension in dimensions]
            for candidate in search.candidates
        }

    def __call__(self, search: Standings) -> int:
        """Return the untried candidate that is nearest to the point that TPE proposes."""
        observations = _observations(search)
        if len(observations) < _STARTUP_TRIALS or not self._category_counts:
            return in_order(search)
        proposal = self._one_hot(self._propose(observations, seed=len(search.untried)))

        def distance(candidate: int) -> float:
            return math.dist(proposal, self._one_hot(self._points[candidate]))

        return min(search.untried, key=distance)

    def _propose(self, observations: Sequence[tuple[int, float]], seed: int) -> list[float]:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space: dict[str, Any] = {}
        for number, categories in enumerate(self._category_counts):
            if categories:
                space[str(number)] = optuna.distributions.CategoricalDistribution(range(categories))
            else:
                space[str(number)] = optuna.distributions.FloatDistribution(0, 1)
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for candidate, score in observations:
            pairs = zip(space, self._points[candidate], strict=True)
            params = {name: value for name, value in pairs if value is not None}
            active = {name: space[name] for name in params}
            study.add_trial(optuna.create_trial(params=params, distributions=active, value=score))
        proposed = study.ask(space).params
        return [proposed[name] for name in space]

    def _one_hot(self, point: Sequence[float | None]) -> Sequence[float]:
        """Give each category a dimension, so that any two categories are equally far apart.

        A parameter that the candidate lacks is in no category, or in the middle of its range.
        """
        vector = []
        for value, categories in zip(point, self._category_counts, strict=True):
            if categories:
                part = [0.0] * categories
                if value is not None:
                    part[int(value)] = 0.5
                vector += part
            elif value is None:
                vector.append(0.5)
            else:
                vector.append(value)
        return vector


def _observations(search: Standings) -> list[tuple[int, float]]:
    """Return the tried candidates, each with its negated rank as the score for TPE to maximise.

    In the ranking, a higher rung beats any score below it. Of very many candidates, all the best
    are kept, and an even sample of the rest.
    """
    ranked = [candidate for candidate, _ in search.ranking()] + sorted(search.lost)
    scored: list[tuple[int, float]] = [(candidate, -rank) for rank, candidate in enumerate(ranked)]
    best_count = _MAX_OBSERVATIONS // 3
    stride = max(1, math.ceil(len(scored) / _MAX_OBSERVATIONS))
    return scored[:best_count] + scored[best_count::stride]
