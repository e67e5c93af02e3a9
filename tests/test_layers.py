"""The rules of docs/development.md."""

import ast
import importlib.util
import re

import pytest
from support.lab import REPOSITORY

LAUNCHER_LAYERS = [
    *("errors", "text", "runtime"),
    *("parameters", "tuning", "planning", "loading", "store", "state", "metrics"),
    *("launch", "gpus", "worker", "backends"),
    *("results", "api", "cli", "compat"),
]


def nodes(folder):
    """Pairs of a module's dotted path, split, and a node of its syntax."""
    for path in (REPOSITORY / folder).rglob("*.py"):
        module = path.relative_to(REPOSITORY).with_suffix("").parts
        yield from ((module, node) for node in ast.walk(ast.parse(path.read_bytes())))


def imports(folder):
    """Pairs of dotted paths, both split: a module, and something that it imports."""
    for module, node in nodes(folder):
        if isinstance(node, ast.Import):
            yield from ((module, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            name = "." * node.level + (node.module or "")
            path = importlib.util.resolve_name(name, ".".join(module[:-1])).split(".")
            yield from ((module, [*path, alias.name]) for alias in node.names)


def names(folder):
    """Each variable and attribute that a module uses."""
    for module, node in nodes(folder):
        if isinstance(node, ast.Name | ast.Attribute):
            yield "/".join(module[1:]), getattr(node, "id", None) or f".{node.attr}"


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


def test_only_the_command_parses_and_draws():
    users = {module[1] for module, path in imports("launcher") if path[0] in ("argparse", "rich")}
    assert users == {"cli"}
    printers = {module for module, name in names("launcher") if name == "print"}
    assert {module for module in printers if not module.startswith("cli/")} == {
        "backends/ssh/agent"
    }


@pytest.mark.parametrize("layer", ["parameters", "tuning", "planning"])
def test_the_pure_layers_touch_no_file_and_start_no_process(layer):
    assert not {name for _, name in names(f"launcher/{layer}")} & {"open", "files", "subprocess"}


def test_a_backend_is_reached_through_the_registry():
    """Those listed here are the features of one backend: a tmux session's name, and `pull`."""
    outside = {
        ("/".join(module[1:]), imported[2])
        for module, imported in imports("launcher")
        if imported[1:2] == ["backends"] and imported[2] not in ("protocol", "registry")
        if module[1] != "backends"
    }
    assert outside == {("cli/views/launch", "local"), ("api/control", "ssh")}


def test_nothing_outside_its_backend_asks_whether_it_is_on_slurm():
    """Its settings are declared, its flag chooses it, and `state` stores any scheduler's arrays."""
    for module, name in names("launcher"):
        if not module.startswith("backends/slurm/"):
            assert not re.search("slurm", name, re.I) or module in (
                *("planning/slurm", "planning/settings", "api/launches", "api/statuses"),
            ), (module, name)
            assert name not in (".array", ".array_index") or module.startswith(
                ("store/", "state/")
            ), module


def test_trainers_import_common_but_not_each_other():
    for module, imported in imports("algorithms"):
        assert imported[0] != "algorithms" or imported[1] in ("common", module[1]), module
