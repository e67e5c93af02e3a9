"""What edits or drops each job once it has its axes' values, in the order that they apply."""

import copy
import fnmatch
import string
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..errors import SweepError, near_match, suggest
from ..parameters.jobs import JOB_DIR, JOB_ID, Parameters, Renderer
from ..parameters.values import Value, as_number, plain_value
from ..text import describe, value_text
from .axes import Point
from .needs import OPENING
from .settings import Refine
from .sweep import Sweep


class GoodConfig:
    """Globs apply in the order written, and then the entry that names the value itself.

    It holds what was found earlier, so it gives way on the keys that are `sought` anew.
    """

    def __init__(self, sweep: Sweep, renderer: Renderer, sought: Collection[str]) -> None:
        self._key, self._sought = sweep.good_config_key, sought
        self._entries = [
            (plain_value(name, "good_config", True), renderer.parameters(settings, source))
            for name, settings in sweep.good_config.items()
            for source in [f"good_config[{name!r}]"]
        ]
        self._by_value: dict[str, tuple[Value, Parameters]] = {}
        self._used: set[int] = set()

    def for_job(self, parameters: Parameters) -> Parameters:
        if self._key not in parameters:
            return {}
        value = parameters[self._key].value
        if (found := self._by_value.get(repr(value))) is None:
            names = [name for name, _ in self._entries]
            fitting = [place for place, name in enumerate(names) if _fits(value, name)]
            fitting.sort(key=lambda place: names[place] == value)
            self._used.update(fitting)
            merged = {k: p for place in fitting for k, p in self._entries[place][1].items()}
            merged = {k: p for k, p in merged.items() if k not in self._sought}
            found = self._by_value[repr(value)] = value, merged
        return found[1]

    def applied(self) -> dict[str, dict[str, Value]]:
        return {
            value_text(value): {key: parameter.value for key, parameter in entry.items()}
            for value, entry in self._by_value.values()
            if entry
        }

    def warnings(self, keys: Iterable[str]) -> list[str]:
        if self._entries and not self._by_value:
            return [
                f"good_config matches no job, because none has the parameter {self._key!r}. "
                f"Set good_config_key. {suggest(self._key, keys)}"
            ]
        unused = [name for place, (name, _) in enumerate(self._entries) if place not in self._used]
        if not unused:
            return []
        names = ", ".join(map(repr, unused[:5])) + (", ..." if len(unused) > 5 else "")
        # A misspelt entry leaves a value of the grid without one.
        bare = [value_text(value) for value, entry in self._by_value.values() if not entry]
        near = near_match(value_text(unused[0]), bare)
        hint = f" Did you mean {near!r}?" if near else ""
        return [f"good_config has {names}, but no job has such a {self._key}.{hint}"]


def _fits(value: Value, pattern: Value) -> bool:
    if value == pattern or (
        type(value) is not type(pattern) and as_number(value) == as_number(pattern)
    ):
        return isinstance(value, bool) == isinstance(pattern, bool)
    return isinstance(pattern, str) and fnmatch.fnmatchcase(value_text(value), pattern)


class Templates:
    def __init__(self, templates: Mapping[str, str], renderer: Renderer) -> None:
        self._renderer = renderer
        self._pieces = {key: _parse(key, text) for key, text in templates.items()}

    def apply(self, parameters: Parameters, settled: Collection[str]) -> None:
        for key, pieces in self._pieces.items():
            if key not in settled:
                text = "".join(lead + _fill(key, n, spec, parameters) for lead, n, spec in pieces)
                parameters[key] = self._renderer.parameter(key, text, "templates")


def _parse(key: str, text: str) -> list[tuple[str, str | None, str | None]]:
    try:
        pieces = list(string.Formatter().parse(text))
        if any(conversion for *_, conversion in pieces):
            raise ValueError("a name has a !")
    except ValueError as error:
        raise SweepError(f"templates[{key!r}]: {error}. For a brace itself, write two.") from None
    return [piece[:3] for piece in pieces]


def _fill(key: str, name: str | None, spec: str | None, parameters: Parameters) -> str:
    if name is None:
        return ""
    if name not in parameters:
        if (placeholder := f"{{{name}}}") in (JOB_DIR, JOB_ID) or placeholder.startswith(OPENING):
            return placeholder
        raise SweepError(
            f"templates[{key!r}] has {{{name}}}, which is no parameter. {suggest(name, parameters)}"
        )
    value = parameters[name].value
    try:
        return "-".join(
            format(as_number(v), spec) if spec else str(v)
            for v in (value if type(value) is list else [value])
        )
    except (ValueError, TypeError) as error:
        raise SweepError(f"templates[{key!r}] cannot show {name}={value!r}: {error}.") from None


class Exclusions:
    """A rule drops the jobs that match all of its keys. A list gives alternatives."""

    def __init__(self, rules: Sequence[Mapping[str, Any]]) -> None:
        self._rules = [
            {key: plain_value(value, f"exclude[{key!r}]", True) for key, value in rule.items()}
            for rule in rules
        ]
        self._used: set[int] = set()
        self._keys: set[str] = set()

    def drop(self, parameters: Parameters) -> bool:
        self._keys.update(parameters)
        matching = {
            place
            for place, rule in enumerate(self._rules)
            if all(k in parameters and _is_among(parameters[k].value, v) for k, v in rule.items())
        }
        self._used |= matching
        return bool(matching)

    def warnings(self) -> list[str]:
        for key in (key for rule in self._rules for key in rule if key not in self._keys):
            advice = suggest(str(key), sorted(self._keys))
            raise SweepError(f"exclude has {key!r}, which is no job's parameter. {advice}")
        unused = (rule for place, rule in enumerate(self._rules) if place not in self._used)
        return [
            f"exclude has {describe(rule, list(rule))}, which matches no job." for rule in unused
        ]


def _is_among(value: Value, wanted: Value) -> bool:
    alternatives = wanted if isinstance(wanted, list) and not _is_flat(value, wanted) else [wanted]
    return any(_fits(value, pattern) for pattern in alternatives)


def _is_flat(value: Value, wanted: list[Any]) -> bool:
    return isinstance(value, list) and not any(isinstance(item, list) for item in wanted)


class Refiner:
    def __init__(self, refine: Refine, renderer: Renderer) -> None:
        self._refine = refine
        self._renderer = renderer
        self._returned_none = self._returned_keep = False

    def apply(self, before: Parameters, point: Point) -> Parameters | None:
        # Lists and dicts are copied because jobs share them, and refine may edit one in place.
        values = {
            key: copy.deepcopy(p.value) if type(p.value) in (list, dict) else p.value
            for key, p in before.items()
        }
        try:
            result: object = self._refine(values)
        except (Exception, SystemExit) as error:
            job = describe({p.key: p.value for p in point}, [p.key for p in point])
            raise SweepError(f"refine failed on the job {job}") from error
        edited = self._edited(result, values)
        if edited is None:
            return None
        after = {key: before[key] for key in before if key in edited}
        for key, value in edited.items():
            if key not in after or after[key].value is not value:
                after[key] = self._renderer.parameter(key, value, "refine's result")
        return after

    def _edited(self, result: object, values: dict[str, Any]) -> Mapping[str, Any] | None:
        if result is None:
            self._returned_none = True
        elif isinstance(result, Mapping) or result == 1:  # NumPy's booleans are not bools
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
        return result if isinstance(result, Mapping) else values
