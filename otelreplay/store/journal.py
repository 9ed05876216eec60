"""One process's append-only file of spans. It is cheap to write, and readable after a kill.

After the header come frames: type (1 byte), length, CRC-32, and a span as MessagePack.
A STARTED frame stands for an unfinished span until an ENDED frame for it follows. A journal that
ends with HANDED_ON has passed its open spans to the next one. Files of log records have the same
frames, under another header.
"""

import os
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import astuple

from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import Resource, Scope, Span
from otelreplay.store.files import unique_name
from otelreplay.store.root import Run
from otelreplay.store.version import FORMAT, check_format

if sys.platform != "win32":
    import fcntl

ENDED, STARTED, HANDED_ON = 1, 2, 3
SUFFIX = ".journal"
SPANS, LOGS = "journal", "logs"  # each names a folder, a file suffix and a word in the header
RECEIVED = "-received"  # ends the name of a journal that may hold resent spans
_FRAME = struct.Struct("<BII")
_READ_BYTES = 1 << 20  # the buffer is large because every read releases the GIL


class _Ids(msgspec.Struct, array_like=True, frozen=True, gc=False):
    trace_id: str
    span_id: str


class _PartlyDecoded(Span, array_like=True, gc=False):
    """A span whose resource and scope are not decoded yet, since thousands of spans share them."""

    resource: msgspec.Raw = msgspec.Raw(b"\x90")  # type: ignore[assignment]
    scope: msgspec.Raw = msgspec.Raw(b"\x90")  # type: ignore[assignment]


_unpack, _unpack_ids, _unpack_resource, _unpack_scope = (
    msgspec.msgpack.Decoder(shape).decode for shape in (_PartlyDecoded, _Ids, Resource, Scope)
)


def header(holds: str) -> bytes:
    return f"otelreplay {holds} {FORMAT}\n".encode()


def frame(kind: int, packed: bytes) -> bytes:
    return _FRAME.pack(kind, len(packed), zlib.crc32(packed)) + packed


class Journal:
    """Holds a lock on its file for as long as it is open. It is not thread-safe."""

    def __init__(self, run: Run, holds: str = SPANS, tag: str = "") -> None:
        self.path = run.folder(holds) / f"{unique_name()}{tag}.{holds}"
        # The file is locked before it gets its name, or another process could flush it as abandoned.
        hidden = self.path.with_name(f".{self.path.name}") if sys.platform != "win32" else self.path
        self._fd = os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o666)
        self.size = 0
        self.has_ended_spans = False
        try:
            if sys.platform != "win32":
                fcntl.flock(self._fd, fcntl.LOCK_EX)
            self.write(header(holds))
            hidden.replace(self.path)
        except OSError:
            self.close()
            hidden.unlink(missing_ok=True)
            raise

    def append(self, kind: int, packed: bytes = b"") -> None:
        self.write(frame(kind, packed))
        self.has_ended_spans |= kind == ENDED

    def write(self, data: bytes) -> None:
        """Appends `data`, which must consist of complete frames."""
        written = os.write(self._fd, data)
        while written < len(data):
            written += os.write(self._fd, data[written:])
        self.size += written

    def is_deleted(self) -> bool:
        return os.fstat(self._fd).st_nlink == 0

    def sync(self) -> None:
        os.fsync(self._fd)

    def close(self) -> None:
        os.close(self._fd)


@contextmanager
def claimed(path: Path, is_own: bool) -> Iterator[bool]:
    """Gives whether the journal has no writer. If so, no other process can claim it during the block."""
    if sys.platform == "win32":  # Windows has no flock, so a process flushes only its own journals
        yield is_own
        return
    try:
        file = path.open("rb")
    except FileNotFoundError:
        yield False
        return
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            yield False
        else:
            yield path.exists()


def read_journal(path: Path, size: int | None = None) -> Iterator[Span]:
    """Yields the spans in the first `size` bytes. A truncated last frame is skipped."""
    started: dict[object, bytes] = {}
    resource_in, scope_in = (lru_cache(256)(unpack) for unpack in (_unpack_resource, _unpack_scope))

    def span_in(packed: bytes) -> Span:
        span: Any = _unpack(packed)
        span.resource, span.scope = resource_in(bytes(span.resource)), scope_in(bytes(span.scope))
        return Span(*astuple(span))

    with path.open("rb", _READ_BYTES) as file:
        for kind, packed in frames(file, path, size):
            if kind == HANDED_ON:
                return
            if kind == STARTED:
                started[_unpack_ids(packed)] = packed
            else:
                span = span_in(packed)
                if started:
                    started.pop(_Ids(span.trace_id, span.span_id), None)
                yield span
    yield from map(span_in, started.values())


def frames(file: BinaryIO, path: Path, size: int | None, holds: str = SPANS) -> Iterator[tuple[int, bytes]]:
    first = file.readline(64)
    version = first.removeprefix(f"otelreplay {holds} ".encode()).strip()
    check_format(int(version) if version.isdigit() else None, path)
    size = os.fstat(file.fileno()).st_size if size is None else size
    at = len(first)
    while at + _FRAME.size <= size:
        kind, length, checksum = _FRAME.unpack(file.read(_FRAME.size))
        is_known = kind in (ENDED, STARTED, HANDED_ON)
        if is_known and at + _FRAME.size + length > size:
            return
        packed = file.read(length) if is_known else b""
        if not (kind or length or checksum or file.read(size - at - _FRAME.size).strip(b"\0")):
            return  # a power cut can leave zeros where the last write was to go
        if not is_known or zlib.crc32(packed) != checksum:
            raise OtelreplayError(
                f"damaged at byte {at}", place=path, fix="restore the file, or record the run again"
            )
        at += _FRAME.size + length
        yield kind, packed
