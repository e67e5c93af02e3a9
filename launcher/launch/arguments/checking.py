"""Refusing a launch whose script would not get a False or a list as the experiment gives it."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ...loading.request import Request
from ...parameters.styles import Style, read_style
from ...planning.needs import PLACEHOLDER, split_name
from ...planning.sweep import program_words
from ...runtime import log
from ...text import value_text
from .flags import UNKNOWN, Flag

if TYPE_CHECKING:
    from .parsers import Parser

_SAME_FOR_ONE_ITEM = {"words", "commas", "repeat"}
_MOST_PROBLEMS = 5


class _Passed(NamedTuple):
    """A value that is False or a list, with its key and its style."""

    key: str
    value: Any
    style: Style


def check_arguments(request: Request, is_listing: bool = False) -> None:
    """Raise a SweepError if any stage's script would misread a value. No script is run.

    A mere listing of the jobs does not need the script to be on this machine.
    """
    for stage in request.stages:
        experiment = stage.experiment
        passed = list(_doubtful_values(stage))
        if not passed:
            continue
        from .parsers import Parser  # Most launches have nothing to check.

        python_path = experiment.env.get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
        parser = Parser(program_words(experiment.sweep), experiment.directory, python_path)
        if is_listing and not parser.is_readable:
            continue
        problems = {}
        for each in passed:
            # Another tool's file keeps that tool's meaning, so only a sure mistake is mentioned.
            if each.key not in problems and (parser.flags(each.key) or not experiment.is_foreign):
                problem = _problem(each, parser)
                if problem:
                    problems[each.key] = problem
        if experiment.is_foreign:
            for problem in problems.values():
                log.warning("%s: %s", experiment.path, problem.partition(". ")[0] + ".")
        elif problems:
            ending = 'If the command is right as it is, say so with style="default".'
            raise experiment.error("\n".join([*list(problems.values())[:_MOST_PROBLEMS], ending]))


def _doubtful_values(request: Request) -> Iterator[_Passed]:
    """Yield each False and each list that the jobs pass, or may take from a winner."""
    sweep = request.experiment.sweep
    styles = read_style(sweep.style)
    suspects: dict[tuple[str, str], list[_Passed]] = {}
    for parameter in request.grid.parameters:
        key = parameter.key
        style = styles.of(key)
        if key in sweep.positional or style.is_typed or style.is_confirmed:
            continue
        for value in _possible_values(parameter.value, request):
            if value is False or isinstance(value, list):
                suspect = _Passed(key, value, style)
                suspects.setdefault((key, repr(parameter.value)), []).append(suspect)
    # There are far fewer parameters than jobs, so the jobs are read only as far as is needed.
    keys = {key for key, _ in suspects}
    for job in request.jobs:
        if not suspects:
            return
        for parameter in job.parameters:
            if parameter.key in keys:
                yield from suspects.pop((parameter.key, repr(parameter.value)), ())


def _possible_values(value: Any, request: Request) -> list[Any]:
    """Return the value itself, or for a placeholder, each value that a winner may give it."""
    placeholder = isinstance(value, str) and PLACEHOLDER.fullmatch(value)
    if not placeholder:
        return [value]
    stages = {stage.experiment.sweep.name: stage for stage in request.earlier}
    name, key = split_name(placeholder[1], stages)
    values = [job.params.get(key or "") for job in stages[name].jobs]
    return list({repr(each): each for each in values}.values())


def _problem(passed: _Passed, parser: "Parser") -> str | None:
    flags = parser.flags(passed.key)
    if passed.value is False and passed.style.drops_false and not flags:
        return _unseen_switch(passed, parser)
    for flag in flags:
        if passed.value is False:
            problem = _false_problem(passed, flag, parser)
        else:
            problem = _list_problem(passed, flag)
        if problem:
            return problem
    # With absl, a library may declare a flag, as gin's helpers do.
    only_absl = parser.libraries & {"absl", "argparse", "click", "tyro"} == {"absl"}
    is_several_words = passed.value and passed.style.list_form(passed.key) == "words"
    if only_absl and not flags and is_several_words and len(passed.value) > 1:
        return (
            f"{passed.key}={value_text(passed.value)} would be cut to its first item by absl. "
            f'{_use("absl", passed)} If the flag is given once for each item, use "repeat".'
        )
    return None


def _unseen_switch(passed: _Passed, parser: "Parser") -> str:
    reason = "the command names no Python script that could be read"
    if parser.is_readable:
        reason = "the script is not seen to have it as a switch that is off by default"
    advice = 'Set style to "negate" for --no-key, or to "explicit" for --key False.'
    if passed.style.form == "assign":
        advice = _use("explicit", passed)
    for library in ("absl", "sacred", "hydra"):
        if library in parser.libraries:
            advice = _use(library, passed)
    return f"{passed.key}=False would be left out of the command, but {reason}. {advice}"


def _false_problem(passed: _Passed, flag: Flag, parser: "Parser") -> str | None:
    style = passed.style
    if style.drops_false:
        if flag.default is False:
            return None
        default = f"it defaults to {flag.default!r}"
        if flag.default is UNKNOWN:
            default = "it is not seen to be off by default"
        opening = f"{passed.key}=False would be left out of the command, but {default}"
    elif _reads_false(style, flag) or (style.negate and _has_negative(passed.key, parser)):
        return None
    else:
        words = " ".join(style.arguments(passed.key, False))
        opening = f"{passed.key}=False would be passed as {words}, which is not read as False"
    if flag.false_style:
        return f"{opening} ({flag.place}). {_use(flag.false_style, passed)}"
    if flag.is_switch and flag.default is False:
        return f"{opening} ({flag.place}). It is off by default. {_use('default', passed)}"
    return f"{opening} ({flag.place}). The flag {flag.obstacle}."


def _reads_false(style: Style, flag: Flag) -> bool:
    """Return whether a flag reads False from a style that does not leave it out."""
    if flag.false_style == "absl":  # It takes `--key False` for True, and a stray word.
        is_field = flag.name.endswith(".*")
        return not style.negate and (style.form != "default" or is_field)
    if flag.false_style == "fire":  # It takes --no-key for a parameter of another name.
        return not style.negate
    if flag.is_switch:  # Under parse_known_args, a wrong spelling would not even be an error.
        return style.negate and flag.false_style == "negate"
    return not flag.takes_any_text_for_true


def _has_negative(key: str, parser: "Parser") -> bool:
    """Return whether the script declares --no-key as a switch of its own."""
    return any(flag.is_switch for flag in parser.flags(f"no_{key}"))


def _list_problem(passed: _Passed, flag: Flag) -> str | None:
    key, items, style = passed
    words = style.arguments(key, items)
    if not words:
        if isinstance(flag.default, list | tuple) and flag.default:
            return (
                f"{key}=[] would be left out of the command, but it defaults to {flag.default!r} "
                f'({flag.place}). Use a style that writes an empty list, such as "json", or '
                "write True, which passes the flag with no items."
            )
        return None
    form = style.list_form(key)
    if flag.list_forms is None or form in flag.list_forms:
        return None
    if len(items) == 1 and form in _SAME_FOR_ONE_ITEM and _SAME_FOR_ONE_ITEM & {*flag.list_forms}:
        return None
    return (
        f"{key}={value_text(items)} would be passed as {' '.join(words)}, which is not read as "
        f"that list ({flag.place}). {_use(flag.list_style, passed)}"
    )


def _use(name: str, passed: _Passed) -> str:
    """Return the advice to use a style, with what the parameter's style has that goes with it."""
    names = [name]
    if name in ("negate", "explicit", "commas", "json", "repeat"):
        form = passed.style.form
        if form == "equals" or (form, name) in (("assign", "explicit"), ("absl", "repeat")):
            names.insert(0, form)
    if passed.style.dashes:
        names.append("dashes")
    text = ",".join(names)
    return f'Use style="{text}", or for this parameter alone, style={{"{passed.key}": "{text}"}}.'
