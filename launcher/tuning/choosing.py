"""Choosing the next candidate to try, by a regression on what all earlier ones have scored."""

import bisect
import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence

from .points import Dimension, dimensions_of
from .rules.base import Choose, in_order
from .sampler import Sampler
from .standings import WORST, Standings

_STARTUP_TRIALS = 6
_EXPLORE_EVERY = 4  # so that a wrong model cannot shut out a part of the space
_REFIT_AFTER_GROWTH = 1.2
_MAX_CATEGORIES = 32  # a parameter with more is a name, and teaches nothing about other candidates
_MIN_GROUP = 3
_PASSES = 6
_CURVATURE_SCALE = 0.8  # a bend is expected to be a little weaker than a slope

Column = list[float]


def chooser_for(search: Standings) -> Choose:
    """Return the function that picks a search's new candidates."""
    if search.tuning.sampler:
        return Sampler(search)
    if search.tuning.early_terminate:  # W&B's grid and random methods learn nothing
        return in_order
    return Surrogate(search)


class Surrogate:
    """This predicts a candidate's rank from its settings, and picks the best that is untried.

    The model is additive, with a parabola for each number and a level for each category. It is
    fitted by ridge regression to the ranks within each rung, so the metric's scale plays no part.
    """

    def __init__(self, search: Standings) -> None:
        self._search = search
        self._row_of = {candidate: row for row, candidate in enumerate(search.candidates)}
        self._best_first: list[int] = []
        self._next_fit = float(_STARTUP_TRIALS)

    def __call__(self, search: Standings) -> int:
        """Return the next candidate. The first few, and every fourth, are the next draws."""
        results = len(search.scored[0]) + len(search.lost)
        tried = len(search.candidates) - len(search.untried)
        if results < _STARTUP_TRIALS or tried % _EXPLORE_EVERY == 0:
            return in_order(search)
        if results >= self._next_fit:
            self._next_fit = _REFIT_AFTER_GROWTH * results
            predictions = self._predictions()
            self._best_first = sorted(search.untried, key=lambda each: -predictions[each])
        return next(each for each in self._best_first if each in search.untried)

    @functools.cached_property
    def _features(self) -> list[list[Column]]:
        """The columns of each parameter, with a number for every candidate."""
        candidates = list(self._search.candidates)
        return [list(_columns(each, candidates)) for each in dimensions_of(self._search)]

    def _predictions(self) -> dict[int, float]:
        columns = [column for of_parameter in self._features for column in of_parameter]
        targets: Column = []
        observed: list[Column] = [[] for _ in columns]
        for weight, scores in self._groups():
            rows = [self._row_of[candidate] for candidate in scores]
            targets += _centred(_normal_scores(list(scores.values())), weight)
            for column, values in zip(columns, observed, strict=True):
                values += _centred([column[row] for row in rows], weight)
        # With this penalty, the parameters together are expected to explain half of the variance.
        coefficients = _ridge(observed, targets, penalty=len(self._features))
        return {
            candidate: sum(map(operator.mul, coefficients, (column[row] for column in columns)))
            for candidate, row in self._row_of.items()
        }

    def _groups(self) -> Iterator[tuple[float, Mapping[int, float]]]:
        """Yield each rung's weight and scores. A longer run says more about a full one."""
        search = self._search
        for rung in range(search.first_full_rung + 1):
            scores = dict(search.smoothed_scores(rung))
            if rung == 0:
                scores |= dict.fromkeys(search.lost, WORST)
            if len(scores) >= _MIN_GROUP:
                yield rung + 1, scores


def _columns(dimension: Dimension, candidates: Sequence[int]) -> Iterator[Column]:
    """Yield a parameter's features, each of about unit variance. They are 0 where it is absent."""
    values = [dimension.values.get(candidate) for candidate in candidates]
    if dimension.categories:
        if dimension.categories <= _MAX_CATEGORIES:
            for category in range(dimension.categories):
                yield [math.sqrt(2) * (value == category) for value in values]
        return
    slope = [0.0] * len(values)
    bend = [0.0] * len(values)
    for row, value in enumerate(values):
        if value is not None:
            slope[row] = math.sqrt(12) * (value - 0.5)
            bend[row] = _CURVATURE_SCALE * (slope[row] ** 2 - 1)
    yield slope
    yield bend


def _normal_scores(scores: Sequence[float]) -> Column:
    """Replace each score by the normal quantile of its rank. Equal scores share a rank."""
    from statistics import NormalDist  # slow to import

    ordered = sorted(scores)
    quantile = NormalDist().inv_cdf
    twice_ranks = (bisect.bisect_left(ordered, x) + bisect.bisect_right(ordered, x) for x in scores)
    return [quantile(twice_rank / (2 * len(scores))) for twice_rank in twice_ranks]


def _centred(values: Column, weight: float) -> Column:
    """Take out a rung's mean, and scale so that least squares gives its rows this weight."""
    mean = sum(values) / len(values)
    scale = math.sqrt(weight)
    return [scale * (value - mean) for value in values]


def _ridge(columns: Sequence[Column], targets: Column, penalty: float) -> list[float]:
    """Return the coefficients of a ridge regression, found by coordinate descent."""
    coefficients = [0.0] * len(columns)
    squares = [sum(map(operator.mul, column, column)) for column in columns]
    residuals = targets
    for _ in range(_PASSES):
        for number, column in enumerate(columns):
            slope = sum(map(operator.mul, column, residuals)) - penalty * coefficients[number]
            change = slope / (squares[number] + penalty)
            coefficients[number] += change
            residuals = [rest - change * x for rest, x in zip(residuals, column, strict=True)]
    return coefficients
