"""One process's append-only file of spans. It is cheap to write, and readable after a kill.

Each of its `frames` holds a span. A STARTED frame stands for an unfinished span until an ENDED frame for it
follows. A journal that ends with HANDED_ON has passed its open spans to the next one. Files of log records
have the same frames, under another header.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import astuple

from otelreplay.model.span import Resource, Scope, Span
from otelreplay.store.files import is_gone, is_open_on_windows, unique_name
from otelreplay.store.frames import (
    ENDED,
    HANDED_ON,
    LOGS,
    RECEIVED,
    SPANS,
    STARTED,
    damaged,
    frame,
    frames,
    header,
    pack_head,
)
from otelreplay.store.root import Run, note_name

if sys.platform != "win32":
    import fcntl

__all__ = ["ENDED", "HANDED_ON", "LOGS", "RECEIVED", "SPANS", "STARTED", "frame", "frames", "header"]

SUFFIX = ".journal"
_READ_BYTES = 1 << 20  # the buffer is large because every read releases the GIL
_MOST_RACES = 5


class _Ids(msgspec.Struct, array_like=True, gc=False):
    """The first fields of a span. Its end is read because no checksum covers a frame's type."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    start_ns: int
    end_ns: int | None


class _PartlyDecoded(Span, array_like=True, gc=False):
    """A span whose resource and scope are not decoded yet, since thousands of spans share them."""

    resource: msgspec.Raw = msgspec.Raw(b"\x90")  # type: ignore[assignment]
    scope: msgspec.Raw = msgspec.Raw(b"\x90")  # type: ignore[assignment]


_unpack, _unpack_resource, _unpack_scope = (
    msgspec.msgpack.Decoder(shape).decode for shape in (_PartlyDecoded, Resource, Scope)
)
_unpack_ids = msgspec.msgpack.Decoder(_Ids).decode


class Journal:
    """Holds a lock on its file for as long as it is open. It is not thread-safe."""

    def __init__(self, run: Run, holds: str = SPANS, tag: str = "") -> None:
        self.has_ended_spans = False
        for _ in range(_MOST_RACES):
            with suppress(FileNotFoundError, FileExistsError):  # the run is being deleted or replaced
                self._create(run, holds, tag)
                return
        self._create(run, holds, tag)

    def _create(self, run: Run, holds: str, tag: str) -> None:
        self.path = first = run.folder(holds) / f"{unique_name()}{tag}.{holds}"
        self._name, self.size = os.fspath(self.path), 0
        # The file is locked before it gets its name, or another process could flush it as abandoned.
        # Windows cannot rename an open file, and for that reason needs no lock.
        if sys.platform != "win32":
            first = self.path.with_name(f".{self.path.name}")
        self._fd = os.open(first, os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o666)
        try:
            self.write(header(holds))
            if sys.platform != "win32":
                fcntl.flock(self._fd, fcntl.LOCK_EX)
                first.replace(self.path)
        except OSError:
            self.close()
            first.unlink(missing_ok=True)
            raise

    def append(self, kind: int, packed: bytes = b"") -> None:
        data = pack_head(kind, len(packed), crc32(packed)) + packed  # `frame` and `write`, without the calls
        self.size += (written := os.write(self._fd, data))
        if written < len(data):
            self.write(data[written:])
        if kind == ENDED:
            self.has_ended_spans = True

    def write(self, data: bytes) -> None:
        """Appends `data`, which must end with a complete frame."""
        written = os.write(self._fd, data)
        while written < len(data):
            written += os.write(self._fd, data[written:])
        self.size += written

    def is_deleted(self) -> bool:
        return is_gone(self._name)

    def sync(self) -> None:
        os.fsync(self._fd)

    def close(self) -> None:
        os.close(self._fd)


@contextmanager
def claimed(path: Path, is_own: bool) -> Iterator[bool]:
    """Gives whether the journal has no writer. If so, no other process can claim it during the block.

    On Windows two processes may claim it together. They then write the same Parquet file, atomically.
    """
    if sys.platform == "win32":
        yield path.exists() and (is_own or not is_open_on_windows(path))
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
    """Yields the spans in the first `size` bytes. A truncated last frame is skipped.

    It reads past damage, and marks the run as incomplete. If the run cannot be marked, it raises.
    """
    started: dict[object, bytes] = {}
    resource_in, scope_in = (lru_cache(256)(unpack) for unpack in (_unpack_resource, _unpack_scope))
    is_marked = is_handed_on = False

    def span_in(packed: bytes) -> Span:
        span: Any = _unpack(packed)
        span.resource, span.scope = resource_in(bytes(span.resource)), scope_in(bytes(span.scope))
        return Span(*astuple(span))

    def on_damage(at: int) -> None:
        nonlocal is_marked
        if not is_marked:
            _mark_damaged(path, at)
            is_marked = True

    with path.open("rb", _READ_BYTES) as file:
        for kind, packed in frames(file, path, size, SPANS, on_damage):
            is_handed_on = kind == HANDED_ON
            try:
                if kind == STARTED and (ids := _unpack_ids(packed)).end_ns is None:
                    started[ids.trace_id, ids.span_id] = packed
                elif not is_handed_on:
                    span = span_in(packed)
                    if started:
                        started.pop((span.trace_id, span.span_id), None)
                    yield span
            except (ValueError, RecursionError):
                on_damage(file.tell() - len(packed))
        for packed in () if is_handed_on else started.values():
            try:
                yield span_in(packed)
            except (ValueError, RecursionError):
                on_damage(file.tell())


def _mark_damaged(path: Path, at: int) -> None:
    if path.parent.name != SPANS:
        raise damaged(path, at)
    notes = path.parent.parent / "notes"
    note = notes / note_name(notes, "loss", f"spans were lost (a journal is damaged at byte {at})")
    try:
        if not note.exists():
            notes.mkdir(exist_ok=True)
            note.touch()
    except OSError as error:
        raise damaged(path, at) from error
