"""A metric as an experiment declares it: its name, its goal, and where it is found."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError, suggest
from . import checks

Declared = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None

_KEYS = ("name", "goal", "file", "step", "regex", "last")
_GOALS = {"max": False, "maximize": False, "min": True, "minimize": True}


@dataclass(frozen=True)
class Metric:
    name: str
    minimize: bool = False
    file: str | None = None
    """A glob of its path in the job's folder, or of that path's last parts."""
    step_key: str | None = None
    at: float | None = None
    """Score it as it stood at this step."""
    regex: str | None = None
    """Finds it in the log."""
    last: int = 1
    """Score the mean of so many values."""


def read_metrics(declared: Declared, known: Sequence[Metric] = ()) -> list[Metric]:
    """Where one has the name of a `known` metric, it keeps what it does not itself say."""
    if declared is None:
        return []
    items = declared if isinstance(declared, list | tuple) else [declared]
    metrics = [_read(item, {metric.name: metric for metric in known}) for item in items]
    return list(dict.fromkeys(metrics))


def _read(given: Any, known: Mapping[str, Metric]) -> Metric:
    if isinstance(given, str):
        name, _, goal = given.rpartition(":")
        given = {"name": name, "goal": goal} if name and goal in _GOALS else {"name": given}
    checks.check_type("metric", given, Mapping, "a name, or a dict with a name")
    for key in given:
        if key not in _KEYS:
            raise SweepError(f"metric has no {key!r}. {suggest(str(key), _KEYS)}")
    given = {key: value for key, value in given.items() if value is not None}
    name = given.get("name", "value" if "regex" in given else "")
    if not (isinstance(name, str) and name.strip()):
        raise SweepError("metric needs a name, such as 'eval/return'.")
    changes: dict[str, Any] = {key: given[key] for key in ("file", "regex", "last") if key in given}
    for key in {"file", "regex"} & given.keys():
        checks.check_type(f"metric[{key!r}]", given[key], str, "text")
    checks.whole(1)("metric['last']", given.get("last", 1))
    if "goal" in given:
        if not isinstance(goal := given["goal"], str) or goal not in _GOALS:
            raise SweepError(f"metric['goal'] must be 'max' or 'min', not {goal!r:.80}.")
        changes["minimize"] = _GOALS[goal]
    if "step" in given:
        wanted = "the name of the step's key, or the step to score"
        checks.check_type("metric['step']", step := given["step"], str | int | float, wanted)
        changes["step_key" if isinstance(step, str) else "at"] = step
    return checked(dataclasses.replace(known.get(name, Metric(name)), **changes))


def checked(metric: Metric) -> Metric:
    if metric.at is not None and not math.isfinite(metric.at):
        raise SweepError(f"the step to score must be finite, not {metric.at}.")
    if metric.regex is not None:
        compile_pattern(metric.regex, metric.name)
        if metric.file or metric.step_key:
            raise SweepError(
                "a regex reads the job's log, so it takes no file or step key. "
                "For the step, give it a group (?P<step>...)."
            )
    return metric


def compile_pattern(expression: str, name: str) -> tuple[re.Pattern[str], str | int]:
    """The pattern, and its group that holds the value."""
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise SweepError(f"--regex {expression}: {error}.") from None
    for group in (name, "value"):
        if group in pattern.groupindex:
            return pattern, group
    others = [n for n in range(1, pattern.groups + 1) if n != pattern.groupindex.get("step")]
    if len(others) != 1:
        raise SweepError(
            f"--regex {expression} must have one group for the value, as in 'return: (\\S+)'. "
            "Among several, name it (?P<value>...), and the step (?P<step>...)."
        )
    return pattern, others[0]
