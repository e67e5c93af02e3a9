"""The settings of `tune`, and the rungs that they give."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.values import as_number, plain_value
from ..text import count, number_text

END = math.inf
"""The step of a rung at which a job is not paused, but ends by itself."""

DEFAULT_PAUSES = (0.3, 0.6)  # a first cut any sooner misleads
_SAMPLERS = ("tpe", "optuna")
_FEWEST_TO_SAMPLE_FROM = 1024
_MOST_BANDS = 100


class Rung(NamedTuple):
    step: float
    seeds: int


@dataclass(frozen=True)
class Tuning:
    """The keys of `tune`, checked. `tuned` fills in what depends on the jobs, for a plan."""

    budget: float | None = None
    steps: float | None = None
    confirm: int = 0
    fresh: Sequence[Any] = ()
    """The seeds that confirm, where `confirm` has listed them."""
    across_tasks: bool = False
    rungs: Sequence[Rung] = ()
    sampler: str | None = None
    target: float | None = None
    early_terminate: Mapping[str, Any] | None = None
    trials: int | None = None
    """The most candidates that a sampler may try."""
    keys: Sequence[str] = ()
    """The parameters that tell candidates apart. Neither this nor `trials` is a key of `tune`."""

    def share(self, step: float) -> float:
        """Of a full-length run."""
        return min(1, step / self.steps) if self.steps else 1

    def rung_name(self, rung: Rung) -> str:
        if self.early_terminate and rung.step < END:
            return count(int(rung.step), "value")
        return f"{self.share(rung.step):.0%}" + f" x {rung.seeds} seeds" * (rung.seeds > 1)

    def draws_needed(self, trials: int | None) -> int | None:
        """A sampler chooses among many more than it tries."""
        if trials is None and self.budget is not None:
            first = self.rungs[0].step if self.rungs else DEFAULT_PAUSES[0] * (self.steps or 1)
            trials = math.ceil(self.budget / self.share(first))
        return max(_FEWEST_TO_SAMPLE_FROM, 8 * trials) if trials and self.sampler else trials

    def to_json(self) -> dict[str, Any]:
        rungs = [[None if step == END else step, seeds] for step, seeds in self.rungs]
        return {**vars(self), "rungs": rungs}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Tuning":
        rungs = [Rung(END if step is None else step, seeds) for step, seeds in stored["rungs"]]
        known = {key: stored[key] for key in vars(Tuning()) if key in stored}
        return Tuning(**{**known, "rungs": rungs})


def read_tune(given: Any) -> Tuning:
    checks.check_type("tune", given, Mapping, "a dict, such as {'budget': 64, 'steps': 200_000}")
    known = [key for key in vars(Tuning()) if key not in ("fresh", "trials", "keys")]
    for key in given:
        if key not in known:
            raise SweepError(f"tune has no {key!r}. {suggest(str(key), known)}")
    own = {key: as_number(value) for key, value in given.items() if value is not None}
    for key in own.keys() & {"budget", "steps"}:
        checks.number(1)(f"tune[{key!r}]", own[key])
    if "target" in own:
        checks.number(-1e300)("tune['target']", own["target"])
    checks.flag("tune['across_tasks']", own.get("across_tasks", False))
    if isinstance(seeds := own.get("confirm", 0), list | tuple | range):
        own |= {"confirm": len(seeds), "fresh": plain_value(seeds, "tune['confirm']", False)}
    checks.whole(0)("tune['confirm']", own.get("confirm", 0))
    if "sampler" in own:
        if (name := str(own["sampler"]).lower()) not in _SAMPLERS:
            raise SweepError(f"tune['sampler'] is {name!r}. The one there is, Optuna's, is 'tpe'.")
        own["sampler"] = "tpe"
    if "early_terminate" in own:
        if others := own.keys() & {"steps", "confirm", "across_tasks", "rungs"}:
            raise SweepError(f"early_terminate is W&B's rule, and has no use for {min(others)}.")
        own["early_terminate"], own["rungs"] = _hyperband(own["early_terminate"])
    elif "rungs" in own:
        own["rungs"] = _rungs(own["rungs"], own.get("steps"))
    return Tuning(**own)


def _rungs(given: Any, steps: float | None) -> list[Rung]:
    form = "a list of [point, seeds], such as [[0.3, 1], [1, 1], [1, 3]]"
    checks.check_type("tune['rungs']", given, list | tuple, form)
    rungs: list[Rung] = []
    for pair in given:
        if not (isinstance(pair, list | tuple) and len(pair) == 2):
            raise SweepError(f"tune['rungs'] must be {form}, and has {pair!r:.80}.")
        point, seeds = map(as_number, pair)
        checks.number(1e-9)("each point of tune['rungs']", point)
        checks.whole(1)("each number of seeds in tune['rungs']", seeds)
        if point != 1 and steps is None:
            raise SweepError(f"tune needs steps, a full run's last step, to pause at {point}.")
        step = round(point * (steps or 1), 9) if point <= 1 else point
        if step > (steps or 1):
            raise SweepError(f"tune['rungs'] has step {number_text(step)}, past tune['steps'].")
        rungs.append(Rung(END if step == (steps or 1) else step, seeds))
    for before, after in itertools.pairwise(rungs):
        if after == before or after.step < before.step or after.seeds < before.seeds:
            raise SweepError("tune['rungs'] must each have more steps or seeds, and never fewer.")
    if not rungs or rungs[-1].step < END:
        raise SweepError("tune['rungs'] must end with a full-length run, such as [1, 3].")
    return rungs


def _hyperband(given: Any) -> tuple[dict[str, Any], list[Rung]]:
    """W&B's bands, which count logged values."""
    checks.mapping("early_terminate", given)
    if given.get("type") != "hyperband":
        raise SweepError(
            f"early_terminate's type is {given.get('type')!r}. W&B has only hyperband."
        )
    numbers = {
        key: as_number(given[key]) for key in ("min_iter", "max_iter", "s", "eta") if key in given
    }
    for key, value in numbers.items():
        checks.number(1.000001 if key == "eta" else 1)(f"early_terminate's {key}", value)
    eta = numbers.get("eta", 3)
    if numbers.keys() >= {"max_iter", "s"}:
        bands = [
            numbers["max_iter"] / eta**k for k in range(1, int(min(numbers["s"], _MOST_BANDS)) + 1)
        ]
    elif "min_iter" in numbers:
        bands = [
            numbers["min_iter"] * eta**k for k in range(min(_MOST_BANDS, int(math.log(1e7, eta))))
        ]
    else:
        raise SweepError("early_terminate needs min_iter, or else max_iter and s.")
    checks.flag("early_terminate's strict", strict := given.get("strict", True))
    steps = sorted({int(band) for band in bands} - {0})
    return {"eta": eta, "strict": strict}, [Rung(step, 1) for step in (*steps, END)]
