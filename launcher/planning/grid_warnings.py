"""Warnings about a sweep that can run, but probably does not do what its author meant."""

import fnmatch
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..errors import near_match, suggest
from ..parameters.jobs import Job, Renderer
from ..parameters.overrides import Overrides
from ..parameters.shell import ARGUMENTS, split_command
from ..text import count, describe
from .axes import ValueLists
from .binding import Upstream
from .sweep import Sweep

LOST_SEEDS = (
    "sample draws single jobs, so settings lose some of their seeds. With sample_groups "
    "set to true, it counts settings and keeps all their seeds."
)

_SHELL_WORDS = ("&&", "||", "|", ";", ">", ">>", "2>&1", ARGUMENTS)


def misspelt_overrides(
    sweep: Sweep, overrides: Overrides, other_keys: Collection[str]
) -> Iterator[str]:
    """Warn of each `--set` key that is new, but close to one of the sweep's or of `other_keys`."""
    known = {*other_keys, *sweep.base, *sweep.exclusive, *sweep.aligned}
    known.update(sweep.templates, sweep.search, *sweep.good_config.values())
    for grid in sweep.grids:
        known.update(*grid.values())
    for key in overrides:
        if key in known:
            continue
        near = near_match(key, known, cutoff=0.85)
        if near:
            yield f"--set {key} adds a new parameter. Did you mean {near!r}?"


def hydra_syntax(overrides: Overrides) -> Iterator[str]:
    """Warn of `--set` values in Hydra's own syntax, such as range(1,3), which we pass as text."""
    for key, values in overrides.items():
        for value in values:
            if isinstance(value, str) and re.match(r"(range|choice|interval|glob)\(|\{.*:", value):
                yield (
                    f"{key}={value} is passed as text. "
                    "Use a,b or {from: 1, to: 3}, or dotted keys."
                )


def default_style(sweep: Sweep, renderer: Renderer) -> Iterator[str]:
    """Warn of text that the default style may pass in a way that the script misreads."""
    if sweep.style is not None:
        return  # Naming a style shows that the user has thought of this case.
    flags = [parameter for parameter in renderer.rendered if parameter.key not in sweep.positional]
    flag_like = re.compile(r"-(?![0-9]*\.?[0-9]+$)[^ ]+$")
    for flag in flags:
        value_words = flag.arguments[1:]
        if any(map(flag_like.match, value_words)):
            yield (
                f"{describe({flag.key: flag.value}, [flag.key])} looks like a flag to argparse. "
                "Set style to 'equals' for --key=value, or 'default' if this is right."
            )
            break


def unused_styles(renderer: Renderer) -> Iterator[str]:
    """Warn of each entry of `style` that is for no parameter."""
    for pattern, _ in renderer.style.exceptions:
        keys = dict.fromkeys(parameter.key for parameter in renderer.rendered)
        if pattern not in keys and not fnmatch.filter(keys, pattern):
            yield f"style has {pattern!r}, which is no parameter. {suggest(pattern, keys)}"


def shell_command(sweep: Sweep) -> Iterator[str]:
    """Warn of shell syntax that no shell will read, or of a shell that bypasses the snapshot."""
    if sweep.shell:
        if sweep.snapshot and "GEN_SWEEP_CODE_DIR" not in sweep.command:
            yield "a shell command runs the live script. The copy is in $GEN_SWEEP_CODE_DIR."
        return
    words = split_command(sweep.command)
    for word in _SHELL_WORDS:
        # A word that the user has put in quotes has no space directly before it.
        if word in words and f" {word}" in sweep.command:
            yield f"command has {word}, which the program gets as an argument. Set shell to true."
            return


def duplicate_jobs(duplicates: Sequence[Job]) -> Iterator[str]:
    """Warn of points of the grid that have the same arguments as an earlier one."""
    if duplicates:
        example = duplicates[0].coordinates
        yield (
            f"{count(len(duplicates), 'duplicate job')} will run only once: the arguments for "
            f"{describe(example, list(example))} are those of an earlier job."
        )


def too_few_draws(searched: ValueLists, trials: int | None) -> Iterator[str]:
    """Warn of a search that has fewer different draws than `trials` asks for."""
    draw_count = max(map(len, searched.values()), default=0)
    if searched and draw_count < (trials or 0):
        yield f"search has only {count(draw_count, 'different draw')}, and each runs once."


def partly_tuned_baseline(
    sweep: Sweep, axis_keys: Collection[str], upstream: Mapping[str, Upstream]
) -> Iterator[str]:
    """Warn of a fixed value beside a winner's, since it still runs with the winner's other ones."""
    for name, stage in upstream.items():
        compared = [key for key in stage.tuned_keys if key in axis_keys]
        inherited = [key for key in stage.tuned_keys if key not in axis_keys]
        if compared and inherited and sweep.command == stage.sweep.command:
            yield (
                f"every value of {compared[0]} runs with the {', '.join(inherited)} that won "
                f"{name}. To compare the winner with untuned settings, give all of them in ablate."
            )


def tuning_seeds(
    sweep: Sweep, jobs: Sequence[Job], seeds: Sequence[str], upstream: Mapping[str, Upstream]
) -> Iterator[str]:
    """Warn of a stage that scores a winner again on a seed which has chosen it."""
    for name, stage in upstream.items():
        if not (stage.searches and (sweep.settle or sweep.command == stage.sweep.command)):
            continue
        choosing = [job for job in stage.jobs if job.role and job.role.seed >= 0]
        used = {describe(job.params, seeds) for job in choosing}
        texts = (describe(job.params, seeds) for job in jobs)
        shared = next((text for text in texts if text and text in used), None)
        if shared:
            yield (
                f"{name} chooses its winner on {shared}, so that seed flatters the winner here. "
                f"Give this stage only seeds that {name} does not search on."
            )
