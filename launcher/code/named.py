"""The files of code that a command names, and those that they lead to. Nothing is run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..recorder.gen_sweep_recorder import CONFIG_ENDINGS, SCRIPT_ENDINGS, words_of
from .imports import files_of, reachable

_OUTPUT_WORDS = {"o", "out", "output", "outfile", "save", "log", "result", "results", "dump", "tee"}
_DATA_ENDINGS = (
    *(".csv", ".tsv", ".jsonl", ".txt", ".log", ".out", ".npy", ".npz", ".h5", ".hdf5", ".pt"),
    *(".pth", ".pkl", ".ckpt", ".safetensors", ".parquet", ".zip", ".gz", ".tar", ".sif", ".dat"),
)
_SHELL_WORD = re.compile(r"""[<>]|[^\s"'`;&|()<>]+""")
_SHELL_ENDINGS = (".sh", ".bash")
_MOST_SCRIPTS = 50


def named_files(words: Sequence[str], command_length: int, directory: str) -> Iterator[str]:
    """Yield the path of each file of code that a job's words name as an input.

    The first `command_length` words are the sweep's command, which may name a program of any kind.
    The others are parameters, in which only a script or a config file is code.
    """
    before = ""
    for position, word in enumerate(words):
        is_command = position < command_length
        if before == "-c" and is_command:
            yield from _named_in_script(word, directory)
        elif is_command or "." in word:
            yield from _named_by(word, before, is_command, directory)
        if is_command or word.startswith("-"):
            before = word


def _named_by(word: str, before: str, may_be_any_kind: bool, directory: str) -> Iterator[str]:
    flag, equals, value = word.partition("=")
    if not equals:
        flag, value = before, word
    if flag == "-m" and may_be_any_kind:
        yield from map(str, files_of(f"{value}.__main__", [Path(directory)]))
        return
    is_flag = bool(equals) or flag.startswith("-") or flag in _OUTPUT_WORDS
    if flag == ">" or (is_flag and words_of(flag) & _OUTPUT_WORDS):
        return
    for text in dict.fromkeys([value, *re.split(r"[,\[\]'\"]", value)]):
        is_file_of_arguments = text.startswith("@")
        is_code = text.endswith(SCRIPT_ENDINGS + CONFIG_ENDINGS) or is_file_of_arguments
        if is_code or (may_be_any_kind and not text.endswith(_DATA_ENDINGS)):
            path = os.path.join(directory, text.removeprefix("@"))
            is_system_file = not is_code and not path.startswith(f"{directory}/")
            if text and not is_system_file and os.path.isfile(path):
                yield os.path.normpath(path)


def _named_in_script(script: str, directory: str, may_be_any_kind: bool = True) -> Iterator[str]:
    before = ""
    for word in _SHELL_WORD.findall(re.sub(r"(?<!\S)#.*", "", script)):
        yield from _named_by(word, before, may_be_any_kind or word.startswith("./"), directory)
        before = word


def likely_files(named: Sequence[str], directory: str) -> list[str]:
    """Return what these files may lead to, as far as reading them shows.

    That is what a shell script names, and what a Python file imports. It stands in for the
    recorder where that cannot run, as under `python -I` or a script that replaces PYTHONPATH.
    """
    found = dict.fromkeys(named)
    scripts = [path for path in named if path.endswith(_SHELL_ENDINGS)]
    for script in scripts:
        text = Path(script).read_text(errors="replace")
        for path in _named_in_script(text, directory, may_be_any_kind=False):
            if path not in found and path.endswith(_SHELL_ENDINGS) and len(scripts) < _MOST_SCRIPTS:
                scripts.append(path)
            found[path] = None
    sources = [Path(path) for path in found if path.endswith(".py")]
    found |= dict.fromkeys(map(str, reachable(sources, Path(directory)).files))
    return [path for path in found if path not in named]
