"""Finding a value that is left out of the command, but that the command or a config file sets.

The script's own default is then not what the job runs with.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import SweepError
from ...loading.documents import read_document, read_text
from ...loading.request import Request
from ...parameters.values import AsTyped, as_number
from ...planning.sweep import program_words
from ...source_code.flags import UNKNOWN, plain_name
from ...source_code.named import named_files
from ...source_code.parsers import Parser
from ...text import near_path
from .problems import Passed, is_left_out_list, use_style

_CONFIG_FLAG = re.compile(r"conf|cfg")


def preset_problems(
    request: Request, passed: Sequence[Passed], parser: Parser
) -> Iterator[tuple[str, str]]:
    """Yield the key of each value that is left out and set elsewhere, and the problem."""
    for each in passed:
        if each.value is False and each.style.drops_false:
            problem = _false_problem(each, request, parser)
        elif each.value is None and not each.style.arguments(each.key, None):
            problem = _none_problem(each, request, parser)
        elif is_left_out_list(each):
            problem = _empty_list_problem(each, request, parser)
        else:
            continue
        if problem:
            yield each.key, f"{each.key}={each.value} would be left out of the command, {problem}"


def default_problems(
    request: Request, assumed: Mapping[str, Any], parser: Parser
) -> Iterator[tuple[str, str]]:
    """Yield the key of each `assumed` default that is not the script's, and the problem."""
    command = " ".join(program_words(request.experiment.sweep))
    for key, value in assumed.items():
        flags = parser.flags(key)
        # A default of None may stand for one that the script works out later.
        is_open = any(flag.default in (None, UNKNOWN) for flag in flags)
        if not flags or is_open or re.search(rf"[\s-]{_name_pattern(key)}[\s=]", f"{command} "):
            continue
        if not any(_is_same(flag.default, value) for flag in flags):
            problem = (
                f"defaults says that a job without {key} runs with {value!r}, but it defaults to "
                f"{flags[0].default!r} ({flags[0].place}). Add {key}={value!r} to base, which "
                "changes no id, or correct defaults."
            )
            yield key, problem


def _is_same(default: object, value: object) -> bool:
    if isinstance(default, tuple):
        default = list(default)
    if isinstance(default, str) and not isinstance(value, str):  # The parser converts this text.
        return as_number(AsTyped(default)) == value or isinstance(value, bool | list)
    return default == as_number(value) or str(default) == value


def _empty_list_problem(passed: Passed, request: Request, parser: Parser) -> str | None:
    place = _place_that_sets(passed, request, parser)
    if place is None:
        return None
    return f"but {place} sets it. Remove it there, and pass its items to the jobs that need them."


def _false_problem(passed: Passed, request: Request, parser: Parser) -> str | None:
    place = _place_that_sets(passed, request, parser)
    if place is None:
        return None
    advice = "Turn it off there, and pass True for the jobs that need it."
    for flag in parser.flags(passed.key):
        if flag.false_style:
            advice = use_style(flag.false_style, passed)
    return f"but {place} turns it on. {advice}"


def _none_problem(passed: Passed, request: Request, parser: Parser) -> str | None:
    for flag in parser.flags(passed.key):
        path = flag.none_text and _file_that_sets(passed, request, parser)
        if path:
            return f"but {path} sets it. To pass None, write the text {flag.none_text!r}."
    return None


def _place_that_sets(passed: Passed, request: Request, parser: Parser) -> str | None:
    if _has_flag(" ".join(program_words(request.experiment.sweep)), passed.key):
        return "the command itself"
    return _file_that_sets(passed, request, parser)


def _file_that_sets(passed: Passed, request: Request, parser: Parser) -> str | None:
    """Return a file that gives the parameter another value, in a job that leaves it out."""
    directory = str(request.experiment.directory)
    command = program_words(request.experiment.sweep)

    def setting_files(words: Sequence[str], command_length: int = 0) -> list[str]:
        paths = named_files(words, command_length, directory)
        return [near_path(path) for path in paths if _overrides(Path(path), passed)]

    for_all_jobs = setting_files(command, len(command))
    given = {plain_name(parameter.key) for parameter in request.grid.parameters}
    given |= {plain_name(word.partition("=")[0]) for word in " ".join(command).split()}
    for flag in parser.all_flags:
        is_config = isinstance(flag.default, str) and _CONFIG_FLAG.search(flag.name)
        if is_config and flag.name not in given:
            for_all_jobs += setting_files([str(flag.default)])
    if for_all_jobs:
        return for_all_jobs[0]

    files = {each.arguments: setting_files(each.arguments) for each in request.grid.parameters}
    if any(files.values()):
        for job in request.jobs:
            paths = [path for each in job.parameters for path in files.get(each.arguments, ())]
            if paths and repr(job.params.get(passed.key, UNKNOWN)) == repr(passed.value):
                return paths[0]
    return None


def _overrides(path: Path, passed: Passed) -> bool:
    """Return whether a config file, or a file of flags, replaces a value that is left out."""
    if path.suffix in (".py", ".sh"):  # A script may mention a flag without passing it.
        return False
    try:
        values = _values_in_file(path, passed.key)
    except SweepError:
        return False
    if passed.value == []:
        return any(str(value).lower() not in ("[]", "none", "null") for value in values)
    if passed.value is None:
        return any(str(value).lower() not in ("none", "null") for value in values)
    return any(str(value).lower() in ("true", "yes", "on", "1") for value in values)


def _values_in_file(path: Path, key: str) -> list[object]:
    if path.suffix in (".yaml", ".yml", ".json"):
        return list(_values_in(read_document(path), plain_name(key)))
    text = re.sub(r"#.*", "", read_text(path))
    if _has_flag(text, key):
        return [True]
    return re.findall(rf"(?m)^\s*{_name_pattern(key)}\s*[=:]\s*(\S+)", text)


def _values_in(document: object, name: str) -> Iterator[object]:
    """Yield a name's values in a mapping. A dotted name may be in nested mappings."""
    if not isinstance(document, dict):
        return
    for key, value in document.items():
        plain = plain_name(str(key))
        if plain == name:
            yield value
        elif name.startswith(f"{plain}."):
            yield from _values_in(value, name.removeprefix(f"{plain}."))


def _has_flag(text: str, key: str) -> bool:
    flag = rf"(?<!\S)--{_name_pattern(key)}(?![\w.-])(?![=\s](false|no|off|0)\b)"
    return re.search(flag, text, re.I) is not None


def _name_pattern(key: str) -> str:
    return "[-_]".join(map(re.escape, plain_name(key).split("_")))
