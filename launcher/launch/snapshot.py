"""A frozen copy of the code, so that editing the project does not change queued jobs.

Jobs still run in the project's directory, where their data and output paths resolve. Only where
their code is found changes.
"""

import hashlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import SweepError
from ..recorder.gen_sweep_recorder import is_data
from ..records.plans import Snapshot
from ..store.folder import RunFolder
from .provenance import git, record_git_state

_CODE_SUFFIXES = (".py", ".sh", ".so", ".yaml", ".yml", ".toml", ".gin", ".cfg", ".ini")
_MOST_BYTES = 500 * 10**6

# `python -m` would look in the working directory first. This script's folder is the snapshot.
_RUN_MODULE_NAME = ".run_module.py"
_RUN_MODULE = """import runpy, sys
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
"""


def redirect(
    snapshot: Snapshot,
    folder: RunFolder,
    directory: str,
    argv: Sequence[str],
    env: Mapping[str, str],
) -> tuple[list[str], dict[str, str]]:
    """Return a job's command and variables, changed so that it runs the snapshot's code."""
    root = f"{folder.snapshots}/{snapshot.name}"

    def frozen(word: str) -> str:
        """Return the path of the snapshot's copy if the word names a copied file."""
        relative = _inside(directory, word)
        copy = f"{root}/{relative}"
        if not relative or not os.path.isfile(copy):
            return word
        is_through_link = os.path.realpath(copy) != f"{os.path.realpath(root)}/{relative}"
        if is_through_link:
            return word
        return copy

    program, *arguments = argv
    if "/" in program:  # a bare name is looked up on PATH
        program = frozen(program)
    words = [program]
    for word in arguments:
        flag, equals, value = word.partition("=")
        if equals and frozen(word) == word:  # as in --config=agent.json
            words.append(f"{flag}={frozen(value)}")
        else:
            words.append(frozen(word))
    if re.fullmatch(r"python[0-9.]*", os.path.basename(program)) and "-m" in words:
        position = words.index("-m")
        if all(word.startswith("-") for word in words[1:position]):
            words[position] = f"{root}/{_RUN_MODULE_NAME}"
    paths = [f"{root}/{relative}" for relative in snapshot.import_roots]
    if env.get("PYTHONPATH"):
        paths.append(env["PYTHONPATH"])
    return words, {**env, "PYTHONPATH": os.pathsep.join(paths), "GEN_SWEEP_CODE_DIR": root}


def take_snapshot(
    folder: RunFolder, directory: str, named: Iterable[str], environment: Mapping[str, str]
) -> Snapshot:
    """Copy the project's code into the run folder, and link to the project's other files.

    `named` has the files that the jobs' commands name, which are copied whatever their kind.
    A snapshot is named by a hash of its contents, so launches of the same code share it.
    """
    code = files_to_freeze(directory, named)
    staging = Path(folder.snapshots, f".{os.urandom(8).hex()}.tmp")
    staging.mkdir(mode=0o700, parents=True)
    name = _copy_project(directory, code, staging)
    (staging / _RUN_MODULE_NAME).write_text(_RUN_MODULE)
    _link_bundled_trainers(directory, staging)
    _copy_folder_modes(directory, code, staging)
    try:
        staging.rename(f"{folder.snapshots}/{name}")
    except OSError:
        shutil.rmtree(staging)
        if not os.path.isdir(f"{folder.snapshots}/{name}"):  # else an earlier launch froze the same
            raise
    import_roots = _import_roots(directory, code, environment)
    commit, diff = record_git_state(folder, directory, environment)
    return Snapshot(name, import_roots, commit, diff)


def files_to_freeze(directory: str, named: Iterable[str]) -> list[str]:
    """Return the files that a snapshot would copy, or raise SweepError if they are too large."""
    code = sorted({*_code_files(directory), *_in_project(directory, named)})
    size = sum(os.path.getsize(f"{directory}/{path}") for path in code)
    if size > _MOST_BYTES:
        raise SweepError(
            f"snapshot would copy {size / 1e6:,.0f} MB of code from {directory}, past the limit of "
            f"{_MOST_BYTES // 10**6} MB. Have git ignore what is not yours, or set directory."
        )
    return code


def _copy_project(directory: str, code: Sequence[str], staging: Path) -> str:
    """Copy the code, link everything else, and return a hash of the result."""
    digest = hashlib.sha256()
    for path in code:
        copy = staging / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"{directory}/{path}", copy)
        digest.update(os.fsencode(path) + hashlib.sha256(copy.read_bytes()).digest())
    linked = _link_the_rest(Path(directory), staging)
    digest.update(os.fsencode("\0".join(linked)))
    return digest.hexdigest()[:16]


def _link_bundled_trainers(directory: str, staging: Path) -> None:
    """In a clone of gen-sweep, add the trainers under the name that they are installed with."""
    trainers = _inside(directory, str(Path(__file__).resolve().parents[2] / "algorithms"))
    if trainers and not os.path.lexists(staging / "gen_sweep"):
        (staging / "gen_sweep").mkdir()
        (staging / "gen_sweep/algorithms").symlink_to(f"../{trainers}")


def _copy_folder_modes(directory: str, code: Sequence[str], staging: Path) -> None:
    for relative in {parent for path in code for parent in Path(path).parents}:
        mode = stat.S_IMODE(Path(directory, relative).stat().st_mode)
        # We keep the right to write, so that `clean` can remove the copy.
        (staging / relative).chmod(mode | stat.S_IRWXU)


def _import_roots(directory: str, code: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Return the project's folders that are on Python's search path and hold some of the code."""
    roots = ["."]
    for entry in [*environment.get("PYTHONPATH", "").split(os.pathsep), *sys.path]:
        root = entry and _inside(directory, entry)
        if root and root not in roots and any(path.startswith(f"{root}/") for path in code):
            roots.append(root)
    return roots


def _inside(directory: str, path: str) -> str | None:
    """Return the path relative to the directory, or None unless it lies below the directory."""
    relative = os.path.relpath(os.path.join(directory, path), directory)
    if relative.split("/")[0] in ("..", "."):
        return None
    return relative


def _in_project(directory: str, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        relative = _inside(directory, path)
        if relative is None or relative.startswith("runs/") or is_data(relative):
            continue
        if not in_environment(directory, relative):
            yield relative


def in_environment(directory: str, relative: str) -> bool:
    """Return whether a path lies in a virtualenv or a conda environment below the directory."""
    return any(_is_environment(Path(directory, parent)) for parent in Path(relative).parents[:-1])


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _code_files(directory: str) -> Iterator[str]:
    """Yield the relative path of each source or config file that git does not ignore."""
    listing = git(
        directory, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    ignored = {"runs/", *(listing or "").split("\0")}
    for parent, folders, names in os.walk(directory):
        prefix = ""
        if parent != directory:
            prefix = f"{os.path.relpath(parent, directory)}/"
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or f"{prefix}{name}/" in ignored)
            and not _is_environment(Path(parent, name))
        ]
        for name in names:
            is_code = name.endswith(_CODE_SUFFIXES) and os.path.isfile(f"{parent}/{name}")
            if is_code and prefix + name not in ignored:
                yield prefix + name


def _link_the_rest(directory: Path, copy: Path) -> Iterator[str]:
    """Link to what was not copied, so that code can still find its data by `__file__`.

    Yield the path of each file or folder that is linked to.
    """
    for parent in [copy, *sorted(path for path in copy.rglob("*") if path.is_dir())]:
        for original in sorted((directory / parent.relative_to(copy)).iterdir()):
            if original.name != "__pycache__" and not (parent / original.name).exists():
                (parent / original.name).symlink_to(original)
                yield str(original)
