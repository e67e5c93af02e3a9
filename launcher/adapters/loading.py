"""Loading an experiment file of any form."""

import ast
import re
from pathlib import Path

from ..errors import SweepError, near_match
from ..planning.experiment import Experiment, load_python

_DATA_ENDINGS = (".yaml", ".yml", ".json")
_GENERATOR = re.compile(r"generate_tmuxp_base|gen_sweep\.launcher\.compat")


def load_experiment(path: Path, index: int | None = None, total: int | None = None) -> Experiment:
    """`index` and `total` are -idx and -tn, where they were typed."""
    ending = path.suffix.lower()
    if not path.exists():
        siblings = (p.name for p in path.parent.glob("*") if p.suffix in (".py", *_DATA_ENDINGS))
        near = near_match(path.name, siblings)
        hint = f"Did you mean {path.with_name(near)}?" if near else "Check the path."
        raise SweepError(f"{path}: no such experiment file or run folder. {hint}")
    if ending in _DATA_ENDINGS:
        from .data_files import load_data_file  # yaml is slow to import

        return load_data_file(path)
    if ending != ".py":
        raise SweepError(f"{path}: an experiment is a .py, .yaml or .json file.")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise SweepError(f"{path}: cannot be read: {error.strerror}.") from None
    if _imports_generator(source):
        from .smartlogger_scripts import load_script

        return load_script(path, source, index, total)
    return load_python(path, source)


def _imports_generator(source: bytes) -> bool:
    if b"generate_tmuxp" not in source:
        return False
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return False
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    names = (f"{getattr(node, 'module', '')}.{a.name}" for node in imports for a in node.names)
    return any(map(_GENERATOR.search, names))
