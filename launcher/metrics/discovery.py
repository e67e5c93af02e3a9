"""Finding the files in a job's folder that may hold metrics. Their first bytes tell the format."""

import contextlib
import fnmatch
import functools
import importlib
import os
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

from ..errors import SweepError
from ..store import files
from ..store.job_folders import KEPT
from . import formats

MOST_FILES = 2000
MOST_BYTES = 64 * 2**20
"""A larger text file is read only if its start has the metric, or the user names it."""

MOST_ARRAY_BYTES = 16 * 2**20
MOST_ARRAYS = 50
"""A larger array, or a folder with more of them, holds data such as a replay buffer."""

_ARRAY_ENDINGS = (".npy", ".npz")
_SAVED_STATE = re.compile(
    r"(^|/)(checkpoint|ckpt)|(model|weights?|params|policy|state)[\d_-]*\.np.$"
)
_HEAD_BYTES = 2**16
_BOOKKEEPING = re.compile(r"attempt-\d+\.log|params\.json|(.*/)?wandb/(.*/)?debug[\w-]*\.log")
_SETTINGS = re.compile(
    r"(.*[_.-])?(config|cfg|params|hparams|args|arguments|settings|variant|flags|metadata)\.json"
)
_NEVER_METRICS = frozenset(
    """pt pth th ckpt safetensors pkl pickle h5 hdf5 msgpack bin onnx zip gz tar png jpg
    jpeg gif svg pdf mp4 webm wav py pyc sh yaml yml toml md html ipynb diff patch""".split()  # noqa: SIM905
)


class MetricFile(NamedTuple):
    """A file that may hold metrics."""

    path: str
    format: ModuleType
    """The module in `formats` that reads the file."""
    modified: float


@dataclass
class MetricFiles:
    """The files of one job that can be read, and the paths of those that are too large."""

    files: list[MetricFile] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)


def find_files(job_dir: str, pattern: str | None = None, metric: str = "") -> MetricFiles:
    """Return the files in a job's folder that are in a known format, ordered by format and path.

    `pattern` is a glob of the file's path, or of its last parts. Without one, a very large text
    file is taken only if its start mentions `metric`.
    """
    result = MetricFiles()
    word = metric.rpartition("/")[2].encode(errors="replace")
    for number, entry in enumerate(_candidates(job_dir, pattern)):
        if number == MOST_FILES:
            raise SweepError(
                f"{job_dir} has over {MOST_FILES:,} files that may hold metrics. "
                "Name the one to read, with --file or the metric's `file`."
            )
        try:
            status = os.stat(entry.path)
            if status.st_size > _HEAD_BYTES:
                with open(entry.path, "rb", buffering=0) as file:
                    kind = _kind_of_long_file(entry.path, status.st_ino, file.read(256), word)
            else:
                kind = _kind_of(entry.path, word)
        except FileNotFoundError:  # a running job has replaced it
            continue
        except OSError as error:
            raise SweepError(f"cannot read {entry.path}: {error.strerror}.") from None
        module, is_text_without_word = kind
        if module is None:
            continue
        if status.st_size > MOST_BYTES and is_text_without_word and not pattern:
            result.too_large.append(entry.path)
        else:
            result.files.append(MetricFile(entry.path, module, status.st_mtime))
    result.files.sort(key=lambda file: (file.format.RANK, file.path))
    return result


def curve_arrays(job_dir: str) -> list[str]:
    """Return the paths, within a job's folder, of the NumPy files that hold curves."""
    from .formats import arrays

    kept = [f"{job_dir}/{KEPT}/{name}" for name in files.names(f"{job_dir}/{KEPT}")]
    paths = []
    for folder in (job_dir, *kept):
        with contextlib.suppress(SweepError, OSError):
            for entry in _candidates(folder, None):
                if entry.name.endswith(_ARRAY_ENDINGS) and arrays.names(entry.path):
                    paths.append(entry.path[len(job_dir) + 1 :])
    return paths


def _kind_of(path: str, word: bytes) -> tuple[ModuleType | None, bool]:
    """Return a file's format, and whether it is text whose start and name both lack `word`."""
    with open(path, "rb", buffering=0) as file:
        head = file.read(_HEAD_BYTES)
    has_word = bool(word) and (word in head or word in os.fsencode(os.path.basename(path)))
    return _format_of(head), b"\0" not in head[:8] and not has_word


@functools.lru_cache(4096)
def _kind_of_long_file(
    path: str, inode: int, start: bytes, word: bytes
) -> tuple[ModuleType | None, bool]:
    """Return a file's kind. That is worked out again only if its inode or start has changed."""
    return _kind_of(path, word)


def _candidates(job_dir: str, pattern: str | None) -> Iterator[os.DirEntry[str]]:
    """Yield the files that match the pattern, or without one, those whose names allow metrics."""
    glob = (pattern or "").removeprefix("{job_dir}/").removeprefix("./")
    arrays_by_folder = defaultdict(list)
    for entry in _walk(job_dir):
        relative = entry.path[len(job_dir) + 1 :]
        if glob:
            rooted = f"/{relative}"
            if rooted.endswith(f"/{glob}") or fnmatch.fnmatchcase(rooted, f"*/{glob}"):
                yield entry
        elif entry.name.endswith(_ARRAY_ENDINGS):
            if _SAVED_STATE.search(relative):
                continue
            # Numbered folders count as one, since each episode or checkpoint may have its own.
            arrays_by_folder[re.sub(r"\d+", "", os.path.dirname(relative))].append(entry)
        elif _may_hold_metrics(entry.name, relative):
            yield entry
    for arrays in arrays_by_folder.values():
        if len(arrays) <= MOST_ARRAYS:
            yield from filter(_is_small_array, arrays)


def _is_small_array(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.stat().st_size <= MOST_ARRAY_BYTES
    except FileNotFoundError:
        return False


def _may_hold_metrics(name: str, relative_path: str) -> bool:
    if name.rpartition(".")[2].lower() in _NEVER_METRICS or _BOOKKEEPING.fullmatch(relative_path):
        return False
    # In a file of settings, a name such as `alpha` is only the value that training began with.
    return not _SETTINGS.fullmatch(name)


def _walk(folder: str) -> Iterator[os.DirEntry[str]]:
    """Yield every file under a folder, skipping hidden names and links to folders."""
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise SweepError(f"cannot list {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path)
        elif entry.is_file():
            yield entry


def _format_of(head: bytes) -> ModuleType | None:
    for module in _formats():
        if module.recognises(head):
            return module
    return None


@functools.cache
def _formats() -> list[ModuleType]:
    """Import every module in `formats`, and return them in the order in which they are asked."""
    listed = pkgutil.iter_modules(formats.__path__, f"{formats.__name__}.")
    modules = [importlib.import_module(module.name) for module in listed]
    return sorted(modules, key=lambda module: module.RANK)
