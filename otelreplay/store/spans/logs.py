"""A run's log records, in append-only files that are framed like a journal.

A frame is a MessagePack pair: each record's span key and id, and the records as one zstd block. So
a reader finds a span's records without unpacking the others.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash
import zstandard

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.logs import join
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import LogRecord, Resource, Span
from otelreplay.store import journal
from otelreplay.store.files import listing
from otelreplay.store.root import Run

_FRAME_BYTES = 1 << 20  # about this much is decompressed to fetch one span's records
_CACHED_FRAMES = 32
_pack = msgspec.msgpack.Encoder().encode
_unpack_frame = msgspec.msgpack.Decoder(tuple[list[tuple[str, bytes]], bytes]).decode
_unpack_block = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_unpack = msgspec.msgpack.Decoder(LogRecord).decode


class Entry(NamedTuple):
    span_key: str
    id: bytes
    packed: bytes


class LogPacker:
    """Redacts records, and gives each an id that is the same when it is sent again.

    A record has no id of its own, and a prompt may hold one message twice under one timestamp. So
    equal records are numbered within their batch, which is recognised by its shared resource object.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._batch: Resource | None = None
        self._seen: Counter[bytes] = Counter()

    def entry(self, record: LogRecord) -> Entry:
        if record.resource is not self._batch:
            self._batch, self._seen = record.resource, Counter()
        safe, packed = self._redacted(record)
        # The keys are sorted, since a forwarder may reorder attributes.
        digest = xxhash.xxh3_128_digest(msgspec.msgpack.encode(safe, order="sorted"))
        self._seen[digest] += 1
        return Entry(record.span_key, xxhash.xxh3_128_digest(digest, seed=self._seen[digest]), packed)

    def _redacted(self, record: LogRecord) -> tuple[LogRecord, bytes]:
        try:
            if not self._redactor.may_change(packed := _pack(record)):
                return record, packed
        except (TypeError, ValueError, OverflowError):
            pass  # the value cannot be packed as it is, so the redactor below converts it
        replace, clean = msgspec.structs.replace, self._redactor.value
        resource, scope = (
            replace(part, **{name: clean(getattr(part, name)) for name in part.__struct_fields__})
            for part in (record.resource, record.scope)
        )
        own = {name: clean(getattr(record, name)) for name in ("name", "attributes", "body", "severity_text")}
        record = replace(record, resource=resource, scope=scope, **own)
        return record, _pack(record)


class Framer:
    """Gathers entries into frames."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._size = 0

    def add(self, entry: Entry) -> bytes:
        """Returns a frame if this entry fills one, and otherwise no bytes."""
        self._entries.append(entry)
        self._size += len(entry.packed)
        return self.flush() if self._size >= _FRAME_BYTES else b""

    def flush(self) -> bytes:
        entries, self._entries, self._size = self._entries, [], 0
        if not entries:
            return b""
        block = zstandard.compress(_pack([msgspec.Raw(entry.packed) for entry in entries]))
        return journal.frame(journal.ENDED, _pack(([entry[:2] for entry in entries], block)))


def log_files(run: Run) -> list[tuple[Path, int]]:
    """The run's log files with their current sizes."""
    folder, found = run.path / journal.LOGS, []
    for name in listing(folder):
        try:
            if name.endswith(f".{journal.LOGS}"):
                found.append((folder / name, (folder / name).stat().st_size))
        except FileNotFoundError:
            continue
    return found


class _Place(NamedTuple):
    path: Path
    start: int
    size: int


class Logs:
    """The records in some log files, without duplicates. Only their offsets are held in memory."""

    def __init__(self, files: Sequence[tuple[Path, int]] = ()) -> None:
        self.files = files
        self._block = lru_cache(_CACHED_FRAMES)(_read_block)

    @cached_property
    def _index(self) -> dict[str, dict[bytes, tuple[_Place, int]]]:
        index: dict[str, dict[bytes, tuple[_Place, int]]] = {}
        for path, size in self.files:
            try:
                with path.open("rb") as file:
                    for _, packed in journal.frames(file, path, size, journal.LOGS):
                        place = _Place(path, file.tell() - len(packed), len(packed))
                        for at, (span_key, record_id) in enumerate(_unpack_frame(packed)[0]):
                            index.setdefault(span_key, {}).setdefault(record_id, (place, at))
            except FileNotFoundError as error:
                raise _replaced(path) from error
        return index

    def ids(self) -> set[bytes]:
        return {record_id for records in self._index.values() for record_id in records}

    def span_keys(self) -> Iterable[str]:
        return self._index.keys()

    def versions(self) -> Iterator[tuple[str, str]]:
        """Each span's key, with a text that changes when the span gets another record."""
        return ((span_key, b"".join(records).hex()) for span_key, records in self._index.items())

    def of(self, span_key: str) -> Iterator[LogRecord]:
        return (_unpack(self._block(place)[at]) for place, at in self._index.get(span_key, {}).values())

    def joined(self, spans: list[Span]) -> list[Span]:
        if not self._index:
            return spans
        return [join(span, list(self.of(span.key)))[0] if span.key in self._index else span for span in spans]

    def unjoined(self, spans: Iterable[Span]) -> Iterator[LogRecord]:
        """The records that `joined` puts into none of these spans."""
        waiting = dict.fromkeys(self._index)
        for span in spans if waiting else ():
            if span.key in waiting:
                del waiting[span.key]
                yield from join(span, list(self.of(span.key)))[1]
        for span_key in waiting:
            yield from self.of(span_key)


def _read_block(place: _Place) -> list[msgspec.Raw]:
    try:
        with place.path.open("rb") as file:
            file.seek(place.start)
            return _unpack_block(zstandard.decompress(_unpack_frame(file.read(place.size))[1]))
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise _replaced(place.path) from error


def _replaced(path: Path) -> OtelreplayError:
    return OtelreplayError("it was replaced while it was read", place=path, fix="try again")
