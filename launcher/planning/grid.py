"""Expanding a sweep into its jobs."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from ..errors import SweepError, near_match, suggest
from ..parameters.checks import MAX_JOBS
from ..parameters.jobs import Job, Renderer, id_function
from ..parameters.metric import read_metrics
from ..parameters.overrides import Overrides
from ..parameters.seeds import seed_keys
from ..parameters.shell import ARGUMENTS, split_command
from ..parameters.styles import read_style
from ..parameters.values import Value
from ..text import count, describe
from ..tuning.roles import Keys, search_ids, tuned
from ..tuning.settings import Tuning, read_tune
from .axes import Point, make_axes, points, random_points, size_of, varying_axes
from .needs import OPENING, Binder, Upstream
from .rules import Exclusions, GoodConfig, Refiner, Templates
from .sweep import Sweep

_SHELL_WORDS = ("&&", "||", "|", ";", ">", ">>", "2>&1", ARGUMENTS)


@dataclass(frozen=True)
class Grid:
    jobs: list[Job]
    """In the order in which they are shared out and run."""
    axis_keys: list[str]
    """The axes that have more than one value."""
    warnings: list[str]
    good_config: dict[str, dict[str, Value]]
    """What `good_config` gave each task, by the task's text."""
    duplicates: Sequence[Job] = ()
    tuning: Tuning | None = None
    searches: Mapping[str, str] = field(default_factory=dict)
    """The id of each search that is tuned."""

    def as_upstream(self, sweep: Sweep, run_folder: PurePath) -> Upstream:
        folder = str(run_folder)
        if self.tuning:
            return Upstream(sweep, folder, self.jobs, self.searches, self.tuning.keys)
        ids = {job.id for job in self.jobs}
        return Upstream(
            sweep,
            folder,
            [*self.jobs, *(j for j in self.duplicates if j.id in ids)],
            varying=self.axis_keys,
        )


def expand(
    sweep: Sweep,
    directory: str,
    overrides: Overrides | None = None,
    upstream: Mapping[str, Upstream] | None = None,
) -> Grid:
    overrides = overrides or {}
    renderer = Renderer(directory, read_style(sweep.style), sweep.positional)
    grids, searched, fresh = make_axes(sweep, overrides, renderer)
    # Axes and overrides get their places now, because a key keeps its first position.
    binder = Binder(sweep, upstream or {}, renderer)
    of_winners = binder.winners_settings()
    start = renderer.parameters({**sweep.base, **of_winners}, "base")
    for key in (*sweep.exclusive, *sweep.aligned, *sweep.search, *overrides):
        start.setdefault(key, renderer.parameter(key, None, "the grid"))
    fixed = {k: renderer.parameter(k, v[0], "--set") for k, v in overrides.items() if len(v) == 1}
    start |= fixed
    good_config = GoodConfig(sweep, renderer, sought={*searched, *of_winners})
    exclusions = Exclusions(sweep.exclude)
    templates = Templates(sweep.templates, renderer)
    refiner = Refiner(sweep.refine, renderer) if sweep.refine else None
    job_id = id_function(sweep.command)
    needs_with = renderer.style.form == "sacred" and "with" not in sweep.command.split()

    jobs: dict[str, Job] = {}
    duplicates: list[Job] = []
    axis_keys = varying_axes(grids)
    seeds = seed_keys(sweep.seed_key, axis_keys)
    together = seeds if sweep.sample_groups else []
    drawn: set[bytes] = set()
    is_vast = size_of(grids) > MAX_JOBS  # and so sampled
    for point in random_points(grids, sweep.sample_seed, together) if is_vast else points(grids):
        if is_vast and len(drawn) == sweep.sample and _identity(point, together) not in drawn:
            break
        coordinates = {parameter.key: parameter for parameter in point}
        parameters = start | coordinates
        of_task = good_config.for_job(parameters) if sweep.good_config else {}
        parameters |= of_task
        pinned = {key: coordinates.get(key) or fixed[key] for key in overrides}
        parameters |= pinned
        if sweep.templates:
            templates.apply(parameters, settled={*coordinates, *of_task, *overrides})
        if sweep.exclude and exclusions.drop(parameters):
            continue
        if refiner:
            refined = refiner.apply(parameters, point)
            if refined is None:
                continue
            parameters = refined | pinned
        needs, of_needs = binder.bind(parameters, point) if upstream else (None, b"")
        final = renderer.arrange(parameters, needs_with)
        job = Job(job_id(final, of_needs), final, point, len(jobs), None, needs)
        if jobs.setdefault(job.id, job) is not job:
            duplicates.append(job)
        elif is_vast:
            drawn.add(_identity(point, together))

    warnings = [
        *_misspelt_overrides(sweep, overrides, start.keys() - overrides.keys()),
        *_hydra_syntax(overrides if renderer.style.form == "hydra" else {}),
        *good_config.warnings(start),
        *exclusions.warnings(),
        *binder.warnings(
            key
            for key, value in sweep.base.items()
            if key not in coordinates and OPENING not in repr(value)
        ),
    ]
    if not upstream:
        texts = (sweep.command, *map(str, sweep.env.values()), *(p.shell for p in renderer.rendered))
        if any(OPENING in text for text in texts):
            raise SweepError(f"{OPENING}NAME}} is used, and the sweep has no needs. Add them.")
    if not jobs:
        if sweep.exclude:
            raise SweepError(f"exclude{' and refine' * bool(refiner)} dropped every job.")
        raise SweepError("refine dropped every job. Return True, or nothing, to keep one.")
    warnings += [*_style_warnings(sweep, renderer, jobs.values()), *_command_warnings(sweep)]
    if duplicates:
        example = duplicates[0].coordinates
        warnings.append(
            f"{count(len(duplicates), 'duplicate job')} will run only once: the arguments for "
            f"{describe(example, list(example))} are those of an earlier job."
        )
    if sweep.seed_key is not None:
        _check_seed_keys(seeds, jobs.values())
    ordered = _sampled(list(jobs.values()), sweep, together)
    if sweep.sample is not None and not together and set(seeds) & set(axis_keys):
        warnings += _split_group_warnings(ordered, jobs.values(), seeds, is_vast)
    if sweep.shuffle_seed is not None:
        random.Random(sweep.shuffle_seed).shuffle(ordered)
    draw_count = max(map(len, searched.values()), default=0)
    if searched and draw_count < (sweep.trials or 0):
        warnings.append(
            f"search has only {count(draw_count, 'different draw')}, and each runs once."
        )
    if sweep.tune is None:
        return Grid(ordered, axis_keys, warnings, good_config.applied(), duplicates)
    keys = Keys(axis_keys, sweep.good_config_key, seeds, list(searched), fresh)
    ordered, tuning = _tuned(sweep, ordered, keys)
    searches = search_ids(ordered, tuning, read_metrics(sweep.metric)[0])
    return Grid(ordered, axis_keys, warnings, good_config.applied(), duplicates, tuning, searches)


def _tuned(sweep: Sweep, jobs: list[Job], keys: Keys) -> tuple[list[Job], Tuning]:
    tuning = read_tune(sweep.tune)
    if not sweep.metric:
        raise SweepError("tune needs the sweep's metric, such as metric='eval/return'.")
    if not tuning.early_terminate and (both := {keys.task, *keys.seeds} & {*keys.searched}):
        raise SweepError(f"tune needs {min(both)!r} as an axis of exclusive, and not in search.")
    return tuned(jobs, tuning, keys, sweep.trials)


def _identity(point: Point, less: Collection[str]) -> bytes:
    return b"".join(sorted(parameter.identity for parameter in point if parameter.key not in less))


def _sampled(jobs: list[Job], sweep: Sweep, together: Collection[str]) -> list[Job]:
    """Each point has a rank of its own, so a larger sample holds every smaller one."""
    if sweep.sample is None:
        return jobs
    points = (_identity(job.point, together) for job in jobs)
    ranks = [hashlib.sha256(b"%d\0%s" % (sweep.sample_seed, point)).digest() for point in points]
    if together:
        kept = set(sorted(set(ranks))[: sweep.sample])
        return [job for job, rank in zip(jobs, ranks, strict=True) if rank in kept]
    lowest = sorted(range(len(jobs)), key=ranks.__getitem__)[: sweep.sample]
    return [jobs[position] for position in sorted(lowest)]


def _split_group_warnings(
    sample: Iterable[Job], every: Iterable[Job], seeds: Collection[str], is_vast: bool
) -> Iterator[str]:
    kept, whole = (Counter(_identity(job.point, seeds) for job in jobs) for jobs in (sample, every))
    if is_vast or any(number < whole[group] for group, number in kept.items()):
        yield (
            "sample draws single jobs, so settings lose some of their seeds. With sample_groups "
            "set to true, it counts settings and keeps all their seeds."
        )


def _check_seed_keys(seeds: Collection[str], jobs: Iterable[Job]) -> None:
    known = {parameter.key: None for job in jobs for parameter in job.parameters}
    for key in seeds:
        if key not in known:
            raise SweepError(f"seed_key has {key!r}, which is no parameter. {suggest(key, known)}")


def _misspelt_overrides(sweep: Sweep, overrides: Overrides, others: Collection[str]) -> list[str]:
    known = {
        *others,
        *sweep.base,
        *sweep.exclusive,
        *sweep.aligned,
        *sweep.templates,
        *sweep.search,
    }
    known = known.union(*sweep.good_config.values(), *(p for g in sweep.grids for p in g.values()))
    return [
        f"--set {key} adds a new parameter. Did you mean {near!r}?"
        for key in overrides
        if key not in known and (near := near_match(key, known, cutoff=0.85))
    ]


def _hydra_syntax(overrides: Overrides) -> list[str]:
    return [
        f"{key}={value} is passed as text. Use a,b or {{from: 1, to: 3}}, or dotted keys."
        for key, values in overrides.items()
        for value in values
        if isinstance(value, str) and re.match(r"(range|choice|interval|glob)\(|\{.*:", value)
    ]


def _style_warnings(sweep: Sweep, renderer: Renderer, jobs: Collection[Job]) -> Iterator[str]:
    """Only where no style is named, since naming one shows that the user has thought of these."""
    if sweep.style is not None:
        return
    made = [p for p in renderer.rendered if p.key not in sweep.positional]
    suspects = {p.key for p in made if p.value is False} & {p.key for p in made if p.arguments}
    if suspects:
        used = {(p.key, p.value is False) for j in jobs for p in j.parameters if p.key in suspects}
        if keys := sorted(key for key in suspects if {(key, True), (key, False)} <= used):
            yield (
                f"{', '.join(keys)}: False is left out of the command, so a script that defaults "
                "to True runs those jobs with True. A Sweep's style can be 'negate' for --no-key, "
                "'explicit' for --key False, or 'default' if this is right."
            )
    flag_like = re.compile(r"-(?![0-9]*\.?[0-9]+$)[^ ]+$")
    if found := next((p for p in made if any(map(flag_like.match, p.arguments[1:]))), None):
        yield (
            f"{describe({found.key: found.value}, [found.key])} looks like a flag to argparse. "
            "Set style to 'equals' for --key=value, or 'default' if this is right."
        )


def _command_warnings(sweep: Sweep) -> Iterator[str]:
    if not sweep.shell:
        words = split_command(sweep.command)
        if word := next((w for w in _SHELL_WORDS if w in words and f" {w}" in sweep.command), None):
            yield f"command has {word}, which the program gets as an argument. Set shell to true."
    elif sweep.snapshot and "GEN_SWEEP_CODE_DIR" not in sweep.command:
        yield "a shell command runs the live script. The copy is in $GEN_SWEEP_CODE_DIR."
