"""How much each searched parameter matters to the score, and how sure that is.

Scores are replaced by their ranks, so an outlier weighs no more than any other best or worst
candidate. Each parameter becomes a few columns: waves over a number's range, or an indicator for
each category. To judge a parameter, the ranks are first explained without it, by a regression on
the other parameters. It is credited only with what it explains of the rest.

A sampler that follows good scores makes later candidates resemble earlier ones in every parameter,
including those that do not matter. So for such a search, the regression also holds what each
candidate has inherited from the earlier ones, and a parameter is judged by what is new in it.
"""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..parameters.conditions import sort_key
from .regression import Basis, Regression, Vector, chi_squared_tail, correlation, standardized

LEAST_CANDIDATES = 10
MOST_CANDIDATES = 1000
SIGNIFICANCE = 0.05

_WAVES = 6
_TESTED_WAVES = (2, 4)  # Two see a slope or a broad peak, and four see a narrow peak.
_WAVES_OVER_TIME = 2
_MOST_NUMBERS_AS_CATEGORIES = 3
_MOST_CATEGORIES = 16

_MOST_COLUMNS = 20
_CANDIDATES_PER_COLUMN = 4
# The best of many columns looks good by chance, so it must explain more than the best of a few.
_GAIN_AMONG_MANY = 8
_GAIN_AS_STAND_IN = 10
_GAIN_AMONG_FEW = 4

_NEIGHBOUR_COUNTS = (1, 3)
_LOOK_BACK = 128


@dataclass(frozen=True)
class Importance:
    """How much one parameter matters to the score, over the range that was searched."""

    key: str
    share: float
    """This parameter, and no other, explains this share of the variance of the scores' ranks."""
    p_value: float
    """This is corrected for the number of parameters, by Holm's method."""

    @property
    def is_significant(self) -> bool:
        """Whether the parameter's effect can be told from noise."""
        return self.p_value < SIGNIFICANCE


class _Encoded(NamedTuple):
    """One parameter as numbers."""

    columns: list[Vector]
    """These are 0 where the parameter is inactive, so its parent keeps the credit for that."""
    tested_counts: Sequence[int]
    """There is a test of the first so many columns, for each of these counts."""
    coordinates: list[Sequence[float]]
    """These place the candidates in space. A conditional parameter has none."""
    presence: Vector | None = None
    """For a conditional parameter, this indicates the candidates that have it."""


def importances(
    settings: Sequence[Mapping[str, Any]], scores: Sequence[float], is_adaptive: bool = True
) -> list[Importance]:
    """Rank the parameters that vary, with the significant ones first, and then by their share.

    The candidates come in the order in which they were tried, and lack their inactive parameters.
    One that has failed has the worst score, which may be infinite. `is_adaptive` says that later
    candidates may have been chosen by the scores of earlier ones. Only the first `MOST_CANDIDATES`
    count, and fewer than `LEAST_CANDIDATES` give an empty list.
    """
    if len(scores) < LEAST_CANDIDATES:
        return []
    settings = settings[:MOST_CANDIDATES]
    parameters = {}
    for key in dict.fromkeys(itertools.chain(*settings)):
        encoded = _encode(key, settings)
        if encoded.columns:
            parameters[key] = encoded
    ranks = standardized(_quantiles(scores[:MOST_CANDIDATES]))
    if ranks is None:
        return [Importance(key, share=0.0, p_value=1.0) for key in parameters]
    # A lone parameter has no other that it could have drifted along with.
    analysis = _Analysis(ranks, parameters, is_adaptive and len(parameters) > 1)
    corrected = _holm([analysis.judge(key) for key in parameters])
    return sorted(corrected, key=lambda each: (not each.is_significant, -each.share))


class _Analysis:
    """The regressions of one search's ranks on its parameters."""

    def __init__(self, ranks: Vector, parameters: dict[str, _Encoded], is_adaptive: bool) -> None:
        self._ranks = ranks
        self._parameters = parameters
        self._is_adaptive = is_adaptive
        self._most_columns = min(_MOST_COLUMNS, len(ranks) // _CANDIDATES_PER_COLUMN)
        self._time: list[Vector] = []
        if is_adaptive:
            self._time = _waves(range(len(ranks)), _WAVES_OVER_TIME)
        self._columns = [column for each in parameters.values() for column in each.columns]
        self._columns += self._time
        self._whole = Regression(ranks, self._columns)
        self._whole.select(_GAIN_AMONG_MANY, self._most_columns)

    def judge(self, key: str) -> Importance:
        """Return a parameter's importance, with a p-value that is not yet corrected."""
        basis = self._regression_without(key).basis
        found = self._test(key, basis)
        # Finding neighbours is slow, and is needed only to doubt what looks real.
        if self._is_adaptive and found.is_significant:
            doubted = self._test(key, self._with_inheritance(key, basis))
            return replace(doubted, p_value=max(found.p_value, doubted.p_value))
        return found

    def _regression_without(self, key: str) -> Regression:
        """Return the regression on all else, in which other columns may stand in for this key's."""
        columns = self._parameters[key].columns
        left_out = set(map(id, columns))
        # A branch may score better only by its luck in drawing its own parameters. That luck must
        # count as noise when the parameter that chooses the branch is judged.
        for other in self._parameters.values():
            if other.presence and _predicts(columns, other.presence):
                left_out.update(map(id, other.columns))
        if left_out.isdisjoint(map(id, self._whole.chosen)):
            return self._whole
        others = [column for column in self._columns if id(column) not in left_out]
        regression = Regression(self._ranks, others)
        for column in self._whole.chosen:
            if id(column) not in left_out:
                regression.add(column)
        regression.select(_GAIN_AS_STAND_IN, self._most_columns)
        return regression

    def _with_inheritance(self, key: str, basis: Basis) -> Basis:
        """Extend a basis by what earlier candidates predict, of the ranks and of this parameter."""
        coordinates = []
        for other, encoded in self._parameters.items():
            if other != key:
                coordinates += encoded.coordinates
        neighbours = _earlier_neighbours(list(zip(*coordinates, strict=True)))
        parameter = self._parameters[key]
        extended = Basis(basis.vectors)
        for target in [basis.residual(self._ranks), *parameter.columns[: max(_TESTED_WAVES)]]:
            if target:
                regression = Regression(target, _inherited(target, neighbours) + self._time)
                regression.select(_GAIN_AMONG_FEW, self._most_columns)
                for column in regression.chosen:
                    extended.add(column)
        return extended

    def _test(self, key: str, others: Basis) -> Importance:
        """Test whether a parameter explains any of what `others` leave of the ranks."""
        parameter = self._parameters[key]
        rest = others.residual(self._ranks)
        if rest is None:
            return Importance(key, share=0.0, p_value=1.0)
        candidates = len(rest)
        freedom = candidates - 1 - len(others.vectors)
        basis = Basis(others.vectors)
        products = Basis()
        explained = best_share = 0.0
        best_p_value = 1.0
        for count, column in enumerate(parameter.columns[: max(parameter.tested_counts)], 1):
            new = basis.add(column)
            if new:
                explained += correlation(new, rest) ** 2
                products.add(tuple(map(operator.mul, new, rest)))
            used = len(basis.vectors) - len(others.vectors)
            if count not in parameter.tested_counts or used + 2 > freedom:
                continue
            # This is the F-test, in Bartlett's approximation.
            statistic = -(freedom - used / 2 - 1) * math.log(max(1 - explained, 1e-300))
            p_value = chi_squared_tail(statistic, used)
            # That test is fooled if a few candidates make all the difference, as when most scores
            # tie. This score test is not. It is too strict for few candidates to be corrected too.
            statistic = sum(sum(vector) ** 2 for vector in products.vectors) * freedom / candidates
            robust_p_value = chi_squared_tail(statistic, len(products.vectors))
            best_p_value = min(best_p_value, max(p_value, robust_p_value / len(self._parameters)))
            by_chance = used * (1 - explained) / (freedom - used)
            best_share = max(best_share, explained - by_chance)
        share = min(1.0, best_share * correlation(rest, self._ranks) ** 2)
        return Importance(key, share, min(1.0, best_p_value * len(parameter.tested_counts)))


def _predicts(columns: Sequence[Vector], target: Vector) -> bool:
    """Return whether any of the columns explains more of a target than chance would."""
    best = max(correlation(column, target) ** 2 for column in columns)
    return best * len(target) > _GAIN_AMONG_MANY


def _holm(found: Sequence[Importance]) -> list[Importance]:
    """Correct p-values, so that they bound the chance of any false finding among all of them."""
    corrected = []
    p_value = 0.0
    for position, each in enumerate(sorted(found, key=lambda each: each.p_value)):
        p_value = min(1.0, max(p_value, each.p_value * (len(found) - position)))
        corrected.append(replace(each, p_value=p_value))
    return corrected


def _encode(key: str, settings: Sequence[Mapping[str, Any]]) -> _Encoded:
    values = [sort_key(row[key]) for row in settings if key in row]
    counts = Counter(values)
    coordinates: list[Sequence[float]] = []
    if len(counts) <= _MOST_NUMBERS_AS_CATEGORIES or any(is_text for is_text, *_ in counts):
        for category, _ in counts.most_common(_MOST_CATEGORIES):
            coordinates.append([0.5 * (value == category) for value in values])
        columns = [column for column in map(standardized, coordinates) if column]
        tested_counts = [len(columns)]
    else:
        coordinates.append(_quantiles(values))
        columns = _waves(values, min(_WAVES, len(counts) - 1))
        tested_counts = sorted({min(count, len(columns)) for count in _TESTED_WAVES})
    if len(values) == len(settings):
        return _Encoded(columns, tested_counts, coordinates)

    padded = []
    for numbers in map(iter, columns):
        padded.append(tuple(next(numbers) if key in row else 0.0 for row in settings))
    presence = standardized([key in row for row in settings])
    return _Encoded(padded, tested_counts, coordinates=[], presence=presence)


def _waves(values: Sequence[Any], count: int) -> list[Vector]:
    """Return the first cosines of the values' quantiles. Using quantiles undoes any log scale."""
    angles = [math.pi * quantile for quantile in _quantiles(values)]
    waves = ([math.cos(number * angle) for angle in angles] for number in range(1, count + 1))
    return [wave for wave in map(standardized, waves) if wave]


def _quantiles(values: Sequence[Any]) -> list[float]:
    """Return each value's rank, on a scale from 0 to 1. Equal values share their middle rank."""
    quantile_of = {}
    below = 0
    for value, count in sorted(Counter(values).items()):
        quantile_of[value] = (below + count / 2) / len(values)
        below += count
    return [quantile_of[value] for value in values]


def _earlier_neighbours(points: Sequence[Vector]) -> list[list[int]]:
    """Return, for each point, the indices of the nearest recent points, with the nearest first."""
    neighbours = []
    for index, point in enumerate(points):
        recent = points[max(0, index - _LOOK_BACK) : index][::-1]
        distances = list(map(math.dist, recent, itertools.repeat(point)))
        nearest = []
        for _ in range(min(len(distances), max(_NEIGHBOUR_COUNTS))):
            back = distances.index(min(distances))
            distances[back] = math.inf
            nearest.append(index - 1 - back)
        neighbours.append(nearest)
    return neighbours


def _inherited(column: Vector, neighbours: Sequence[Sequence[int]]) -> list[Vector]:
    """Return the column's means over each candidate's neighbours, if it resembles them."""
    if not neighbours:
        return []
    inherited = []
    for count in _NEIGHBOUR_COUNTS:
        means = standardized([sum(column[i] for i in near[:count]) / count for near in neighbours])
        # Evenly spread draws avoid their neighbours' values, which is no inheritance.
        if means and correlation(means, column) > 0:
            inherited.append(means)
    return inherited
