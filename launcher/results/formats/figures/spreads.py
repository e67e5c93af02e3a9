"""The band around a mean over seeds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ....errors import SweepError
from ....tuning.student import student_quantile
from ...drawing import Drawing
from ...stats import SIGNIFICANCE, Sample, sample_of
from ...table import Table

MEANINGS = {
    "std": "± 1 standard deviation",
    "sem": "± 1 standard error of the mean",
    "ci": "a 95% confidence interval for the mean (Student's t)",
    "range": "the range from the lowest seed to the highest",
}


class Spread(NamedTuple):
    """A mean and the ends of its band. Those are NaN if it has none, which leaves a gap."""

    mean: float
    low: float = math.nan
    high: float = math.nan

    @property
    def has_band(self) -> bool:
        return not math.isnan(self.low)


def band_of(table: Table, drawing: Drawing) -> str:
    """Return the kind of band to draw around a mean."""
    refuse_void_interval(table, drawing)
    return drawing.band or "std"


def refuse_void_interval(table: Table, drawing: Drawing) -> None:
    """Refuse to draw a confidence interval that would not have its confidence."""
    if drawing.band == "ci" and table.layout.is_sequential:
        raise SweepError(
            "--band ci does not hold with settle, which lets the scores decide the number of "
            "seeds. Leave --band out."
        )


def spread_of(values: Sequence[float], band: str) -> Spread:
    """Return the mean of some seeds' values, and its band."""
    sample = sample_of(values)
    if band == "range" and len(values) > 1:
        return Spread(sample.mean, min(values), max(values))
    return spread_of_sample(sample, band)


def spread_of_sample(sample: Sample, band: str) -> Spread:
    """Return a mean and its band, as far as its std and its number of seeds give one."""
    mean, reach, size = sample
    if reach is None or band in ("none", "range"):
        return Spread(mean)
    if band != "std":
        if size is None or size < 2:
            return Spread(mean)
        reach /= math.sqrt(size)
        if band == "ci":
            reach *= student_quantile(SIGNIFICANCE, size - 1)
    return Spread(mean, mean - reach, mean + reach)
