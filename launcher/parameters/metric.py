"""A metric as an experiment declares it: its name, its goal, and where it is found."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError, suggest
from . import checks
from .values import as_number

Declared = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None

_KEYS = (
    *("name", "label", "goal", "file", "step", "step_scale", "regex", "last"),
    *("early_stop", "shared_scale"),
)
_MINIMIZES = {"max": False, "maximize": False, "min": True, "minimize": True}


@dataclass(frozen=True)
class Metric:
    """A metric is a value that jobs log and are scored by, with where and how to read it."""

    name: str
    minimize: bool = False
    file: str | None = None
    """A glob for the file's path within the job's folder, or for the last parts of that path."""
    step_key: str | None = None
    at: float | None = None
    """If this is set, the score is the metric as it stood at this step."""
    regex: str | None = None
    """A pattern that finds the metric in the job's log."""
    last: int = 1
    """The score is the mean of this many values, counted from the end."""
    early_stop: bool = False
    """Whether jobs may stop early on purpose, so that a report counts those that are short."""
    shared_scale: bool = False
    """Whether all tasks' scores are on one scale, so that a report may pool them."""
    label: str | None = None
    """Metrics with one label share a table, whatever names their scripts give them."""
    step_scale: float = 1
    """Each logged step is multiplied by this, such as by the frames that an action lasts."""
    is_timed: bool = False
    """Whether the wall time of each value is read too, which changes no score."""

    @property
    def title(self) -> str:
        """The name of the metric's table."""
        return self.label or self.name

    @property
    def scoring_settings(self) -> dict[str, Any]:
        """The settings that decide one job's score.

        Stored searches are named by hashes of these, so their names and order must never change.
        """
        names = ("name", "minimize", "file", "step_key", "at", "regex", "last")
        settings = {name: getattr(self, name) for name in names}
        if self.step_scale != 1:
            settings["step_scale"] = self.step_scale
        return settings


def read_metrics(declared: Declared, known: Sequence[Metric] = ()) -> list[Metric]:
    """Read the declared metrics, dropping any repeats.

    A metric that has the name of a `known` one inherits the settings that it does not give.
    """
    if declared is None:
        return []
    known_by_name = {metric.name: metric for metric in known}
    if not isinstance(declared, list | tuple):
        return [_read_metric(declared, known_by_name)]
    metrics = [_read_metric(item, known_by_name) for item in declared]
    return list(dict.fromkeys(metrics))


def _read_metric(given: Any, known: Mapping[str, Metric]) -> Metric:
    settings = _read_settings(given)
    if "regex" in settings:
        settings.setdefault("name", "value")
    name = settings.get("name")
    if not (isinstance(name, str) and name.strip()):
        raise SweepError("metric needs a name, such as 'eval/return'.")
    return checked(_apply_settings(known.get(name, Metric(name)), settings))


def _read_settings(given: Any) -> dict[str, Any]:
    """Return one metric's settings that are not None, given a dict, `NAME` or `NAME:GOAL`."""
    if isinstance(given, str):
        name, _, goal = given.rpartition(":")
        if name and goal in _MINIMIZES:
            return {"name": name, "goal": goal}
        return {"name": given}
    checks.check_type("metric", given, Mapping, "a name, or a dict with a name")
    for key in given:
        if key not in _KEYS:
            raise SweepError(f"metric has no {key!r}. {suggest(str(key), _KEYS)}")
    return {key: value for key, value in given.items() if value is not None}


def _apply_settings(metric: Metric, settings: Mapping[str, Any]) -> Metric:
    for key in ("file", "regex", "label"):
        if key in settings:
            checks.check_type(f"metric[{key!r}]", settings[key], str, "text")
    for key in ("early_stop", "shared_scale"):
        if not isinstance(settings.get(key, False), bool):
            raise SweepError(f"metric[{key!r}] must be True or False, not {settings[key]!r:.80}.")
    checks.whole(1)("metric['last']", settings.get("last", 1))
    step_scale = as_number(settings.get("step_scale", metric.step_scale))
    if type(step_scale) not in (int, float) or not 0 < step_scale < math.inf:
        raise SweepError(f"metric['step_scale'] must be a number above 0, not {step_scale!r:.80}.")
    metric = dataclasses.replace(
        metric,
        label=settings.get("label", metric.label),
        step_scale=step_scale,
        file=settings.get("file", metric.file),
        regex=settings.get("regex", metric.regex),
        last=settings.get("last", metric.last),
        early_stop=settings.get("early_stop", metric.early_stop),
        shared_scale=settings.get("shared_scale", metric.shared_scale),
    )
    if "goal" in settings:
        goal = settings["goal"]
        if not isinstance(goal, str) or goal not in _MINIMIZES:
            raise SweepError(f"metric['goal'] must be 'max' or 'min', not {goal!r:.80}.")
        metric = dataclasses.replace(metric, minimize=_MINIMIZES[goal])
    if "step" in settings:
        step = settings["step"]
        wanted = "the name of the step's key, or the step to score"
        checks.check_type("metric['step']", step, str | int | float, wanted)
        if isinstance(step, str):
            metric = dataclasses.replace(metric, step_key=step)
        else:
            metric = dataclasses.replace(metric, at=step)
    return metric


def checked(metric: Metric) -> Metric:
    """Return the metric, after checking that its settings can be used together."""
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
    """Compile a metric's regex. Return the pattern and the group that holds the value."""
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise SweepError(f"--regex {expression}: {error}.") from None
    for group in (name, "value"):
        if group in pattern.groupindex:
            return pattern, group
    step_group = pattern.groupindex.get("step")
    others = [number for number in range(1, pattern.groups + 1) if number != step_group]
    if len(others) != 1:
        raise SweepError(
            f"--regex {expression} must have one group for the value, as in 'return: (\\S+)'. "
            "Among several, name it (?P<value>...), and the step (?P<step>...)."
        )
    return pattern, others[0]
