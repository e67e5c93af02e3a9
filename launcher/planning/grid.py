"""Expanding a sweep into its jobs."""

import functools
import random
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from ..errors import SweepError, suggest
from ..parameters.checks import MAX_JOBS
from ..parameters.jobs import Job, Parameter, Parameters, Renderer, id_function
from ..parameters.metric import read_metrics
from ..parameters.overrides import Overrides
from ..parameters.seeds import seed_keys
from ..parameters.styles import read_style
from ..parameters.tasks import overlooked_task
from ..parameters.values import Value
from ..tuning.roles import Keys, search_ids, tuned
from ..tuning.settings import Tuning, read_tune
from . import grid_warnings
from .axes import Axes, Point, count_points, make_axes, points, random_points, varying_axes
from .binding import Binder, Upstream, continued_stage
from .columns import settled, settling_warnings
from .conditional import ConditionalSearch
from .defaults import Defaults
from .needs import OPENING
from .nesting import Nesting, Overruled
from .precedence import Layers, Precedence
from .present import Present, Settings, Sources
from .replacements import Replacement, Replacements
from .rules import Exclusions, GoodConfig, Refiner, Templates
from .sampling import loses_seeds, point_identity, sample_jobs
from .sweep import FULL, Sweep, has_config_file
from .variants import Variants
from .winners import WinnerRules


@dataclass(frozen=True)
class Grid:
    """A grid holds the jobs of a sweep, and what was learned while expanding it."""

    jobs: list[Job]
    """The jobs, in the order in which they are shared out and run."""
    axis_keys: list[str]
    """The keys of the axes that have more than one value."""
    warnings: list[str]
    good_config: dict[str, dict[str, Value]]
    """The values that `good_config` gave each task, by the task as text."""
    duplicates: Sequence[Job] = ()
    """The jobs that were left out because an earlier job has the same id."""
    tuning: Tuning | None = None
    searches: Mapping[str, str] = field(default_factory=dict)
    """The id of each search, by the `Role.search` of its jobs. `tune` and `settle` have them."""
    defaults: Mapping[str, Value] = field(default_factory=dict)
    replaced: Sequence[Replacement] = ()
    """The values of the sweep that `good_config` or a winner has replaced."""
    variant_key: str | None = None
    """The key of the coordinate that names a job's variant, if the sweep has `ablate`."""
    variants: Mapping[str, dict[str, Value]] = field(default_factory=dict)
    """The values that each variant changes, by its name."""
    parameters: Sequence[Parameter] = ()
    """Each distinct parameter, once. Some may have been overridden in every job."""
    present: Settings | None = None
    """The present settings of a tuned search, if they were looked for."""

    def as_upstream(self, sweep: Sweep, run_folder: PurePath) -> Upstream:
        """Return this grid as a later stage that needs it sees it."""
        folder = str(run_folder)
        if self.tuning:
            return Upstream(sweep, folder, self.jobs, self.searches, self.tuning.keys)
        ids = {job.id for job in self.jobs}
        duplicates = [job for job in self.duplicates if job.id in ids]
        jobs = [*self.jobs, *duplicates]
        return Upstream(
            sweep,
            folder,
            jobs,
            axis_keys=self.axis_keys,
            variant_key=self.variant_key,
            variants=self.variants,
        )


def expand(
    sweep: Sweep,
    directory: str,
    overrides: Overrides | None = None,
    upstream: Mapping[str, Upstream] | None = None,
    sources: Sources | None = None,
) -> Grid:
    """Return the jobs of a sweep that runs in `directory`.

    `overrides` holds the values of `--set`, and `upstream` the stages that the sweep needs. With
    `sources`, a tuned search also gets its present settings as a candidate.
    """
    overrides = overrides or {}
    _refuse_settled_needs(upstream or {})
    renderer = Renderer(
        directory, read_style(sweep.style), sweep.positional, has_config_file(sweep)
    )
    conditional = ConditionalSearch(sweep, overrides, renderer)
    axes = conditional.with_draws(make_axes(sweep, overrides, renderer))
    builder = _JobBuilder(sweep, overrides, upstream or {}, renderer, axes.searched, conditional)
    axis_keys = varying_axes(axes.grids)
    seeds = seed_keys(sweep.seed_key, axis_keys)
    grouped_keys = seeds if sweep.sample_groups else []

    # `make_axes` accepts a grid that is too large to list only if the sweep takes a sample.
    is_too_large = count_points(axes.grids) > MAX_JOBS
    if is_too_large:
        _add_random_jobs(builder, sweep, axes, grouped_keys)
    else:
        for point in points(axes.grids):
            builder.add(point)
    jobs = list(builder.jobs.values())

    warnings = builder.warnings(axis_keys)
    if not upstream:
        _refuse_needs_placeholders(sweep, renderer)
    if not jobs:
        raise SweepError(_why_no_jobs(sweep))
    warnings += grid_warnings.default_style(sweep, renderer)
    warnings += grid_warnings.unused_styles(renderer)
    warnings += grid_warnings.shell_command(sweep)
    if sweep.seed_key is not None:
        _check_seed_keys(seeds, jobs)

    if sweep.sample is not None:
        jobs = sample_jobs(jobs, sweep.sample, sweep.sample_seed, grouped_keys)
        may_lose_seeds = not grouped_keys and any(key in axis_keys for key in seeds)
        if may_lose_seeds and (is_too_large or loses_seeds(jobs, builder.jobs.values(), seeds)):
            warnings.append(grid_warnings.LOST_SEEDS)
    if builder.variants.key:
        jobs += builder.add_variants(jobs)
        axis_keys = [*axis_keys, builder.variants.key]
    warnings += builder.exclusion_warnings()
    warnings += conditional.warnings()
    warnings += grid_warnings.partly_tuned_baseline(sweep, axis_keys, upstream or {})
    warnings += grid_warnings.tuning_seeds(sweep, jobs, seeds, upstream or {})
    warnings += grid_warnings.duplicate_jobs(builder.duplicates)
    if sweep.shuffle_seed is not None:
        random.Random(sweep.shuffle_seed).shuffle(jobs)
    warnings += grid_warnings.too_few_draws(axes.searched, sweep.trials)

    grid = Grid(
        jobs=jobs,
        axis_keys=axis_keys,
        warnings=warnings,
        good_config=builder.good_config.applied(),
        duplicates=builder.duplicates,
        defaults=builder.defaults.values,
        replaced=builder.replacements.found() + conditional.replacements(),
        variant_key=builder.variants.key,
        variants=builder.variants.values(),
        parameters=list(renderer.rendered),
    )
    if sweep.tune is None and sweep.settle is None:
        return grid
    keys = Keys(axis_keys, sweep.good_config_key, seeds, list(axes.searched), axes.fresh_seeds)
    if sweep.settle is not None:
        return _with_comparisons(grid, sweep, keys)
    first: list[Job] = []
    if sources and axes.searched and not read_tune(sweep.tune).early_terminate:
        present = Present(sweep, renderer, sources)
        first = builder.jobs_at(present.points(jobs, list(axes.searched)))
        grid = replace(grid, present=present.settings)
    drawn = {job.id for job in jobs}
    added = [job for job in first if job.id not in drawn]
    jobs, tuning = _assign_roles(sweep, [*jobs, *added], keys, {job.id for job in first})
    # A search is named by its draws alone, so that a script's defaults are in no later stage's ids.
    named_by = [job for job in jobs if job.id in drawn]
    searches = search_ids(named_by, tuning, read_metrics(sweep.metric)[0])
    return replace(grid, jobs=jobs, tuning=tuning, searches=searches)


def _with_comparisons(grid: Grid, sweep: Sweep, keys: Keys) -> Grid:
    """Return the grid with the roles and the comparisons that `settle` gives it."""
    jobs, tuning = settled(sweep, grid.jobs, keys, grid.variant_key)
    assert tuning.settle
    warnings = [*grid.warnings, *settling_warnings(tuning.settle)]
    searches = search_ids(jobs, tuning, read_metrics(sweep.metric)[0])
    return replace(grid, jobs=jobs, warnings=warnings, tuning=tuning, searches=searches)


class _JobBuilder:
    """The builder turns points of a grid into jobs by applying the sweep's rules to each."""

    def __init__(
        self,
        sweep: Sweep,
        overrides: Overrides,
        upstream: Mapping[str, Upstream],
        renderer: Renderer,
        searched_keys: Iterable[str],
        conditional: ConditionalSearch,
    ) -> None:
        self._conditional = conditional
        self._sweep = sweep
        self._overrides = overrides
        self._upstream = upstream
        self._renderer = renderer
        self._binder = Binder(sweep, upstream, renderer)

        winner_settings = self._binder.winner_settings()
        self._nesting = Nesting(renderer, upstream)
        self._base = self._nesting.over_base(sweep.base, winner_settings)
        # A key keeps its first position in a dict, so this fixes the order of the arguments.
        for key in (*sweep.exclusive, *sweep.aligned, *sweep.search, *overrides):
            self._base.setdefault(key, renderer.parameter(key, None, "the grid"))
        self._single_overrides = {
            key: renderer.parameter(key, values[0], "--set")
            for key, values in overrides.items()
            if len(values) == 1
        }
        self._base |= self._single_overrides

        tuned_keys = {*searched_keys, *conditional.whens, *winner_settings}
        self.good_config = GoodConfig(sweep, renderer, tuned_keys)
        self.defaults = Defaults(sweep.defaults, renderer)
        self._exclusions = Exclusions(sweep.exclude)
        self._templates = Templates(sweep.templates, renderer)
        self._refiner = Refiner(sweep.refine, renderer) if sweep.refine else None
        self.variants = Variants(sweep, overrides, renderer, continued_stage(sweep, upstream))
        self.replacements = Replacements(sweep, winner_settings, renderer)
        self._precedence = Precedence(sweep, overrides, winner_settings, self.replacements)
        self._winners = None
        if upstream and (sweep.refine or sweep.templates):
            self._winners = WinnerRules(upstream, self._binder, renderer)
        self._job_id = id_function(sweep.command)
        self._needs_with = renderer.style.form == "sacred" and "with" not in sweep.command.split()

        self.jobs: dict[str, Job] = {}
        self.duplicates: list[Job] = []
        self._points: set[str] = set()

    def add_variants(self, full_jobs: Sequence[Job]) -> list[Job]:
        """Add each variant of these unchanged jobs, and return the new jobs."""
        count_before = len(self.jobs)
        for name in self._sweep.ablate:
            for job in full_jobs:
                self.add(job.point, name)
        return list(self.jobs.values())[count_before:]

    def jobs_at(self, points: Iterable[Point]) -> list[Job]:
        """Return the jobs at these points, which may or may not be among those added."""
        jobs = {job.id: job for job in filter(None, map(self._build, points))}
        return [job._replace(position=job.position + n) for n, job in enumerate(jobs.values())]

    def add(self, point: Point, variant: str = FULL) -> bool:
        """Add the job at a point. Return False if a rule drops it, or if it is a duplicate."""
        job = self._build(point, variant)
        if job is None:
            return False
        if job.id in self.jobs or self._repeats_point(job):
            # The values of an inactive axis are meant to merge.
            if all(parameter.key in job.coordinates for parameter in point):
                self.duplicates.append(job)
            return False
        self.jobs[job.id] = job
        return True

    def _repeats_point(self, job: Job) -> bool:
        """Return whether `--set` has made a dict on an axis the same as an earlier one."""
        if not (self._overrides and any(isinstance(each.value, dict) for each in job.point)):
            return False
        text = repr(job.coordinates)
        is_repeat = text in self._points
        self._points.add(text)
        return is_repeat

    def _build(self, point: Point, variant: str = FULL) -> Job | None:
        """Return the job at a point, or None if a rule drops it."""
        # This runs up to a million times, so it calls only the rules that the sweep uses.
        sweep = self._sweep
        # `ablate` and `--set` have the last word, so they apply again after each rule.
        pinned: Parameters = {}
        if sweep.ablate:
            point = self.variants.point(point, variant)
            pinned |= self.variants.parameters(variant)
        coordinates = {parameter.key: parameter for parameter in point}
        pinned |= self._single_overrides
        pinned |= {key: coordinates[key] for key in self._overrides if key in coordinates}
        parameters = self._base | coordinates
        task_settings = {}
        if sweep.good_config:
            task_settings = self.good_config.for_job(parameters | pinned)
        if task_settings or self._upstream:
            self.replacements.note(parameters, coordinates, task_settings, pinned)
        parameters |= task_settings
        parameters |= pinned
        if self._conditional.whens:
            point = self._conditional.remove_inactive(parameters, pinned, point, variant)

        layers = Layers(coordinates, task_settings, pinned)
        if sweep.templates or sweep.exclude or sweep.refine:
            ruled = self._with_rules(parameters, point, layers)
            if ruled is None:
                return None
            parameters, layers = ruled
        overruled: Sequence[Overruled] = ()
        if self._nesting.applies_to(parameters):
            resolved = self._nesting.resolve(parameters, self._precedence.of_job(layers))
            parameters, overruled = resolved.parameters, resolved.overruled
            for each in overruled:
                self.replacements.note_overruled(each, parameters, coordinates)

        needs = None
        needs_identity = b""
        if self._upstream:
            needs, needs_identity = self._binder.bind(parameters, point)
        # As for any axis, `--set` changes the column's label.
        for _, _, loser, winner in overruled:
            if winner.key in self._overrides:
                point = tuple(parameters[p.key] if p.key == loser.key else p for p in point)
        arranged = self._renderer.arrange(parameters, self._needs_with)
        identifying: Sequence[Parameter] = arranged
        if sweep.defaults:
            contested_keys = {p.key for each in overruled for p in (each.loser, each.winner)}
            identifying = self.defaults.identifying(arranged, contested_keys)
        job_id = self._job_id(identifying, needs_identity)
        return Job(job_id, arranged, point, len(self.jobs), None, needs)

    def _with_rules(
        self, written: Parameters, point: Point, layers: Layers
    ) -> tuple[Parameters, Layers] | None:
        """Return a job's parameters and layers after the rules, or None if they drop it."""
        given = written
        if self._nesting.applies_to(written):  # The rules see the values that the job would get.
            resolved = self._nesting.resolve(written, self._precedence.of_job(layers))
            given = written | resolved.parameters
        fixed_keys = {*layers.coordinates, *layers.task_settings, *layers.pinned}
        rules = functools.partial(self._apply_rules, point, fixed_keys, layers.pinned)
        if self._winners:
            ruled = self._winners.apply(rules, dict(given), point)
        else:
            ruled = rules(dict(given))
        if ruled is None:
            return None
        if not self._nesting.applies_to(ruled):
            return ruled, layers
        # What the rules have left alone is resolved again, from the values as they were written.
        unchanged = {
            key: written[key]
            for key, parameter in ruled.items()
            if key in given and repr(parameter.value) == repr(given[key].value)
        }
        return ruled | unchanged, layers._replace(ruled_keys=ruled.keys() - unchanged)

    def _apply_rules(
        self, point: Point, fixed_keys: Collection[str], pinned: Parameters, parameters: Parameters
    ) -> Parameters | None:
        """Apply `templates`, `exclude` and `refine`. Return None if the job is dropped."""
        if self._sweep.templates:
            self._templates.apply(parameters, skipped_keys=fixed_keys)
        if self._sweep.exclude and self._exclusions.drops(parameters):
            return None
        if not self._refiner:
            return parameters
        if self.variants.key:  # An unchanged job must look to `refine` as it did without `ablate`.
            del parameters[self.variants.key]
        refined = self._refiner.apply(parameters, point)
        if refined is None:
            return None
        return refined | pinned

    def exclusion_warnings(self) -> list[str]:
        """Return warnings about `exclude`. Call this once the variants have been added too."""
        return self._exclusions.warnings()

    def warnings(self, axis_keys: Collection[str]) -> list[str]:
        """Return warnings about `--set` and the rules. Call this after the last `add`."""
        sweep = self._sweep
        other_keys = self._base.keys() - self._overrides.keys()
        warnings = list(grid_warnings.misspelt_overrides(sweep, self._overrides, other_keys))
        if self._renderer.style.form == "hydra":
            warnings += grid_warnings.hydra_syntax(self._overrides)
        warnings += self.good_config.warnings(self._base)
        self._exclusions.check_keys()
        constant_keys = [
            key
            for key, value in sweep.base.items()
            if key not in axis_keys and OPENING not in repr(value)
        ]
        return warnings + self._binder.warnings(constant_keys)


def _add_random_jobs(
    builder: _JobBuilder, sweep: Sweep, axes: Axes, grouped_keys: Collection[str]
) -> None:
    """Add jobs at random points until there are `sample` of them, or `sample` whole groups."""
    groups: set[bytes] = set()
    for point in random_points(axes.grids, sweep.sample_seed, grouped_keys):
        group = point_identity(point, grouped_keys)
        if len(groups) == sweep.sample and group not in groups:
            break
        is_new = builder.add(point)
        if is_new:
            groups.add(group)


def _refuse_settled_needs(upstream: Mapping[str, Upstream]) -> None:
    for name, stage in upstream.items():
        if stage.sweep.settle is not None:
            raise SweepError(
                f"needs has {name}, whose settle may never run the seeds that a job here would "
                f"need. Remove settle from {name}, or move it to this stage. Done jobs are kept."
            )


def _refuse_needs_placeholders(sweep: Sweep, renderer: Renderer) -> None:
    texts = [sweep.command, *map(str, sweep.env.values())]
    texts += [parameter.shell for parameter in renderer.rendered]
    if any(OPENING in text for text in texts):
        raise SweepError(f"{OPENING}NAME}} is used, and the sweep has no needs. Add them.")


def _why_no_jobs(sweep: Sweep) -> str:
    if sweep.exclude and sweep.refine:
        return "exclude and refine dropped every job."
    if sweep.exclude:
        return "exclude dropped every job."
    return "refine dropped every job. Return True, or nothing, to keep one."


def _check_seed_keys(seeds: Collection[str], jobs: Iterable[Job]) -> None:
    known = {parameter.key: None for job in jobs for parameter in job.parameters}
    for key in seeds:
        if key not in known:
            raise SweepError(f"seed_key has {key!r}, which is no parameter. {suggest(key, known)}")


def _assign_roles(
    sweep: Sweep, jobs: list[Job], keys: Keys, first: Collection[str]
) -> tuple[list[Job], Tuning]:
    """Check that the sweep can be tuned. Return its jobs with their roles, and its tuning."""
    tuning = read_tune(sweep.tune)
    if not sweep.metric:
        raise SweepError("tune needs the sweep's metric, such as metric='eval/return'.")
    misplaced = {keys.task, *keys.seeds}.intersection(keys.searched)
    if misplaced and not tuning.early_terminate:
        raise SweepError(
            f"tune needs {min(misplaced)!r} as an axis of exclusive, and not in search."
        )
    axes = [key for key in keys.axes if key not in keys.searched]
    task = overlooked_task(keys.task, jobs[0].params, axes)
    if task and not tuning.early_terminate:
        raise SweepError(
            f"tune would choose the easiest {task}, as if it were a hyperparameter. To tune each "
            f"one by itself, set good_config_key={task!r}. To choose among them, move it to search."
        )
    return tuned(jobs, tuning, keys, sweep.trials, first)
