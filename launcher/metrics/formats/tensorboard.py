"""TensorBoard's event files. Only the records that hold a tag's bytes are decoded."""

import mmap
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...errors import needing_extra
from ..series import Query, Series

RANK = 3  # last, since it keeps only seven digits

_LENGTH = struct.Struct("<Q")
_HEADER_BYTES = 12  # a record's length, and the checksum of that
_FOOTER_BYTES = 4  # the checksum of its content
_LONGEST_RECORD_OF_SCALARS = 1 << 20
_HPARAMS = b"_hparams_/session_end_info"


def recognises(head: bytes) -> bool:
    """Return whether the file starts with a short record whose first field is the time."""
    return head[4:8] == b"\0\0\0\0" and head[_HEADER_BYTES : _HEADER_BYTES + 1] == b"\x09"


def read(paths: Sequence[str], query: Query) -> Iterator[Series]:
    for path in paths:
        scalars = [scalar for scalar in _scalars(path, query.key) if scalar[0] == query.key]
        if not scalars:
            continue
        _, times, steps, values = map(list, zip(*scalars, strict=True))
        series = Series(path, steps, values, step_key="step", times=(times[0], times[-1]))
        if len(steps) > 1 and not any(steps):  # the script gave no steps, so values are counted
            series.steps = list(map(float, range(1, len(steps) + 1)))
            series.step_key = None
        series.is_summary = len(steps) == 1 and any(_records(path, _HPARAMS))
        yield series


def names(path: str) -> Iterable[str]:
    return {tag for tag, *_ in _scalars(path, word="")}


def _scalars(path: str, word: str) -> Iterator[tuple[str, Any, Any, Any]]:
    """Yield the tag, time, step and value of each scalar in the records that hold `word`."""
    with needing_extra("tensorboard", f"reading {path}, a TensorBoard file,"):
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event

    for record in _records(path, word.encode(errors="replace")):
        try:
            event = Event.FromString(record)
        except DecodeError:
            continue
        for entry in event.summary.value:
            if entry.HasField("simple_value"):
                yield entry.tag, event.wall_time, float(event.step), entry.simple_value
            elif entry.HasField("tensor") and not entry.tensor.tensor_shape.dim:
                from tensorboard.util.tensor_util import make_ndarray  # slow, with NumPy

                value = make_ndarray(entry.tensor)
                if value.dtype.kind in "fiub":  # a float, an integer or a boolean
                    yield entry.tag, event.wall_time, float(event.step), float(value)


def _records(path: str, word: bytes) -> Iterator[bytes]:
    """Yield the records that hold `word`, up to any that is cut off."""
    read_length = _LENGTH.unpack_from  # looked up once, since the loop runs for every record
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        size = len(content)
        start = _HEADER_BYTES
        while start <= size:
            length = read_length(content, start - _HEADER_BYTES)[0]
            end = start + length
            if length == 0 or end + _FOOTER_BYTES > size:
                return
            if length < _LONGEST_RECORD_OF_SCALARS:
                record = content[start:end]
                if word in record:
                    yield record
            start = end + _FOOTER_BYTES + _HEADER_BYTES
