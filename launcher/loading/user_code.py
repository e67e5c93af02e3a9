"""Running the user's Python, so that it leaves no trace and a fault shows its file and line."""

import contextlib
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..errors import SweepError

# sys.argv and sys.path belong to the whole process, so only one thread may run a file at a time.
_lock = threading.RLock()


@contextlib.contextmanager
def running_user_code(path: Path, flags: Sequence[str] = ()) -> Iterator[None]:
    """Set up the process as `python FILE FLAGS` would, and afterwards undo what the file did.

    An exception in the block becomes a `SweepError`, as in `explaining_errors`.
    """
    folder = path.absolute().parent
    with _lock, explaining_errors(path):
        old_argv = sys.argv
        old_path = sys.path
        old_dont_write_bytecode = sys.dont_write_bytecode
        old_cwd = os.getcwd()
        old_modules = set(sys.modules)
        sys.argv = [str(path), *flags]
        sys.path = [str(folder), *sys.path]
        sys.dont_write_bytecode = True
        # A cached listing of the folder would miss a file that has just been written.
        sys.path_importer_cache.pop(str(folder), None)
        try:
            yield
        finally:
            _forget_local_modules(folder, sys.modules.keys() - old_modules)
            sys.argv = old_argv
            sys.path = old_path
            sys.dont_write_bytecode = old_dont_write_bytecode
            os.chdir(old_cwd)


def _forget_local_modules(folder: Path, imported: Iterable[str]) -> None:
    """Unload the modules that came from the experiment's folder.

    Otherwise a notebook would go on using the `tuned.py` that it first saw.
    """
    for name in sorted(imported, reverse=True):  # A package goes after the modules in it.
        attributes = getattr(sys.modules.get(name), "__dict__", {})
        location = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), "")
        top_level = folder / name.partition(".")[0]
        if re.match(re.escape(str(top_level)) + r"(\.py$|/|$)", str(location)):
            del sys.modules[name]


@contextlib.contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    """Turn an exception in the block into a `SweepError` that names the file and its line."""
    absolute = path.absolute()  # The block may change the current folder.
    try:
        yield
    except (Exception, SystemExit) as error:
        raise SweepError(_explain(error, path, absolute)) from None


def _explain(error: BaseException, path: Path, absolute: Path) -> str:
    context = ""
    if isinstance(error, SweepError) and error.__cause__:
        # Our error says what we were doing, and its cause is the fault in the user's code.
        context = f"{error}: "
        error = error.__cause__
    if isinstance(error, SweepError):
        problem = str(error)
    else:
        problem = f"{type(error).__name__}: {error}"

    line_number = None
    source_line = None
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == str(absolute):
            line_number = frame.lineno
            source_line = frame.line
    if isinstance(error, SyntaxError) and error.filename == str(absolute):
        line_number = error.lineno
        source_line = error.text
        problem = f"{type(error).__name__}: {error.msg}"

    where = str(path)
    if line_number:
        where += f", line {line_number}"
    message = f"{where}: {context}{problem}"
    if source_line and not isinstance(error, SweepError):
        message += f"\n    {source_line.strip()}"
    return message
