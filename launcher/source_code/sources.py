"""Finding and parsing the Python files in which a command's parser may be. Nothing is run."""

import ast
import contextlib
import importlib.util
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..text import near_path
from .imports import files_of, reachable
from .named import named_by_scripts, named_files

_MODULE = re.compile(r"(?<!\S)-m\s+([\w.]+)")
_BUNDLED = "gen_sweep.algorithms"
_WRAPPERS = ("torch", "accelerate", "deepspeed", "cProfile", "pdb", "coverage", "debugpy")


class Source(NamedTuple):
    """One parsed file."""

    path: Path
    tree: ast.Module
    calls: list[ast.Call]
    """Every call in the file, in the order of its lines."""

    def place(self, node: ast.expr | ast.stmt | ast.arg) -> str:
        """Return where a node is, as a message shows it."""
        return f"{near_path(str(self.path))}:{node.lineno}"


class Script(NamedTuple):
    """The files that a command leads to, nearest first, and the libraries that they import."""

    sources: list[Source]
    libraries: set[str]


def read_script(words: Sequence[str], directory: Path, python_path: str) -> Script:
    """Parse the files that a command's words name, and the project's files that those import."""
    roots = [directory, directory / "src", *(directory / path for path in python_path.split(":"))]
    named = list(named_files(words, len(words), str(directory)))
    named += named_by_scripts(named, str(directory))
    # `python -m pkg` also names pkg/__init__.py, which comes after the module that is run.
    scripts = [Path(path) for path in named if path.endswith(".py")]
    modules = [path for name in _MODULE.findall(" ".join(words)) for path in _files(name, roots)]
    scripts = list(dict.fromkeys([*modules, *scripts]))
    reached = [reachable(scripts, root) for root in dict.fromkeys(roots) if root.is_dir()]
    paths = dict.fromkeys(path for each in reached for path in each.files)
    libraries = {module.partition(".")[0] for each in reached for module in each.modules}
    return Script([source for path in paths for source in _parsed(path)], libraries)


def _files(module: str, roots: Sequence[Path]) -> list[Path]:
    """Return the files of a module that is run with -m, from the project or else as installed."""
    files = files_of(f"{module}.__main__", roots) or _installed_files(module)
    files.reverse()
    if files and files[0].name == "__main__.py":
        # A package's entry point may import its other modules by name, as the bundled ones do.
        files += sorted(files[0].parent.glob("*.py"))
    return files


def _installed_files(module: str) -> list[Path]:
    # Looking up a dotted name would import its parents, so only the outermost package is asked for.
    package = module.partition(".")[0]
    if module.startswith(f"{_BUNDLED}."):
        package = _BUNDLED
    if package in _WRAPPERS:
        return []
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    if not spec.submodule_search_locations:
        return [Path(origin) for origin in [spec.origin or ""] if origin.endswith(".py")]
    inner = f"{module}.__main__".removeprefix(f"{package}.")
    return files_of(inner, [Path(folder) for folder in spec.submodule_search_locations])


def _parsed(path: Path) -> Iterator[Source]:
    """Yield the file, unless it cannot be read or is written for another version of Python."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(path.read_bytes())
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        yield Source(path, tree, sorted(calls, key=lambda call: call.lineno))


def definitions(script: Script) -> dict[str, tuple[Source, ast.ClassDef | ast.FunctionDef]]:
    """Return the script's classes and functions by name. Of several, the nearest is kept."""
    found: dict[str, tuple[Source, ast.ClassDef | ast.FunctionDef]] = {}
    for source in script.sources:
        for node in itertools.chain(source.tree.body, ast.walk(source.tree)):
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                found.setdefault(node.name, (source, node))
    return found
