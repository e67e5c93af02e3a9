"""An experiment, and running the user's Python so that a fault shows its file and line."""

import contextlib
import dataclasses
import functools
import os
import re
import sys
import threading
import traceback
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import SweepError
from ..parameters.overrides import Assignments, Overrides
from ..planning.grid import Grid, expand
from ..planning.binding import Upstream
from ..planning.shares import Share
from ..planning.stage_overrides import keys_by_stage
from ..planning.stages import is_stage_name, last_stages
from ..planning.sweep import Sweep
from ..tuning.draws import read_search

_running = threading.RLock()  # sys.argv and sys.path belong to the whole process


@dataclass(frozen=True)
class Experiment:
    path: Path
    sweep: Sweep
    directory: Path
    """Absolute."""
    scratch: str = ""
    """Names the throwaway folder of a `--smoke` run."""
    warnings: Sequence[str] = ()
    share: Share | None = None
    """What -idx and -tn default to, if the file says."""
    output: str = "run_all.json"
    is_file: bool = True
    """If not, `path` only names it in messages."""
    defined: Sequence[Sweep] = ()
    """Every sweep of its file."""
    needs: "Sequence[Experiment]" = ()

    @functools.cached_property
    def stages(self) -> "list[Experiment]":
        """Each after those that it needs, and so this one last."""
        earlier = {stage.sweep.name: stage for need in self.needs for stage in need.stages}
        return [*earlier.values(), self]

    @property
    def places(self) -> dict[str, str]:
        """The run folder of each of its needs, as a path from its own."""
        return {n.sweep.name: os.path.relpath(n.run_folder, self.run_folder) for n in self.needs}

    def searching(self, search: Assignments, trials: int | None) -> "Experiment":
        """With `--search`, which replaces an axis of the same name, and `--trials`."""
        if not search and trials is None:
            return self
        sweep, added = self.sweep, read_search(search)
        changes: dict[str, Any] = {"search": {**sweep.search, **added}}
        changes["exclusive"] = {k: v for k, v in sweep.exclusive.items() if k not in added}
        changes["trials"] = sweep.trials if trials is None else trials
        return dataclasses.replace(self, sweep=dataclasses.replace(sweep, **changes))

    @property
    def origin(self) -> str:
        """How plans name it, wherever it is launched from."""
        return os.path.relpath(self.path, self.directory) if self.is_file else str(self.path)

    @property
    def run_folder(self) -> Path:
        runs = self.directory / "runs"
        return runs / ".smoke" / self.scratch if self.scratch else runs / self.sweep.name

    @property
    def env(self) -> dict[str, str]:
        return {
            name: os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            for name, value in self.sweep.env.items()
        }

    def grid(self, overrides: Overrides) -> Grid:
        return self.grids(overrides)[self.sweep.name]

    def grids(self, overrides: Overrides) -> dict[str, Grid]:
        """Of every stage, by its name."""
        grids: dict[str, Grid] = {}
        for stage, keys in zip(self.stages, self.set_keys(overrides).values(), strict=True):
            upstream = {
                need.sweep.name: grids[need.sweep.name].as_upstream(need.sweep, need.run_folder)
                for need in stage.needs
            }
            own = {key: overrides[typed] for key, typed in keys.items()}
            try:
                grids[stage.sweep.name] = stage._expand(own, upstream)
            except SweepError as error:
                where = f"the stage {stage.sweep.name} of " * bool(self.needs)
                raise SweepError(f"{where}{error}") from None
        return grids

    def set_keys(self, overrides: Overrides) -> dict[str, dict[str, str]]:
        needs = {stage.sweep.name: stage.places for stage in self.stages}
        return keys_by_stage([stage.sweep for stage in self.stages], needs, overrides)

    def _expand(self, overrides: Overrides, upstream: Mapping[str, Upstream]) -> Grid:
        with running_user_code(self.path) if self.is_file else _explaining(self.path):
            return expand(self.sweep, str(self.directory), overrides, upstream)

    def error(self, message: str) -> SweepError:
        return SweepError(f"{self.path}: {message}")


def load_python(path: Path, source: bytes, stage: str | None = None) -> Experiment:
    called_from = Path.cwd()
    module = types.ModuleType("__experiment__")
    module.__file__ = str(path.absolute())
    with running_user_code(path):
        sys.modules[module.__name__] = module  # dataclasses and pickle look a module up by name
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
        found = {name: value for name, value in vars(module).items() if isinstance(value, Sweep)}
        if not found:
            raise SweepError(
                "defines no sweep. Add `sweep = Sweep(name=..., command=...)` at top level."
            )
        sweep = found.get("sweep") or main_sweep(found, stage, "Name the one to run `sweep`")
        made = make_experiment(path, sweep, called_from)
        return dataclasses.replace(made, defined=list(found.values()))


def make_experiment(
    path: Path, sweep: Sweep, called_from: Path, warnings: Sequence[str] = ()
) -> Experiment:
    directory = Path(os.path.abspath(called_from / os.path.expanduser(sweep.directory)))
    if not directory.is_dir():
        raise SweepError(f"directory {directory} does not exist. Create it, or fix the path.")
    return Experiment(path, sweep, directory, warnings=warnings)


def main_sweep(defined: Mapping[str, Sweep], stage: str | None, advice: str) -> Sweep:
    """The one that no other needs. If there is none, resolving its needs will show the cycle."""
    last, names = last_stages(defined), {sweep.name for sweep in defined.values()}
    for sweep in defined.values():  # whose needs will then show the unknown name
        if any(is_stage_name(need) and need not in names for need in sweep.needs):
            return sweep
    if len(last) > 1 and stage not in names:
        raise SweepError(f"defines the sweeps {', '.join(last)}. {advice}, or give --stage.")
    return next(iter((last or defined).values()))


@contextlib.contextmanager
def running_user_code(path: Path, flags: Sequence[str] = ()) -> Iterator[None]:
    """Give the file what `python FILE` would, and then undo what it did to this process."""
    folder = path.absolute().parent
    with _running, _explaining(path):
        before = sys.argv, sys.path, sys.dont_write_bytecode, os.getcwd(), set(sys.modules)
        sys.argv, sys.path = [str(path), *flags], [str(folder), *sys.path]
        sys.dont_write_bytecode = True
        sys.path_importer_cache.pop(str(folder), None)  # which would miss a file just written
        try:
            yield
        finally:
            _forget_neighbours(folder, sys.modules.keys() - before[-1])
            sys.argv, sys.path, sys.dont_write_bytecode, cwd, _ = before
            os.chdir(cwd)


def _forget_neighbours(folder: Path, imported: Iterable[str]) -> None:
    """Or a notebook would go on with the `tuned.py` that it first saw."""
    for name in sorted(imported, reverse=True):  # a package after what is in it
        found = getattr(sys.modules.get(name), "__dict__", {})
        place = found.get("__file__") or next(iter(found.get("__path__", ())), "")
        if re.match(rf"{re.escape(str(folder / name.partition('.')[0]))}(\.py$|/|$)", str(place)):
            del sys.modules[name]


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    absolute = path.absolute()
    try:
        yield
    except (Exception, SystemExit) as error:
        raise SweepError(_explain(error, path, absolute)) from None


def _explain(error: BaseException, path: Path, absolute: Path) -> str:
    context = ""
    if isinstance(error, SweepError) and error.__cause__:
        context, error = f"{error}: ", error.__cause__
    what = str(error) if isinstance(error, SweepError) else f"{type(error).__name__}: {error}"

    line = source = None
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == str(absolute):
            line, source = frame.lineno, frame.line
    if isinstance(error, SyntaxError) and error.filename == str(absolute):
        line, source, what = error.lineno, error.text, f"{type(error).__name__}: {error.msg}"

    message = f"{path}, line {line}: {context}{what}" if line else f"{path}: {context}{what}"
    return (
        f"{message}\n    {source.strip()}"
        if source and not isinstance(error, SweepError)
        else message
    )
