"""Records as JSON. msgspec checks each one against its type as it is read.

The standard library parses and writes the text, because msgspec refuses the escapes that stand for
an argument which is not UTF-8.
"""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from . import files

Record = TypeVar("Record")
Json = dict[str, Any]

_PLAIN_TYPES = (str, int, type(None))


def decode(record_type: type[Record], stored: object) -> Record:
    """Return stored JSON as a record, or raise ValueError if it does not fit the type.

    Keys that a later release has added are passed over.
    """
    # Not strict, so that the text "inf" is read as the float that it stands for.
    return msgspec.convert(stored, record_type, strict=False, str_keys=True)


def read_json(path: str) -> Json | None:
    """Return a file's JSON object, or None if the file is missing or a crash left it cut off."""
    try:
        stored = json.loads(files.read(path).decode())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        return None
    if isinstance(stored, dict):
        return stored
    return None


def read_record(
    path: str, record_type: type[Record], migrate: Callable[[Json], Json] | None = None
) -> Record | None:
    """Return a file's record, or None if the file is missing, cut off or of another type."""
    stored = read_json(path)
    if stored is None:
        return None
    try:
        if migrate:
            stored = migrate(stored)
        return decode(record_type, stored)
    except (ValueError, KeyError, TypeError):
        return None


def read_often(
    path: str, record_type: type[Record], migrate: Callable[[Json], Json], old_key: bytes
) -> Record | None:
    """Do what `read_record` does, five times as fast, for the records that every job has.

    msgspec parses the text itself, unless it has the key that marks an older format.
    """
    try:
        text = files.read(path)
        if old_key not in text:
            return msgspec.json.decode(text, type=record_type, strict=False)
    except FileNotFoundError:
        return None
    except (OSError, ValueError):  # it is cut off, or has an escape that msgspec refuses
        pass
    return read_record(path, record_type, migrate)


def write_record(path: str, record: object, durable: bool = False, private: bool = False) -> None:
    files.replace(path, [json_line(record)], durable, private)


def json_line(record: object) -> str:
    """Return a line of strict JSON. Infinity and NaN become the text that a job would receive."""
    try:
        return _ENCODER.encode(record) + "\n"
    except ValueError:
        return json.dumps(finite(record)) + "\n"


def as_json(record: object) -> Any:
    """Return what reading the record's JSON back would give."""
    return json.loads(json_line(record))


def finite(value: Any) -> Any:
    """Return the value as plain dicts and lists, with text in place of infinity and NaN."""
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        return str(value)
    if isinstance(value, _PLAIN_TYPES):
        return value
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    return finite(_as_builtin(value))


def _as_builtin(value: Any) -> Json | list[Any]:
    """Return a record as a dict of its fields, and any other container as a dict or a list."""
    if dataclasses.is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
        config = value.__struct_config__
        if config.tag_field:
            return {config.tag_field: config.tag, **fields}
        return fields
    if isinstance(value, Mapping):
        return dict(value)
    return list(value)


# Each call of json.dumps with an option would build an encoder anew.
_ENCODER = json.JSONEncoder(allow_nan=False, default=_as_builtin)
