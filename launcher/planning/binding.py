"""Matching each job with the upstream jobs that it needs.

A job needs the upstream jobs that agree with it on the axes that both stages have. If the upstream
stage is tuned, the job needs the whole search for its task, since the winner is not yet known.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..errors import SweepError, suggest
from ..parameters.conditions import varying_keys
from ..parameters.jobs import Job, Needs, Parameter, Parameters, Renderer
from ..parameters.values import Value
from ..text import describe, value_text
from .needs import OPENING, PLACEHOLDER, comparable, filled, split_name, values_of
from .rules import keys_made_from_seed
from .sweep import FULL, Sweep

MAX_LINKS = 5_000_000
"""The limit on a stage's links. A link is one job's need of one upstream job or search."""


class Upstream(NamedTuple):
    """An upstream stage is one that the sweep being expanded needs."""

    sweep: Sweep
    folder: str
    jobs: Sequence[Job]
    """The stage's jobs. Duplicates are included, since they have points of their own."""
    searches: Mapping[str, str] = {}
    """The id of each of the stage's searches, if it is tuned."""
    tuned_keys: Sequence[str] = ()
    axis_keys: Sequence[str] = ()
    """The keys of the stage's axes that have several values."""
    variant_key: str | None = None
    variants: Mapping[str, dict[str, Value]] = {}
    """The values that each of the stage's variants changes, by its name."""


def continued_stage(sweep: Sweep, upstream: Mapping[str, Upstream]) -> Upstream | None:
    """Return the stage whose training the sweep goes on with: its `start_from`, by one command."""
    stage = upstream.get(str(sweep.start_from or ""))
    if stage and stage.sweep.command == sweep.command:
        return stage
    return None


class _Match(NamedTuple):
    """A match holds what a job needs from one upstream stage."""

    jobs: Sequence[Job]
    ids: Sequence[str]
    """The ids of those jobs, or of their searches if the stage is tuned."""
    identity: bytes
    """The bytes that the match adds to the id of the job that needs it."""


class _Binding(NamedTuple):
    """A binding holds what a job needs from all of its upstream stages."""

    needs: Needs
    identity: bytes
    filled_parameters: Parameters
    link_count: int


class Binder:
    """A binder gives each job of one sweep its needs, and fills in its placeholders."""

    def __init__(self, sweep: Sweep, upstream: Mapping[str, Upstream], renderer: Renderer) -> None:
        self._sweep = sweep
        self._upstream = upstream
        self._renderer = renderer
        self._finders = {name: _Finder(stage) for name, stage in upstream.items()}
        self._upstream_keys = {key for finder in self._finders.values() for key in finder.keys}
        self._task_keys = [
            stage.sweep.good_config_key for stage in upstream.values() if stage.searches
        ]
        self._bindings: dict[str, _Binding] = {}
        self._link_count = 0
        self._dropped_keys: dict[str, None] = {}
        self._inherited_stages: list[str] = []
        self._start_from = str(sweep.start_from or "")
        if self._start_from and self._start_from not in upstream:
            advice = suggest(self._start_from, upstream)
            raise SweepError(
                f"start_from names {self._start_from!r}, which is not in needs. {advice}"
            )
        if upstream:
            _check_command_and_env(sweep, upstream)
            self._inherited_stages = _stages_to_inherit_from(sweep, upstream)

    def warnings(self, constant_keys: Iterable[str]) -> list[str]:
        """Warn of each key that is an upstream stage's axis but a constant here, or is dropped."""
        warnings = []
        if self._dropped_keys:
            warnings.append(
                f"these jobs go on from {self._start_from} without its "
                f"{', '.join(self._dropped_keys)}, so the script's defaults apply from there on."
            )
        for key in constant_keys:
            for name, finder in self._finders.items():
                if key in finder.keys and key in self._upstream[name].axis_keys:
                    warnings.append(
                        f"{key} is no axis here, so each job needs {name}'s jobs of every {key}. "
                        "To need only its own, move it to exclusive, with one value."
                    )
        return warnings

    def winner_settings(self) -> dict[str, str]:
        """Return a placeholder for each parameter that the sweep inherits from a tuned stage."""
        stage_by_key: dict[str, str] = {}
        for name in self._inherited_stages:
            stage = self._upstream[name]
            for key in (
                *stage.tuned_keys,
                *_keys_left_to_winner(self._sweep, stage, self._renderer),
            ):
                first_name = stage_by_key.setdefault(key, name)
                if first_name != name:
                    raise SweepError(
                        f"{first_name} and {name} both tune {key}. Need one of them, or say which "
                        f"gives it, as in {key}='{OPENING}{name}.{key}}}'."
                    )
        return {key: f"{OPENING}{name}.{key}}}" for key, name in stage_by_key.items()}

    def needed_jobs(
        self, name: str, point: Sequence[Parameter], parameters: Parameters
    ) -> Sequence[Job]:
        """Return the jobs of one upstream stage that agree with the job at `point`."""
        return self._finders[name].find(point, parameters).jobs

    def bind(self, parameters: Parameters, point: Sequence[Parameter]) -> tuple[Needs, bytes]:
        """Fill in `parameters` in place. Return the job's needs, and what they add to its id."""
        unfilled = [parameter for parameter in parameters.values() if OPENING in parameter.shell]
        # Few parameters decide a binding, so jobs such as the seeds of one setting can share it.
        deciding = [parameter for parameter in point if parameter.key in self._upstream_keys]
        deciding += unfilled
        deciding += [parameters[key] for key in self._task_keys if key in parameters]
        cache_key = repr([(each.key, each.value, each.identity) for each in deciding])
        binding = self._bindings.get(cache_key)
        if binding is None:
            binding = self._make_binding(parameters, point, unfilled)
            self._bindings[cache_key] = binding

        self._link_count += binding.link_count
        if self._link_count > MAX_LINKS:
            raise SweepError(
                f"the jobs have more needs in all than the limit of {MAX_LINKS:,}. A job needs "
                "every upstream job that agrees with it, so give the stages an axis in common."
            )
        parameters |= binding.filled_parameters
        return binding.needs, binding.identity

    def _make_binding(
        self, parameters: Parameters, point: Sequence[Parameter], unfilled: Sequence[Parameter]
    ) -> _Binding:
        matches = {name: finder.find(point, parameters) for name, finder in self._finders.items()}
        for name in self._inherited_stages:
            if len(matches[name].ids) > 1:
                task_key = self._upstream[name].sweep.good_config_key
                raise SweepError(
                    f"{name} has a winner for each {task_key}. Give this stage the axis {task_key} "
                    "too, or set across_tasks in its tune."
                )
        filled_parameters = {}
        for parameter in unfilled:
            value = filled(parameter.value, lambda text: self._look_up(text, matches))
            rendered = self._renderer.parameter(parameter.key, value, "needs")
            # The placeholder's identity is kept, so that no id depends on a folder's path.
            filled_parameters[parameter.key] = rendered._replace(identity=parameter.identity)
        needs = {name: match.ids for name, match in matches.items()}
        identity = b"".join(sorted(match.identity for match in matches.values()))
        if self._start_from:
            identity += self._start_identity(matches[self._start_from])
            self._check_continuation(parameters, matches[self._start_from].jobs[0])
        link_count = sum(len(ids) for ids in needs.values())
        return _Binding(needs, identity, filled_parameters, link_count)

    def _start_identity(self, match: _Match) -> bytes:
        """Return what `start_from` adds to a job's id, or refuse if it has several jobs to copy."""
        if len(match.ids) > 1:
            keys = varying_keys(job.coordinates for job in match.jobs)
            advice = f"Give this stage the axis {' and '.join(keys)} too."
            if self._upstream[self._start_from].variant_key in keys:
                advice = "Name its variants in this stage's ablate too, each with {}."
            raise SweepError(
                f"start_from needs one job of {self._start_from} for each job here, and has "
                f"{len(match.ids):,}. {advice}"
            )
        return b"\0start_from%s" % match.identity

    def _check_continuation(self, parameters: Parameters, start: Job) -> None:
        """Refuse a job that would lose a winner's setting midway, and note others that it lacks."""
        stage = continued_stage(self._sweep, self._upstream)
        if stage is None or stage.searches:
            return
        for key, value in start.params.items():
            own = parameters.get(key)
            # A value that both stages have in `base` is the one that the winner has replaced.
            is_replaced = own and key in stage.sweep.base and own.value == stage.sweep.base[key]
            if own is None or is_replaced:
                self._refuse_unknown_winner(key, value, stage)
            if own is None and value is not None:
                self._dropped_keys[key] = None

    def _refuse_unknown_winner(self, key: str, value: Value, stage: Upstream) -> None:
        """Refuse a value that is to come from a search which only an upstream stage needs."""
        for text in PLACEHOLDER.findall(repr(value)):
            if not any(text == name or text.startswith(f"{name}.") for name in self._upstream):
                tuned = text.removesuffix(f".{key}")
                raise SweepError(
                    f"{stage.sweep.name} gets its {key} from the winner of {tuned}, and this stage "
                    f"would not. Add {tuned} to its needs."
                )

    def _look_up(self, text: str, matches: Mapping[str, _Match]) -> Sequence[Value] | None:
        name, key = split_name(text, self._upstream)
        stage = self._upstream[name]
        jobs = matches[name].jobs
        # `refine` may have given a key to the candidates of some tasks only.
        possible = stage.jobs if stage.searches else jobs
        if key and not any(key in job.params for job in possible):
            advice = suggest(key, jobs[0].params)
            raise SweepError(f"{OPENING}{text}}}: {name} has no parameter {key!r}. {advice}")
        if stage.searches:
            return None  # The placeholder is filled in later, once the winner is known.
        if key:
            values = values_of(key, (job.params for job in jobs))
            self._refuse_unknown_winner(key, values, stage)
            return values
        return [f"{stage.folder}/{job.id}" for job in jobs]


def _keys_left_to_winner(sweep: Sweep, stage: Upstream, renderer: Renderer) -> list[str]:
    """Return what a tuned stage's rules derive from its candidates, and this sweep's rules do not.

    Those values are part of what won. A value that differs between seeds, such as the name of a
    run, is not.
    """
    tuned = stage.sweep
    if not (tuned.refine or tuned.templates):
        return []
    by_candidate: dict[tuple[str, int], list[dict[str, Value]]] = defaultdict(list)
    by_task: dict[str, list[dict[str, Value]]] = defaultdict(list)
    for job in stage.jobs:
        assert job.role
        params = job.params
        task = repr(params.get(tuned.good_config_key))
        by_candidate[task, job.role.candidate].append(params)
        by_task[task].append(params)
    not_derived = {key for seeds in by_candidate.values() for key in varying_keys(seeds)}
    if stage.jobs and len(by_candidate) == len(stage.jobs):  # one seed shows no such difference
        not_derived = keys_made_from_seed(tuned, stage.jobs[0], renderer)
    not_derived.update(stage.tuned_keys, sweep.templates)
    varying = dict.fromkeys(key for rows in by_task.values() for key in varying_keys(rows))
    keys = [key for key in varying if key not in not_derived]
    if sweep.refine is tuned.refine:
        return [key for key in keys if key in tuned.templates]
    return keys


def _command_and_env(sweep: Sweep) -> list[str]:
    return [sweep.command, *map(str, sweep.env.values())]


def _check_command_and_env(sweep: Sweep, upstream: Mapping[str, Upstream]) -> None:
    """Check that placeholders in `command` and `env` name only folders, and of known stages."""
    for name in PLACEHOLDER.findall(" ".join(_command_and_env(sweep))):
        _, key = split_name(name, upstream)
        if key:
            raise SweepError(f"{OPENING}{name}}} can only be in a parameter's value.")


def _stages_to_inherit_from(sweep: Sweep, upstream: Mapping[str, Upstream]) -> list[str]:
    """Return the names of the tuned stages whose winning settings the sweep runs with.

    That is all of them, except those that run another command and that the sweep names in a
    placeholder. In that case the sweep says for itself what it takes.
    """
    settings = (sweep.base, sweep.exclusive, sweep.aligned, sweep.grids, sweep.good_config)
    sweep_text = repr((_command_and_env(sweep), settings, sweep.templates, sweep.ablate))
    names = []
    for name, stage in upstream.items():
        has_same_command = stage.sweep.command == sweep.command
        is_named = OPENING + name in sweep_text
        if stage.searches and (has_same_command or not is_named):
            names.append(name)
    return names


class _Finder:
    """A finder looks up the jobs of one upstream stage that agree with a later stage's job.

    The jobs of joined grids differ in their axes, so there is an index for each set of axes.
    """

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._jobs_by_axes: dict[frozenset[str], list[Job]] = defaultdict(list)
        for job in upstream.jobs:
            axes = frozenset(self._coordinates(job.point, job.parameters))
            self._jobs_by_axes[axes].append(job)
        self.keys = frozenset().union(*self._jobs_by_axes)
        """The keys on which a later job may have to agree with the stage's jobs."""
        self._indexes: dict[tuple[frozenset[str], tuple[str, ...]], dict[object, list[Job]]] = {}
        self._matches: dict[object, _Match] = {}

    def find(self, point: Sequence[Parameter], parameters: Parameters) -> _Match:
        """Return what the job at `point` needs, refusing it if no upstream job agrees with it."""
        coordinates = self._coordinates(point, parameters.values())
        variant_key = self._upstream.variant_key
        if variant_key in coordinates:
            # A variant that the upstream stage does not have builds on its unchanged jobs.
            is_ours = any(p.key == variant_key and not p.arguments for p in point)
            if is_ours and coordinates[variant_key] not in self._upstream.sweep.ablate:
                coordinates[variant_key] = FULL
        shared = {key: comparable(value) for key, value in coordinates.items() if key in self.keys}
        cache_key = tuple(shared.items())
        if cache_key not in self._matches:
            jobs: list[Job] = []
            for axes in self._jobs_by_axes:
                jobs += self._agreeing_jobs(axes, shared)
            if not jobs:
                shared_values = {key: coordinates[key] for key in shared}
                raise SweepError(self._why_unmatched(point, shared_values))
            self._matches[cache_key] = self._make_match(jobs)
        return self._matches[cache_key]

    def _coordinates(
        self, point: Sequence[Parameter], parameters: Iterable[Parameter]
    ) -> dict[str, Value]:
        """Return the values of a job that count when it is matched.

        With a tuned stage only the task counts, since seeds and candidates stay within a search.
        """
        if not self._upstream.searches:
            return {parameter.key: parameter.value for parameter in point}
        task_key = self._upstream.sweep.good_config_key
        for parameter in parameters:
            if parameter.key == task_key:
                return {task_key: parameter.value}
        return {}

    def _agreeing_jobs(self, axes: frozenset[str], shared: Mapping[str, object]) -> Sequence[Job]:
        """Return those of the jobs with these axes that have the `shared` values on them."""
        keys = tuple(key for key in shared if key in axes)
        if (axes, keys) not in self._indexes:
            index: dict[object, list[Job]] = defaultdict(list)
            for job in self._jobs_by_axes[axes]:
                coordinates = self._coordinates(job.point, job.parameters)
                index[tuple(comparable(coordinates[key]) for key in keys)].append(job)
            self._indexes[axes, keys] = index
        wanted = tuple(shared[key] for key in keys)
        return self._indexes[axes, keys].get(wanted, ())

    def _make_match(self, agreeing_jobs: Sequence[Job]) -> _Match:
        in_grid_order = sorted(agreeing_jobs, key=lambda job: job.position)
        jobs = list({job.id: job for job in in_grid_order}.values())
        ids = list(dict.fromkeys(map(self._needed_id, jobs)))
        digest = hashlib.sha256(" ".join(sorted(ids)).encode()).hexdigest()
        return _Match(jobs, ids, b"\0%s" % digest.encode())

    def _needed_id(self, job: Job) -> str:
        if job.role:
            return self._upstream.searches[job.role.search]
        return job.id

    def _why_unmatched(self, point: Sequence[Parameter], shared: Mapping[str, Value]) -> str:
        advice = "Add that to it, or exclude this job."
        for key, value in shared.items():
            known = self._known_values(key)
            if comparable(value) not in known:
                advice = suggest(value_text(value), known.values())
        job = {parameter.key: parameter.value for parameter in point}
        return (
            f"the job {describe(job, list(job))} needs a job of {self._upstream.sweep.name} with "
            f"{describe(shared, list(shared))}, and there is none. {advice}"
        )

    def _known_values(self, key: str) -> dict[object, str]:
        """Return the text of each value that the stage has for a key, by its comparable form."""
        known = {}
        for job in self._upstream.jobs:
            value = self._coordinates(job.point, job.parameters).get(key)
            known[comparable(value)] = value_text(value)
        return known
