"""The frames of a journal or a log file: type (1 byte), length, CRC-32, and a MessagePack value.

The checksum covers only the value. So when a frame does not check out, the reader looks for the place where
the checksum does match, and then for the next sound frame. Only if it finds neither, and the rest of the
file is the beginning of one value, was the last write cut short. Anything else is damage.
"""

import os
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import msgspec

from otelreplay.model.errors import OtelreplayError
from otelreplay.store.version import FORMAT, check_format

ENDED, STARTED, HANDED_ON = 1, 2, 3
SPANS, LOGS = "journal", "logs"  # each names a folder, a file suffix and a word in the header
RECEIVED = "-received"  # ends the name of a file that the receiver wrote, which may hold resent spans
_HEAD = struct.Struct("<BII")
pack_head = _HEAD.pack
# A span is an array of 16 or more fields, and a block of log records is a pair.
_VALUE_START = (b"\xdc", b"\x92")
_MAY_BE_FRAME = re.compile(rb"(?=[\x01\x02].{8}(?:\xdc\x00|\x92))|(?=\x03\0{8}\Z)", re.DOTALL)
_LONGEST_SIGN = _HEAD.size + 2  # a frame that is cut before this byte does not match that pattern
_MOST_PASSES = 8  # the search gives up once it has summed the file this many times over


def header(holds: str) -> bytes:
    return f"otelreplay {holds} {FORMAT}\n".encode()


def frame(kind: int, packed: bytes) -> bytes:
    return _HEAD.pack(kind, len(packed), crc32(packed)) + packed


def damaged(path: Path, at: int) -> OtelreplayError:
    return OtelreplayError(
        f"damaged at byte {at}", place=path, fix="restore the file, or record the run again"
    )


def frames(
    file: BinaryIO,
    path: Path,
    size: int | None,
    holds: str = SPANS,
    on_damage: Callable[[int], None] | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Yields each frame's type and value, with the file positioned at the frame's end.

    Damage raises an error. With `on_damage`, that is called with the offset, and reading goes on.
    """
    size = os.fstat(file.fileno()).st_size if size is None else size
    first = file.readline(min(64, size))
    if len(first) == size and header(holds).startswith(first):  # its writer has only just created it
        return
    version = first.removeprefix(f"otelreplay {holds} ".encode()).strip()
    check_format(int(version) if version.isdigit() else None, path)
    at, search = len(first), None
    while at + _HEAD.size <= size and len(head := file.read(_HEAD.size)) == _HEAD.size:
        kind, length, checksum = _HEAD.unpack(head)
        end = at + _HEAD.size + length
        is_known = kind in (ENDED, STARTED) if length else kind == HANDED_ON
        if is_known and end <= size and (search is None or search.affords(length)):
            packed = file.read(length)
            if crc32(packed) == checksum:
                at = end
                yield kind, packed
                continue
        if search is None:
            file.seek(at)
            search = _Search(file.read(size - at), at)
        repaired, end = search.after(at)
        if repaired is None:
            # The receiver syncs before it answers, so the zeros of a power cut replace nothing that it took.
            if end == size and (search.is_cut(at) or (path.stem.endswith(RECEIVED) and search.is_zeros(at))):
                return
            if on_damage is None:
                raise damaged(path, at)
            on_damage(at)
        at = file.seek(end)
        if repaired is not None:
            yield (STARTED if kind == STARTED else ENDED), repaired


class _Search:
    """Searches the rest of a file, from its first bad frame on. Offsets are those of the file."""

    def __init__(self, rest: bytes, offset: int) -> None:
        self._rest, self._offset = memoryview(rest), offset
        self._budget = _MOST_PASSES * len(rest)

    def affords(self, length: int) -> bool:
        self._budget -= length
        return self._budget >= 0

    def after(self, at: int) -> tuple[bytes | None, int]:
        """Returns the bad frame's value if only its type or length was damaged, and where to read on."""
        rest, at = self._rest, at - self._offset
        wanted = _HEAD.unpack_from(rest, at)[2]
        start = summed = at + _HEAD.size
        running = 0
        for place in self._places(at + 1):
            if place > summed:
                running, summed = crc32(rest[summed:place], running), place
                if running == wanted:
                    return bytes(rest[start:place]), self._offset + place
            if self._is_sound(place):
                return None, self._offset + place
        return None, self._offset + len(rest)

    def _places(self, start: int) -> Iterator[int]:
        size = len(self._rest)
        yield from (
            found.start()
            for found in _MAY_BE_FRAME.finditer(self._rest, start)
            if found.start() <= size - _LONGEST_SIGN
        )
        yield from range(max(start, size - _LONGEST_SIGN + 1), size + 1)

    def _is_sound(self, at: int) -> bool:
        if not _MAY_BE_FRAME.match(self._rest, at):
            return False
        kind, length, checksum = _HEAD.unpack_from(self._rest, at)
        value = self._rest[at + _HEAD.size : at + _HEAD.size + length]
        if not length:
            return bool(kind == HANDED_ON)
        return len(value) == length and self.affords(length) and crc32(value) == checksum

    def is_zeros(self, at: int) -> bool:
        return not bytes(self._rest[at - self._offset :]).strip(b"\0")

    def is_cut(self, at: int) -> bool:
        kind, length, _ = _HEAD.unpack_from(self._rest, at - self._offset)
        value = self._rest[at - self._offset + _HEAD.size :]
        if kind not in (ENDED, STARTED) or len(value) >= length or self._budget < 0:
            return False
        try:
            msgspec.msgpack.decode(value, type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):
            return not value or bytes(value[:1]) in _VALUE_START
        return False  # the value is whole, so its length is wrong
