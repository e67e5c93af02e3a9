"""`needs`: the upstream jobs that each job takes, and what `{needs.NAME}` stands for."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import SweepError, suggest
from ..parameters.jobs import Job, Needs, Parameter, Parameters, Renderer
from ..parameters.shell import is_script
from ..parameters.values import Value, as_number
from ..text import describe, value_text
from .sweep import Sweep

OPENING = "{needs."
PLACEHOLDER = re.compile(r"\{needs\.([^{}]*)\}")
MOST_LINKS = 5_000_000

Lookup = Callable[[str], Sequence[Value] | None]
"""From what follows `needs.` to a value for each upstream job. None leaves it for later."""


class Upstream(NamedTuple):
    """A stage that is needed."""

    sweep: Sweep
    folder: str
    jobs: Sequence[Job]
    """With those that are duplicates, since they have points of their own."""
    searches: Mapping[str, str] = {}
    """If it is tuned, each search's id."""
    tuned_keys: Sequence[str] = ()
    varying: Sequence[str] = ()
    """Its axes that have several values."""


class _Match(NamedTuple):
    jobs: Sequence[Job]
    ids: Sequence[str]
    identity: bytes


class _Binding(NamedTuple):
    needs: Needs
    identity: bytes
    parameters: Parameters
    links: int


def filled(value: Any, lookup: Lookup) -> Any:
    """Where a placeholder stands for several values, the text becomes a list of as many."""
    if isinstance(value, dict):
        return {key: filled(item, lookup) for key, item in value.items()}
    if isinstance(value, list):
        parts = ((item, filled(item, lookup)) for item in value)
        return [x for old, new in parts for x in (_listed(new) if isinstance(old, str) else [new])]
    if not isinstance(value, str) or OPENING not in value:
        return value
    found = {name: own for name in PLACEHOLDER.findall(value) if (own := lookup(name))}
    if len(several := [name for name, own in found.items() if own[1:]]) > 1:
        raise SweepError(
            f"{value!r:.80} has needs.{several[0]} and needs.{several[1]}, and each is several "
            "jobs. Give each a parameter of its own."
        )

    def entry(number: int) -> Value:
        own = {name: values[number % len(values)] for name, values in found.items()}
        if whole := PLACEHOLDER.fullmatch(value):
            return own.get(whole[1], value)
        return PLACEHOLDER.sub(lambda match: value_text(own.get(match[1], match[0])), value)

    return list(map(entry, range(len(found[several[0]])))) if several else entry(0)


def in_short(key: str, value: Value) -> Value:
    """For a label, in which `lr={needs.tuned.lr}` reads `lr=tuned`."""
    whole = isinstance(value, str) and PLACEHOLDER.fullmatch(value)
    return whole[1].removesuffix(f".{key}") if whole else value


def split_name(text: str, stages: Iterable[str]) -> tuple[str, str | None]:
    """`model` or `model.lr`, as a stage and a key. Either may have dots of its own."""
    for stage in sorted(stages, key=len, reverse=True):
        if text == stage or text.startswith(f"{stage}."):
            return stage, text[len(stage) + 1 :] or None
    raise SweepError(f"{OPENING}{text}}} names no stage that is in needs. {suggest(text, stages)}")


def with_folders(words: Sequence[str], folders: Mapping[str, Sequence[str]]) -> list[str]:
    """For a command. In a shell's script, bash's own braces make the list."""
    found = []
    for place, word in enumerate(words):
        if is_script(words, place):
            found.append(PLACEHOLDER.sub(lambda name: _braced(folders[name[1]]) or name[0], word))
        else:
            found += _listed(filled(word, folders.get))
    return found


def variables_with(
    folders: Mapping[str, Sequence[str]], environment: Mapping[str, str], names: Iterable[str]
) -> dict[str, str]:
    """Several folders are joined as in PATH."""
    return {name: ":".join(_listed(filled(environment[name], folders.get))) for name in names}


def values_of(key: str, every_params: Iterable[Mapping[str, Value]]) -> list[Value]:
    """One value if the jobs agree on it."""
    values = [params.get(key) for params in every_params]
    return values[:1] if all(value == values[0] for value in values) else values


def needs_as_lists(needs: Needs | None) -> dict[str, list[str]]:
    return {name: list(ids) for name, ids in needs.items()} if needs else {}


def is_needed_path(value: Value, needs: Needs | None) -> bool:
    """Whether a parameter's value was made from an upstream job's folder."""
    return any(ids[0] in repr(value) for ids in (needs or {}).values())


def comparable(value: Value) -> object:
    """1, 1.0 and 1.00 are one value of an axis, and True is another."""
    if isinstance(value, list):
        return tuple(map(comparable, value))
    return (repr(value),) if isinstance(value, bool | dict) else as_number(value)


class Binder:
    """Gives each job of one sweep its needs."""

    def __init__(self, sweep: Sweep, upstream: Mapping[str, Upstream], renderer: Renderer) -> None:
        self._upstream, self._renderer, self._links = upstream, renderer, 0
        self._finders = {name: _Finder(one) for name, one in upstream.items()}
        self._shared = {key for finder in self._finders.values() for key in finder.keys}
        self._tasks = [one.sweep.good_config_key for one in upstream.values() if one.searches]
        self._bindings: dict[str, _Binding] = {}
        fixed = [sweep.command, *map(str, sweep.env.values())]
        for name in PLACEHOLDER.findall(" ".join(fixed)) if upstream else ():
            if split_name(name, upstream)[1]:
                raise SweepError(f"{OPENING}{name}}} can only be in a parameter's value.")
        parts = sweep.base, sweep.exclusive, sweep.aligned, sweep.grids, sweep.good_config
        text = repr((fixed, parts, sweep.templates)) if upstream else ""
        self._heeded = [
            name
            for name, one in upstream.items()
            if one.searches and (one.sweep.command == sweep.command or OPENING + name not in text)
        ]

    def warnings(self, fixed: Iterable[str]) -> list[str]:
        """`fixed` are the parameters that are no axis."""
        return [
            f"{key} is no axis here, so each job needs {name}'s jobs of every {key}. To need only "
            "its own, move it to exclusive, with one value."
            for key in fixed
            for name, finder in self._finders.items()
            if key in finder.keys and key in self._upstream[name].varying
        ]

    def winners_settings(self) -> dict[str, str]:
        """A stage runs with them, unless it is another program and says itself what it takes."""
        found: dict[str, str] = {}
        for name in self._heeded:
            for key in self._upstream[name].tuned_keys:
                if found.setdefault(key, name) != name:
                    raise SweepError(
                        f"{found[key]} and {name} both tune {key}. Need one of them, or say which "
                        f"gives it, as in {key}='{OPENING}{name}.{key}}}'."
                    )
        return {key: f"{OPENING}{name}.{key}}}" for key, name in found.items()}

    def bind(self, parameters: Parameters, point: Sequence[Parameter]) -> tuple[Needs, bytes]:
        """Fills in the parameters. Returns the needs, and what they add to the job's id."""
        blank = [p for p in parameters.values() if OPENING in p.shell]
        deciding = [p for p in point if p.key in self._shared] + blank
        deciding += [parameters[key] for key in self._tasks if key in parameters]
        name = repr([(p.key, p.value) for p in deciding])  # all of a setting's seeds have one
        if (binding := self._bindings.get(name)) is None:
            binding = self._bindings[name] = self._binding(parameters, point, blank)
        self._links += binding.links
        if self._links > MOST_LINKS:
            raise SweepError(
                f"the jobs have more needs in all than the limit of {MOST_LINKS:,}. A job needs "
                "every upstream job that agrees with it, so give the stages an axis in common."
            )
        parameters |= binding.parameters
        return binding.needs, binding.identity

    def _binding(
        self, parameters: Parameters, point: Sequence[Parameter], blank: Sequence[Parameter]
    ) -> _Binding:
        matches = {name: finder.find(point, parameters) for name, finder in self._finders.items()}
        for name in self._heeded:
            if matches[name].ids[1:]:
                task = self._upstream[name].sweep.good_config_key
                raise SweepError(
                    f"{name} has a winner for each {task}. Give this stage the axis {task} too, "
                    "or set across_tasks in its tune."
                )
        given = {}
        for old in blank:
            value = filled(old.value, lambda text: self._look_up(text, matches))
            new = self._renderer.parameter(old.key, value, "needs")
            given[old.key] = new._replace(identity=old.identity)  # ids hold no folder's path
        needs = {name: match.ids for name, match in matches.items()}
        identity = b"".join(sorted(match.identity for match in matches.values()))
        return _Binding(needs, identity, given, sum(map(len, needs.values())))

    def _look_up(self, text: str, matches: Mapping[str, _Match]) -> Sequence[Value] | None:
        name, key = split_name(text, self._upstream)
        one, jobs = self._upstream[name], matches[name].jobs
        if key and not any(key in job.params for job in jobs):
            advice = suggest(key, jobs[0].params)
            raise SweepError(f"{OPENING}{text}}}: {name} has no parameter {key!r}. {advice}")
        if one.searches:
            return None
        if key:
            return values_of(key, (job.params for job in jobs))
        return [f"{one.folder}/{job.id}" for job in jobs]


class _Finder:
    """Jobs of joined grids differ in their axes, so there is an index for each set of axes."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._task = upstream.sweep.good_config_key if upstream.searches else None
        self._by_axes: dict[frozenset[str], list[Job]] = defaultdict(list)
        for job in upstream.jobs:
            self._by_axes[frozenset(self._axes(job.point, job.parameters))].append(job)
        self.keys = frozenset().union(*self._by_axes)
        self._indexes: dict[tuple[frozenset[str], tuple[str, ...]], dict[object, list[Job]]] = {}
        self._found: dict[object, _Match] = {}

    def find(self, point: Sequence[Parameter], parameters: Parameters) -> _Match:
        axes = self._axes(point, parameters.values())
        shared = {key: comparable(value) for key, value in axes.items() if key in self.keys}
        if (match := self._found.get(name := tuple(shared.items()))) is None:
            jobs = [job for keys in self._by_axes for job in self._agreeing(keys, shared)]
            if not jobs:
                raise SweepError(self._unmatched(point, {key: axes[key] for key in shared}))
            match = self._found[name] = self._match(jobs)
        return match

    def _axes(self, point: Sequence[Parameter], parameters: Iterable[Parameter]) -> dict[str, Any]:
        """Of a search only the task counts. Its seeds and its candidates are its own affair."""
        if self._task is None:
            return {parameter.key: parameter.value for parameter in point}
        return {p.key: p.value for p in parameters if p.key == self._task}

    def _agreeing(self, axes: frozenset[str], shared: Mapping[str, object]) -> Sequence[Job]:
        keys = tuple(key for key in shared if key in axes)
        if (index := self._indexes.get((axes, keys))) is None:
            index = self._indexes[axes, keys] = defaultdict(list)
            for job in self._by_axes[axes]:
                own = self._axes(job.point, job.parameters)
                index[tuple(comparable(own[key]) for key in keys)].append(job)
        return index.get(tuple(shared[key] for key in keys), ())

    def _match(self, found: Sequence[Job]) -> _Match:
        jobs = list({job.id: job for job in sorted(found, key=lambda j: j.position)}.values())
        searches = self._upstream.searches
        ids = list(dict.fromkeys(searches[j.role.search] if j.role else j.id for j in jobs))
        digest = hashlib.sha256(" ".join(sorted(ids)).encode()).hexdigest()
        return _Match(jobs, ids, b"\0%s" % digest.encode())

    def _unmatched(self, point: Sequence[Parameter], shared: Mapping[str, Value]) -> str:
        job, name = {p.key: p.value for p in point}, self._upstream.sweep.name
        advice = "Add that to it, or exclude this job."
        for key, value in shared.items():
            every = (self._axes(j.point, j.parameters).get(key) for j in self._upstream.jobs)
            known = {comparable(own): value_text(own) for own in every}
            if comparable(value) not in known:
                advice = suggest(value_text(value), known.values())
        return (
            f"the job {describe(job, list(job))} needs a job of {name} with "
            f"{describe(shared, list(shared))}, and there is none. {advice}"
        )


def _braced(paths: Sequence[str]) -> str:
    quoted = ",".join("'{}'".format(path.replace("'", r"'\''")) for path in paths)
    return f"{{{quoted}}}" if paths[1:] else quoted


def _listed(value: Value) -> list[Any]:
    return value if isinstance(value, list) else [value]
