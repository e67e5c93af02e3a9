"""Choosing the next candidate to try, by a regression on what all earlier ones have scored."""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence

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
_NOISE = 0.5  # the share of the variance in ranks that the settings are not expected to explain
_PRIOR_WEIGHT = 0.1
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
            self._best_first = sorted(search.untried, key=lambda each: -predictions.get(each, 0))
        return next(each for each in self._best_first if each in search.untried)

    @functools.cached_property
    def _features(self) -> list[list[Column]]:
        """The columns of each parameter, with a number for every candidate."""
        candidates = list(self._search.candidates)
        return [list(_columns(each, candidates)) for each in dimensions_of(self._search)]

    def _predictions(self) -> dict[int, float]:
        groups = list(self._scores_by_rung())
        rows = [[self._row_of[candidate] for candidate in scores] for scores in groups]
        targets = _centred(_normal_scores(list(scores.values())) for scores in groups)
        observed = [
            [_centred([column[row] for row in group] for group in rows) for column in columns]
            for columns in self._features
        ]
        coefficients = list(itertools.chain(*_ridge(observed, targets)))
        by_row = zip(*itertools.chain(*self._features), strict=True)
        predictions = (sum(map(operator.mul, coefficients, row)) for row in by_row)
        return dict(zip(self._row_of, predictions, strict=False))

    def _scores_by_rung(self) -> Iterator[Mapping[int, float]]:
        """Yield the scores at each rung up to full length. At the first, the lost are last."""
        search = self._search
        yield {**search.smoothed_scores(0), **dict.fromkeys(search.lost, WORST)}
        for rung in range(1, search.first_full_rung + 1):
            if len(search.scored[rung]) >= _MIN_GROUP:
                yield search.smoothed_scores(rung)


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


def _centred(groups: Iterable[Column]) -> Column:
    """Join groups of numbers, with each group's own mean taken out."""
    joined = []
    for values in groups:
        mean = sum(values) / len(values)
        joined += [value - mean for value in values]
    return joined


def _ridge(parameters: Sequence[Sequence[Column]], targets: Column) -> list[list[float]]:
    """Return the coefficients of each parameter's columns, found by coordinate descent.

    Few parameters usually matter, so each has its own penalty, which is estimated as the fit goes
    on. This is MacKay's automatic relevance determination.
    """
    coefficients = [[0.0] * len(columns) for columns in parameters]
    prior = (1 - _NOISE) / max(1, len(parameters))
    variances = [prior] * len(parameters)
    residuals = targets
    for _ in range(_PASSES):
        for number, (columns, weights) in enumerate(zip(parameters, coefficients, strict=True)):
            penalty = _NOISE / variances[number]
            freedom = 0.0
            for index, column in enumerate(columns):
                square = sum(map(operator.mul, column, column))
                slope = sum(map(operator.mul, column, residuals)) - penalty * weights[index]
                change = slope / (square + penalty)
                weights[index] += change
                residuals = [rest - change * x for rest, x in zip(residuals, column, strict=True)]
                freedom += square / (square + penalty)
            explained = sum(weight**2 for weight in weights)
            variances[number] = (explained + _PRIOR_WEIGHT * prior) / (freedom + _PRIOR_WEIGHT)
    return coefficients
