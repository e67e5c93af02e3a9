"""How long a job was told to run, and what its steps count, as far as their names say."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

ROWS = "rows"
FINE_UNITS = ("steps", "frames")

# The first that matches decides, so that `episode_step` counts steps.
_UNITS = {
    "frames": "frame",
    "steps": "step|t_max|t_env|interacts",
    "epochs": "epoch",
    "episodes": "episode",
    "iterations": "iter|update",
}
# The whole name must match, since `warmup_steps` and `max_episode_steps` are no length of a run.
_LENGTH_NAME = re.compile(
    r"((total|max|num|number|of|n|nb|train|training|env|environment|time|global|gradient)_?)*"
    r"(steps?|frames?|epochs?|episodes|iters?|iterations?|updates)(_?(total|max))?|t_max"
)
# Other names may be a run's length, but `num_steps` is often a rollout's.
_SURELY_THE_LENGTH = re.compile(r"total|train|timesteps|t_max|^(max_?|num_?)?epochs?$")


class Length(NamedTuple):
    """A length that a job was given, such as `total_steps=10000`."""

    name: str
    value: float
    unit: str
    is_sure: bool
    """Whether the name can only mean the length of the whole run."""


def unit_of(key: str | None) -> str:
    """Return what a step's key or a length's name counts. An unknown name counts steps."""
    if key is None:
        return ROWS
    name = key.rpartition("/")[2].lower()
    for unit, pattern in _UNITS.items():
        if re.search(pattern, name):
            return unit
    return "steps"


def declared_lengths(
    params: Mapping[str, object], argv: Sequence[str] = (), tuned_steps: float | None = None
) -> tuple[Length, ...]:
    """Return the greatest length in each unit that a job's parameters or its command give."""
    given: list[tuple[str, object]] = list(params.items())
    for word, following in itertools.pairwise([*argv, ""]):
        key, equals, value = word.partition("=")
        if equals:
            given.append((key, value))
        elif word.startswith("-"):
            given.append((word, following))

    lengths = []
    if tuned_steps:
        lengths.append(Length("tune's steps", tuned_steps, "steps", is_sure=True))
    for key, setting in given:
        name = key.rpartition(".")[2].replace("-", "_").strip("_+").lower()
        if _LENGTH_NAME.fullmatch(name):
            number = _as_float(setting)
            if 0 < number < math.inf:
                is_sure = bool(_SURELY_THE_LENGTH.search(name))
                lengths.append(Length(name, number, unit_of(name), is_sure))
    lengths.sort(key=lambda length: length.value)
    return tuple({length.unit: length for length in lengths}.values())


def _as_float(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return math.nan
