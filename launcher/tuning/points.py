"""The candidates' settings as numbers, for the methods that choose which to try next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..parameters.conditions import sort_key, varying_keys
from .standings import Standings


class Dimension(NamedTuple):
    """One parameter in which the candidates of a search differ."""

    values: dict[int, float]
    """This has the value of each candidate that has the parameter.

    A number becomes its rank from 0 to 1, which undoes any log scale. Any other value becomes the
    index of its category.
    """
    categories: int
    """This is how many categories there are, or 0 if the parameter is a number."""


def dimensions_of(search: Standings) -> list[Dimension]:
    """Return a dimension for each parameter in which the candidates differ."""
    settings = {
        candidate: search.jobs[job_ids[0]].coordinates
        for candidate, job_ids in search.candidates.items()
    }
    dimensions = []
    for key in varying_keys(settings.values()):
        having = [candidate for candidate in settings if key in settings[candidate]]
        numbers, categories = _encode([settings[candidate][key] for candidate in having])
        dimensions.append(Dimension(dict(zip(having, numbers, strict=True)), categories))
    return dimensions


def _encode(values: Sequence[Any]) -> tuple[list[float], int]:
    keys = [sort_key(value) for value in values]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    if any(is_text for is_text, *_ in ranks):
        return [ranks[key] for key in keys], len(ranks)
    return [(ranks[key] + 0.5) / len(ranks) for key in keys], 0
