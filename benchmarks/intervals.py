"""The 95% interval of a mean, for figures that are measured over seeds or batches."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def with_interval(values: Sequence[float], style: str) -> str:
    """Return the mean and Student's 95% interval, each formatted with `style`, such as `+.0f`."""
    mean = np.mean(values)
    if len(values) < 2:
        return format(mean, style)
    reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{mean:{style}} [{mean - reach:{style}}, {mean + reach:{style}}]"
