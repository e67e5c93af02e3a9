"""What Python files import, as far as reading them shows. Nothing is run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_IMPORT = re.compile(r"(?:^|;)[ \t]*import +([\w., ]+)", re.M)
_FROM_IMPORT = re.compile(r"(?:^|;)[ \t]*from +(\.*)([\w.]*) +import +(\([^)]*|[^;\n]*)", re.M)
_MOST_FILES_READ = 200

Import = tuple[int, str]
"""This has an import's number of leading dots, and its name. `from a import b` gives a.b."""


class Reached(NamedTuple):
    """What some scripts import, directly or through the project's other files."""

    files: list[Path]
    """These are the scripts, and the project's files that they lead to."""
    modules: set[str]


def reachable(scripts: Sequence[Path], directory: Path, on_path: Sequence[Path] = ()) -> Reached:
    """Follow these scripts' imports through the project in `directory`, and any other folders."""
    waiting = list(scripts)
    roots = [directory, *on_path, *(script.parent for script in scripts)]
    modules: set[str] = set()
    seen: dict[Path, None] = {}
    while waiting and len(seen) < _MOST_FILES_READ:
        path = waiting.pop(0)
        if path in seen:
            continue
        seen[path] = None
        for level, name in imports_in(_source(path)):
            if level or name not in modules:
                waiting += imported_files((level, name), path, roots)
            if not level:
                modules.add(name)
    return Reached(list(seen), modules)


def imports_in(source: str) -> list[Import]:
    imports = []
    for names in _IMPORT.findall(source):
        imports += [(0, name) for name in _first_words(names)]
    for dots, package, names in _FROM_IMPORT.findall(source):
        for name in _first_words(names):
            imports.append((len(dots), f"{package}.{name}".strip(".")))
    return imports


def imported_files(statement: Import, importer: Path, roots: Sequence[Path]) -> list[Path]:
    """Return the files under `roots` that one import in the file `importer` would run."""
    level, name = statement
    if level:
        return files_of(name, importer.parents[level - 1 : level])
    return files_of(name, roots)


def files_of(module: str, roots: Sequence[Path]) -> list[Path]:
    """Return the files under these folders that importing the module would run."""
    paths = []
    for folder in roots:
        for part in module.split("."):
            paths += [folder / f"{part}.py", folder / part / "__init__.py"]
            folder = folder / part
    return [path for path in paths if os.path.isfile(path)]


def _source(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _first_words(names: str) -> list[str]:
    """Return a and c from the text `a as b, c`."""
    return re.findall(r"(?:^|,)[\s(]*([\w.*]+)", names)
