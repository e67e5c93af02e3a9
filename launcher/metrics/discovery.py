"""Finding the files in a job's folder that may hold metrics. Their first bytes tell the format."""

import fnmatch
import functools
import importlib
import os
import pkgutil
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

from ..errors import SweepError
from . import formats

MOST_FILES = 2000
MOST_BYTES = 64 * 2**20
"""A larger text file is read only if its start has the metric, or the user names it."""

_HEAD_BYTES = 2**16
_BOOKKEEPING = re.compile(r"attempt-\d+\.log|params\.json|(.*/)?wandb/(.*/)?debug[\w-]*\.log")
_SETTINGS = re.compile(
    r"(.*[_.-])?(config|cfg|params|hparams|args|arguments|settings|variant|flags|metadata)\.json"
)
_NEVER_METRICS = frozenset(
    """pt pth th ckpt safetensors pkl pickle npz npy h5 hdf5 msgpack bin onnx zip gz tar png jpg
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
            with open(entry.path, "rb", buffering=0) as file:
                head = file.read(_HEAD_BYTES)
                status = os.fstat(file.fileno())
        except FileNotFoundError:  # a running job has replaced it
            continue
        except OSError as error:
            raise SweepError(f"cannot read {entry.path}: {error.strerror}.") from None
        module = _format_of(head)
        if module is None:
            continue
        is_large_text = status.st_size > MOST_BYTES and b"\0" not in head[:8]
        if is_large_text and not pattern and not (word and word in head):
            result.too_large.append(entry.path)
        else:
            result.files.append(MetricFile(entry.path, module, status.st_mtime))
    result.files.sort(key=lambda file: (file.format.RANK, file.path))
    return result


def _candidates(job_dir: str, pattern: str | None) -> Iterator[os.DirEntry[str]]:
    """Yield the files that match the pattern, or without one, those whose names allow metrics."""
    glob = (pattern or "").removeprefix("{job_dir}/").removeprefix("./")
    for entry in _walk(job_dir):
        relative = entry.path[len(job_dir) + 1 :]
        if glob:
            rooted = f"/{relative}"
            if rooted.endswith(f"/{glob}") or fnmatch.fnmatchcase(rooted, f"*/{glob}"):
                yield entry
        elif _may_hold_metrics(entry.name, relative):
            yield entry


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
