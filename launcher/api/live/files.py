"""A job's logs, images and videos. No file is opened that lies outside its folder."""

import itertools
import os
import stat
from typing import BinaryIO, NamedTuple

from ...errors import SweepError
from .snapshots import KnownJob

MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
    ".mp4": "video/mp4",
    ".webm": "video/webm",
}
_MOST_FILES_SEARCHED = 5000
_LOG_BYTES = 64 * 1024


class Media(NamedTuple):
    """An image or a video, by its path within a job's folder."""

    modified: float
    path: str
    type: str


def media_type(path: str) -> str | None:
    return MEDIA_TYPES.get(os.path.splitext(path)[1].lower())


def list_media(job: KnownJob) -> list[Media]:
    """Return the images and videos in a job's folder, with the newest first."""
    if job.dir is None:
        return []
    root = _real_folder(job, job.dir)
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(root) for name in names)
    found = []
    for path in itertools.islice(paths, _MOST_FILES_SEARCHED):
        kind = media_type(path)
        if kind and os.path.isfile(path) and _is_within(path, root):
            found.append(Media(os.path.getmtime(path), os.path.relpath(path, root), kind))
    return sorted(found, reverse=True)


def open_media(job: KnownJob, path: str) -> BinaryIO:
    """Open an image or a video in a job's folder, or raise SweepError."""
    file = None
    if job.dir and media_type(path):
        file = _open_within(_real_folder(job, job.dir), path)
    if file is None:
        raise SweepError("the job's folder has no such image or video.")
    return file


def log_tail(job: KnownJob, attempt: int) -> tuple[str, bool]:
    """Return the end of what an attempt has printed, and whether more came before it."""
    if job.stage is None:
        return "", False
    folder, name = os.path.split(job.stage.folder.find_log(job.id, attempt))
    file = _open_within(_real_folder(job, folder), name)
    if file is None:
        return "", False
    with file:
        start = file.seek(max(0, os.fstat(file.fileno()).st_size - _LOG_BYTES))
        data = file.read(_LOG_BYTES)
    if start:  # half a line may have half a secret, which could not be recognised
        data = data[len(data.splitlines(keepends=True)[0]) :]
    return data.decode(errors="replace"), start > 0


def _real_folder(job: KnownJob, folder: str) -> str:
    """Follow the links that lead to a run folder, but none that a job may have put within it."""
    if job.stage is None:
        return os.path.realpath(folder)
    run_folder = job.stage.folder.path
    return os.path.join(os.path.realpath(run_folder), os.path.relpath(folder, run_folder))


def _is_within(path: str, root: str) -> bool:
    return os.path.realpath(path).startswith(root + os.sep)


def _open_within(root: str, relative: str) -> BinaryIO | None:
    path = os.path.join(root, relative)
    try:
        if not _is_within(path, root):
            return None
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe would block
    except (OSError, ValueError):
        return None
    # The open file is checked too, since a link may have been put in its place meanwhile.
    is_plain = stat.S_ISREG(os.fstat(descriptor).st_mode)
    if is_plain and _is_within(f"/proc/self/fd/{descriptor}", root):
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    return None
