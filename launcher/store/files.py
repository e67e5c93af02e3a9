"""Stored JSON, and writing that is safe on NFS: fill a private name, then link or rename it."""

import contextlib
import errno
import functools
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, TypeVar

Record = TypeVar("Record")

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_HARD_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP)

_STORED_INDEX = "task"  # format 1's name for `array_index`. In code, a task is an RL environment


def create_once(path: str, content: str) -> bool:
    """Create a whole file, unless it exists. Of several callers, exactly one gets True."""
    with _filled_beside(path, [content], durable=False) as temporary:
        try:
            os.link(temporary, path)
        except FileExistsError:
            # NFS repeats a request whose reply was lost, and then reports our own link.
            return os.stat(temporary).st_nlink == 2
        except PermissionError:
            if not os.path.lexists(path):
                raise
            return False  # sshfs gives this error for a name that is taken
        return True


def lacks_hard_links(folder: str) -> bool:
    """Say whether this folder's filesystem refuses the hard links that `create_once` needs."""
    with _filled_beside(f"{folder}/probe", [], durable=False) as temporary:
        link = f"{temporary}.tmp"
        try:
            os.link(temporary, link)
        except OSError as error:
            return error.errno in _NO_HARD_LINKS
        os.unlink(link)
        return False


def replace(
    path: str, pieces: Iterable[str | bytes], durable: bool = False, private: bool = False
) -> None:
    """Write a whole file in one step. Only its owner can read a `private` one."""
    with _filled_beside(path, pieces, durable, private) as temporary:
        os.replace(temporary, path)


def names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def is_gone(path: str) -> bool:
    """False too where the file server does not answer."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def read_record(path: str) -> dict[str, Any] | None:
    """A JSON object, or None if the file is missing or a crash left it cut off."""
    try:
        with open(path, "rb", buffering=0) as file:
            record = json.loads(file.read().decode())
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def _create(path: str, private: bool) -> BinaryIO:
    """A run folder gets each of its rarer subfolders when that is first needed."""
    opener = functools.partial(os.open, mode=0o600 if private else 0o666)
    try:
        return open(path, "xb", opener=opener)
    except FileNotFoundError:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
        return open(path, "xb", opener=opener)


@contextlib.contextmanager
def _filled_beside(
    path: str, pieces: Iterable[str | bytes], durable: bool, private: bool = False
) -> Iterator[str]:
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    try:
        with _create(temporary, private) as file:
            file.writelines(map(os.fsencode, pieces))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield temporary
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def from_json(record_type: type[Record], stored: Mapping[str, Any]) -> Record:
    """Keys that a later release has added are passed over."""
    known = record_type.__dataclass_fields__  # type: ignore[attr-defined]
    if _STORED_INDEX in stored:
        stored = dict(stored)
        stored["array_index"] = stored.pop(_STORED_INDEX)
    if stored.keys() <= known.keys():
        return record_type(**stored)
    return record_type(**{key: value for key, value in stored.items() if key in known})


def to_json(record: object) -> dict[str, Any]:
    stored = vars(record).copy()
    if "array_index" in stored:
        stored[_STORED_INDEX] = stored.pop("array_index")
    return stored


def json_line(record: Mapping[str, Any]) -> str:
    """Strict JSON, which has no infinity or NaN: those become the text that a job receives."""
    try:
        return json.dumps(record, allow_nan=False) + "\n"
    except ValueError:
        return json.dumps(finite(record)) + "\n"


def finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
