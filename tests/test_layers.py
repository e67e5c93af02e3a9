"""The import rules of docs/development.md."""

import ast
import importlib.util

import pytest
from support.lab import REPOSITORY

LAUNCHER_LAYERS = [
    *("errors", "text", "release"),
    *("planning", "state", "running", "backends", "results", "adapters", "cli", "compat"),
]


def imports(folder):
    """Pairs of dotted paths, both split: a module, and one that it imports."""
    for path in (REPOSITORY / folder).rglob("*.py"):
        module = path.relative_to(REPOSITORY).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                name = "." * node.level + (node.module or "")
                yield module, importlib.util.resolve_name(name, ".".join(module[:-1])).split(".")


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


def test_trainers_import_common_but_not_each_other():
    for module, imported in imports("algorithms"):
        assert imported[0] != "algorithms" or imported[1] in ("common", module[1]), module
