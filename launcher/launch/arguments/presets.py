"""Finding a switch that is off in the script, but that the command or a config file turns on.

Leaving a False out of the command is then not enough.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...code.named import named_files
from ...errors import SweepError
from ...loading.documents import read_document, read_text
from ...loading.request import Request
from ...planning.sweep import program_words
from ...text import near_path
from .flags import plain_name
from .parsers import Parser
from .problems import Passed, use_style

_TRUE = r"(true|yes|on|1)"
_CONFIG_FLAG = re.compile(r"conf|cfg")


def preset_problems(
    request: Request, passed: Sequence[Passed], parser: Parser
) -> Iterator[tuple[str, str]]:
    """Yield the key of each False that is left out although it is turned on, with the problem."""
    for each in passed:
        if each.value is not False or not each.style.drops_false:
            continue
        place = _where_turned_on(each.key, request, parser)
        if place:
            advice = "Turn it off there, and pass True for the jobs that need it."
            for flag in parser.flags(each.key):
                if flag.false_style:
                    advice = use_style(flag.false_style, each)
            opening = f"{each.key}=False would be left out of the command"
            yield each.key, f"{opening}, but {place} turns it on. {advice}"


def _where_turned_on(key: str, request: Request, parser: Parser) -> str | None:
    """Return the command or the file that turns a switch on, in a job that has it False."""
    directory = str(request.experiment.directory)
    command = program_words(request.experiment.sweep)
    if _has_flag(" ".join(command), key):
        return "the command itself"

    def setting_files(words: Sequence[str], command_length: int = 0) -> list[str]:
        paths = named_files(words, command_length, directory)
        return [near_path(path) for path in paths if _turns_on(Path(path), key)]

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
            for parameter in job.parameters:
                if files.get(parameter.arguments) and job.params.get(key) is False:
                    return files[parameter.arguments][0]
    return None


def _turns_on(path: Path, key: str) -> bool:
    """Return whether a config file, or a file of flags, sets a key to True."""
    if path.suffix in (".py", ".sh"):  # A script may mention a flag without passing it.
        return False
    try:
        if path.suffix in (".yaml", ".yml", ".json"):
            return _is_true_in(read_document(path), plain_name(key))
        text = re.sub(r"#.*", "", read_text(path))
    except SweepError:
        return False
    assignment = rf"^\s*{_name_pattern(key)}\s*[=:]\s*{_TRUE}\s*$"
    return _has_flag(text, key) or re.search(assignment, text, re.I | re.M) is not None


def _is_true_in(document: object, name: str) -> bool:
    """Return whether a name is True in a mapping. A dotted name may be in nested mappings."""
    if not isinstance(document, dict):
        return False
    for key, value in document.items():
        plain = plain_name(str(key))
        if plain == name and re.fullmatch(_TRUE, str(value), re.I):
            return True
        if name.startswith(f"{plain}.") and _is_true_in(value, name.removeprefix(f"{plain}.")):
            return True
    return False


def _has_flag(text: str, key: str) -> bool:
    flag = rf"(?<!\S)--{_name_pattern(key)}(?![\w.-])(?![=\s](false|no|off|0)\b)"
    return re.search(flag, text, re.I) is not None


def _name_pattern(key: str) -> str:
    return "[-_]".join(map(re.escape, plain_name(key).split("_")))
