"""The placeholders `{needs.NAME}` and `{needs.NAME.KEY}`, and how they are filled in.

The first stands for the folders of the upstream jobs that a job needs, and the second for one of
their parameters. `binding.py` decides which upstream jobs those are.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.jobs import Needs
from ..parameters.shell import is_script
from ..parameters.values import Value, as_list, as_number
from ..text import value_text

OPENING = "{needs."
PLACEHOLDER = re.compile(r"\{needs\.([^{}]*)\}")

Lookup = Callable[[str], Sequence[Value] | None]
"""A lookup takes the text after `needs.` and returns a value for each upstream job.

It returns None to leave the placeholder as it is, so that it can be filled in later.
"""


def filled(value: Any, lookup: Lookup) -> Any:
    """Return a value with its placeholders filled in, including those in lists and dicts.

    If a placeholder stands for several values, its text becomes a list with an entry for each.
    """
    if isinstance(value, dict):
        return {key: filled(item, lookup) for key, item in value.items()}
    if isinstance(value, list):
        items = []
        for item in value:
            if isinstance(item, str):  # Text that becomes a list is spliced in, and not nested.
                items += as_list(filled(item, lookup))
            else:
                items.append(filled(item, lookup))
        return items
    if isinstance(value, str) and OPENING in value:
        return _fill_text(value, lookup)
    return value


def _fill_text(text: str, lookup: Lookup) -> Value:
    values_by_name = {}
    for name in PLACEHOLDER.findall(text):
        values = lookup(name)
        if values:
            values_by_name[name] = values
    plural_names = [name for name, values in values_by_name.items() if len(values) > 1]
    if len(plural_names) > 1:
        raise SweepError(
            f"{text!r:.80} has needs.{plural_names[0]} and needs.{plural_names[1]}, and each is "
            "several jobs. Give each a parameter of its own."
        )
    first_values = {name: values[0] for name, values in values_by_name.items()}
    if not plural_names:
        return _substitute(text, first_values)
    [name] = plural_names
    return [_substitute(text, {**first_values, name: value}) for value in values_by_name[name]]


def _substitute(text: str, values: Mapping[str, Value]) -> Value:
    """Put values in place of placeholders. A placeholder that is alone keeps its value's type."""
    alone = PLACEHOLDER.fullmatch(text)
    if alone:
        return values.get(alone[1], text)
    return PLACEHOLDER.sub(lambda match: value_text(values.get(match[1], match[0])), text)


def in_short(key: str, value: Value) -> Value:
    """Shorten a placeholder for use in a label, so that `lr={needs.tuned.lr}` reads `lr=tuned`."""
    if isinstance(value, str):
        placeholder = PLACEHOLDER.fullmatch(value)
        if placeholder:
            return placeholder[1].removesuffix(f".{key}")
    return value


def split_name(text: str, stages: Iterable[str]) -> tuple[str, str | None]:
    """Split `model` or `model.lr` into a stage's name and a key, which is None if there is none.

    Either part may have dots of its own, so the longest name of a stage that fits is taken.
    """
    for stage in sorted(stages, key=len, reverse=True):
        if text == stage or text.startswith(f"{stage}."):
            return stage, text[len(stage) + 1 :] or None
    raise SweepError(f"{OPENING}{text}}} names no stage that is in needs. {suggest(text, stages)}")


def with_folders(words: Sequence[str], folders: Mapping[str, Sequence[str]]) -> list[str]:
    """Fill the upstream jobs' folders into a command, with one word for each folder."""

    def brace_list(placeholder: re.Match[str]) -> str:
        return _quote_paths(folders[placeholder[1]]) or placeholder[0]

    command = []
    for position, word in enumerate(words):
        if is_script(words, position):
            # A shell's script must stay one word, so bash's brace expansion makes the list.
            command.append(PLACEHOLDER.sub(brace_list, word))
        else:
            command += as_list(filled(word, folders.get))
    return command


def _quote_paths(paths: Sequence[str]) -> str:
    """Quote paths for bash, as `'a'` for one path and `{'a','b'}` for several."""
    quoted = ",".join("'" + path.replace("'", r"'\''") + "'" for path in paths)
    if len(paths) > 1:
        return "{" + quoted + "}"
    return quoted


def variables_with(
    folders: Mapping[str, Sequence[str]], environment: Mapping[str, str], names: Iterable[str]
) -> dict[str, str]:
    """Return the named variables with folders filled in. Several folders are joined as in PATH."""
    return {name: ":".join(as_list(filled(environment[name], folders.get))) for name in names}


def values_of(key: str, every_params: Iterable[Mapping[str, Value]]) -> list[Value]:
    """Return each job's value of a parameter, or a list of one value if they all agree."""
    values = [params.get(key) for params in every_params]
    if all(value == values[0] for value in values):
        return values[:1]
    return values


def needs_as_lists(needs: Needs | None) -> dict[str, list[str]]:
    """Return a copy of a job's needs as a plain dict of lists."""
    if not needs:
        return {}
    return {name: list(ids) for name, ids in needs.items()}


def is_needed_path(value: Value, needs: Needs | None) -> bool:
    """Return whether a parameter's value was made from an upstream job's folder."""
    if not needs:
        return False
    return any(ids[0] in repr(value) for ids in needs.values())


def comparable(value: Value) -> object:
    """Return a hashable form of an axis's value. In it 1, 1.0 and 1.00 are equal, but not True."""
    if isinstance(value, list):
        return tuple(map(comparable, value))
    if isinstance(value, bool | dict):
        return (repr(value),)
    return as_number(value)
