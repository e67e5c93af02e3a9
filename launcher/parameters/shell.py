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
    script, quote_mark, position = "", "", 0
    while piece := _PIECES.search(command, position):
        script, text, position = script + command[position : piece.start()], piece[0], piece.end()
        if text == "#" and not quote_mark:
            position += len(command[position:].partition("\n")[0])
            continue
        if (
            text == ARGUMENTS
            and quote_mark
            and not script[-1:] == quote_mark == command[position:][:1]
        ):
            raise SweepError(
                "command has {args} inside longer quotes, which would join the arguments."
            )
        if text in _VARIABLES:
            text = f'{quote_mark}"{_VARIABLES[text]}"{quote_mark}'
        elif text.startswith("{needs."):  # its folders come later, with quotes of their own
            text = f"{quote_mark}{text}{quote_mark}"
        elif text in ("'", '"') and quote_mark in ("", text):
            quote_mark = "" if quote_mark else text
        script += text
    script = (script + command[position:]).rstrip()
    if '"$@"' not in script:
        *earlier, last = re.split(r"&&|\|\||[;\n]", script.replace("\\\n", ""))
        runs_earlier = _TRAINER.search("".join(earlier)) and not _TRAINER.search(last)
        if runs_earlier or "|" in last or not last.strip() or last.endswith("&"):
            raise SweepError("command needs {args} where the program's arguments go.")
        script += ' "$@"'
    # With pipefail, `train.py | tee log` fails if the training does.
    return ["env", f"GEN_SWEEP_PYTHON={python}", "bash", "-o", "pipefail", "-c", script, "bash"]


def is_script(words: Sequence[str], place: int) -> bool:
    """Whether that word is the script of a `shell_program`."""
    return list(words[place - 2 : place]) == ["pipefail", "-c"]


def split_command(command: str) -> list[str]:
    return shlex.split(command.replace("\\\n", ""))
