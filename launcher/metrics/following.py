"""Reading a file as a stream, and going on from the same place when it has grown."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, TypeVar, cast

from .series import Query

CHUNK_BYTES = 1 << 20
_EDGE_BYTES = 512
_LONGEST_SKIP = 1 << 32
_MOST_REMEMBERED = 1024

T = TypeVar("T")


class Parser:
    """A parser is given a file's bytes in order, and keeps only what it has found in them."""

    def consume(self, data: bytes, is_last: bool) -> int:
        """Take in the whole records at the start of `data`, and return their length in bytes.

        The rest is offered again with what follows it. To pass over a long record, return a length
        beyond the end of `data`. With `is_last`, the file is finished and nothing follows.
        """
        raise NotImplementedError

    def begin_attempt(self) -> None:
        """Note that a later attempt wrote what comes next."""

    def found(self) -> int:
        """Return how many values have been found so far."""
        return 0

    def skip(self, file: BinaryIO, start: int, end: int) -> int | None:
        """Return where the first record after `end` begins, to go on from there and not `start`.

        Return None if what follows cannot be understood without what lies between.
        """
        return None


P = TypeVar("P", bound=Parser)


@dataclass
class _Place:
    """This is how far a parser has come in a file, with what shows that it is still that file."""

    parser: Parser
    offset: int = 0
    edges: bytes = b""
    stamp: tuple[int, int, int] = (0, 0, 0)
    is_closed: bool = False
    """A last line with no ending was taken as whole, so nothing more can be added."""


_remembered: OrderedDict[Hashable, Any] = OrderedDict()


def follow(path: str, query: Query, make: Callable[[], P], purpose: Hashable) -> P:
    """Return a parser that has consumed the file. One that has seen its start gets only the rest.

    `purpose` tells apart the parsers that one query may have for one file.
    """
    starts = query.attempt_offsets.get(path, ())
    asked = query.key, query.step_key, query.restarts, query.only_newest, query.is_timed
    key = path, purpose, asked, starts
    place = _remembered.pop(key, None)
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if place is None or not _can_go_on(place, file, stamp, query):
            place = _Place(make())
            is_long = status.st_size > 8 * CHUNK_BYTES
            if query.only_newest and is_long and not _glance(place, file, status.st_size):
                place = _Place(make())
        if stamp != place.stamp or (query.is_whole and not place.is_closed):
            _advance(place, file, status.st_size, starts, query.is_whole)
        # A report reads thousands of small, finished files once each.
        if not query.is_whole or status.st_size > CHUNK_BYTES:
            place.stamp = stamp
            place.edges = edges(file, min(place.offset, status.st_size))
            _remember(key, place)
    return cast(P, place.parser)


def unless_unchanged(path: str, query: Query, read: Callable[[], T]) -> T:
    """Call `read` for a file that is always written anew, or return what it last gave for it."""
    status = os.stat(path)
    if status.st_size < CHUNK_BYTES // 16:  # a quick rewrite of a small file may keep its time
        return read()
    key = path, repr(replace(query, attempt_offsets={}))
    stamp = status.st_ino, status.st_size, status.st_mtime_ns
    known = _remembered.pop(key, None)
    if known is None or known[0] != stamp:
        known = stamp, read()
    _remember(key, known)
    return cast(T, known[1])


def edges(file: BinaryIO, length: int) -> bytes:
    """Return both ends of a file's first `length` bytes. They change if it is written anew."""
    size = min(length, _EDGE_BYTES)
    return os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, length - size)


def whole_lines(data: bytes, is_last: bool) -> bytes:
    """Return the lines that have ended. Until a file is finished, a number may be cut short."""
    if is_last:
        return data
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]


def next_line(file: BinaryIO, offset: int) -> int | None:
    """Return where the first line after `offset` begins, or None if none does so soon."""
    line_end = os.pread(file.fileno(), CHUNK_BYTES, offset).find(b"\n")
    if line_end < 0:
        return None
    return offset + line_end + 1


def _remember(key: Hashable, value: Any) -> None:
    _remembered[key] = value
    if len(_remembered) > _MOST_REMEMBERED:
        _remembered.popitem(last=False)


def _can_go_on(place: _Place, file: BinaryIO, stamp: tuple[int, int, int], query: Query) -> bool:
    inode, size, _ = stamp
    has_grown = inode == place.stamp[0] and size > place.stamp[1]
    if place.is_closed and (has_grown or not query.is_whole):
        return False
    if place.offset > place.stamp[1] + _LONGEST_SKIP and has_grown:  # it may have been mended
        return False
    is_same = edges(file, min(place.offset, place.stamp[1])) == place.edges
    return is_same and (has_grown or stamp == place.stamp)


def _glance(place: _Place, file: BinaryIO, size: int) -> bool:
    """Read only the two ends of a long file, and say whether that has found its newest value."""
    _feed(place, file, CHUNK_BYTES // 4)
    offset = place.parser.skip(file, place.offset, size - CHUNK_BYTES)
    if offset is None:
        return False
    found = place.parser.found()
    place.offset = offset
    _feed(place, file, size)
    return place.parser.found() > found


def _advance(
    place: _Place, file: BinaryIO, size: int, starts: Sequence[int], is_whole: bool
) -> None:
    for start in starts:
        if place.stamp[1] <= start < size and place.offset <= start:
            _feed(place, file, start)
            place.parser.begin_attempt()
    rest = _feed(place, file, size)
    if rest and is_whole:
        place.offset += place.parser.consume(rest, is_last=True)
        place.is_closed = True


def _feed(place: _Place, file: BinaryIO, end: int) -> bytes:
    """Give the parser the bytes up to `end`, and return those that it has not taken."""
    rest = b""
    while place.offset + len(rest) < end:
        position = place.offset + len(rest)
        wanted = min(max(CHUNK_BYTES, len(rest)), end - position)
        data = os.pread(file.fileno(), wanted, position)
        if not data:  # the file has just been emptied
            break
        data = rest + data
        used = place.parser.consume(data, is_last=False)
        place.offset += used
        rest = data[used:]
    return rest
