"""TensorBoard's event files. Only the records that hold a tag's bytes are decoded."""

import functools
import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from ...errors import needing_extra
from ..clocks import Clock
from ..columns import Column
from ..following import CHUNK_BYTES, Parser, follow
from ..series import NAMES, Query, Series, Start
from ..spans import SpanCollector

RANK = 3  # last, since it keeps only seven digits

_LENGTH = struct.Struct("<Q")
_HEADER_BYTES = 12  # a record's length, and the checksum of that
_FIRST_TIME = struct.Struct(f"<{_HEADER_BYTES + 1}xd")  # after the header and the field's number
_FOOTER_BYTES = 4  # the checksum of its content
_LONGEST_RECORD_OF_SCALARS = 1 << 20
_PAST_ANY_END = 1 << 60
_SHORT_RECORD = re.compile(rb"[^\0]\0{7}.{4}\x09", re.DOTALL)
_PURGE = b"\x3a\x02\x08\x01"  # the field that says START, which a writer adds for `purge_step`
_HPARAMS = b"_hparams_/session_end_info"


def recognises(head: bytes) -> bool:
    """Return whether the file starts with a short record whose first field is the time."""
    return head[4:8] == b"\0\0\0\0" and head[_HEADER_BYTES : _HEADER_BYTES + 1] == b"\x09"


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    for path in paths:
        events = follow(path, query, functools.partial(_Events, path, query), __name__)
        if not (events.values or events.purges):
            continue
        series = Series(path, events.steps, events.values, step_key="step", times=events.times)
        series.times = series.times or (_opening_time(path),) * 2
        series.starts = list(events.purges)
        series.attempt_indices = tuple(events.attempt_indices)
        length = len(events.values)
        # If the script gave no steps, values are counted.
        if length > 1 and events.steps[0] == 0 and events.steps.trend().repeats == length - 1:
            series.steps = range(1, length + 1)
            series.step_key = None
            series.starts = []
        series.is_summary = length == 1 and events.has_hparams
        if query.is_timed:
            series.clock = Clock("wall_time", events.wall_times, _opening_time(path))
        yield series


def _opening_time(path: str) -> float:
    """Return the time of a file's first record, which its writer adds as it opens the file."""
    with open(path, "rb") as file:
        time: float = _FIRST_TIME.unpack(file.read(_FIRST_TIME.size))[0]
    return time


def names(path: str) -> Iterable[str]:
    return follow(path, NAMES, functools.partial(_Events, path, NAMES), __name__).tags


def spans(path: str, query: Query) -> SpanCollector:
    return follow(
        path, query, functools.partial(_Steps, path, query), (__name__, "spans")
    ).collector


class _Events(Parser):
    """This keeps the scalars of one tag, and the names of the tags that it has decoded."""

    def __init__(self, path: str, query: Query) -> None:
        with needing_extra("tensorboard", f"reading {path}, a TensorBoard file,"):
            from google.protobuf.message import DecodeError
            from tensorboard.compat.proto.event_pb2 import Event
        self._decode = Event.FromString
        self._decode_error = DecodeError
        self._tag = query.key
        self._word = query.key.encode(errors="replace")
        self._is_timed = query.is_timed
        self.wall_times = Column()
        self.steps = Column()
        self.values = Column()
        self.times: tuple[float, float] | None = None
        self.purges: list[Start] = []
        self.attempt_indices: list[int] = []
        self.tags: set[str] = set()
        self.has_hparams = False
        self._scalars = 0

    def consume(self, data: bytes, is_last: bool) -> int:
        read_length = _LENGTH.unpack_from  # looked up once, since the loop runs for every record
        word = self._word
        size = len(data)
        self.has_hparams = self.has_hparams or _HPARAMS in data
        may_purge = _PURGE in data
        offset = 0
        while offset + _HEADER_BYTES <= size:
            length: int = read_length(data, offset)[0]
            start = offset + _HEADER_BYTES
            end = start + length
            if length == 0 or length >> 32:  # the file is damaged from here on
                return _PAST_ANY_END
            if length < _LONGEST_RECORD_OF_SCALARS:
                if end + _FOOTER_BYTES > size:
                    break
                record = data[start:end]
                if word in record or (may_purge and _PURGE in record):
                    try:
                        event = self._decode(record)
                    except self._decode_error:
                        pass
                    else:
                        self._add(event)
            offset = end + _FOOTER_BYTES
        return offset

    def begin_attempt(self) -> None:
        self.attempt_indices.append(len(self.values))

    def found(self) -> int:
        return self._scalars

    def skip(self, file: BinaryIO, start: int, end: int) -> int | None:
        """Find a short record that two more follow, which no other bytes look like."""
        if self._tag and not (self.steps and self.steps[-1]):  # values may have to be counted
            return None
        data = os.pread(file.fileno(), CHUNK_BYTES, end)
        for match in _SHORT_RECORD.finditer(data):
            offset = match.start()
            for _ in range(3):
                if not _SHORT_RECORD.match(data, offset):
                    break
                offset += _HEADER_BYTES + data[offset] + _FOOTER_BYTES
            else:
                return end + match.start()
        return None

    def _add(self, event: Any) -> None:
        if event.HasField("session_log") and event.session_log.status == event.session_log.START:
            self.purges.append(Start(len(self.values), event.step))
        for entry in event.summary.value:
            value = _scalar(entry)
            if value is None:
                continue
            self.tags.add(entry.tag)
            self._scalars += self._tag in (entry.tag, "")
            if entry.tag == self._tag:
                self.steps.append(event.step)
                self.values.append(value)
                if self._is_timed:
                    self.wall_times.append(event.wall_time)
                first_time, _ = self.times or (event.wall_time, 0)
                self.times = first_time, event.wall_time


class _Steps(_Events):
    """This keeps only the steps that each tag has covered. Tags may count different things."""

    def __init__(self, path: str, query: Query) -> None:
        super().__init__(path, query)
        self.collector = SpanCollector(None)

    def begin_attempt(self) -> None:
        self.collector.begin_attempt()

    def _add(self, event: Any) -> None:
        for entry in event.summary.value:
            self.collector.add_steps("step", entry.tag, [event.step])


def _scalar(entry: Any) -> float | None:
    if entry.HasField("simple_value"):
        return float(entry.simple_value)
    if entry.HasField("tensor") and not entry.tensor.tensor_shape.dim:
        from tensorboard.util.tensor_util import make_ndarray  # slow, with NumPy

        value = make_ndarray(entry.tensor)
        if value.dtype.kind in "fiub":  # a float, an integer or a boolean
            return float(value)
    return None
