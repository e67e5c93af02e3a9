"""Looking through a job's own folder, and copying one job's output to another."""

import contextlib
import os
import re
import shutil

from ..recorder.gen_sweep_recorder import OUR_FILES

KEPT = ".kept"
"""This folder within a job's has what was in its metric files before each later attempt."""

_KEPT_COPY = re.compile(rf"/\{KEPT}/[0-9]+/")
_LOG = re.compile(r"attempt-[0-9]+\.log")


def is_ours(name: str) -> bool:
    """Say whether the launcher, and not the job, wrote the file at this path in a job's folder."""
    is_kept = name.partition("/")[0] == KEPT
    return is_kept or name in OUR_FILES or _LOG.fullmatch(name) is not None


def without_kept(path: str) -> str:
    """Return the path at which a job wrote a file, given that path or the path of a kept copy."""
    return _KEPT_COPY.sub("/", path)


def modified_files(job_dir: str) -> dict[str, float]:
    """Return when each file that is not empty was last written, by its path in the folder."""
    times = {}
    for parent, _, names in os.walk(job_dir):
        for name in names:
            path = f"{parent}/{name}"
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(path)
                if status.st_size:
                    times[path[len(job_dir) + 1 :]] = status.st_mtime
    return times


def copy_output(source: str, target: str, with_logs: bool) -> None:
    """Copy a job's folder, with its files' times. The copy appears whole or not at all."""

    def left_out(parent: str, names: list[str]) -> list[str]:
        if parent != source:
            return []
        return [name for name in names if name in OUR_FILES or (is_ours(name) and not with_logs)]

    temporary = f"{os.path.dirname(target)}/.{os.urandom(8).hex()}.tmp"
    try:
        shutil.copytree(source, temporary, symlinks=True, ignore=left_out)
        _redirect_links(temporary, source, target)
        os.rename(temporary, target)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _redirect_links(copy: str, source: str, target: str) -> None:
    """Point links such as `latest` into the new folder, or a save would overwrite the old job's."""
    for parent, folders, names in os.walk(copy):
        for path in filter(os.path.islink, (f"{parent}/{name}" for name in folders + names)):
            destination = os.readlink(path)
            for old in {source, os.path.realpath(source)}:
                if destination == old or destination.startswith(f"{old}/"):
                    os.unlink(path)
                    os.symlink(target + destination[len(old) :], path)
