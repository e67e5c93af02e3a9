"""Writing that is safe on NFS: fill a temporary file, and then link or rename it."""

import contextlib
import errno
import functools
import os
from collections.abc import Iterable
from typing import BinaryIO

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_HARD_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP)
_BUFFER_BYTES = 8192  # with a size given, `open` need not ask whether the file is a terminal


def create_once(path: str, content: str) -> bool:
    """Create a whole file, unless it exists. Of several callers, exactly one gets True."""
    temporary = _fill_beside(path, [content])
    try:
        os.link(temporary, path)
    except FileExistsError:
        # NFS repeats a request whose reply was lost, and then reports our own link.
        return os.stat(temporary).st_nlink == 2
    except PermissionError:
        if not os.path.lexists(path):
            raise
        return False  # sshfs gives this error for a name that is taken
    finally:
        _discard(temporary)
    return True


def lacks_hard_links(folder: str) -> bool:
    """Say whether this folder's filesystem refuses the hard links that `create_once` needs."""
    temporary = _fill_beside(f"{folder}/probe", [])
    link = f"{temporary}.tmp"
    try:
        os.link(temporary, link)
    except OSError as error:
        return error.errno in _NO_HARD_LINKS
    finally:
        _discard(temporary)
    os.unlink(link)
    return False


def replace(
    path: str, pieces: Iterable[str | bytes], durable: bool = False, private: bool = False
) -> None:
    """Write a whole file in one step. Only its owner can read a `private` one."""
    temporary = _fill_beside(path, pieces, durable, private)
    try:
        os.replace(temporary, path)
    except BaseException:
        _discard(temporary)
        raise


def read(path: str) -> bytes:
    """Return a file's bytes. For the small files of a run folder, `open` takes twice as long."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        chunks = [os.read(descriptor, _BUFFER_BYTES)]
        while chunks[-1]:
            chunks.append(os.read(descriptor, _BUFFER_BYTES))
        return b"".join(chunks)
    finally:
        os.close(descriptor)


def names(folder: str) -> list[str]:
    """Return the names in a folder, or none if the folder does not exist."""
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def is_gone(path: str) -> bool:
    """Say whether a path is known not to exist. A file server's silence does not count."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _create(path: str, private: bool) -> BinaryIO:
    """Open a new file. A run folder gets each of its rarer subfolders when that is first needed."""
    opener = functools.partial(os.open, mode=0o600 if private else 0o666)
    try:
        return open(path, "xb", _BUFFER_BYTES, opener=opener)
    except FileNotFoundError:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
        return open(path, "xb", _BUFFER_BYTES, opener=opener)


def _fill_beside(
    path: str, pieces: Iterable[str | bytes], durable: bool = False, private: bool = False
) -> str:
    """Write a temporary file in the folder of `path`, and return the temporary file's path."""
    folder, slash, _ = path.rpartition("/")
    temporary = f"{folder}{slash}.{os.urandom(8).hex()}.tmp"
    try:
        with _create(temporary, private) as file:
            file.writelines(map(os.fsencode, pieces))
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except BaseException:
        _discard(temporary)
        raise
    return temporary


def _discard(temporary: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(temporary)
