"""Writing that is safe on NFS: a file is filled under a private name, then linked or renamed."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO


def create_once(path: str, content: str) -> bool:
    """Create a whole file, unless it exists. Of several callers, exactly one gets True."""
    with _filled_beside(path, [content], durable=False) as temporary:
        try:
            os.link(temporary, path)
        except FileExistsError:
            # NFS repeats a request whose reply was lost, and then reports our own link.
            return os.stat(temporary).st_nlink == 2
        return True


def replace(path: str, pieces: Iterable[str | bytes], durable: bool = False) -> None:
    with _filled_beside(path, pieces, durable) as temporary:
        os.replace(temporary, path)


def names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def read_record(path: str) -> dict[str, Any] | None:
    """A JSON object, or None if the file is missing or a crash left it cut off."""
    try:
        with open(path, "rb", buffering=0) as file:
            record = json.loads(file.read().decode())
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def _create(path: str) -> BinaryIO:
    """A run folder gets each of its rarer subfolders when that is first needed."""
    try:
        return open(path, "xb")
    except FileNotFoundError:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
        return open(path, "xb")


@contextlib.contextmanager
def _filled_beside(path: str, pieces: Iterable[str | bytes], durable: bool) -> Iterator[str]:
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    try:
        with _create(temporary) as file:
            file.writelines(map(os.fsencode, pieces))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield temporary
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
