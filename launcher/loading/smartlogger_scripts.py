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
from .experiment import Experiment, running_user_code
from .smartlogger import make_cmd_array, to_experiment

_MODULE = "smart_logger.scripts.generate_tmuxp_base"

_loading: ContextVar[tuple[Path, list[Experiment]]] = ContextVar("loading")


def load_script(path: Path, source: bytes, index: int | None, total: int | None) -> Experiment:
    found: list[Experiment] = []
    names = {"__name__": "__main__", "__file__": str(path.absolute())}
    token = _loading.set((path, found))
    try:
        with running_user_code(path, _own_flags(source, index, total)), _standing_in():
            try:
                exec(compile(source, names["__file__"], "exec", dont_inherit=True), names)
            except SystemExit as ending:
                if ending.code:
                    raise
            if len(found) != 1:
                raise SweepError(f"calls generate_tmuxp_file {len(found)} times. Call it once.")
    finally:
        _loading.reset(token)
    return found[0]


def is_loading() -> bool:
    return _loading.get(None) is not None


def record(*arguments: Any, **keywords: Any) -> None:
    """`generate_tmuxp_file`, while gen-sweep runs the script."""
    path, found = _loading.get()
    found.append(to_experiment(path, *arguments, **keywords))


def _own_flags(source: bytes, index: int | None, total: int | None) -> list[str]:
    """Scripts parse -idx and -tn themselves, and some choose GPUs or names by them."""
    flags = []
    for spellings, value, default in (
        (b"-idx|--machine_idx", index, Share.index),
        (b"-tn|--total_machine_num|--total_machine", total, Share.total),
    ):
        if declared := re.search(rb"""['"](%s)['"]([^)]*)""" % spellings, source):
            is_required = re.search(rb"required\s*=\s*True", declared[2])
            if value is not None or is_required:
                flags += [declared[1].decode(), str(default if value is None else value)]
    return flags


@contextlib.contextmanager
def _standing_in() -> Iterator[None]:
    base = types.ModuleType(_MODULE)
    vars(base).update(make_cmd_array=make_cmd_array, generate_tmuxp_file=record)
    modules = {_MODULE: base}
    if not importlib.util.find_spec("smart_logger"):
        for name in ("smart_logger.scripts", "smart_logger"):
            child, module = next(reversed(modules.items()))
            modules[name] = types.ModuleType(name)
            vars(modules[name]).update({"__path__": [], child.rpartition(".")[2]: module})
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
