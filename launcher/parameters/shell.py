"""Quoting for POSIX shells that keeps any text on one line, and running a shell command."""

import re
import shlex
from collections.abc import Iterable, Sequence

from ..errors import SweepError

# A line that uses NEWLINE must start with DEFINE_NEWLINE: "$(printf '\n')" alone would be empty.
NEWLINE = '"$nl"'
DEFINE_NEWLINE = "nl=$(printf '\\n.'); nl=${nl%.}; "

ARGUMENTS = "{args}"

_VARIABLES = {
    ARGUMENTS: "$@",
    "{python}": "$GEN_SWEEP_PYTHON",
    "{job_dir}": "$GEN_SWEEP_JOB_DIR",
    "{job_id}": "$GEN_SWEEP_JOB_ID",
}
_PIECES = re.compile(r"""\{(?:args|python|job_dir|job_id|needs\.[^{}]*)\}|\\.|['"]|(?<!\S)#""")
_TRAINER = re.compile(r"python|PYTHON|\.py\b")
_CONTROL = re.compile(r"[\x01-\x1f\x7f]")


def quote(text: str) -> str:
    """Quote text as one shell word that has no control characters, and so stays on one line."""
    return _CONTROL.sub(_spell_out, shlex.quote(text))


def shell_words(words: Iterable[str]) -> str:
    """Quote words for a shell and join them, with a space before each."""
    return "".join(f" {quote(word)}" for word in words)


def _spell_out(control: re.Match[str]) -> str:
    """Write a control character, outside the single quotes that shlex has put around it."""
    if control[0] == "\n":
        return f"'{NEWLINE}'"
    return f"'\"$(printf '\\{ord(control[0]):03o}')\"'"


def shell_program(command: str, python: str) -> list[str]:
    """Return the words that run a shell command with bash.

    A job's arguments go after these words, so the shell never parses them.
    """
    script = _as_script(command)
    if '"$@"' not in script:
        if not _can_append_arguments(script):
            raise SweepError("command needs {args} where the program's arguments go.")
        script += ' "$@"'
    # With pipefail, `train.py | tee log` fails if the training does.
    return ["env", f"GEN_SWEEP_PYTHON={python}", "bash", "-o", "pipefail", "-c", script, "bash"]


def _as_script(command: str) -> str:
    """Replace a command's placeholders with shell variables, and remove its comments."""
    script = ""
    open_quote = ""  # This is the quote mark that we are inside of, if any.
    position = 0
    while piece := _PIECES.search(command, position):
        script += command[position : piece.start()]
        text = piece[0]
        position = piece.end()
        if text == "#" and not open_quote:
            comment = command[position:].partition("\n")[0]
            position += len(comment)
            continue
        if text == ARGUMENTS and open_quote:
            is_alone = script.endswith(open_quote) and command.startswith(open_quote, position)
            if not is_alone:
                raise SweepError(
                    "command has {args} inside longer quotes, which would join the arguments."
                )
        # An open quote is closed before a placeholder, and opened again after it.
        if text in _VARIABLES:
            text = f'{open_quote}"{_VARIABLES[text]}"{open_quote}'
        elif text.startswith("{needs."):
            # The folders are filled in later, and bring quotes of their own.
            text = f"{open_quote}{text}{open_quote}"
        elif text == open_quote:
            open_quote = ""
        elif text in ("'", '"') and not open_quote:
            open_quote = text
        script += text
    return (script + command[position:]).rstrip()


def _can_append_arguments(script: str) -> bool:
    """Return whether arguments at the end of a script would reach the training program."""
    *earlier, last = re.split(r"&&|\|\||[;\n]", script.replace("\\\n", ""))
    if _TRAINER.search("".join(earlier)) and not _TRAINER.search(last):
        return False
    return bool(last.strip()) and "|" not in last and not last.endswith("&")


def is_script(words: Sequence[str], place: int) -> bool:
    """Return whether `words[place]` is the script in the words that `shell_program` made."""
    return list(words[place - 2 : place]) == ["pipefail", "-c"]


def split_command(command: str) -> list[str]:
    """Split a command into words as a shell would, joining lines that end in a backslash."""
    return shlex.split(command.replace("\\\n", ""))
