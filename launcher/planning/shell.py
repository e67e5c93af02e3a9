"""Quoting for POSIX shells that keeps any text on one line, and running a shell command."""

import re
import shlex
from collections.abc import Iterable

# A line that uses NEWLINE must start with DEFINE_NEWLINE: "$(printf '\n')" alone would be empty.
NEWLINE = '"$nl"'
DEFINE_NEWLINE = "nl=$(printf '\\n.'); nl=${nl%.}; "

ARGUMENTS = "{args}"

_VARIABLES = {ARGUMENTS: "$@", "{python}": "$GEN_SWEEP_PYTHON", "{job_dir}": "$GEN_SWEEP_JOB_DIR"}
_PIECES = re.compile(r"""(\{args\}|\{python\}|\{job_dir\}|\\.|['"])""")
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


def shell_program(command: str, python: str) -> list[str]:
    """The words that run a shell command. Arguments go after them, so the shell never reads one."""
    has_place = ARGUMENTS in command
    pieces, quote_mark = [], ""
    for piece in _PIECES.split(command.rstrip()):
        if variable := _VARIABLES.get(piece):
            piece = f'{quote_mark}"{variable}"{quote_mark}'
        elif piece in ("'", '"') and quote_mark in ("", piece):
            quote_mark = "" if quote_mark else piece
        pieces.append(piece)
    script = "".join(pieces) + ("" if has_place else ' "$@"')
    # With pipefail, `train.py | tee log` fails if the training does.
    return ["env", f"GEN_SWEEP_PYTHON={python}", "bash", "-o", "pipefail", "-c", script, "bash"]
