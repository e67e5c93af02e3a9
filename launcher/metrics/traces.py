"""Reducing a curve to the few facts by which jobs are checked against each other."""

import hashlib
from array import array

from ..tuning.comparisons import Trace
from .curves import Curve

_MOST_VALUES_COUNTED = 10_000


def trace_of(curve: Curve) -> Trace:
    """Return the trace of a whole curve, which must not have been thinned."""
    points = array("d", curve.steps).tobytes() + array("d", curve.values).tobytes()
    return Trace(
        end=max(curve.steps[-1:], default=0),
        points=len(curve.values),
        distinct_values=len(set(curve.thinned(_MOST_VALUES_COUNTED).values)),
        digest=hashlib.sha256(points).hexdigest()[:32],
    )
