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
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import SweepError
from ..records.plans import Snapshot
from ..store.folder import RunFolder
from .provenance import git, record_code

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
        relative = _inside(directory, word)
        copy = f"{root}/{relative}"
        is_code = (
            relative
            and os.path.isfile(copy)
            and os.path.realpath(copy) == (f"{os.path.realpath(root)}/{relative}")
        )
        return copy if is_code else word

    words = [frozen(argv[0]) if "/" in argv[0] else argv[0], *map(frozen, argv[1:])]
    if re.fullmatch(r"python[0-9.]*", os.path.basename(words[0])) and "-m" in words:
        position = words.index("-m")
        if all(word.startswith("-") for word in words[1:position]):
            words[position] = f"{root}/{_RUN_MODULE_NAME}"
    paths = [*(f"{root}/{relative}" for relative in snapshot.import_roots), env.get("PYTHONPATH")]
    path = os.pathsep.join(filter(None, paths))
    return words, {**env, "PYTHONPATH": path, "GEN_SWEEP_CODE_DIR": root}


def take_snapshot(
    folder: RunFolder, directory: str, program: str, environment: Mapping[str, str]
) -> Snapshot:
    code = sorted({*_code_files(directory), *_own_program(directory, program)})
    if (size := sum(os.path.getsize(f"{directory}/{path}") for path in code)) > _MOST_BYTES:
        raise SweepError(
            f"snapshot would copy {size / 1e6:,.0f} MB of code from {directory}, past the limit of "
            f"{_MOST_BYTES // 10**6} MB. Have git ignore what is not yours, or set directory."
        )
    staging = Path(folder.snapshots, f".{os.urandom(8).hex()}.tmp")
    staging.mkdir(mode=0o700, parents=True)
    digest = hashlib.sha256()
    for path in code:
        (staging / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"{directory}/{path}", staging / path)
        digest.update(os.fsencode(path) + hashlib.sha256((staging / path).read_bytes()).digest())
    digest.update(os.fsencode("\0".join(_link_the_rest(Path(directory), staging))))
    (staging / _RUN_MODULE_NAME).write_text(_RUN_MODULE)
    # In a clone of gen-sweep, the bundled trainers are installed under another name than theirs.
    trainers = _inside(directory, str(Path(__file__).resolve().parents[2] / "algorithms"))
    if trainers and not os.path.lexists(staging / "gen_sweep"):
        (staging / "gen_sweep").mkdir()
        (staging / "gen_sweep/algorithms").symlink_to(f"../{trainers}")

    for copy in {parent for path in code for parent in Path(path).parents}:
        # We keep the right to write, so that `clean` can remove the copy.
        (staging / copy).chmod(stat.S_IMODE(Path(directory, copy).stat().st_mode) | stat.S_IRWXU)

    name = digest.hexdigest()[:16]
    try:
        staging.rename(f"{folder.snapshots}/{name}")
    except OSError:
        shutil.rmtree(staging)
        if not os.path.isdir(f"{folder.snapshots}/{name}"):  # else an earlier launch froze the same
            raise
    search = [*environment.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
    roots = (_inside(directory, entry) for entry in search if entry)
    own = [root for root in roots if root and any(path.startswith(f"{root}/") for path in code)]
    return Snapshot(name, [".", *dict.fromkeys(own)], *record_code(folder, directory, environment))


def _inside(directory: str, path: str) -> str | None:
    relative = os.path.relpath(os.path.join(directory, path), directory)
    return None if relative.split("/")[0] in ("..", ".") else relative


def _own_program(directory: str, program: str) -> list[str]:
    relative = _inside(directory, program) if "/" in program else None
    return [relative] if relative and not in_environment(directory, relative) else []


def in_environment(directory: str, relative: str) -> bool:
    return any(_is_environment(Path(directory, parent)) for parent in Path(relative).parents[:-1])


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _code_files(directory: str) -> Iterator[str]:
    listing = git(
        directory, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    ignored = {"runs/", *(listing or "").split("\0")}
    for parent, folders, names in os.walk(directory):
        prefix = "" if parent == directory else f"{os.path.relpath(parent, directory)}/"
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
    """So that code which finds its data by `__file__` still does. Yields what it has linked."""
    for parent in [copy, *sorted(path for path in copy.rglob("*") if path.is_dir())]:
        for original in sorted((directory / parent.relative_to(copy)).iterdir()):
            if original.name != "__pycache__" and not (parent / original.name).exists():
                (parent / original.name).symlink_to(original)
                yield str(original)
