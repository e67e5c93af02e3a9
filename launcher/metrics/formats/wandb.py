"""What `wandb.log` leaves on disk, online or off: protocol buffers in a LevelDB log.

They are decoded here, since wandb is slow to import, and may be installed only for the script.
"""

import contextlib
import itertools
import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..rows import Row, names_in, series_in
from ..series import Query, Series

RANK = 0

_MAGIC = b":W&B"
_FILE_HEADER_BYTES = 7
_BLOCK_BYTES = 1 << 15

# A record that spans blocks comes in fragments. Each has a checksum, a length and one of the types.
_FRAGMENT_HEADER = struct.Struct("<4xHB")
_WHOLE = 1
_FIRST = 2
_LAST = 4

# These are the numbers of the fields in W&B's messages.
_HISTORY = 2
_SUMMARY = 3
_ITEM = 1
_KEY = 1
_NESTED_KEY = 2
_JSON = 16

_FIXED_BYTES = {1: 8, 5: 4}  # the size of a field's value, for the wire types that fix it


def recognises(head: bytes) -> bool:
    return head.startswith(_MAGIC)


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    # A nested key is stored in parts, so records are chosen by the longest part of the name.
    word = max(query.key.replace(".", "/").split("/"), key=len).encode(errors="replace")
    for path in paths:
        records = [record for record in _records(path) if word in record]
        yield from series_in(list(_rows(records, _HISTORY)), query, path)
        summaries = [row for row in _rows(records, _SUMMARY) if query.key in row]
        for series in series_in(summaries[-1:], Query(query.key), path):
            series.is_summary = True
            yield series


def names(path: str) -> Iterable[str]:
    rows = itertools.chain(_rows(_records(path), _HISTORY), _rows(_records(path), _SUMMARY))
    return {name for name in names_in(rows) if not name.startswith("_")}


def _rows(records: Iterable[bytes], kind: int) -> Iterator[Row]:
    """Yield a row for each record of this kind. Nested keys are joined with a dot, as W&B does."""
    for record in records:
        row: dict[str, Any] = {}
        with contextlib.suppress(IndexError, ValueError):  # a record that is damaged
            for content in _field(record, kind):
                for item in _field(content, _ITEM):
                    key = b".".join([*_field(item, _KEY), *_field(item, _NESTED_KEY)]).decode()
                    row[key] = json.loads(next(_field(item, _JSON), b"null"))
            if row:
                yield row


def _records(path: str) -> Iterator[bytes]:
    """Yield the file's records, up to any that is cut off."""
    fragments: list[bytes] = []
    with open(path, "rb") as file:
        offset = _FILE_HEADER_BYTES
        while block := file.read(_BLOCK_BYTES):
            while offset + _FRAGMENT_HEADER.size <= len(block):
                length, fragment_type = _FRAGMENT_HEADER.unpack_from(block, offset)
                offset += _FRAGMENT_HEADER.size + length
                if offset > len(block):
                    return
                if fragment_type in (_WHOLE, _FIRST):
                    fragments = []
                fragments.append(block[offset - length : offset])
                if fragment_type in (_WHOLE, _LAST):
                    yield b"".join(fragments)
            offset = 0


def _field(message: bytes, number: int) -> Iterator[bytes]:
    """Yield each value of a message's field that holds text or another message."""
    offset = 0
    while offset < len(message):
        tag, offset = _varint(message, offset)
        wire_type = tag & 7
        if wire_type in _FIXED_BYTES:
            offset += _FIXED_BYTES[wire_type]
            continue
        size, offset = _varint(message, offset)
        if wire_type:  # for type 0, that varint was the whole value
            if tag >> 3 == number:
                yield message[offset : offset + size]
            offset += size


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the variable-length integer at `offset`, and the offset after it."""
    value = 0
    shift = 0
    while data[offset] & 128:
        value |= (data[offset] & 127) << shift
        shift += 7
        offset += 1
    return value | (data[offset] << shift), offset + 1
