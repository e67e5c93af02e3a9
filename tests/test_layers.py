"""The rules of docs/development.md."""

import ast
import functools
import graphlib
import importlib.util
import re

import pytest
from support.lab import REPOSITORY

LAUNCHER_LAYERS = [
    *("errors", "text", "runtime", "recorder"),
    *("parameters", "tuning", "planning", "source_code", "loading"),
    *("records", "store", "state", "code"),
    *("metrics", "gpus", "launch", "worker", "backends"),
    *("results", "api", "web", "cli", "compat"),
]

PURE = (
    *("errors", "text", "parameters", "tuning", "planning", "records"),
    *("state.facts", "state.states", "state.resolve", "state.needs", "code.agreement"),
)
# Anything that is not listed counts as impure, so a new way to reach a file cannot slip by.
PURE_LIBRARIES = {
    *("abc", "ast", "bisect", "collections", "contextlib", "copy", "dataclasses", "decimal"),
    *("difflib", "enum", "fnmatch", "functools", "hashlib", "heapq", "itertools", "json", "math"),
    *("msgspec", "numbers", "operator", "optuna", "re", "shlex", "statistics", "string"),
    *("types", "typing", "unicodedata", "warnings", "yaml"),
}
PURE_NAMES = {
    *("os.PathLike", "os.fspath", "os.fsencode", "pathlib.PurePath", "random.Random"),
    *("sys.executable", "importlib.import_module"),
    # These only ask where the project is, so that its path stays out of a job's id.
    *("os.path.abspath", "os.path.realpath", "os.path.relpath"),
}
IMPURE_BUILTINS = {"open", "print", "input", "eval", "exec", "__import__"}


@functools.cache
def trees(folder):
    """Return each module's syntax tree, by its dotted path."""
    return {
        ".".join(path.relative_to(REPOSITORY).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in (REPOSITORY / folder).rglob("*.py")
    }


def imported_by(module, nodes):
    """Yield the full dotted path of each thing that these statements import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            name = "." * node.level + (node.module or "")
            path = importlib.util.resolve_name(name, module.rpartition(".")[0])
            yield from (f"{path}.{alias.name}" for alias in node.names)


def imports(folder):
    """Yield each module with each thing that it imports, both as the parts of their paths."""
    for module, tree in trees(folder).items():
        for path in imported_by(module, ast.walk(tree)):
            yield module.split("."), path.split(".")


def names(folder):
    """Yield each variable and attribute that a module uses, with the module's file."""
    for module, tree in trees(folder).items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Name | ast.Attribute):
                yield "/".join(module.split(".")[1:]), getattr(node, "id", None) or f".{node.attr}"


def is_pure_module(path):
    return any(f"{path}.".startswith(f"launcher.{pure}.") for pure in PURE)


def impurities(module, tree):
    """Return what a module uses that could touch a file, a process, the clock or a variable."""
    nodes = list(ast.walk(tree))
    used = set(imported_by(module, nodes))
    # A module that is imported whole is judged by those of its names that are used.
    whole = {
        alias.asname or alias.name: alias.name
        for node in nodes
        if isinstance(node, ast.Import)
        for alias in node.names
    }
    used -= set(whole.values())
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Name) and id(node) not in inner:
            root, dot, rest = ast.unparse(node).partition("(")[0].partition(".")
            if root in whole:
                used.add(whole[root] + dot + rest)
            elif isinstance(node, ast.Name) and root in IMPURE_BUILTINS:
                used.add(root)
    return {
        path
        for path in used - PURE_NAMES
        if path.partition(".")[0] not in PURE_LIBRARIES and not is_pure_module(path)
    }


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("launcher", {"torch", "numpy", "algorithms", "gen_sweep"}),
        ("algorithms", {"launcher", "gen_sweep"}),
    ],
)
def test_launcher_and_trainers_stay_apart(folder, forbidden):
    assert not {imported[0] for _, imported in imports(folder)} & forbidden


def test_each_launcher_layer_imports_only_those_above_it():
    for module, imported in imports("launcher"):
        if imported[0] == "launcher" and not module[1].startswith("__"):
            assert LAUNCHER_LAYERS.index(imported[1]) <= LAUNCHER_LAYERS.index(module[1]), module


@pytest.mark.parametrize("folder", ["launcher", "algorithms"])
def test_no_imports_form_a_circle(folder):
    """An import inside a function, or one for the type checker alone, counts too."""
    modules = trees(folder)
    graph = {}
    for module, tree in modules.items():
        paths = set(imported_by(module, ast.walk(tree)))
        graph[module] = (paths | {path.rpartition(".")[0] for path in paths}) & modules.keys()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(modules)


def test_only_the_command_parses_and_draws():
    users = {module[1] for module, path in imports("launcher") if path[0] in ("argparse", "rich")}
    assert users == {"cli"}
    printers = {module for module, name in names("launcher") if name == "print"}
    assert {module for module in printers if not module.startswith("cli/")} == {
        "backends/ssh/agent"
    }


def test_only_the_web_page_needs_a_server():
    libraries = ("starlette", "uvicorn", "plotly")
    assert {module[1] for module, path in imports("launcher") if path[0] in libraries} == {"web"}


def test_the_pure_modules_touch_no_file_process_clock_or_variable():
    pure = {module: tree for module, tree in trees("launcher").items() if is_pure_module(module)}
    assert "launcher.state.resolve" in pure
    found = {module: impurities(module, tree) for module, tree in pure.items()}
    assert {module: paths for module, paths in found.items() if paths} == {}


@pytest.mark.parametrize(
    "source",
    [
        "open('x', 'w')",
        "from pathlib import Path\nPath('x').write_text('')",
        "import os\nos.remove('x')",
        "import os as system\nsystem.path.exists('x')",
        "import os\nrun(os)",
        "from os import environ",
        "import time\ntime.time()",
        "import random\nrandom.random()",
        "def f():\n    import subprocess\n    subprocess.run('x')",
        "from ..store import files",
        "from .study import Study",
    ],
)
def test_the_purity_check_can_fail(source):
    assert impurities("launcher.state.resolve", ast.parse(source))


def test_only_resolve_makes_a_state():
    states = {"NotLaunched", "Ready", "Running", "Ended"}
    makers = {
        module
        for module, tree in trees("launcher").items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in states
    }
    assert makers == {"launcher.state.resolve"}


def test_nothing_gets_past_the_type_checker():
    """The functions listed here take whatever a user's own code passes, and then check it."""
    untyped = set()
    for module, tree in trees("launcher").items():
        for node in ast.walk(tree):
            keywords = isinstance(node, ast.FunctionDef) and node.args.kwarg
            if keywords and ast.unparse(keywords.annotation) == "Any":
                untyped.add(f"{module.removeprefix('launcher.')}.{node.name}")
    assert untyped == {
        "planning.sweep.__new__",
        "planning.study.__new__",
        "loading.smartlogger_scripts.record",
        "compat.make_cmd_array",
    }
    assert "locals" not in {name for _, name in names("launcher")}


def test_a_backend_is_reached_through_the_registry():
    """Those listed here are the features of one backend: a tmux session's name, and `pull`."""
    outside = {
        ("/".join(module[1:]), imported[2])
        for module, imported in imports("launcher")
        if imported[1:2] == ["backends"] and imported[2] in ("local", "ssh", "slurm")
        if module[1] != "backends"
    }
    assert outside == {("cli/views/launch", "local"), ("api/control", "ssh")}


def test_only_its_backend_knows_of_slurm_and_its_arrays():
    """Elsewhere its settings are declared, its flag chooses it, and its job's name is shown."""
    naming_slurm = ("planning/slurm", "planning/settings", "api/launches", "api/statuses")
    naming_slurm += ("cli/commands/launch", "web/views/jobs")
    for module, name in names("launcher"):
        if not module.startswith("backends/slurm/"):
            assert not re.search("slurm", name, re.I) or module in naming_slurm, (module, name)
            assert not re.match(r"\.array|\.?array_|Array", name), (module, name)


def test_trainers_import_common_but_not_each_other():
    for module, imported in imports("algorithms"):
        assert imported[0] != "algorithms" or imported[1] in ("common", module[1]), module
