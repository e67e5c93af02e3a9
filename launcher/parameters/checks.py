"""Checks of settings, each of which raises a `SweepError` that names the fix.

Most take `where`, which is the setting's name as a message shows it, and the setting's value.
"""

import itertools
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..errors import SweepError, suggest
from .shell import shell_program, split_command

Check = Callable[[str, Any], object]

MAX_JOBS = 1_000_000
MAX_WORKERS = 1024
LAYOUTS = ("tiled", "even-horizontal", "even-vertical", "main-horizontal", "main-vertical")

_SECRET = re.compile(
    r"(^|_)((API|ACCESS|PRIVATE|AUTH)_?KEY|TOKEN$|SECRET|PASSWORD|PASSWD)", re.IGNORECASE
)


def looks_secret(variable: str) -> bool:
    """Return whether an environment variable's name suggests a key, a token or a password."""
    return _SECRET.search(variable) is not None


def check_type(where: str, value: object, kinds: Any, wanted: str) -> None:
    """Check that a value is one of `kinds`, which the message calls `wanted`.

    True and False never pass, although Python counts them as integers.
    """
    if isinstance(value, bool) or not isinstance(value, kinds):
        raise SweepError(f"{where} must be {wanted}, not {value!r:.80}.")


def kind(kinds: Any, wanted: str) -> Check:
    """Return a check that a value is one of `kinds`, which the message calls `wanted`."""
    return lambda where, value: check_type(where, value, kinds, wanted)


def whole(least: int) -> Check:
    """Return a check for a whole number that is `least` or more."""
    return _at_least(least, int, "a whole number")


def number(least: float) -> Check:
    """Return a check for a finite number that is `least` or more."""
    return _at_least(least, int | float, "a number")


def seconds(least: float) -> Check:
    """Return a check for a finite number of seconds that is `least` or more."""
    return _at_least(least, int | float, "a number of seconds, such as 2 * 3600")


def _at_least(least: float, kinds: Any, wanted: str) -> Check:
    def check(where: str, value: Any) -> None:
        check_type(where, value, kinds, wanted)
        if not least <= value < math.inf:
            raise SweepError(f"{where} must be {least} or more, and finite, not {value}.")

    return check


def worker_count(where: str, value: Any) -> None:
    """Check for a whole number from 1 to `MAX_WORKERS`."""
    check_type(where, value, int, "a whole number")
    if not 1 <= value <= MAX_WORKERS:
        raise SweepError(f"{where} must be from 1 to {MAX_WORKERS}, not {value}.")


def count_or_auto(where: str, value: Any) -> None:
    """Check for a whole number from 1 to `MAX_WORKERS`, or the word "auto"."""
    if value != "auto":
        check_type(where, value, int, 'a whole number, or "auto"')
        worker_count(where, value)


def memory_in_mib(where: str, amount: Any) -> int:
    """Convert an amount of memory such as "8G", "500M" or 8000 to a number of MiB."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *(?:([MG])(?:i?B)?)?", str(amount), re.IGNORECASE)
    problem = f'{where} is {amount!r:.80}. Give a unit, as in "8G" or "500M".'
    if not match:
        raise SweepError(problem)
    size = float(match[1])
    unit = match[2]
    # A bare 8 surely means gigabytes and a bare 8000 megabytes. Rather than guess where one
    # meaning gives way to the other, we refuse small numbers that have no unit.
    if not unit and 0 < size < 256:
        raise SweepError(problem)
    if unit in ("G", "g"):
        size *= 1024
    return math.ceil(size)


def mapping(where: str, value: object) -> None:
    """Check for a dict."""
    check_type(where, value, Mapping, "a dict, such as {'key': value}")


def mappings(where: str, values: Any) -> None:
    """Check for a list of dicts."""
    check_type(where, values, list | tuple, "a list of dicts")
    for value in values:
        mapping(f"each of {where}", value)


def mapping_of(check_value: Check) -> Check:
    """Return a check for a dict whose values all pass `check_value`."""

    def check(where: str, values: Any) -> None:
        mapping(where, values)
        for key, value in values.items():
            check_value(f"{where}[{key!r}]", value)

    return check


def texts(where: str, values: Any, item_kinds: Any = str) -> None:
    """Check for a list of strings, or of `item_kinds` if that is given."""
    if isinstance(values, str | int):
        raise SweepError(f"{where} must be a list. Write [{values!r}].")
    check_type(where, values, Sequence, "a list")
    for value in values:
        check_type(f"each of {where}", value, item_kinds, "text")


def names(where: str, given: Any) -> None:
    """Check for a single name or a list of names."""
    if not isinstance(given, str):
        texts(where, given)


def passable(where: str, text: str) -> None:
    """Refuse text that the kernel cannot pass to a program."""
    try:
        size = len(os.fsencode(text))
    except UnicodeEncodeError as error:
        raise SweepError(f"{where} is not valid text: {error.reason}. Fix its encoding.") from None
    if "\0" in text:
        raise SweepError(f"{where} holds a NUL character, which no program can receive. Remove it.")
    if size >= 128 * 1024:
        raise SweepError(
            f"{where} is {size:,} bytes long, and Linux passes less than 128 KiB. "
            "Put it in a file and pass the path."
        )


def folder_name(where: str, name: Any) -> None:
    """Check that a name can be used for a single folder."""
    check_type(where, name, str, "text")
    passable(where, name)
    if name.strip() in ("", ".", "..") or "/" in name or len(os.fsencode(name)) > 200:
        raise SweepError(
            f"{where} {name!r:.80} cannot be a folder's name. Use 1 to 200 bytes with no '/'."
        )


def flag(where: str, value: object) -> None:
    """Check for True or False."""
    if not isinstance(value, bool):
        raise SweepError(f"{where} must be True or False, not {value!r:.80}.")


def command(text: Any, shell: bool) -> None:
    """Check that a sweep's command names a program, and that it can be split or run by bash."""
    example = "'{python} train.py'"
    check_type("command", text, str, f"one string, such as {example}")
    passable("command", text)
    if shell and text.strip():
        shell_program(text, python="")  # Building the program is what finds its faults.
        return
    try:
        words = split_command(text)
    except ValueError as error:
        raise SweepError(f"command cannot be split: {error}. Check its quotes.") from None
    if not words:
        raise SweepError(f"command is empty. Name a program, such as {example}.")


def as_axis(where: str, values: Any) -> Sequence[Any]:
    """Return an axis's values as a list, refusing one that is unordered, empty or too long."""
    if isinstance(values, set | frozenset):
        raise SweepError(f"{where} is a set, whose order differs between machines. Use a list.")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise SweepError(
            f"{where} must be a list of values, but is {values!r:.80}. "
            f"Write [{values!r:.80}], or move it to base."
        )
    axis = list(itertools.islice(values, MAX_JOBS + 1))
    if not axis:
        raise SweepError(f"{where} is empty, so there would be no jobs. Add a value or remove it.")
    if len(axis) > MAX_JOBS:
        raise SweepError(f"{where} has more values than the limit of {MAX_JOBS:,} jobs. Cut it.")
    return axis


def check_axes_fit(exclusive: Mapping[str, Any], aligned: Mapping[str, Any]) -> None:
    """Check that no key is both exclusive and aligned, and that aligned lists have one length."""
    for key in exclusive:
        if key in aligned:
            raise SweepError(f"{key!r} is both exclusive and aligned. Keep it in one of them.")
    if len({len(values) for values in aligned.values()}) > 1:
        lengths = ", ".join(f"{key!r} has {len(values)}" for key, values in aligned.items())
        raise SweepError(
            f"aligned lists are zipped, so they must have one length, but {lengths}. "
            "Make them equal; a value that all jobs share belongs in base."
        )


def variables(where: str, env: Any) -> None:
    """Check a dict of environment variables: their names, their values, and that none is secret."""
    mapping(where, env)
    for name, value in env.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise SweepError(f"env key {name!r} is not a variable's name. Use letters, digits, _.")
        check_type(
            f"{where}[{name!r}]", value, str | int | float | os.PathLike, "text, a number or a path"
        )
        passable(f"{where}[{name!r}]", str(value))
    no_secrets(where, env)


def no_secrets(where: str, names: Iterable[str]) -> None:
    """Refuse variables that look like secrets, because the run folder would store them."""
    for name in names:
        if looks_secret(name):
            raise SweepError(
                f"{where} has {name}, which looks like a secret, and would store it in the run "
                "folder. Remove it and export it in your shell: `gen-sweep run` passes it on in "
                "memory, and panes get it from your shell's start-up file."
            )


def gpus(where: str, names: Any) -> None:
    """Check for a list of GPUs, each given by its index or its UUID."""
    texts(where, names, int | str)
    for gpu in names:
        if not re.fullmatch(r"[0-9]+|(GPU|MIG)-[\w/-]+", str(gpu)):
            raise SweepError(f"{where} has {gpu!r}. Use nvidia-smi's indices or UUIDs, as in 0,2.")


def gpu_names(where: str, names: Any) -> list[str]:
    """Return checked GPU names, given a list or text such as "0,2" or "none"."""
    if isinstance(names, str):
        if names in ("", "none"):
            return []
        names = [gpu.strip() for gpu in names.split(",")]
    elif type(names) is int:
        raise SweepError(f"{where} lists GPUs and does not count them. For one, write [{names}].")
    gpus(where, names)
    return [str(gpu) for gpu in names]


def layout(where: str, name: object) -> None:
    """Check for the name of a tmux layout."""
    if name not in LAYOUTS:
        raise SweepError(f"{where} {name!r} is not one of tmux's. {suggest(str(name), LAYOUTS)}")
