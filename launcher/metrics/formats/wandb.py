"""What `wandb.log` leaves on disk, online or off: protocol buffers in a LevelDB log.

They are decoded here, since wandb is slow to import, and may be installed only for the script.
"""

import contextlib
import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from ..batches import DictRows, Row
from ..following import Parser, follow
from ..rows import Collector, NameCollector, RowCollector, names_in, series_in
from ..series import NAMES, Query, Series
from ..spans import SpanCollector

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

C = TypeVar("C", bound=Collector)


def recognises(head: bytes) -> bool:
    return head.startswith(_MAGIC)


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    # A nested key is stored in parts, so records are chosen by the longest part of the name.
    word = max(query.key.replace(".", "/").split("/"), key=len).encode(errors="replace")
    for path in paths:
        run = follow(path, query, lambda: _Run(RowCollector(query), word), __name__)
        yield from run.collector.series(path)
        if query.key in run.summary:
            for series in series_in([{query.key: run.summary[query.key]}], Query(query.key), path):
                series.is_summary = True
                yield series


def names(path: str) -> Iterable[str]:
    run = follow(path, NAMES, lambda: _Run(NameCollector(), word=b""), __name__)
    found = run.collector.names | names_in([run.summary])
    return {name for name in found if not name.startswith("_")}


def spans(path: str, query: Query) -> SpanCollector:
    collector = SpanCollector(query.step_key)
    return follow(path, query, lambda: _Run(collector, word=b""), (__name__, "spans")).collector


class _Run(Parser, Generic[C]):
    """This reads the history and the summary from the records that hold `word`."""

    def __init__(self, collector: C, word: bytes) -> None:
        self.collector = collector
        self.summary: dict[str, Any] = {}
        self._word = word
        self._position = 0
        self._fragments: list[bytes] = []

    def consume(self, data: bytes, is_last: bool) -> int:
        records = []
        offset = max(0, _FILE_HEADER_BYTES - self._position)
        while offset + _FRAGMENT_HEADER.size <= len(data):
            left_in_block = _BLOCK_BYTES - (self._position + offset) % _BLOCK_BYTES
            if left_in_block < _FRAGMENT_HEADER.size:  # that is padding
                offset += left_in_block
                continue
            length, fragment_type = _FRAGMENT_HEADER.unpack_from(data, offset)
            end = offset + _FRAGMENT_HEADER.size + length
            if end > len(data):
                break
            if fragment_type in (_WHOLE, _FIRST):
                self._fragments = []
            self._fragments.append(data[end - length : end])
            if fragment_type in (_WHOLE, _LAST):
                records.append(b"".join(self._fragments))
            offset = end
        self._position += offset
        records = [record for record in records if self._word in record]
        self.collector.add(DictRows(list(_rows(records, _HISTORY))))
        for row in _rows(records, _SUMMARY):
            self.summary.update(row)
        return offset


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
