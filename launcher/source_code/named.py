"""The files of code that a command names, and those that they lead to. Nothing is run."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..recorder.gen_sweep_recorder import CONFIG_ENDINGS, SCRIPT_ENDINGS, is_among_configs, words_of
from .imports import files_of, reachable

_OUTPUT_WORDS = {"o", "out", "output", "outfile", "save", "log", "result", "results", "dump", "tee"}
_DATA_ENDINGS = (
    *(".csv", ".tsv", ".jsonl", ".txt", ".log", ".out", ".npy", ".npz", ".h5", ".hdf5", ".pt"),
    *(".pth", ".pkl", ".ckpt", ".safetensors", ".parquet", ".zip", ".gz", ".tar", ".sif", ".dat"),
)
_SHELL_WORD = re.compile(r"""[<>]|[^\s"'`;&|()<>]+""")
_SUBSTITUTION = re.compile(r"\$\([^()\n]*\)|`[^`\n]*`")
_UNKNOWN_FOLDER = re.compile(r"""\$(\{[^}]*\}|\w+)["']?/""")
_IMPORT_PATH = re.compile(r"PYTHONPATH=(\S+)")
_SHELL_ENDINGS = (".sh", ".bash")
_STRING = re.compile(r"""["']([\w./-]{1,200})["']""")
_TARGET = re.compile(r"""_target_\W+([\w.]+)""")  # Hydra imports this
_MOST_SCRIPTS = 50
_MOST_CONFIGS = 500


def named_files(words: Sequence[str], command_length: int, directory: str) -> Iterator[str]:
    """Yield the path of each file of code that a job's words name as an input.

    The first `command_length` words are the sweep's command, which may name a program of any kind.
    The others are parameters, in which only a script or a config file is code.
    """
    before = ""
    for position, word in enumerate(words):
        is_command = position < command_length
        if before == "-c" and is_command:
            yield from _named_in_script(word, [directory, *_import_folders(word, [directory])])
        elif is_command or "." in word:
            yield from _named_by(word, before, is_command, directory)
        if is_command or word.startswith("-"):
            before = word


def _named_by(word: str, before: str, may_be_any_kind: bool, directory: str) -> Iterator[str]:
    flag, equals, value = word.partition("=")
    if not equals:
        flag, value = before, word
    if flag == "-m":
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


def _named_in_script(
    script: str, folders: Sequence[str], may_be_any_kind: bool = True
) -> Iterator[str]:
    """Yield the files that a shell script names, each from the first folder that has it."""
    script = re.sub(r"(?<!\S)#.*", "", script)
    for text in dict.fromkeys([script, _without_unknown_folders(script)]):
        before = ""
        for word in _SHELL_WORD.findall(text):
            is_any_kind = may_be_any_kind or word.startswith("./")
            found = (list(_named_by(word, before, is_any_kind, folder)) for folder in folders)
            yield from next(filter(None, found), [])
            before = word


def _without_unknown_folders(script: str) -> str:
    """Return a script in which a path such as "$(dirname "$0")/env.sh" is only env.sh."""
    replaced = 1
    while replaced:  # from the innermost substitution outwards
        script, replaced = _SUBSTITUTION.subn("$_", script)
    return _UNKNOWN_FOLDER.sub("", script)


def _import_folders(script: str, folders: Sequence[str]) -> list[str]:
    """Return the folders that a shell script or a command puts on PYTHONPATH."""
    values = _IMPORT_PATH.findall(_without_unknown_folders(script))
    names = [name.strip("\"';") for value in values for name in value.split(":")]
    paths = (os.path.normpath(os.path.join(folder, name)) for name in names for folder in folders)
    return list(filter(os.path.isdir, dict.fromkeys(paths)))


def named_by_scripts(named: Sequence[str], directory: str) -> list[str]:
    """Return the files that the shell scripts among these name, directly or through others."""
    found = dict.fromkeys(named)
    scripts = [path for path in named if path.endswith(_SHELL_ENDINGS)]
    for script in scripts:
        text = Path(script).read_text(errors="replace")
        folders = [directory, os.path.dirname(script)]
        folders += _import_folders(text, folders)
        for path in _named_in_script(text, list(dict.fromkeys(folders)), may_be_any_kind=False):
            if path not in found and path.endswith(_SHELL_ENDINGS) and len(scripts) < _MOST_SCRIPTS:
                scripts.append(path)
            found[path] = None
    return [path for path in found if path not in named]


def likely_files(named: Sequence[str], command: Sequence[str], directory: str) -> list[str]:
    """Return the modules and configs that the Python scripts among these files may use.

    This stands in for the recorder where that cannot run, as under `python -I` or a shell script
    that replaces PYTHONPATH. It would rather name too many files than too few.
    """
    project = Path(directory)
    scripts = [Path(path) for path in named if path.endswith(".py")]
    folders = [f"{directory}/src", *_import_folders(" ".join(command), [directory])]
    for path in named:
        if path.endswith(_SHELL_ENDINGS):
            text = Path(path).read_text(errors="replace")
            folders += _import_folders(text, [directory, os.path.dirname(path)])
    on_path = list(map(Path, folders))
    sources = reachable(scripts, project, on_path).files
    configs = dict.fromkeys(config for path in sources for config in _configs_of(path, project))
    roots = [project, *on_path, *(script.parent for script in scripts)]
    targets = []
    for config in itertools.islice(configs, _MOST_CONFIGS):
        for target in _TARGET.findall(config.read_text(errors="replace")):
            targets += files_of(target, roots)
    sources = reachable([*sources, *targets], project, on_path).files
    return list(map(str, [*sources, *itertools.islice(configs, _MOST_CONFIGS)]))


def _configs_of(source: Path, project: Path) -> Iterator[Path]:
    """Yield the config files that a module's strings name, and all in a folder that they name."""
    for text in set(_STRING.findall(source.read_text(errors="replace"))):
        # A JSON file that is not named as a config may be an output.
        if is_among_configs(text) or text.endswith((".yaml", ".yml", ".toml", ".gin", ".ini")):
            for base in dict.fromkeys([source.parent, project]):
                paths = [base / text, *itertools.islice((base / text).rglob("*"), _MOST_CONFIGS)]
                yield from (p for p in paths if p.name.endswith(CONFIG_ENDINGS) and p.is_file())
