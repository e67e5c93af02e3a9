"""An experiment: loading its Python form, and reporting faults with file and line."""

import contextlib
import os
import sys
import traceback
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SweepError
from .grid import Grid, expand
from .overrides import Overrides
from .selection import Share
from .sweep import Sweep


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
        with running_user_code(self.path):
            return expand(self.sweep, str(self.directory), overrides)

    def error(self, message: str) -> SweepError:
        return SweepError(f"{self.path}: {message}")


def load_python(path: Path, source: bytes) -> Experiment:
    called_from = Path.cwd()
    module = types.ModuleType("__experiment__")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module  # dataclasses and pickle look a module up by name
    with running_user_code(path):
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
        return make_experiment(path, _find_sweep(vars(module)), called_from)


def make_experiment(
    path: Path, sweep: Sweep, called_from: Path, warnings: Sequence[str] = ()
) -> Experiment:
    directory = Path(os.path.abspath(called_from / os.path.expanduser(sweep.directory)))
    if not directory.is_dir():
        raise SweepError(f"directory {directory} does not exist. Create it, or fix the path.")
    return Experiment(path, sweep, directory, warnings=warnings)


def _find_sweep(names: dict[str, object]) -> Sweep:
    if isinstance(sweep := names.get("sweep"), Sweep):
        return sweep
    found = {name: value for name, value in names.items() if isinstance(value, Sweep)}
    if len(found) == 1:
        return found.popitem()[1]
    if found:
        raise SweepError(f"defines the sweeps {', '.join(found)}. Name the one to run `sweep`.")
    raise SweepError("defines no sweep. Add `sweep = Sweep(name=..., command=...)` at top level.")


@contextlib.contextmanager
def running_user_code(path: Path, flags: Sequence[str] = ()) -> Iterator[None]:
    """Give the file what `python FILE` would, but keep it off our arguments, stdout and cwd."""
    absolute = path.absolute()
    before = sys.argv, sys.path, sys.dont_write_bytecode, os.getcwd()
    sys.argv, sys.path = [str(path), *flags], [str(absolute.parent), *sys.path]
    sys.dont_write_bytecode = True
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise SweepError(_explain(error, path, absolute)) from None
    finally:
        sys.argv, sys.path, sys.dont_write_bytecode, cwd = before
        os.chdir(cwd)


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
