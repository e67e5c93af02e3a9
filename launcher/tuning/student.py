"""Student's t distribution, which the base install must have without SciPy."""

import functools
import math

_INTEGRATION_STEPS = 200
_BISECTIONS = 30


@functools.lru_cache(4096)
def student_quantile(significance: float, freedom: float) -> float:
    """Return the t beyond which Student's distribution has this probability, in both tails."""
    low, high = 0.0, math.pi / 2  # t is the tangent of this angle, so no t is out of reach
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if student_tails(math.tan(middle), freedom) > significance:
            low = middle
        else:
            high = middle
    return math.tan(high)


def student_tails(t: float, freedom: float) -> float:
    """Return the probability that Student's t, with these degrees of freedom, lies beyond ±t."""
    # With t = sqrt(freedom) tan(angle), Student's density is a power of cos(angle).
    width = math.atan(t / math.sqrt(freedom)) / _INTEGRATION_STEPS
    area = width * sum(
        math.cos((step + 0.5) * width) ** (freedom - 1) for step in range(_INTEGRATION_STEPS)
    )
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    return max(0.0, 1 - 2 * scale * area)
