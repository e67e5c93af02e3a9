"""Running a SmartLogger script, without that package, to learn what it would have launched."""

import contextlib
import importlib.util
import re
import sys
import types
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ..errors import SweepError
from ..planning.shares import Share
from .experiment import Experiment
from .smartlogger import make_cmd_array, to_experiment
from .user_code import running_user_code

_MODULE = "smart_logger.scripts.generate_tmuxp_base"

# While a script runs, this holds its path and the experiments that it has generated so far.
_loading: ContextVar[tuple[Path, list[Experiment]]] = ContextVar("loading")


def load_script(path: Path, source: bytes, index: int | None, total: int | None) -> Experiment:
    """Run a SmartLogger script and return its experiment. `index` and `total` are -idx and -tn."""
    experiments: list[Experiment] = []
    namespace = {"__name__": "__main__", "__file__": str(path.absolute())}
    token = _loading.set((path, experiments))
    try:
        with running_user_code(path, _share_flags(source, index, total)), _fake_smartlogger():
            try:
                exec(compile(source, namespace["__file__"], "exec", dont_inherit=True), namespace)
            except SystemExit as ending:
                if ending.code:
                    raise
            calls = len(experiments)
            if calls != 1:
                raise SweepError(f"calls generate_tmuxp_file {calls} times. Call it once.")
    finally:
        _loading.reset(token)
    return experiments[0]


def is_loading() -> bool:
    """Return whether gen-sweep is running the script, rather than Python running it directly."""
    return _loading.get(None) is not None


def record(*arguments: Any, **keywords: Any) -> None:
    """Stand in for `generate_tmuxp_file` while gen-sweep runs the script."""
    path, experiments = _loading.get()
    experiments.append(to_experiment(path, *arguments, **keywords))


def _share_flags(source: bytes, index: int | None, total: int | None) -> list[str]:
    """Return the command line that passes -idx and -tn to a script.

    Scripts parse these flags themselves, and some choose their GPUs or names by them.
    """
    return [
        *_flag_words(source, b"-idx|--machine_idx", index, Share.index),
        *_flag_words(source, b"-tn|--total_machine_num|--total_machine", total, Share.total),
    ]


def _flag_words(source: bytes, spellings: bytes, value: int | None, default: int) -> list[str]:
    """Return a flag as the script spells it and its value, or nothing if there is none to pass."""
    declaration = re.search(rb"""['"](%s)['"]([^)]*)""" % spellings, source)
    if not declaration:
        return []
    flag = declaration[1].decode()
    if value is not None:
        return [flag, str(value)]
    if re.search(rb"required\s*=\s*True", declaration[2]):
        return [flag, str(default)]
    return []


@contextlib.contextmanager
def _fake_smartlogger() -> Iterator[None]:
    """Make imports of SmartLogger's module give our two functions, for the length of a block."""
    base = types.ModuleType(_MODULE)
    vars(base).update(make_cmd_array=make_cmd_array, generate_tmuxp_file=record)
    modules = {_MODULE: base}
    if not importlib.util.find_spec("smart_logger"):
        # SmartLogger is not installed, so the packages above the module have to be made too.
        scripts = types.ModuleType("smart_logger.scripts")
        vars(scripts).update(__path__=[], generate_tmuxp_base=base)
        package = types.ModuleType("smart_logger")
        vars(package).update(__path__=[], scripts=scripts)
        modules["smart_logger.scripts"] = scripts
        modules["smart_logger"] = package
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
