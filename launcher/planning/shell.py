"""Quoting for POSIX shells that keeps any text on one line."""

import re
import shlex
from collections.abc import Iterable

# A line that uses NEWLINE must start with DEFINE_NEWLINE: "$(printf '\n')" alone would be empty.
NEWLINE = '"$nl"'
DEFINE_NEWLINE = "nl=$(printf '\\n.'); nl=${nl%.}; "

_CONTROL = re.compile(r"[\x01-\x1f\x7f]")


def quote(text: str) -> str:
    return _CONTROL.sub(_spell_out, shlex.quote(text))


def shell_words(words: Iterable[str]) -> str:
    return "".join(f" {quote(word)}" for word in words)


def _spell_out(control: re.Match[str]) -> str:
    """Step outside the single quotes that shlex has put around the character."""
    if control[0] == "\n":
        return f"'{NEWLINE}'"
    return f"'\"$(printf '\\{ord(control[0]):03o}')\"'"
