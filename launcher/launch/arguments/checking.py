"""Refusing a launch whose script would not get a value as the experiment gives it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ...loading.present import script_parser
from ...loading.request import Request
from ...parameters.jobs import Parameter
from ...parameters.styles import Style, read_style
from ...parameters.values import TEXTS_FOR_FALSE
from ...planning.needs import PLACEHOLDER, split_name
from ...runtime import log
from ...source_code.fire import is_changed_by_fire
from ...source_code.flags import plain_name

_MOST_PROBLEMS = 5

_Doubtful = tuple[str, Any, Style]


def check_arguments(requests: Sequence[Request], is_listing: bool = False) -> None:
    """Raise a SweepError if any stage's script would misread a value. No script is run.

    A mere listing of the jobs does not need the script to be on this machine.
    """
    for stage in requests:
        _check_spellings(stage)
        doubtful = list(_doubtful_values(stage))
        if doubtful or stage.grid.defaults:
            _check_stage(stage, doubtful, is_listing)


def _check_spellings(stage: Request) -> None:
    """Refuse a job with two keys for one flag, of which a parser would take only the last."""
    sweep = stage.experiment.sweep
    styles = read_style(sweep.style)
    keys_by_name = defaultdict(set)
    for key in {parameter.key for parameter in stage.grid.parameters}:
        if _is_checked(key, styles.of(key), stage):
            keys_by_name[plain_name(key), key.startswith("--")].add(key)
    for keys in keys_by_name.values():
        for job in stage.jobs if len(keys) > 1 else ():
            both = " and ".join(each.key for each in job.parameters if each.key in keys)
            if both in ("", *keys):
                continue
            problem = f"{both} are the same flag, so one of their values would be lost."
            if not stage.experiment.is_foreign:
                raise stage.experiment.error(f"{problem} Spell it one way.\n{_ending(stage)}")
            log.warning("%s: %s", stage.experiment.path, problem)
            break


def _is_checked(key: str, style: Style, stage: Request) -> bool:
    return not (key in stage.experiment.sweep.positional or style.is_typed or style.is_confirmed)


def _ending(stage: Request) -> str:
    if stage.experiment.sweep.style:
        return 'If the command is right as it is, add "default" to the style that it has.'
    return 'If the command is right as it is, say so with style="default".'


def _check_stage(stage: Request, doubtful: list[_Doubtful], is_listing: bool) -> None:
    # Many launches have nothing to check, and are spared these imports.
    from .presets import default_problems, preset_problems
    from .problems import Passed, default_in_place_of_none, problem_with

    experiment = stage.experiment
    parser = script_parser(experiment.sweep, experiment.directory)
    if is_listing and not parser.is_readable:
        return
    passed = [Passed(*each) for each in doubtful]
    if experiment.is_foreign:
        # Another tool's file keeps that tool's meaning, so only a sure mistake is mentioned.
        passed = [each for each in passed if each.value is not None and parser.flags(each.key)]
    problems: dict[str, str] = {}
    for each in passed:
        problem = problem_with(each, parser)
        if problem:
            problems.setdefault(each.key, problem)
    for key, problem in preset_problems(stage, passed, parser):
        problems.setdefault(key, problem)
    for key, problem in default_problems(stage, _assumed_defaults(stage), parser):
        problems.setdefault(key, problem)

    if experiment.is_foreign:
        for problem in problems.values():
            log.warning("%s: %s", experiment.path, problem.partition(". ")[0] + ".")
    elif problems:
        raise experiment.error(
            "\n".join([*list(problems.values())[:_MOST_PROBLEMS], _ending(stage)])
        )
    else:
        for warning in filter(None, (default_in_place_of_none(each, parser) for each in passed)):
            log.warning("%s", warning)


def _assumed_defaults(stage: Request) -> dict[str, Any]:
    """Return each entry of `defaults` for which some job relies on the script."""
    sweep = stage.experiment.sweep
    styles = read_style(sweep.style)
    return {
        key: value
        for key, value in stage.grid.defaults.items()
        # A job lacks a searched parameter only where that has no effect.
        if _is_checked(key, styles.of(key), stage)
        and key not in sweep.search
        and any(key not in job.params for job in stage.jobs)
    }


def _doubtful_values(request: Request) -> Iterator[_Doubtful]:
    """Yield each value that a parser may misread, which the jobs pass or may take from a winner."""
    sweep = request.experiment.sweep
    styles = read_style(sweep.style)
    suspects: dict[tuple[str, str], list[_Doubtful]] = {}
    # The grid has a None for every axis, whether or not a job takes it.
    with_none = {each.key for job in request.jobs for each in job.parameters if each.value is None}
    parameters = [
        each for each in request.grid.parameters if each.value is not None or each.key in with_none
    ]
    numbered_switches = _numbered_switches(parameters)
    for parameter in parameters:
        key = parameter.key
        style = styles.of(key)
        if not _is_checked(key, style, request):
            continue
        for value in _possible_values(parameter.value, request):
            is_off = value == 0 and key in numbered_switches
            if is_off or _is_doubtful(value):
                suspects.setdefault((key, repr(parameter.value)), []).append((key, value, style))
    # There are far fewer parameters than jobs, so the jobs are read only as far as is needed.
    keys = {key for key, _ in suspects}
    for job in request.jobs:
        if not suspects:
            return
        for parameter in job.parameters:
            if parameter.key in keys:
                yield from suspects.pop((parameter.key, repr(parameter.value)), ())


def _is_doubtful(value: Any) -> bool:
    if isinstance(value, str):
        return value.lower() in TEXTS_FOR_FALSE or is_changed_by_fire(value, value)
    if isinstance(value, float):
        return not math.isfinite(value)
    return value is None or isinstance(value, bool | list)


def _numbered_switches(parameters: Sequence[Parameter]) -> set[str]:
    """Return the keys whose only values are 0 and 1, which may stand for False and True."""
    keys = set()
    others = set()
    for parameter in parameters:
        if type(parameter.value) is int and parameter.value in (0, 1):
            keys.add(parameter.key)
        elif parameter.value is not None:
            others.add(parameter.key)
    return {key for key in keys - others if "seed" not in key}


def _possible_values(value: Any, request: Request) -> list[Any]:
    """Return the value itself, or for a placeholder, each value that a winner may give it."""
    placeholder = isinstance(value, str) and PLACEHOLDER.fullmatch(value)
    if not placeholder:
        return [value]
    name, key = split_name(placeholder[1], {stage.name: stage for stage in request.earlier})
    jobs = (job for stage in request.earlier if stage.name == name for job in stage.jobs)
    values = [job.params[key] for job in jobs if key and key in job.params]
    return list({repr(each): each for each in values}.values())
