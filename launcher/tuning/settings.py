"""The settings of `tune`, and the rungs that they give."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.values import as_number, plain_value
from ..text import count, number_text
from .records import stored_step
from .settling import Settling

END = math.inf
"""The step of a rung at which a job is not paused, but ends by itself."""

DEFAULT_PAUSES = (0.3, 0.6)  # as shares of a run; a first cut any sooner misleads
_SAMPLERS = ("tpe", "optuna")
_MIN_DRAWS_FOR_SAMPLER = 1024
_DRAWS_PER_SAMPLED_TRIAL = 8
_MAX_BANDS = 100
_RUNGS_FORM = "a list of [point, seeds], such as [[0.3, 1], [1, 1], [1, 3]]"


class Rung(NamedTuple):
    """A level of a search: its candidates are compared at this step, on this many seeds."""

    step: float
    seeds: int


@dataclass(frozen=True)
class Tuning:
    """The checked settings of `tune`, which docs/tuning.md describes.

    `roles.tuned` fills in those that depend on the jobs. A plan stores the result, so these fields
    are a stored format.
    """

    budget: float | None = None
    steps: float | None = None
    confirm: int = 0
    fresh: Sequence[Any] = ()
    """The seeds that confirm a winner, if `confirm` has listed them."""
    across_tasks: bool = False
    rungs: Sequence[Rung] = ()
    sampler: str | None = None
    target: float | None = None
    early_terminate: Mapping[str, Any] | None = None
    trials: int | None = None
    """The most candidates that a sampler may try."""
    keys: Sequence[str] = ()
    """The parameters that tell candidates apart. Neither this nor `trials` is a key of `tune`."""
    settle: Settling | None = None
    """This is set for a sweep with `settle`, whose searches compare columns and choose nothing."""

    def share(self, step: float) -> float:
        """Return the fraction of a full-length run that is done at `step`."""
        if not self.steps:
            return 1
        return min(1, step / self.steps)

    def rung_name(self, rung: Rung) -> str:
        """Return a rung's label, such as `30%`, `100% x 2 seeds`, or `9 values` for W&B's rule."""
        if self.early_terminate and rung.step < END:
            return count(int(rung.step), "value")
        name = f"{self.share(rung.step):.0%}"
        if rung.seeds > 1:
            name += f" x {rung.seeds} seeds"
        return name

    def draws_needed(self, trials: int | None) -> int | None:
        """Return how many settings to draw, or None if neither `trials` nor the budget says.

        Without `trials`, it is as many as the budget could take to the first rung. A sampler
        chooses among many more than it tries.
        """
        if trials is None and self.budget is not None:
            if self.rungs:
                first_step = self.rungs[0].step
            else:
                first_step = DEFAULT_PAUSES[0] * (self.steps or 1)
            trials = math.ceil(self.budget / self.share(first_step))
        if trials and self.sampler:
            return max(_MIN_DRAWS_FOR_SAMPLER, _DRAWS_PER_SAMPLED_TRIAL * trials)
        return trials

    def to_json(self) -> dict[str, Any]:
        rungs = [[stored_step(step), seeds] for step, seeds in self.rungs]
        return {**asdict(self), "rungs": rungs}


def read_tune(given: Any) -> Tuning:
    """Check the dict that a sweep gives as `tune`, and return it as settings."""
    checks.check_type("tune", given, Mapping, "a dict, such as {'budget': 64, 'steps': 200_000}")
    known = [key for key in vars(Tuning()) if key not in ("fresh", "trials", "keys", "settle")]
    for key in given:
        if key not in known:
            raise SweepError(f"tune has no {key!r}. {suggest(str(key), known)}")
    values = {key: as_number(value) for key, value in given.items() if value is not None}

    for key in ("budget", "steps"):
        if key in values:
            checks.number(1)(f"tune[{key!r}]", values[key])
    if "target" in values:
        checks.number(-1e300)("tune['target']", values["target"])
    across_tasks = values.get("across_tasks", False)
    checks.flag("tune['across_tasks']", across_tasks)
    confirm, fresh = _read_confirm(values.get("confirm", 0))
    sampler = _read_sampler(values.get("sampler"))

    early_terminate = None
    rungs: Sequence[Rung] = ()
    if "early_terminate" in values:
        unusable = values.keys() & {"steps", "confirm", "across_tasks", "rungs"}
        if unusable:
            raise SweepError(f"early_terminate is W&B's rule, and has no use for {min(unusable)}.")
        early_terminate, rungs = _read_hyperband(values["early_terminate"])
    elif "rungs" in values:
        rungs = _read_rungs(values["rungs"], values.get("steps"))

    return Tuning(
        budget=values.get("budget"),
        steps=values.get("steps"),
        confirm=confirm,
        fresh=fresh,
        across_tasks=across_tasks,
        rungs=rungs,
        sampler=sampler,
        target=values.get("target"),
        early_terminate=early_terminate,
    )


def _read_confirm(given: Any) -> tuple[int, Any]:
    """Return the number of fresh seeds, and the seeds themselves if they are listed."""
    if isinstance(given, list | tuple | range):
        return len(given), plain_value(given, "tune['confirm']", False)
    checks.whole(0)("tune['confirm']", given)
    return given, ()


def _read_sampler(given: Any) -> str | None:
    if given is None:
        return None
    name = str(given).lower()
    if name not in _SAMPLERS:
        raise SweepError(f"tune['sampler'] is {name!r}. The one there is, Optuna's, is 'tpe'.")
    return "tpe"


def _read_rungs(given: Any, steps: float | None) -> list[Rung]:
    checks.check_type("tune['rungs']", given, list | tuple, _RUNGS_FORM)
    rungs = [_read_rung(pair, steps) for pair in given]
    for before, after in itertools.pairwise(rungs):
        if after == before or after.step < before.step or after.seeds < before.seeds:
            raise SweepError("tune['rungs'] must each have more steps or seeds, and never fewer.")
    if not rungs or rungs[-1].step < END:
        raise SweepError("tune['rungs'] must end with a full-length run, such as [1, 3].")
    return rungs


def _read_rung(pair: Any, steps: float | None) -> Rung:
    """Read `[point, seeds]`. A point up to 1 is a share of a run, and a larger one is a step."""
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise SweepError(f"tune['rungs'] must be {_RUNGS_FORM}, and has {pair!r:.80}.")
    point, seeds = map(as_number, pair)
    checks.number(1e-9)("each point of tune['rungs']", point)
    checks.whole(1)("each number of seeds in tune['rungs']", seeds)
    if point != 1 and steps is None:
        raise SweepError(f"tune needs steps, a full run's last step, to pause at {point}.")
    last_step = steps or 1
    step = point
    if point <= 1:
        step = round(point * last_step, 9)
    if step > last_step:
        raise SweepError(f"tune['rungs'] has step {number_text(step)}, past tune['steps'].")
    if step == last_step:
        step = END
    return Rung(step, seeds)


def _read_hyperband(given: Any) -> tuple[dict[str, Any], list[Rung]]:
    """Return the settings of W&B's Hyperband, and its bands as rungs. Bands count logged values."""
    checks.mapping("early_terminate", given)
    if given.get("type") != "hyperband":
        raise SweepError(
            f"early_terminate's type is {given.get('type')!r}. W&B has only hyperband."
        )
    numbers = {}
    for key, minimum in (("min_iter", 1), ("max_iter", 1), ("s", 1), ("eta", 1.000001)):
        if key in given:
            numbers[key] = as_number(given[key])
            checks.number(minimum)(f"early_terminate's {key}", numbers[key])

    eta = numbers.get("eta", 3)
    if "max_iter" in numbers and "s" in numbers:
        band_count = int(min(numbers["s"], _MAX_BANDS))
        bands = [numbers["max_iter"] / eta**power for power in range(1, band_count + 1)]
    elif "min_iter" in numbers:
        band_count = min(_MAX_BANDS, int(math.log(1e7, eta)))
        bands = [numbers["min_iter"] * eta**power for power in range(band_count)]
    else:
        raise SweepError("early_terminate needs min_iter, or else max_iter and s.")

    strict = given.get("strict", True)
    checks.flag("early_terminate's strict", strict)
    steps = sorted({int(band) for band in bands} - {0})
    return {"eta": eta, "strict": strict}, [Rung(step, 1) for step in (*steps, END)]
