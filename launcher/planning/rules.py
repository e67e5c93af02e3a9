"""The rules that edit or drop a job once it has its axes' values.

They apply in this order: `good_config`, `templates`, `exclude` and `refine`.
"""

import contextlib
import copy
import fnmatch
import string
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import SweepError, near_match, suggest
from ..parameters.jobs import JOB_DIR, JOB_ID, Job, Parameters, Renderer
from ..parameters.seeds import seed_keys
from ..parameters.values import Value, as_list, as_number, plain_value
from ..text import describe, value_text
from .axes import Point
from .needs import OPENING
from .settings import Refine
from .sweep import Sweep

_MAX_ENTRIES_NAMED = 5


class GoodConfig:
    """This rule gives a job the parameters that `good_config` lists for its task.

    Entries that are globs apply in the order written, and then the entry that names the task
    itself. `good_config` holds what was found earlier, so it does not set the `tuned_keys`, whose
    values are being searched for again.
    """

    def __init__(self, sweep: Sweep, renderer: Renderer, tuned_keys: Collection[str]) -> None:
        self._task_key = sweep.good_config_key
        self._tuned_keys = tuned_keys
        self._patterns: list[Value] = []
        self._entries: list[Parameters] = []
        for name, settings in sweep.good_config.items():
            self._patterns.append(plain_value(name, "good_config", nests=True))
            self._entries.append(renderer.parameters(settings, f"good_config[{name!r}]"))
        self._by_task: dict[str, tuple[Value, Parameters]] = {}
        self._used_entries: set[int] = set()

    def for_job(self, parameters: Parameters) -> Parameters:
        """Return the parameters that `good_config` gives to a job with these parameters."""
        if self._task_key not in parameters:
            return {}
        task = parameters[self._task_key].value
        cache_key = repr(task)
        if cache_key not in self._by_task:
            self._by_task[cache_key] = (task, self._merge_entries(task))
        _, settings = self._by_task[cache_key]
        return settings

    def _merge_entries(self, task: Value) -> Parameters:
        fitting = [index for index, pattern in enumerate(self._patterns) if _fits(task, pattern)]
        # The sort is stable, so it only moves the entry that names the task itself to the end.
        fitting.sort(key=lambda index: self._patterns[index] == task)
        self._used_entries.update(fitting)
        merged: Parameters = {}
        for index in fitting:
            merged |= self._entries[index]
        return {key: parameter for key, parameter in merged.items() if key not in self._tuned_keys}

    def applied(self) -> dict[str, dict[str, Value]]:
        """Return the values that each task has been given so far, by the task as text."""
        return {
            value_text(task): {key: parameter.value for key, parameter in settings.items()}
            for task, settings in self._by_task.values()
            if settings
        }

    def warnings(self, keys: Iterable[str]) -> list[str]:
        """Warn of entries that no job has used. `keys` are the parameters that the jobs have."""
        if self._entries and not self._by_task:
            return [
                f"good_config matches no job, because none has the parameter {self._task_key!r}. "
                f"Set good_config_key. {suggest(self._task_key, keys)}"
            ]
        unused = [
            pattern
            for index, pattern in enumerate(self._patterns)
            if index not in self._used_entries
        ]
        if not unused:
            return []
        names = ", ".join(map(repr, unused[:_MAX_ENTRIES_NAMED]))
        if len(unused) > _MAX_ENTRIES_NAMED:
            names += ", ..."
        warning = f"good_config has {names}, but no job has such a {self._task_key}."
        # A misspelt entry leaves the task that it was meant for with no settings.
        bare_tasks = [value_text(task) for task, settings in self._by_task.values() if not settings]
        near = near_match(value_text(unused[0]), bare_tasks)
        if near:
            warning += f" Did you mean {near!r}?"
        return [warning]


def _fits(value: Value, pattern: Value) -> bool:
    """Return whether a value equals a pattern, is the same number, or matches it as a glob."""
    is_equal = value == pattern
    if not is_equal and type(value) is not type(pattern):
        is_equal = as_number(value) == as_number(pattern)
    if is_equal:
        # To Python, True equals 1. As parameters they differ.
        return isinstance(value, bool) == isinstance(pattern, bool)
    return isinstance(pattern, str) and fnmatch.fnmatchcase(value_text(value), pattern)


class _TemplatePiece(NamedTuple):
    """A piece is literal text and the `{name:format_spec}` that follows it, if one does."""

    literal: str
    name: str | None
    format_spec: str | None


class Templates:
    """This rule makes parameters out of other ones, as in "models/{task}_seed_{seed}"."""

    def __init__(self, templates: Mapping[str, str], renderer: Renderer) -> None:
        self._renderer = renderer
        self._pieces = {key: _parse_template(key, text) for key, text in templates.items()}

    def apply(self, parameters: Parameters, skipped_keys: Collection[str]) -> None:
        """Add each template's value to `parameters`, unless its key is in `skipped_keys`."""
        for key, pieces in self._pieces.items():
            if key in skipped_keys:
                continue
            text = ""
            for literal, name, format_spec in pieces:
                text += literal
                if name is not None:
                    text += _fill_field(key, name, format_spec, parameters)
            parameters[key] = self._renderer.parameter(key, text, "templates")


def _parse_template(key: str, text: str) -> list[_TemplatePiece]:
    try:
        fields = list(string.Formatter().parse(text))
        if any(conversion for *_, conversion in fields):
            raise ValueError("a name has a !")
    except ValueError as error:
        raise SweepError(f"templates[{key!r}]: {error}. For a brace itself, write two.") from None
    return [_TemplatePiece(literal, name, format_spec) for literal, name, format_spec, _ in fields]


def _fill_field(key: str, name: str, format_spec: str | None, parameters: Parameters) -> str:
    """Return the text for `{name}` in the template `key`. A list's items are joined by dashes."""
    if name not in parameters:
        placeholder = "{" + name + "}"
        if placeholder in (JOB_DIR, JOB_ID) or placeholder.startswith(OPENING):
            return placeholder  # These are filled in later.
        raise SweepError(
            f"templates[{key!r}] has {placeholder}, which is no parameter. "
            f"{suggest(name, parameters)}"
        )
    value = parameters[name].value
    items = as_list(value)
    try:
        if format_spec:
            return "-".join(format(as_number(item), format_spec) for item in items)
        return "-".join(map(str, items))
    except (ValueError, TypeError) as error:
        raise SweepError(f"templates[{key!r}] cannot show {name}={value!r}: {error}.") from None


class Exclusions:
    """This rule drops the jobs that match all the keys of any entry of `exclude`.

    A list in an entry gives alternatives.
    """

    def __init__(self, entries: Sequence[Mapping[str, Any]]) -> None:
        self._entries = [
            {key: plain_value(item, f"exclude[{key!r}]", nests=True) for key, item in entry.items()}
            for entry in entries
        ]
        self._used_entries: set[int] = set()
        self._seen_keys: set[str] = set()

    def drops(self, parameters: Parameters) -> bool:
        """Return whether a job with these parameters is excluded."""
        self._seen_keys.update(parameters)
        is_dropped = False
        # Every entry is tried, so that `warnings` knows of all those that match some job.
        for index, entry in enumerate(self._entries):
            if _matches_entry(parameters, entry):
                self._used_entries.add(index)
                is_dropped = True
        return is_dropped

    def check_keys(self) -> None:
        """Refuse an entry with a key that none of the jobs seen so far has."""
        for entry in self._entries:
            for key in entry:
                if key not in self._seen_keys:
                    advice = suggest(str(key), sorted(self._seen_keys))
                    raise SweepError(f"exclude has {key!r}, which is no job's parameter. {advice}")

    def warnings(self) -> list[str]:
        """Warn of entries that have matched no job."""
        return [
            f"exclude has {describe(entry, list(entry))}, which matches no job."
            for index, entry in enumerate(self._entries)
            if index not in self._used_entries
        ]


def _matches_entry(parameters: Parameters, entry: Mapping[str, Value]) -> bool:
    for key, wanted in entry.items():
        if key not in parameters or not _is_among(parameters[key].value, wanted):
            return False
    return True


def _is_among(value: Value, wanted: Value) -> bool:
    if not isinstance(wanted, list):
        return _fits(value, wanted)
    # For a parameter that is a list, a flat list is one value. Only nested lists are alternatives.
    if isinstance(value, list) and not any(isinstance(item, list) for item in wanted):
        return _fits(value, wanted)
    return any(_fits(value, pattern) for pattern in wanted)


class Refiner:
    """This rule calls the user's `refine` function on each job, to edit it or to drop it."""

    def __init__(self, refine: Refine, renderer: Renderer) -> None:
        self._refine = refine
        self._renderer = renderer
        self._returned_none = False
        self._returned_keep = False

    def apply(self, before: Parameters, point: Point) -> Parameters | None:
        """Return the job's parameters after `refine`, or None if it drops the job."""
        values = {}
        for key, parameter in before.items():
            value = parameter.value
            if type(value) in (list, dict):
                # Jobs share their lists and dicts, and refine may edit one in place.
                value = copy.deepcopy(value)
            values[key] = value
        try:
            result: object = self._refine(values)
        except (Exception, SystemExit) as error:
            coordinates = {parameter.key: parameter.value for parameter in point}
            job = describe(coordinates, [parameter.key for parameter in point])
            raise SweepError(f"refine failed on the job {job}") from error
        edited = self._read_result(result, values)
        if edited is None:
            return None
        # Keys keep their order, and only the values that have changed are rendered again.
        after = {key: before[key] for key in before if key in edited}
        for key, value in edited.items():
            if key not in after or after[key].value is not value:
                after[key] = self._renderer.parameter(key, value, "refine's result")
        return after

    def _read_result(self, result: object, values: dict[str, Any]) -> Mapping[str, Any] | None:
        """Return the values that the result of `refine` stands for, or None to drop the job."""
        # NumPy's booleans are not bools, so the result is compared with 1 and 0.
        if result is None:
            self._returned_none = True
        elif isinstance(result, Mapping) or result == 1:
            self._returned_keep = True
        elif result == 0:
            return None
        else:
            raise SweepError(
                f"refine returned {result!r:.80}. Return a dict or True to keep a job, "
                "False to drop it, or nothing after editing it in place."
            )
        if self._returned_none and self._returned_keep:
            raise SweepError(
                "refine returns None for some jobs but True or a dict for others, so None could "
                "mean keep or drop. Return False to drop a job, and True or a dict to keep it."
            )
        if isinstance(result, Mapping):
            return result
        return values


def keys_made_from_seed(sweep: Sweep, job: Job, renderer: Renderer) -> set[str]:
    """Return the keys that a sweep's rules would give other values if a job had another seed."""
    seeds = set(seed_keys(sweep.seed_key, job.coordinates))
    own = {parameter.key: parameter for parameter in job.parameters}
    other = dict(own)
    for key in seeds.intersection(own):
        seed = own[key].value
        other[key] = renderer.parameter(key, seed + 1 if isinstance(seed, int) else f"{seed}1", key)
    with contextlib.suppress(SweepError):  # a rule may not work on its own result, or on any seed
        for parameters in (own, other):
            Templates(sweep.templates, renderer).apply(parameters, skipped_keys=())
        if sweep.refine:
            refiner = Refiner(sweep.refine, renderer)
            own, other = (refiner.apply(each, job.point) or each for each in (own, other))
    return {key for key in own if key in other and own[key].identity != other[key].identity}
