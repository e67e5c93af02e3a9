"""The files under a run folder's `code/`. Each is named by its contents, and never changes."""

import contextlib
import hashlib
import os

from ..records.code import Acceptance, Setup, Version
from . import files
from .encoding import json_line, read_record, write_record
from .folder import RunFolder


def read_copy(folder: RunFolder, content: str) -> bytes | None:
    """Return a file as an attempt used it, or None if it was not kept or is another user's."""
    try:
        return files.read(f"{folder.code}/files/{content}")
    except OSError:
        return None


def read_version(folder: RunFolder, version_id: str) -> Version | None:
    return read_record(_path(folder, "versions", version_id), Version)


def write_version(folder: RunFolder, version_id: str, version: Version) -> None:
    if read_version(folder, version_id) is None:  # a power cut may have left an empty file
        _write(folder, "versions", version_id, version)


def read_acceptances(folder: RunFolder) -> list[Acceptance]:
    """Return all that has been accepted, oldest first."""
    accepted = f"{folder.code}/accepted"
    names = (name for name in files.names(accepted) if name.endswith(".json"))
    records = (read_record(f"{accepted}/{name}", Acceptance) for name in names)
    return sorted(filter(None, records), key=lambda acceptance: acceptance.time)


def write_acceptance(folder: RunFolder, acceptance: Acceptance) -> None:
    _write(folder, "accepted", _id_of(acceptance), acceptance)


def setup_path(folder: RunFolder, setup_id: str) -> str:
    return _path(folder, "setups", setup_id)


def read_setup(folder: RunFolder, setup_id: str) -> Setup | None:
    return read_record(setup_path(folder, setup_id), Setup)


def write_setup(folder: RunFolder, setup: Setup) -> str:
    """Store a setup, and return its id."""
    setup_id = _id_of(setup)
    if read_setup(folder, setup_id) is None:
        _write(folder, "setups", setup_id, setup)
    return setup_id


def _id_of(record: object) -> str:
    return hashlib.sha256(json_line(record).encode()).hexdigest()[:16]


def _path(folder: RunFolder, kind: str, record_id: str) -> str:
    return f"{folder.code}/{kind}/{record_id}.json"


def _write(folder: RunFolder, kind: str, record_id: str, record: object) -> None:
    with contextlib.suppress(FileExistsError):  # but never the run folder itself
        os.mkdir(folder.code)
    write_record(_path(folder, kind, record_id), record, durable=True)
